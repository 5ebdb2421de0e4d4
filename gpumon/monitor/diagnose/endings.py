"""This module asks a job's agent how the job ended, and Windows whether it reset the GPU."""

from collections.abc import Callable
from dataclasses import replace

from gpumon.analysis.endings.last_seen import LastSeen
from gpumon.analysis.endings.outcomes import ending_of, unknown_ending
from gpumon.model.readings.exits import ExitReport, ProcessExit
from gpumon.model.readings.results import Fit
from gpumon.model.results.endings import Ending, Outcome
from gpumon.model.results.usage import Hold
from gpumon.model.wire.protocol import Answer, FindGpuResets, GpuResets, ReadExit
from gpumon.monitor.connections.link import Link
from gpumon.monitor.log_reader import LOG_READER
from gpumon.monitor.state.views import JobView

_RESET_LOOKBACK_S = 90
"""A GPU reset this recent explains a crash, as a job can be slow to die (heuristic)."""


def find_ending(
    link: Link,
    local: Link | None,
    view: JobView,
    seen: LastSeen,
    done: Callable[[Ending, tuple[Fit, ...]], None],
) -> None:
    """Pass the ending to `done`, with the last values of the job's metrics."""

    def reported(answer: Answer) -> None:
        report = answer if isinstance(answer, ExitReport) else None
        ending, values = _ending(report, seen), report.results if report else ()

        def resets_found(resets: Answer) -> None:
            was_reset = isinstance(resets, GpuResets) and bool(resets.times)
            done(
                _ending(report, replace(seen, gpu_was_reset=True)) if was_reset else ending, values
            )

        is_abrupt = ending.outcome in (Outcome.CRASHED, Outcome.UNKNOWN)
        used_our_gpu = view.host.is_on_this_computer and view.use.hold is not Hold.NOT_HELD
        if is_abrupt and used_our_gpu and local and local.state.machine.windows:
            local.ask(FindGpuResets(_RESET_LOOKBACK_S), resets_found)
        else:
            done(ending, values)

    link.ask(ReadExit(view.job.pid, view.job.started), reported)


def _ending(report: ExitReport | None, seen: LastSeen) -> Ending:
    if report is None and not (seen.gpu_was_reset or seen.xids or seen.card_was_lost):
        return unknown_ending("gpumon could not learn how it ended.", seen, LOG_READER)
    return ending_of(report or ExitReport(ProcessExit(0), was_watched=False), seen, LOG_READER)
