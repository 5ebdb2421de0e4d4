"""Takes what a job has printed out of whatever is shared, and puts gpumon's reading of it there.

The log reader is imported only when needed, as most runs of the tray never meet an error.
"""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, TypeVar

from gpumon.analysis.endings.outcomes import LastWords, last_words_of_cell, last_words_of_job
from gpumon.atomic_files import write_atomically
from gpumon.model import units
from gpumon.model.errors import UserError
from gpumon.model.readings.exits import CellEnd, ExitReport, ProcessExit
from gpumon.model.readings.samples import Sample
from gpumon.model.results.endings import LONGEST_ERROR, Ending
from gpumon.model.results.findings import Finding
from gpumon.model.results.recordings import Message
from gpumon.model.results.runs import StoredEnding, WholeRun
from gpumon.model.selftest.changes import Output
from gpumon.model.source_lines import Location, LogSummary
from gpumon.model.wire.protocol import Reply
from gpumon.monitor.diagnose.cpu_only import cause_in_log
from gpumon.monitor.log_reader import LOG_READER

_AnyEnding = TypeVar("_AnyEnding", Ending, StoredEnding)
_MOST_KNOWN_LINES = 40


class Draft(NamedTuple):
    """A file that is ready to be saved, so that the user can first see what it says."""

    content: bytes | Iterable[bytes]
    text: str = ""

    def save(self, path: Path) -> None:
        """Either the whole file appears, or what was there stays. Raises UserError."""
        try:
            write_atomically(path, self.content)
        except OSError as error:
            raise UserError(f"{path} cannot be written: {error.strerror}.") from error


def ending_to_share(ending: _AnyEnding) -> _AnyEnding:
    """Return an ending whose error is cut down to its type and the phrases that gpumon knows."""
    if not ending.error:
        return ending
    error, quoted = _error(ending.error), units.shortened(ending.error, LONGEST_ERROR).rstrip(".")
    reason = ending.reason.replace(quoted, error.rstrip(".")) if quoted in ending.reason else error
    location = _location(ending.location, error)
    return replace(ending, error=error, reason=reason.replace("….", "…"), location=location)


def run_to_share(whole: WholeRun) -> WholeRun:
    """An earlier cell's ending loses its text, as the history does not say where its error is."""
    ending = whole.run.ending and ending_to_share(whole.run.ending)
    entries = [replace(each, text="") if each.kind == "ending" else each for each in whole.entries]
    return WholeRun(replace(whole.run, ending=ending), whole.readings, entries)


def message_to_share(message: Message) -> Message:
    """Return a message for a recording, which replays to the same answer without any log."""
    if isinstance(message, Sample) and any(each.cell_end for each in message.jobs):
        jobs = (replace(j, cell_end=j.cell_end and _cell(j.cell_end)) for j in message.jobs)
        return replace(message, jobs=tuple(jobs))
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
        return replace(process, note=replace(note, traceback="…" * bool(note.traceback), crash=""))

    summary = _summary_of(last_words_of_job(report, LOG_READER))
    main, workers = without_text(report.main), tuple(map(without_text, report.workers))
    return replace(report, main=main, workers=workers, log_end="", summary=summary)


def _cell(cell: CellEnd) -> CellEnd:
    words = last_words_of_cell(cell, LOG_READER)
    return CellEnd(cell.seconds, summary=None if words is None else _summary_of(words))


def _summary_of(words: LastWords) -> LogSummary:
    error = words.fatal_error
    if error is None:
        return LogSummary(words.was_interrupted)
    return _summary(error.finding, _error(error.error))


def _log(output: Output) -> Output:
    """The known messages stay, cut down, for whoever looks into a wrong answer."""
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
    """In a line that Python could not parse, nobody can tell where the strings are."""
    is_unparsable = error.startswith(("SyntaxError", "IndentationError", "TabError"))
    return replace(location, source="") if location and is_unparsable else location


def _error(error: str) -> str:
    from gpumon.analysis.logs.known_phrases import shareable_error
    from gpumon.monitor.knowledge import knowledge

    return shareable_error(error, knowledge())
