"""This module replaces a job's output with gpumon's reading of it, in anything that is shared.

The log reader is imported only when needed, as most runs of the tray never meet an error.
"""

import contextlib
import getpass
import socket
from collections.abc import Iterable
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import NamedTuple, TypeVar

from gpumon.analysis.endings.outcomes import FinalOutput, final_output_of_cell, final_output_of_job
from gpumon.atomic_files import write_atomically
from gpumon.model import units
from gpumon.model.errors import UserError
from gpumon.model.readings.exits import CellEnd, ExitReport, ProcessExit
from gpumon.model.readings.samples import Sample
from gpumon.model.results.endings import LONGEST_ERROR, Ending
from gpumon.model.results.findings import Finding
from gpumon.model.results.recordings import Message
from gpumon.model.results.runs import StoredEnding, WholeRun
from gpumon.model.safe.arguments import arguments_to_share
from gpumon.model.selftest.changes import Output
from gpumon.model.source_lines import Location, LogSummary
from gpumon.model.wire.protocol import AgentLeft, Reply
from gpumon.monitor.diagnose.cpu_only import cause_in_log
from gpumon.monitor.log_reader import LOG_READER

_AnyEnding = TypeVar("_AnyEnding", Ending, StoredEnding)
_MOST_KNOWN_LINES = 40


class Draft(NamedTuple):
    """A draft is a file that is ready to be saved, so that the user can first see what it says."""

    content: bytes | Iterable[bytes]
    text: str = ""

    def save(self, path: Path) -> None:
        """Write the whole file, or raise UserError and leave any old file as it was."""
        try:
            write_atomically(path, self.content)
        except OSError as error:
            raise UserError(f"{path} cannot be written: {error.strerror}.") from error


def ending_to_share(ending: _AnyEnding) -> _AnyEnding:
    """Return an ending with only its safe arguments, and of its error only the known phrases."""
    reason, error, location = ending.reason, ending.error, ending.location
    if error:
        error, quoted = _error(error), units.shortened(error, LONGEST_ERROR).rstrip(".")
        reason = reason.replace(quoted, error.rstrip(".")) if quoted in reason else error
        reason, location = reason.replace("….", "…"), _location(location, error)
    reason = _with_safe_arguments(reason, ending.arguments)
    return replace(ending, error=error, reason=reason, location=location)


def _with_safe_arguments(reason: str, quotations: Iterable[tuple[str, ...]]) -> str:
    """Go by the word before each quotation, as an argument such as "a" is found all over a text."""
    for words in sorted(quotations, key=len, reverse=True):
        for before, after in product(("It had", "with", "were"), ".,"):
            safe = " ".join((before, *arguments_to_share(words)))
            reason = reason.replace(" ".join((before, *words)) + after, safe + after)
    return reason


def run_to_share(whole: WholeRun) -> WholeRun:
    """Return a run without the text of its errors.

    An earlier cell's ending loses all its text, as the history does not mark the error within it.
    """
    ending = ending_to_share(whole.run.ending) if whole.run.ending else None
    entries = [replace(each, text="") if each.kind == "ending" else each for each in whole.entries]
    return WholeRun(replace(whole.run, ending=ending), whole.readings, entries, whole.curves)


def message_to_share(message: Message) -> Message:
    """Return a message for a recording, which replays to the same answer without any log."""
    if isinstance(message, Sample) and any(each.cell_end for each in message.jobs):
        jobs = (replace(j, cell_end=_cell(j.cell_end)) if j.cell_end else j for j in message.jobs)
        return replace(message, jobs=tuple(jobs))
    if isinstance(message, AgentLeft):
        return replace(message, exits=tuple(map(_exit, message.exits)))
    if isinstance(message, Reply) and isinstance(message.answer, ExitReport):
        return Reply(message.id, _exit(message.answer))
    if isinstance(message, Reply) and isinstance(message.answer, Output):
        return Reply(message.id, _log(message.answer))
    return message


def _exit(report: ExitReport) -> ExitReport:
    def without_text(process: ProcessExit) -> ProcessExit:
        note = process.note
        if note is None:
            return process
        placeholder = "…" if note.traceback else ""
        return replace(process, note=replace(note, traceback=placeholder, crash=""))

    summary = _summary_of(final_output_of_job(report, LOG_READER))
    main, workers = without_text(report.main), tuple(map(without_text, report.workers))
    cell = _cell(report.cell_end) if report.cell_end else None
    return replace(report, main=main, workers=workers, log_end="", summary=summary, cell_end=cell)


def _cell(cell: CellEnd) -> CellEnd:
    words = final_output_of_cell(cell, LOG_READER)
    return replace(cell, traceback="", summary=None if words is None else _summary_of(words))


def _summary_of(words: FinalOutput) -> LogSummary:
    error = words.fatal_error
    if error is None:
        return LogSummary(words.was_interrupted)
    return _summary(error.finding, _error(error.error))


def _log(output: Output) -> Output:
    """Reduce a log to its known phrases, which help whoever looks into a wrong answer."""
    from gpumon.analysis.logs.known_phrases import known_phrases
    from gpumon.analysis.logs.scanner import scan
    from gpumon.monitor.knowledge import knowledge

    hits, cause = scan([output.text], knowledge().signs).hits, cause_in_log(output)
    known = dict.fromkeys(known_phrases(hit.quote, knowledge()) for hit in hits)
    text = "\n".join(list(filter(None, known))[:_MOST_KNOWN_LINES])
    return Output(text, summary=_summary(cause, "") if cause else LogSummary())


def _summary(finding: Finding, error: str) -> LogSummary:
    fix = finding.fix.text if finding.fix else ""
    return LogSummary(
        False, finding.id, finding.title, fix, error, _location(finding.location, error)
    )


def _location(location: Location | None, error: str) -> Location | None:
    """Drop a line that Python could not parse, as its strings cannot be found and removed."""
    is_unparsable = error.startswith(("SyntaxError", "IndentationError", "TabError"))
    return replace(location, source="") if location and is_unparsable else location


def _error(error: str) -> str:
    from gpumon.analysis.logs.known_phrases import shareable_error
    from gpumon.monitor.knowledge import knowledge

    return shareable_error(error, knowledge())


def names_on_this_computer() -> list[str]:
    host = socket.gethostname()
    names = [host, host.split(".")[0], Path.home().name]
    with contextlib.suppress(OSError, KeyError):
        names.append(getpass.getuser())
    return names
