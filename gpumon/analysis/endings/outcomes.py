"""From what the machine and the last readings say, to one ending."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from gpumon.analysis.endings.last_seen import LastSeen
from gpumon.analysis.endings.wording import Conclusion, as_ending
from gpumon.model.readings.exits import CellEnd, ExitReport, ProcessExit, Status
from gpumon.model.results.endings import Ending, Outcome
from gpumon.model.results.findings import Catalogue
from gpumon.model.results.logs import FatalError, LogReport
from gpumon.model.source_lines import LogSummary

_ENDED_FROM_OUTSIDE_ON_WINDOWS = (0xFFFFFFFF, 0x40010004, 15)
_OUT_OF_MEMORY_ON_WINDOWS = (0xC0000017, 0xC000012D)
_WITH_THE_JOB_S = 10
_RAM_NEARLY_FULL_SHARE = 0.92
"""systemd-oomd and earlyoom kill before the kernel does. The exact share is a judgement."""
_XIDS = {
    **dict.fromkeys((13, 31), "illegal-memory-access"),
    **dict.fromkeys((8, 109), "gpu-watchdog-timeout"),
    **dict.fromkeys((48, 62, 79, 94, 95, 119, 120), "driver-failing"),
}
"""Others, such as 43 and 45, only say that a program has stopped."""
_VAGUE = ("script-error", "native-crash", "killed", "kernel-failed")


class LogReader(NamedTuple):
    """Functions, as a job that simply finishes needs neither, and they are costly to load."""

    read: Callable[[str], LogReport]
    catalogue: Callable[[], Catalogue]


class LastWords(NamedTuple):
    """What a job's output says about its end."""

    fatal_error: FatalError | None = None
    was_interrupted: bool = False


def ending_of(report: ExitReport, seen: LastSeen, logs: LogReader) -> Ending:
    main, worker = report.main, _failed_worker(report)
    conclusion = _conclude(report, worker, seen, logs)
    if worker and conclusion.outcome.is_failure:
        how = f" with {worker.status.in_words}" if worker.status else ""
        first = f"Its worker, process {worker.pid}, ended first{how}."
        conclusion = conclusion._replace(evidence=(first, *conclusion.evidence))
    ending = as_ending(conclusion, seen, logs.catalogue)
    says_little = ending.outcome is Outcome.UNKNOWN or (
        ending.location is None and ending.cause == "script-error"
    )
    return replace(
        ending,
        time=(not report.was_watched and main.note and main.note.time) or ending.time,
        exit_code=main.status.code if main.status else None,
        signal=main.status.signal if main.status else None,
        companion_would_tell=says_little and main.note is None and not report.is_alive,
    )


def unknown_ending(reason: str, seen: LastSeen, logs: LogReader) -> Ending:
    return as_ending(Conclusion(Outcome.UNKNOWN, evidence=(reason,)), seen, logs.catalogue)


def ending_of_cell(cell: CellEnd | None, seen: LastSeen, logs: LogReader) -> Ending:
    """`cell` is None without the companion."""
    log = last_words_of_cell(cell, logs) if cell else None
    if cell is None:
        unseen = (
            "It has stopped training. Without the companion, gpumon cannot see whether it raised."
        )
        conclusion = Conclusion(Outcome.UNKNOWN, evidence=(unseen,))
    elif log is None:
        conclusion = Conclusion(Outcome.FINISHED)
    elif log.was_interrupted:
        conclusion = Conclusion(Outcome.STOPPED, evidence=("It was interrupted.",))
    else:
        conclusion = Conclusion(Outcome.CRASHED, "script-error", log.fatal_error)
    seen = replace(
        seen, name=f"A cell of {seen.name}", ran_for_s=cell.seconds if cell else seen.ran_for_s
    )
    ending = as_ending(conclusion, seen, logs.catalogue)
    return replace(ending, is_of_a_cell=True, companion_would_tell=cell is None)


def last_words_of_cell(cell: CellEnd, logs: LogReader) -> LastWords | None:
    """Return None for a cell that ran to its end."""
    if cell.summary:
        return _as_recorded(cell.summary, logs)
    if not cell.traceback or cell.traceback.rstrip().endswith("SystemExit: 0"):
        return None
    log = logs.read(cell.traceback)
    return LastWords(log.fatal_error, log.was_interrupted)


def last_words_of_job(report: ExitReport, logs: LogReader) -> LastWords:
    if report.summary:
        return _as_recorded(report.summary, logs)
    log = _read_logs(report, _failed_worker(report), logs)
    return LastWords(log.fatal_error, log.was_interrupted) if log else LastWords()


def _as_recorded(summary: LogSummary, logs: LogReader) -> LastWords:
    finding = logs.catalogue().finding_in(summary) if summary.cause else None
    error = FatalError(finding, summary.error, summary.location, False) if finding else None
    return LastWords(error, summary.was_interrupted)


def _failed_worker(report: ExitReport) -> ProcessExit | None:
    """One whose death the job's own follows from. A job that finishes may kill its workers."""
    status = report.main.status
    if status and status.signal:
        return None
    workers = [each for each in report.workers if not (each.status and each.status.is_interrupt)]
    if status == Status(0):
        workers = [w for w in workers if w.did_the_work and w.seconds_before <= _WITH_THE_JOB_S]
        workers = [w for w in workers if report.ran_out_of_ram or not _was_killed(w.status)]
    return workers[0] if workers else None


def _was_killed(status: Status | None) -> bool:
    return status is not None and status.meant_signal == "SIGKILL"


def _conclude(
    report: ExitReport, worker: ProcessExit | None, seen: LastSeen, logs: LogReader
) -> Conclusion:
    status, note = report.main.status, report.main.note
    if report.is_alive:
        return Conclusion(
            Outcome.UNKNOWN, evidence=("It still runs, but is no job of its own now.",)
        )
    if report.was_ended_by_user:
        return Conclusion(Outcome.STOPPED, evidence=("You ended it from gpumon.",))
    error, log_says_interrupted = last_words_of_job(report, logs)
    statuses = filter(None, (each.status for each in (report.main, *report.workers)))
    # 0.2.0 also noted it for a job that only ignored Ctrl+C, and then failed.
    is_noted = note is not None and note.was_interrupted and error is None and status != Status(0)
    was_interrupted = is_noted or any(each.is_interrupt for each in statuses)
    if was_interrupted or (log_says_interrupted and not (status and status.signal)):
        return Conclusion(Outcome.STOPPED, evidence=("It was stopped with Ctrl+C.",))
    if status == Status(0) and worker is None:
        return Conclusion(Outcome.FINISHED)
    conclusion = _killed(report, worker, error, seen) or _crashed(report, worker, error)
    return _with_the_card_s_faults(conclusion or _unknown(report), seen)


def _read_logs(report: ExitReport, worker: ProcessExit | None, logs: LogReader) -> LogReport | None:
    """The companion's notes are surer than the log, which others may write to as well."""
    processes = [*report.workers, report.main] if worker else [report.main]
    noted = [each.note.traceback for each in processes if each.note]
    if any(each.status is None or each.status.is_native_crash for each in processes):
        noted = [*(each.note.crash for each in processes if each.note), *noted]
    reports = [logs.read(text) for text in ("\n".join(noted), report.log_end) if text.strip()]

    def worth(log: LogReport) -> tuple[bool, bool]:
        error = log.fatal_error
        return error is not None and error.finding.id not in _VAGUE, bool(
            error or log.was_interrupted
        )

    best = max(reports, key=worth, default=None)
    location = next((r.fatal_error.location for r in reports if r.fatal_error), None)
    if best and best.fatal_error and best.fatal_error.location is None:
        return replace(best, fatal_error=replace(best.fatal_error, location=location))
    return best


def _killed(
    report: ExitReport, worker: ProcessExit | None, error: FatalError | None, seen: LastSeen
) -> Conclusion | None:
    status, note = (worker or report.main).status, report.main.note
    left_no_word = error is None and not (note and note.reached_exit)
    if report.ran_out_of_ram and not seen.on_windows:
        is_in_the_log = error is not None and error.finding.id == "out-of-ram"
        if _was_killed(status) or is_in_the_log or (status is None and left_no_word):
            killed = "Linux killed it, as RAM had run out."
            return Conclusion(Outcome.KILLED, "out-of-ram", evidence=(killed,))
    if status is None or status.is_native_crash:
        return None
    if seen.on_windows:
        is_silent = note is not None and status.code == 1
        if left_no_word and (is_silent or status.code in _ENDED_FROM_OUTSIDE_ON_WINDOWS):
            ended = f"Another program, such as Task Manager, ended it with {status.in_words}."
            return Conclusion(Outcome.KILLED, "killed", evidence=(ended,))
        return None
    if status.meant_signal is None:
        return None
    if status.meant_signal == "SIGHUP":
        return Conclusion(Outcome.KILLED, "killed", evidence=("Its terminal was closed.",))
    if seen.ram_share >= _RAM_NEARLY_FULL_SHARE:
        full = (
            f"It got {status.meant_signal} while RAM was nearly full, most likely for that reason."
        )
        return Conclusion(Outcome.KILLED, "out-of-ram", evidence=(full,))
    is_not_ram = _was_killed(status) and report.ran_out_of_ram is False
    sent = f"It got {status.meant_signal}{', and not for want of RAM' * is_not_ram}."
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
        evidence.append("That was after the script's last line, so its results are probably whole.")
    lacked_ram = report.ran_out_of_ram or (status and status.code in _OUT_OF_MEMORY_ON_WINDOWS)
    # An error that names its own cause stands, as the shortage may have been another program's.
    if lacked_ram and (error is None or error.finding.id in ("native-crash", "killed")):
        cause = "out-of-ram"
        evidence.append("The system reported just then that it was out of memory.")
    is_overruled = error is not None and error.finding.id in _VAGUE and cause != "script-error"
    return Conclusion(Outcome.CRASHED, cause, error, tuple(evidence), is_overruled)


def _unknown(report: ExitReport) -> Conclusion:
    if report.machine_restarted:
        reason = "It ended while gpumon was not watching, and the machine has restarted since."
    elif not report.was_watched:
        reason = "It ended while gpumon was not watching."
    elif report.main.note and not report.main.note.reached_exit:
        reason = "Python did not shut down by itself, and the system did not say why."
    else:
        reason = "This system gives its exit status only to the program that started it."
    return Conclusion(Outcome.UNKNOWN, evidence=(reason,))


def _with_the_card_s_faults(conclusion: Conclusion, seen: LastSeen) -> Conclusion:
    """These name no process, so they only explain a job that has died unexplained."""
    error = conclusion.error
    if conclusion.outcome is Outcome.KILLED:
        return conclusion
    if seen.gpu_was_reset:
        reset = "Windows reset the display driver just before."
        return Conclusion(Outcome.CRASHED, "gpu-watchdog-timeout", error, (reset,), True)
    xid = next((each for each in seen.xids if each in _XIDS), None)
    if xid is None:
        return conclusion
    evidence = (*conclusion.evidence, f"The driver reported a fault of its card (Xid {xid}).")
    is_vague = error is None or (error.finding.id in _VAGUE and "cuda" in error.error.lower())
    if not is_vague or conclusion.cause == "out-of-ram":
        return conclusion._replace(evidence=evidence)
    return Conclusion(Outcome.CRASHED, _XIDS[xid], error, evidence, True)
