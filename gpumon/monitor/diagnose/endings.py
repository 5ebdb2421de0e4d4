"""Finds out how a job has ended, by asking its agent and, about GPU resets, Windows."""

from collections.abc import Callable
from dataclasses import replace

from gpumon.analysis.endings.last_seen import LastSeen
from gpumon.analysis.endings.outcomes import ending_of, unknown_ending
from gpumon.model.readings.exits import ExitReport, ProcessExit
from gpumon.model.results.endings import Ending, Outcome
from gpumon.model.results.usage import Hold
from gpumon.model.wire.protocol import Answer, FindGpuResets, GpuResets, ReadExit
from gpumon.monitor.connections.link import Link
from gpumon.monitor.log_reader import LOG_READER
from gpumon.monitor.state.views import JobView

_DIES_OF_A_RESET_WITHIN_S = 90


def find_ending(
    link: Link, local: Link | None, view: JobView, seen: LastSeen, done: Callable[[Ending], None]
) -> None:
    def reported(answer: Answer) -> None:
        report = answer if isinstance(answer, ExitReport) else None
        ending = _ending(report, seen)

        def looked_for_resets(resets: Answer) -> None:
            was_reset = isinstance(resets, GpuResets) and bool(resets.times)
            done(_ending(report, replace(seen, gpu_was_reset=True)) if was_reset else ending)

        is_on_this_windows = (
            local is not None and local.state.machine.windows and view.host.is_on_this_computer
        )
        may_be_a_reset = ending.outcome in (Outcome.CRASHED, Outcome.UNKNOWN)
        if local and is_on_this_windows and may_be_a_reset and view.use.hold is not Hold.NOT_HELD:
            local.ask(FindGpuResets(_DIES_OF_A_RESET_WITHIN_S), looked_for_resets)
        else:
            done(ending)

    link.ask(ReadExit(view.job.pid, view.job.started), reported)


def _ending(report: ExitReport | None, seen: LastSeen) -> Ending:
    if report is None and not (seen.gpu_was_reset or seen.xids):
        return unknown_ending("gpumon could not learn how it ended.", seen, LOG_READER)
    return ending_of(report or ExitReport(ProcessExit(0), was_watched=False), seen, LOG_READER)
