"""This module follows the jobs that have a plan, and starts each waiting run in its turn."""

import contextlib
import os
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from gpumon.analysis.endings.last_seen import LastSeen
from gpumon.analysis.endings.outcomes import ending_of
from gpumon.atomic_files import make_private_folder, write_atomically
from gpumon.hosts.kinds import host_named
from gpumon.model.errors import UserError
from gpumon.model.readings.exits import ExitReport
from gpumon.model.readings.jobs import Job, JobReading
from gpumon.model.readings.launches import JobLaunch, NextRun, StartedRun
from gpumon.model.results.endings import Ending, Outcome
from gpumon.model.results.plans import Plan, Power, StoredPlans
from gpumon.model.results.verdicts import Assessment
from gpumon.model.wire import codec
from gpumon.model.wire.protocol import (
    Answer,
    DescribeLaunch,
    DropLaunch,
    Failure,
    KeepLaunch,
    ReadExit,
    ReadRunExit,
    StartRun,
)
from gpumon.monitor.connections.link import Link, Links
from gpumon.monitor.folders import state_folder
from gpumon.monitor.log_reader import LOG_READER
from gpumon.monitor.state.views import (
    Event,
    JobEnded,
    JobView,
    PastRunEnded,
    Sampled,
    view_without_readings,
)

_HISTORY_ASKS_FIRST_S = 3
"""An ending can be read only once, and the history asks for it at a host's first sample."""


class Plans:
    def __init__(
        self,
        links: Links,
        tell: Callable[[Event], None],
        complain: Callable[[str], None],
        power_is_due: Callable[[Power], None],
    ) -> None:
        self._links, self._tell, self._complain = links, tell, complain
        self._power_is_due = power_is_due
        self._file = state_folder() / "plans.json"
        self.all = {plan.id: plan for plan in self._load()}
        self._endings: dict[str, Ending] = {}
        """For each plan, this is how its job was seen to end."""
        self._asking: set[str] = set()

    def of(self, view: JobView) -> Plan:
        """Return a job's plan, which is new and empty if it has none."""
        found = (plan for plan in self.all.values() if plan.waits_for(view.host, view.job))
        return next(found, None) or Plan(os.urandom(8).hex(), view.host, view.job)

    def change(self, plan: Plan) -> None:
        """Keep a plan, or forget it once nothing is left of it."""
        before = self.all.get(plan.id)
        self.all[plan.id] = plan
        if not (plan.runs or plan.power or plan.started):
            del self.all[plan.id]
            self._endings.pop(plan.id, None)
            link = self._link_of(plan)
            if link and plan.launch:
                link.ask(DropLaunch(plan.id), lambda _: None)
        if plan.launch or (before and before.launch):
            self._save()
        host = host_named(plan.host)
        if plan.is_due and host.is_on_this_computer and host not in self._links.open:
            with contextlib.suppress(UserError):  # This starts a WSL distribution that has stopped.
                self._links.add(host.connect())

    def is_starting(self, plan: Plan) -> bool:
        """Return whether a run is due or under way, but does not show as a job."""
        link = self._link_of(plan)
        return (
            link is not None
            and (plan.is_due or bool(plan.started))
            and not _is_in_sight(plan, link)
        )

    def describe(self, plan: Plan, done: Callable[[JobLaunch | str], None]) -> None:
        """Pass `done` the launch that the plan's runs will get, or why there is none."""
        if plan.launch:
            done(plan.launch)
            return

        def answered(answer: Answer) -> None:
            done(answer if isinstance(answer, JobLaunch) else _reason(answer))

        self._links.get(plan.host).ask(DescribeLaunch(plan.job.pid, plan.job.started), answered)

    def add_run(self, plan: Plan, run: NextRun, done: Callable[[str], None]) -> None:
        """Put a run at the end of the line. `done` gets the reason for any failure."""

        def kept(answer: Answer) -> None:
            if not isinstance(answer, Failure):
                now, added = self.all.get(plan.id, plan), f"{plan.id}-{os.urandom(4).hex()}"
                runs = (*now.runs, replace(run, id=added))
                self.change(replace(now, runs=runs, launch=plan.launch))
            done(_reason(answer))

        script = "" if run.is_a_module else run.script
        question = KeepLaunch(plan.id, plan.job.pid, plan.job.started, script)
        self._links.get(plan.host).ask(question, kept)

    def send(self, events: Sequence[Event]) -> None:
        for event in events if self.all else ():
            for plan in list(self.all.values()):
                if isinstance(event, Sampled) and event.host == plan.host:
                    self._check(plan)
                elif (
                    isinstance(event, JobEnded) and plan.waits_for(event.job.host, event.job.job)
                ) or (
                    isinstance(event, PastRunEnded) and event.job[:2] == (plan.host, plan.job.pid)
                ):
                    self._note_ending(plan, event.ending)

    def _link_of(self, plan: Plan) -> Link | None:
        return self._links.open.get(host_named(plan.host))

    def _note_ending(self, plan: Plan, ending: Ending) -> None:
        self._endings[plan.id] = ending
        is_shut_down = self._link_of(plan) is None
        if (ending.is_of_a_cell or is_shut_down) and not plan.is_due:
            self._move_on(plan, ending, is_shut_down)

    def _check(self, plan: Plan) -> None:
        """Ask whether a job that is out of sight has ended, as it may only have been overlooked."""
        link = self._link_of(plan)
        if link is None or plan.stopped_because or plan.id in self._asking:
            return
        if plan.is_due and plan.runs:
            self._asking.add(plan.id)
            link.ask(StartRun(plan.id, plan.runs[0]), partial(self._started, plan))
        elif plan.is_due:  # Its last run was removed just now.
            self._stop(plan, "")
        elif not _is_in_sight(plan, link) and link.state.watched_s >= _HISTORY_ASKS_FIRST_S:
            self._asking.add(plan.id)
            job, run = plan.job, plan.started
            question = ReadRunExit(run) if run else ReadExit(job.pid, job.started)
            link.ask(question, partial(self._exit_read, plan.id))

    def _exit_read(self, plan_id: str, report: Answer) -> None:
        self._asking.discard(plan_id)
        plan = self.all.get(plan_id)
        if plan is None or not isinstance(report, ExitReport) or report.is_alive:
            return
        seen_ending, job, now = self._endings.get(plan_id), plan.job, time.time()
        on_windows = plan.launch is not None and plan.launch.is_on_windows
        ran_for_s = max(0.0, now - job.started)
        seen = LastSeen(job.name, now, ran_for_s, on_windows=on_windows, is_unattended=True)
        ending = ending_of(report, seen, LOG_READER)
        # A run that gpumon started has its true exit status, though not who ended it.
        if seen_ending and (not plan.started or seen_ending.outcome is Outcome.STOPPED):
            ending = seen_ending
        elif plan.started and seen_ending is None and ending.outcome.is_failure:
            nothing = Assessment("", "", "")
            view = view_without_readings(
                host_named(plan.host), JobReading(job, ()), nothing, ending
            )
            self._tell(JobEnded(now, view, ending))  # It failed before it was seen as a job.
        self._move_on(plan, ending, report.machine_restarted)

    def _move_on(self, plan: Plan, ending: Ending, machine_restarted: bool) -> None:
        self._endings.pop(plan.id, None)
        plan = replace(plan, started=None)
        if ending.outcome is Outcome.STOPPED:  # The user is at the computer.
            self._stop(replace(plan, power=None), f"{ending.headline}.")
        elif ending.outcome is Outcome.UNKNOWN and machine_restarted:
            self._stop(plan, f"{plan.job.name} has ended, and its machine has restarted.")
        elif not plan.runs or (ending.outcome.is_failure and not plan.goes_on_after_a_crash):
            self._stop(plan, f"{ending.headline}.")
        else:
            self.change(replace(plan, is_due=True))

    def _stop(self, plan: Plan, reason: str) -> None:
        self.change(replace(plan, stopped_because=reason, power=None, is_due=False))
        if plan.power:
            self._power_is_due(plan.power)

    def _started(self, asked: Plan, answer: Answer) -> None:
        self._asking.discard(asked.id)
        run, plan, link = asked.runs[0], self.all.get(asked.id), self._link_of(asked)
        if plan and isinstance(answer, StartedRun):
            job = Job(run.id, answer.pid, answer.started, run.name, run.script, started_as=run.id)
            runs = tuple(each for each in plan.runs if each.id != run.id)
            self.change(replace(plan, job=job, runs=runs, started=answer, is_due=False))
        elif plan and link and not link.state.is_unreachable:  # Otherwise it is asked for again.
            reason = f"{run.name} could not be started. {_reason(answer)}"
            self._stop(plan, reason)
            self._complain(reason)

    def _load(self) -> tuple[Plan, ...]:
        if not self._file.exists():
            return ()
        try:
            stored: StoredPlans = codec.decode(self._file.read_text("utf-8"), StoredPlans)
        except (OSError, ValueError):
            kept = self._file.with_stem(f"plans-unreadable-{time.strftime('%Y%m%d-%H%M%S')}")
            with contextlib.suppress(OSError):
                self._file.rename(kept)
            self._complain(f"The list of waiting runs could not be read. It is kept as {kept}.")
            return ()
        return stored.plans

    def _save(self) -> None:
        plans = tuple(replace(plan, power=None) for plan in self.all.values() if plan.launch)
        try:
            make_private_folder(self._file.parent)
            write_atomically(self._file, codec.encode(StoredPlans(plans)).encode())
        except OSError as error:
            self._complain(
                f"The waiting runs could not be saved: {error.strerror}. They will still start, "
                "unless gpumon quits first."
            )


def _is_in_sight(plan: Plan, link: Link) -> bool:
    return any(plan.waits_for(view.host, view.job) for view in link.state.jobs.values())


def _reason(answer: Answer) -> str:
    return answer.reason if isinstance(answer, Failure) else ""
