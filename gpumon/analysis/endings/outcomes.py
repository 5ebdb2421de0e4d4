"""This module concludes how a job ended, from its machine's report and its last readings.

The report may hold a note from the companion, an optional add-on in the job's Python environment.
"""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from gpumon.analysis.endings.last_seen import LastSeen
from gpumon.analysis.endings.slurm import (
    FORGOTTEN,
    MAY_BE_CAUGHT,
    ended_by_slurm,
    with_the_scripts_status,
)
from gpumon.analysis.endings.wording import Conclusion, as_ending
from gpumon.model.readings.exits import CellEnd, ExitReport, ProcessExit, Status
from gpumon.model.readings.slurm import Fate
from gpumon.model.results.endings import Ending, Outcome
from gpumon.model.results.findings import Catalogue
from gpumon.model.results.logs import SUCCESS_LINE, FatalError, LogReport
from gpumon.model.source_lines import LogSummary

_ENDED_FROM_OUTSIDE_ON_WINDOWS = (0xFFFFFFFF, 0x40010004, 15)
"""PowerShell's Stop-Process, a shutdown and psutil end a process with these codes."""
_OUT_OF_MEMORY_ON_WINDOWS = (0xC0000017, 0xC000012D)
"""These are STATUS_NO_MEMORY and STATUS_COMMITMENT_LIMIT."""
_WORKER_DIED_WITHIN_S = 10
"""A job that exits with 0 this soon after its main worker failed has failed too (heuristic)."""
_RAM_NEARLY_FULL_SHARE = 0.92
"""systemd-oomd and earlyoom kill before the kernel does (heuristic)."""
_XIDS = {
    **dict.fromkeys((13, 31), "illegal-memory-access"),
    **dict.fromkeys((8, 109), "gpu-watchdog-timeout"),
    **dict.fromkeys((48, 62, 79, 94, 95, 119, 120), "driver-failing"),
}
"""The driver's other Xid codes, such as 43 and 45, only say that a program has stopped."""
_VAGUE = ("script-error", "native-crash", "killed", "kernel-failed")
"""These findings say little about the cause, so other evidence may take their place."""
_CAUSES_AFTER_A_RESET = (
    *("native-crash", "killed", "kernel-failed", "illegal-memory-access", "gpu-watchdog-timeout"),
    *("driver-failing", "cuinit-unknown-error", "cudnn-init-no-memory"),
)
_ERROR_AFTER_A_RESET = re.compile(r"CUDA|CUDNN|CUBLAS|cuDNN|(Internal|Unknown|XlaRuntime)Error")
"""A reset of the GPU can lead to the findings above, or to an unknown error with these words."""


class LogReader(NamedTuple):
    """These functions load the log parser on first use, as it is slow and seldom needed."""

    read: Callable[[str], LogReport]
    catalogue: Callable[[], Catalogue]


class FinalOutput(NamedTuple):
    """A job's output ends with this error, or shows an interrupt."""

    fatal_error: FatalError | None = None
    was_interrupted: bool = False


def ending_of(report: ExitReport, seen: LastSeen, logs: LogReader) -> Ending:
    by_slurm, caveats = ended_by_slurm(report), tuple[str, ...]()
    if report.slurm and report.slurm.time and report.slurm.time > seen.time:
        unseen_s = report.slurm.time - seen.time
        seen = replace(seen, time=report.slurm.time, ran_for_s=seen.ran_for_s + unseen_s)
    if report.slurm and not by_slurm:
        has_an_error = final_output_of_job(report, logs).fatal_error is not None
        report, caveats = with_the_scripts_status(report, has_an_error)
    main, worker = report.main, None if by_slurm else _failed_worker(report)
    conclusion = by_slurm or _conclude(report, worker, seen, logs)
    if seen.notebook and _is_a_shutdown(conclusion, report, seen):
        return _ending_by_a_shutdown(report, seen, logs)
    if worker and conclusion.outcome.is_failure:
        how = f" with {worker.status.in_words}" if worker.status else ""
        first = f"Its worker, process {worker.pid}, ended first{how}."
        conclusion = conclusion._replace(evidence=(first, *conclusion.evidence))
    conclusion = conclusion._replace(evidence=(*conclusion.evidence, *caveats))
    ending = as_ending(conclusion, seen, logs.catalogue)
    lacks_its_line = ending.cause == "script-error" and ending.location is None
    says_little = ending.outcome is Outcome.UNKNOWN or lacks_its_line
    if not report.was_watched and main.note and main.note.time:
        ending = replace(ending, time=main.note.time)
    return replace(
        ending,
        exit_code=main.status.code if main.status else None,
        signal=main.status.signal if main.status else None,
        companion_would_tell=says_little
        and main.note is None
        and not (report.is_alive or report.slurm),
    )


def unknown_ending(reason: str, seen: LastSeen, logs: LogReader) -> Ending:
    return as_ending(Conclusion(Outcome.UNKNOWN, evidence=(reason,)), seen, logs.catalogue)


def ending_of_cell(cell: CellEnd | None, seen: LastSeen, logs: LogReader) -> Ending:
    """Return the ending of a notebook's cell. Without the companion, `cell` is None."""
    log = final_output_of_cell(cell, logs) if cell else None
    if cell is None:
        unseen = "It has stopped training. Without the companion, gpumon cannot see if it failed."
        conclusion = Conclusion(Outcome.UNKNOWN, evidence=(unseen,))
    elif not cell.is_outcome_known:
        unseen = "Later cells ran before gpumon could see whether it failed."
        conclusion = Conclusion(Outcome.UNKNOWN, evidence=(unseen,))
    elif log is None:
        conclusion = Conclusion(Outcome.FINISHED)
    elif log.was_interrupted:
        conclusion = Conclusion(Outcome.STOPPED, evidence=("It was interrupted.",))
    else:
        conclusion = Conclusion(Outcome.CRASHED, "script-error", log.fatal_error)
    seen = replace(seen, ran_for_s=(cell and cell.seconds) or seen.ran_for_s)
    ending = as_ending(conclusion, seen, logs.catalogue)
    lacks_its_line = ending.outcome is Outcome.CRASHED and ending.location is None
    says_little = ending.outcome is Outcome.UNKNOWN or lacks_its_line
    is_noted = cell is not None and cell.seconds > 0
    return replace(ending, is_of_a_cell=True, companion_would_tell=says_little and not is_noted)


def _is_a_shutdown(conclusion: Conclusion, report: ExitReport, seen: LastSeen) -> bool:
    """Return whether Jupyter ended a kernel, which it interrupts, terminates and kills in turn."""
    if report.is_alive or report.was_ended_by_user:
        return False
    if seen.is_idle_kernel:
        return conclusion.cause in (None, "killed", "script-error")
    is_terminated = report.main.status == Status(signal="SIGTERM") and conclusion.cause == "killed"
    return is_terminated or conclusion.outcome in (Outcome.FINISHED, Outcome.STOPPED)


def _ending_by_a_shutdown(report: ExitReport, seen: LastSeen, logs: LogReader) -> Ending:
    if not seen.was_training:
        ending = as_ending(Conclusion(Outcome.FINISHED), seen, logs.catalogue)
        return replace(ending, headline=f"The kernel of {seen.name} was shut down")
    if report.cell_end:
        return replace(ending_of_cell(report.cell_end, seen, logs), is_of_a_cell=False)
    # A program that runs a whole notebook shuts its kernel down straight after the last cell.
    return unknown_ending("Its kernel was shut down or restarted.", seen, logs)


def final_output_of_cell(cell: CellEnd, logs: LogReader) -> FinalOutput | None:
    """Return how a cell failed, or None if it ran to its end."""
    if cell.summary:
        return _as_recorded(cell.summary, logs)
    if not cell.traceback or cell.traceback.rstrip().endswith("SystemExit: 0"):
        return None
    return _read(cell.traceback, logs)


def final_output_of_job(report: ExitReport, logs: LogReader) -> FinalOutput:
    """Read the companion's notes and the log. The notes win a tie, as others may write to a log."""
    if report.summary:
        return _as_recorded(report.summary, logs)
    processes = [*report.workers, report.main] if _failed_worker(report) else [report.main]
    noted = [each.note.traceback for each in processes if each.note]
    if any(each.status is None or each.status.is_native_crash for each in processes):
        noted = [*(each.note.crash for each in processes if each.note), *noted]
    texts = ("\n".join(noted), _own_log(report))
    reports = [_read(text, logs) for text in texts if text.strip()]
    best = max(reports, key=_how_much_it_tells, default=FinalOutput())
    error = best.fatal_error
    if error and error.location is None:
        location = next(each.fatal_error.location for each in reports if each.fatal_error)
        error = replace(error, location=location)
    return FinalOutput(error, best.was_interrupted)


def _own_log(report: ExitReport) -> str:
    """Return the log, without the "done" that a shell script prints even after Python failed."""
    if report.slurm is None and report.main.status in (None, Status(0)):
        return report.log_end
    lines = report.log_end.split("\n")
    return "\n".join(
        each for each in lines if "Error" in each or not SUCCESS_LINE.search(each[:400])
    )


def _read(text: str, logs: LogReader) -> FinalOutput:
    log = logs.read(text)
    return FinalOutput(log.fatal_error, log.was_interrupted)


def _how_much_it_tells(log: FinalOutput) -> int:
    if log.fatal_error and log.fatal_error.finding.id not in _VAGUE:
        return 2
    return 1 if log.fatal_error or log.was_interrupted else 0


def _as_recorded(summary: LogSummary, logs: LogReader) -> FinalOutput:
    finding = logs.catalogue().finding_in(summary) if summary.cause else None
    error = FatalError(finding, summary.error, summary.location, False) if finding else None
    return FinalOutput(error, summary.was_interrupted)


def _failed_worker(report: ExitReport) -> ProcessExit | None:
    """Return the worker whose failure ended the job. A job that finishes may kill its workers."""
    status = report.main.status
    if status and status.signal:
        return None
    workers = [each for each in report.workers if not (each.status and each.status.is_interrupt)]
    if status == Status(0):
        workers = [
            w for w in workers if w.did_the_work and w.seconds_before <= _WORKER_DIED_WITHIN_S
        ]
        workers = [w for w in workers if report.ran_out_of_ram or not _was_killed(w.status)]
    return workers[0] if workers else None


def _was_killed(status: Status | None) -> bool:
    return status is not None and status.meant_signal == "SIGKILL"


def _conclude(
    report: ExitReport, worker: ProcessExit | None, seen: LastSeen, logs: LogReader
) -> Conclusion:
    status, note = report.main.status, report.main.note
    if report.is_alive:
        alive = "It is still running, but gpumon no longer counts it as a separate job."
        return Conclusion(Outcome.UNKNOWN, evidence=(alive,))
    if report.was_ended_by_user:
        return Conclusion(Outcome.STOPPED, evidence=("You ended it from gpumon.",))
    error, log_says_interrupted = final_output_of_job(report, logs)
    statuses = filter(None, (each.status for each in (report.main, *report.workers)))
    # In recordings by 0.2.0, `was_interrupted` is set even if the job survived the Ctrl+C.
    is_noted = note is not None and note.was_interrupted and error is None and status != Status(0)
    was_interrupted = is_noted or any(each.is_interrupt for each in statuses)
    if was_interrupted or (log_says_interrupted and not (status and status.signal)):
        return Conclusion(Outcome.STOPPED, evidence=("It was stopped with Ctrl+C.",))
    if status == Status(0) and worker is None:
        return Conclusion(Outcome.FINISHED)
    if error and status is None and report.slurm and report.slurm.fate is Fate.COMPLETED:
        last_line = " ".join(_own_log(report).rstrip().rpartition("\n")[2].split())
        if not (report.summary or note or error.error in last_line):
            return Conclusion(Outcome.UNKNOWN, error=error, evidence=(MAY_BE_CAUGHT,))
    conclusion = _killed(report, worker, error, seen) or _crashed(report, worker, error)
    return _with_gpu_faults(conclusion or _unknown(report), seen)


def _killed(
    report: ExitReport, worker: ProcessExit | None, error: FatalError | None, seen: LastSeen
) -> Conclusion | None:
    """Return the conclusion if something outside the job ended it, and otherwise None."""
    status, note = (worker or report.main).status, report.main.note
    ended_silently = error is None and not (note and note.reached_exit)
    if report.ran_out_of_ram and not seen.on_windows:
        is_in_the_log = error is not None and error.finding.id == "out-of-ram"
        if _was_killed(status) or is_in_the_log or (status is None and ended_silently):
            killed = "Linux killed it, as RAM had run out."
            return Conclusion(Outcome.KILLED, "out-of-ram", evidence=(killed,))
    if status is None or status.is_native_crash:
        return None
    if seen.on_windows:
        # Task Manager gives exit code 1 too, but then the companion has had no time to write.
        is_cut_short = note is not None and status.code == 1
        if ended_silently and (is_cut_short or status.code in _ENDED_FROM_OUTSIDE_ON_WINDOWS):
            ended = f"Another program, such as Task Manager, ended it with {status.in_words}."
            return Conclusion(Outcome.KILLED, "killed", evidence=(ended,))
        return None
    if status.meant_signal is None:
        return None
    if status.meant_signal == "SIGHUP":
        return Conclusion(Outcome.KILLED, "killed", evidence=("Its terminal was closed.",))
    if seen.ram_share >= _RAM_NEARLY_FULL_SHARE:
        full = f"It got {status.meant_signal}, most likely because RAM was nearly full."
        return Conclusion(Outcome.KILLED, "out-of-ram", evidence=(full,))
    sent = f"It got {status.meant_signal}."
    if _was_killed(status) and report.ran_out_of_ram is False:
        sent = f"It got {status.meant_signal}, but not because RAM ran out."
    return Conclusion(Outcome.KILLED, "killed", evidence=(sent,))


def _crashed(
    report: ExitReport, worker: ProcessExit | None, error: FatalError | None
) -> Conclusion | None:
    status, note = (worker or report.main).status, report.main.note
    if status is None and error is None:
        return None
    evidence = [] if status is None or worker else [f"It ended with {status.in_words}."]
    cause = "native-crash" if status and status.is_native_crash else "script-error"
    if cause == "native-crash" and report.faulting_module:
        evidence.append(f"Windows names {report.faulting_module} as the library at fault.")
    if cause == "native-crash" and not worker and note and note.reached_exit and not note.traceback:
        evidence.append("That was after the script's last line, so its results are probably fine.")
    lacked_ram = report.ran_out_of_ram or (status and status.code in _OUT_OF_MEMORY_ON_WINDOWS)
    # An error that names its own cause is kept, as another program may have run out of RAM.
    if lacked_ram and (error is None or error.finding.id in ("native-crash", "killed")):
        cause = "out-of-ram"
        evidence.append("The system reported just then that it was out of memory.")
    is_overruled = error is not None and error.finding.id in _VAGUE and cause != "script-error"
    return Conclusion(Outcome.CRASHED, cause, error, tuple(evidence), is_overruled)


def _unknown(report: ExitReport) -> Conclusion:
    if report.slurm:
        reason = FORGOTTEN
    elif report.machine_restarted:
        reason = "It ended while gpumon was not watching, and the machine has restarted since."
    elif not report.was_watched:
        reason = "It ended while gpumon was not watching."
    elif report.main.note and not report.main.note.reached_exit:
        reason = "Python did not shut down by itself, and the system did not say why."
    else:
        reason = "On this system, only the program that started a job can read its exit status."
    return Conclusion(Outcome.UNKNOWN, evidence=(reason,))


def _with_gpu_faults(conclusion: Conclusion, seen: LastSeen) -> Conclusion:
    """Add a fault of the card. It names no process, so it only explains an unexplained death."""
    error = conclusion.error
    if conclusion.outcome is Outcome.KILLED:
        return conclusion
    if seen.gpu_was_reset:
        reset = "Windows reset the display driver just before."
        if not _may_follow_a_reset(conclusion):
            return conclusion._replace(evidence=(*conclusion.evidence, reset))
        return Conclusion(Outcome.CRASHED, "gpu-watchdog-timeout", error, (reset,), True)
    xid = next((each for each in seen.xids if each in _XIDS), None)
    if xid is not None:
        cause, fault = _XIDS[xid], f"The driver reported a fault of its card (Xid {xid})."
    elif seen.card_was_lost:
        cause, fault = "driver-failing", "Its card had stopped answering the driver."
    else:
        return conclusion
    evidence = (*conclusion.evidence, fault)
    is_vague = error is None or (error.finding.id in _VAGUE and "cuda" in error.error.lower())
    if not is_vague or conclusion.cause == "out-of-ram":
        return conclusion._replace(evidence=evidence)
    return Conclusion(Outcome.CRASHED, cause, error, evidence, True)


def _may_follow_a_reset(conclusion: Conclusion) -> bool:
    error = conclusion.error
    if error is None or conclusion.is_error_overruled:
        return conclusion.cause != "out-of-ram"
    if error.finding.id == "script-error":
        return bool(_ERROR_AFTER_A_RESET.search(error.error))
    return error.finding.id in _CAUSES_AFTER_A_RESET
