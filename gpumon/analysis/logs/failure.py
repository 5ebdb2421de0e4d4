"""Which of a log's errors ended the run, if any did."""

import re
from bisect import bisect_left
from dataclasses import dataclass

from gpumon.analysis.logs.fatal_lines import FatalLine, fatal_lines
from gpumon.analysis.logs.scanner import Scan, without_prefixes
from gpumon.analysis.logs.tracebacks import Raised, find_errors
from gpumon.model.source_lines import Location

_PROGRESS = re.compile(
    r"(?i)\b(?:epoch|step|iter(?:ation)?|batch)\b[ :#=\[(']{1,4}\d|\bloss\b[ :=']{1,4}-?\d"
    r"|\d(?:it/s|s/it)\b|s/step\b"
)
_SUCCESS = re.compile(
    r"(?i)(?:training|run|job) (?:is |has )?(?:complete|finished|done)|finished training"
    r"|^\W*(?:all )?done\W*$|epochs completed in|exit code 0\b|running on (?:local url|http)"
)
_SUMMARIES = ("wandb:", "COMET")
"""Printed at exit, after a crash too."""
_LINES_THAT_OUTLIVE = 2
# What the other processes of a job, or Python itself, say when something else has failed first.
_CONSEQUENCE = re.compile(
    r"ChildFailedError|CalledProcessError|ProcessRaisedException|ProcessExitedException"
    r"|SignalException|RemoteTraceback|Caught \w+ in |exited unexpectedly|BrokenPipeError|EOFError"
    r"|Connection (?:closed|reset) by|ConnectionResetError|remote process exited|Empty$"
    r"|^StopIteration|^SystemExit|in user code:"
)
_INTERRUPT = re.compile(r"KeyboardInterrupt|Process \d+ got signal: 2\b")


@dataclass(frozen=True)
class Failure:
    """Its places are offsets in the cleaned log."""

    cause: str
    """The id to give it, unless a rule knows better."""
    error: str
    error_start: int
    start: int
    """Of all that was printed as the run ended."""
    location: Location | None = None
    last_error: str = ""


@dataclass(frozen=True)
class LogEnd:
    failure: Failure | None
    was_interrupted: bool
    outlived: list[range]
    """The tracebacks after which the run went on."""


def read_end(scan: Scan) -> LogEnd:
    text, offset = scan.tail, scan.length - len(scan.tail)
    bare = without_prefixes(text)
    going_on = _GoingOn(bare)
    errors = [each for each in find_errors(text, bare) if each.error or each.has_header]
    outlived = [
        each
        for each in errors
        if each.is_ignored or going_on.after(each.end) or _follows_ignored(bare, each)
    ]
    spans = [range(offset + each.start, offset + each.end) for each in outlived]
    ignored = {each.start for each in outlived}
    errors = [each for each in errors if each.start not in ignored]
    lines = [
        line
        for line in sorted(fatal_lines(bare), key=lambda line: line.start)
        if not going_on.after(line.end)
    ]
    lines = [line for line in lines if not any(offset + line.start in span for span in spans)]
    is_interrupt = any(_INTERRUPT.search(each.error) for each in errors[:1] + errors[-1:])
    is_interrupt |= "Detected KeyboardInterrupt" in bare[-2000:]
    is_interrupt |= any(line.status and line.status.is_interrupt for line in lines)
    first = next((each for each in errors if not _is_consequence(each)), None)
    if is_interrupt and (first is None or _INTERRUPT.search(first.error)):
        return LogEnd(None, True, spans)
    return LogEnd(_failure(bare, offset, first, errors, lines), False, spans)


def _failure(
    text: str, offset: int, first: Raised | None, errors: list[Raised], lines: list[FatalLine]
) -> Failure | None:
    telling = [(cause, line) for line in lines if (cause := _cause_of(line))]
    if not (errors or telling):
        return None
    start = offset + min([each.start for each in errors] + [line.start for _, line in telling])
    candidates = [first, *errors] if first else errors
    location = next(filter(None, (each.users_line for each in candidates)), None)
    # A bare exit status says less than any error does.
    line = next((each for each in telling if each[0] != "script-error" or each[1].cause), None)
    is_in_the_error = first and line and first.error_start <= line[1].start <= first.end
    if line and (first is None or is_in_the_error or line[1].start < first.start):
        cause, found = line
    elif errors:
        raised = first or errors[0]
        error = raised.error or text[raised.start : raised.end].strip().partition("\n")[0]
        cause = "native-crash" if raised.is_native else "script-error"
        return Failure(cause, error, offset + raised.error_start, start, location, errors[-1].error)
    else:
        cause, found = telling[0]
    return Failure(cause, text[found.start : found.end], offset + found.start, start, location)


def _follows_ignored(text: str, raised: Raised) -> bool:
    """People leave out the frames, and with them the line that ties the two together."""
    before = text[max(0, raised.start - 400) : raised.start].rpartition("Exception ignored")
    return not raised.has_header and bool(before[1]) and "Error" not in before[2]


def _cause_of(line: FatalLine) -> str | None:
    status = line.status
    if status is None:
        return line.cause
    if status.code == 0 or status.is_interrupt:
        return None
    if status.meant_signal == "SIGKILL":
        return "out-of-ram"
    if status.is_native_crash:
        return "native-crash"
    return "killed" if status.meant_signal else "script-error"


def _is_consequence(raised: Raised) -> bool:
    return not raised.error or _CONSEQUENCE.search(raised.error) is not None


class _GoingOn:
    """Where a log shows a run at work. One line proves nothing, as bars are redrawn at exit."""

    def __init__(self, text: str) -> None:
        self._progress: list[int] = []
        self._last_success = -1
        start = 0
        for line in text.split("\n"):
            is_code = line.startswith("    ") or "\u2502" in line or "Error" in line
            if not is_code and not line.lstrip().startswith(_SUMMARIES):
                if _PROGRESS.search(line, 0, 400):
                    self._progress.append(start)
                if _SUCCESS.search(line, 0, 400):
                    self._last_success = start
            start += len(line) + 1

    def after(self, offset: int) -> bool:
        later = len(self._progress) - bisect_left(self._progress, offset)
        return later >= _LINES_THAT_OUTLIVE or self._last_success >= offset
