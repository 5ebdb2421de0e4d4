"""This module adds what Slurm knows to the report on a job that ended with its Slurm job."""

from dataclasses import replace

from gpumon.analysis.endings.wording import Conclusion
from gpumon.model.readings.exits import ExitReport, Status
from gpumon.model.readings.jobs import ABOVE_ANY_PID
from gpumon.model.readings.slurm import Fate
from gpumon.model.results.endings import Outcome

_ENDED_BY_SLURM = {
    Fate.TIMEOUT: (Outcome.KILLED, "time-limit", "Slurm ended it at its time limit."),
    Fate.DEADLINE: (Outcome.KILLED, "time-limit", "Slurm ended it at its deadline."),
    Fate.OUT_OF_MEMORY: (Outcome.KILLED, "out-of-ram", "It needed more than Slurm had given it."),
    Fate.PREEMPTED: (Outcome.KILLED, "preempted", "A job with a higher priority took its place."),
    Fate.NODE_FAIL: (Outcome.KILLED, "node-failure", "Slurm lost touch with one of its nodes."),
    Fate.BOOT_FAIL: (Outcome.KILLED, "node-failure", "One of its nodes did not start."),
    Fate.CANCELLED: (Outcome.STOPPED, None, "You or an administrator cancelled it in Slurm."),
    Fate.REQUEUED: (Outcome.STOPPED, None, "Slurm has put it back in the queue."),
}
FORGOTTEN = "Slurm no longer remembers how it ended, and no log of its own shows an error."
MAY_BE_CAUGHT = "Slurm lists its job as completed, so gpumon cannot tell if that error was fatal."
_MAY_BE_LATER = "gpumon did not see whether this process was still running by then."


def ended_by_slurm(report: ExitReport) -> Conclusion | None:
    """Return the conclusion if the job did not end by itself, and otherwise None."""
    end = report.slurm
    if end is None or (end.fate is Fate.OUT_OF_MEMORY and report.main.status == Status(0)):
        return None
    if end.fate in _ENDED_BY_SLURM:
        outcome, cause, sentence = _ENDED_BY_SLURM[end.fate]
        is_in_doubt = not report.was_watched and report.main.pid < ABOVE_ANY_PID
        evidence = (sentence, _MAY_BE_LATER) if is_in_doubt else (sentence,)
        return Conclusion(outcome, cause, evidence=evidence)
    if report.is_alive:
        early = "Its Slurm job's script came to an end first, and Slurm then ends all that is left."
        return Conclusion(Outcome.KILLED, "killed", evidence=(early,))
    return None


def with_the_scripts_status(
    report: ExitReport, log_shows_an_error: bool
) -> tuple[ExitReport, tuple[str, ...]]:
    """Fall back on the status of the job's script, and return any sentence that has to say so."""
    end = report.slurm
    if end is None or report.main.status or end.fate not in (Fate.COMPLETED, Fate.FAILED):
        return report, ()
    if end.fate is Fate.COMPLETED and log_shows_an_error:  # The script went on after it.
        return report, ()
    status = Status.of(end.exit_code or 1) if end.fate is Fate.FAILED else Status(0)
    is_in_doubt = report.main.pid < ABOVE_ANY_PID and not log_shows_an_error
    caveat = "That goes by its Slurm job's whole script, as gpumon did not see this process end."
    report = replace(report, main=replace(report.main, status=status))
    return report, (caveat,) if is_in_doubt else ()
