"""This module asks for a job's profile, and sets it against the GPU's load in those seconds."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from gpumon.analysis.load import GpuLoad
from gpumon.analysis.why.queue import GpuSide
from gpumon.analysis.why.report import explain_hang, explain_time
from gpumon.model.readings.gpus import DriverState, Gpu
from gpumon.model.readings.profiles import Profile
from gpumon.model.results.series import GPU_PERCENT, PCIE_MIB_S
from gpumon.model.results.usage import Hold
from gpumon.model.results.verdicts import Verdict
from gpumon.model.results.why import WhyReport
from gpumon.model.wire.protocol import Answer, Failure, ProfileJob
from gpumon.monitor.connections.link import Link
from gpumon.monitor.knowledge import knowledge
from gpumon.monitor.state.host_state import HostState

_LONGER_PROFILE_S = 12.0
"""An unsteady profile is retaken at this length, twice the usual one (heuristic)."""
_USUAL_LOAD_SPAN_S = 120
"""The usual load is a mean over this span, which outlasts a pause (heuristic)."""


class Why:
    """This question runs on the monitor's thread, and calls `changed` once it has its answer."""

    def __init__(
        self,
        link: Link,
        request: ProfileJob,
        underfed_below: float,
        changed: Callable[["Why"], None],
    ) -> None:
        self.report: WhyReport | None = None
        self.failure: str | None = None
        self.running = True
        self.request = request
        self._is_extended = False
        self._link, self._underfed_below, self._changed = link, underfed_below, changed
        self._request_id = link.ask(request, self._answered)

    def elevate(self) -> None:
        """Ask again as administrator. If that is refused, the earlier report still stands."""
        self.running, self.failure, self.request = True, None, replace(self.request, elevated=True)
        self._request_id = self._link.ask(self.request, self._answered)

    def cancel(self) -> None:
        self._link.cancel(self._request_id)

    def _answered(self, answer: Answer) -> None:
        if isinstance(answer, Profile):
            state = self._link.state
            gpu = gpu_side(state, answer)._replace(underfed_below_percent=self._underfed_below)
            views = (view for view in state.jobs.values() if self.request.pid in view.reading.pids)
            view = next(views, None)
            is_stalled = view is not None and view.assessment.verdict is Verdict.STALLED
            stalled_s = view.assessment.lasted_s if view and is_stalled else 0
            # An alert for a starved job must not name a hang for one slow batch.
            may_hang = self.request.attended
            hang = explain_hang(answer, gpu, knowledge(), stalled_s) if may_hang else None
            report = hang or explain_time(answer, gpu, knowledge())
            self.report = replace(report, progress=view.progress if view else None)
            if (not report.is_steady or (hang and not is_stalled)) and self._extend():
                return
        elif isinstance(answer, Failure) and not self._is_extended:
            self.failure = answer.reason
        self.running = False
        self._changed(self)

    def _extend(self) -> bool:
        """Ask once for a longer profile, but only if a user is waiting, and not for an alert."""
        if self._is_extended or not self.request.attended:
            return False
        self._is_extended = True
        longer = replace(self.request, seconds=_LONGER_PROFILE_S)
        self._request_id = self._link.ask(longer, self._answered)
        return True


def gpu_side(state: HostState, profile: Profile) -> GpuSide:
    """Return the readings of the job's GPU over the seconds of a profile that has just ended."""
    driver = state.driver.state if state.driver else None
    if driver is not DriverState.OK:
        return GpuSide(has_card=driver is not DriverState.ABSENT)
    pids = {process.pid for process in profile.processes}
    uses = [view for view in state.jobs.values() if pids.intersection(view.reading.pids)]
    held = [view for view in uses if view.use.hold is Hold.HELD]
    if held:
        view = max(held, key=lambda view: view.timeline.mean(GPU_PERCENT, profile.seconds) or 0)
        load, use = view.timeline.mean(GPU_PERCENT, profile.seconds), view.use
        whole_card = use.rivals > 0 and use.load_percent is None
        card = state.cards.get(use.card.uuid) if use.card else None
        traffic = card.timeline.mean(PCIE_MIB_S, profile.seconds) if card else None
        readings = card.timeline.latest(PCIE_MIB_S, profile.seconds) if card else []
        return GpuSide(
            True,
            load,
            shared=whole_card,
            sharers=use.sharers,
            card=use.card,
            pcie_mib_s=traffic,
            least_pcie_mib_s=min(readings, default=0.0),
            usual_load=view.timeline.mean(GPU_PERCENT, _USUAL_LOAD_SPAN_S),
            cards=len(use.held),
            loads_by_pid=_loads_by_pid(state, use.held, profile.seconds),
        )
    holds_none = all(view.use.hold is Hold.NOT_HELD for view in uses)
    # A busy card that lists nobody may be this job's, and an idle one is idle whoever holds it.
    cards = [c for c in state.cards.values() if c.gpu and not (holds_none and c.gpu.processes)]
    load = max(
        (card.timeline.mean(GPU_PERCENT, profile.seconds) or 0 for card in cards), default=None
    )
    if holds_none and (load or 0) < GpuLoad.BUSY:
        return GpuSide(False)
    return GpuSide(None, load, shared=True)


def _loads_by_pid(state: HostState, held: Sequence[Gpu], seconds: float) -> dict[int, float]:
    """Return the load of the card on which each process has most memory, if there are several."""
    found = []
    for gpu in held if len(held) > 1 else ():
        card = state.cards.get(gpu.uuid)
        load = card.timeline.mean(GPU_PERCENT, seconds) if card else None
        if load is not None:
            found += [(each.memory_mib or 0, each.pid, load) for each in gpu.processes or ()]
    return {pid: load for _, pid, load in sorted(found)}
