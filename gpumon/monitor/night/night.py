"""The night joins the plans, the countdown and staying awake, which depend on each other."""

import time
from collections.abc import Callable, Sequence
from functools import partial

from gpumon.hosts.kinds import LOCAL, host_named
from gpumon.model.results.plans import Power
from gpumon.model.settings import Settings
from gpumon.monitor.connections.link import Links
from gpumon.monitor.inbox import Inbox
from gpumon.monitor.night.awake import StayAwake
from gpumon.monitor.night.plans import Plans
from gpumon.monitor.night.power import Countdown, carry_out
from gpumon.monitor.state.views import Event, JobView


class Night:
    def __init__(
        self,
        links: Links,
        inbox: Inbox,
        settings: Callable[[], Settings],
        complain: Callable[[str], None],
        is_all_saved: Callable[[], bool],
    ) -> None:
        self._links, self._inbox, self._settings = links, inbox, settings
        self._complain, self._is_all_saved = complain, is_all_saved
        self.clock = time.monotonic
        self.may_stay_awake = False
        """A command that asks only one question leaves the computer's sleep alone."""
        self.awake = StayAwake(lambda: self._is_busy or self.countdown is not None, self._now)
        self.countdown: Countdown | None = None
        self._plans: Plans | None = None

    @property
    def plans(self) -> Plans:
        """Return the plans, which are followed from the first call on. Only the tray app calls."""
        if self._plans is None:
            self._plans = Plans(self._links, self._inbox.tell, self._complain, self._count_down)
        return self._plans

    @property
    def at_work(self) -> list[JobView]:
        """Return the jobs that sleep or a shutdown would cut off."""
        views = (view for link in self._links.open.values() for view in link.state.jobs.values())
        here = (v for v in views if v.host.is_on_this_computer or v.host.machine == LOCAL.cluster)
        return [view for view in here if view.is_at_work and view.job.is_a_process]

    def send(self, events: Sequence[Event]) -> None:
        if self._plans:
            self._plans.send(events)
        if self.may_stay_awake:
            local = self._links.open.get(LOCAL)
            is_on_battery = local is not None and local.state.machine.on_battery
            self.awake.is_allowed = self._settings().stay_awake and not is_on_battery
            self.awake.send(events)
        self.tick()

    def tick(self) -> None:
        """Move the countdown on. The window calls this too, as samples can be seconds apart."""
        countdown = self.countdown
        if countdown and countdown.tick(self._is_busy or self._is_blind, self._is_all_saved):
            self.countdown = None
            self.awake.let_go()
            failed = partial(self._failed, countdown.power)
            self._inbox.in_background(
                partial(self._carry_out, countdown.power), lambda _: None, failed
            )

    def close(self) -> None:
        self.awake.close()

    @property
    def _is_busy(self) -> bool:
        plans = self._plans
        starting = filter(plans.is_starting, plans.all.values()) if plans else ()
        return bool(self.at_work) or any(host_named(p.host).is_on_this_computer for p in starting)

    @property
    def _is_blind(self) -> bool:
        """Return whether this computer's agent is down, so that a new job could go unseen."""
        local = self._links.open.get(LOCAL)
        return local is None or local.state.is_unreachable

    def _now(self) -> float:
        return self.clock()

    def _count_down(self, power: Power) -> None:
        self.countdown = Countdown(power, self._now)

    def _carry_out(self, power: Power) -> None:
        self.awake.wait_until_let_go()
        carry_out(power)

    def _failed(self, power: Power, reason: str) -> None:
        self._complain(f"The computer did not {power.value}. {reason}")
