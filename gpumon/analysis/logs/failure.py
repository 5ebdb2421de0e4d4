"""This module finds the error or the fatal line that ended a run, if any did."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from gpumon.analysis.logs.scanner import Scan, without_prefixes
from gpumon.analysis.logs.tracebacks import Raised, find_errors
from gpumon.model.readings.exits import Status
from gpumon.model.results.logs import SUCCESS_LINE
from gpumon.model.source_lines import Location

# These are glibc's translations. A shell prints the word last, often glued to a progress bar.
_KILLED = (
    "Killed|Getötet|Processus arrêté|Terminado \\(killed\\)|Matado|Morto|Ucciso|Matat|Geëlimineerd"
    "|Dödad|Dræbt|Drept|Tapettu|Unicestwiony|Zabit \\(SIGKILL\\)|Zabitý|Kilőve|Ubijen|Pobit"
    "|Nutraukta \\(killed\\)|Süreç durduruldu|Σκοτώθηκε|Убито|Вбито|Убијен|Забіты|Terbunuh"
    "|Bị buộc kết thúc|已杀死|已砍掉|強制結束|強制終了|죽었음"
)
_CRASHED = (
    "Segmentation fault|Speicherzugriffsfehler|Erreur de segmentation|Violación de segmento"
    "|Falha de segmentação|Errore di segmentazione|Ошибка сегментирования|段错误|세그멘테이션 오류"
    "|Bus error|Floating point exception|Aborted(?= +\\(core)|Abgebrochen(?= +\\()|已放弃(?= +\\()"
)
_IN_A_SHELL = (
    r"(?<![A-Za-z] )(?<![a-z])(?:{0})(?:: \d+)?(?: +\(.{{1,40}}\))?(?: *$| {{2,}}\S)"
    r"|line \d+: +\d+ (?:{0}) "
)
_NUMBER = r"(?P<code>-?\d{1,10}|0x[0-9A-Fa-f]{8})\b"
_ONLY_A_STATUS = ""

_FATAL_LINES = {
    "out-of-ram": (
        _IN_A_SHELL.format(_KILLED),
        r"(?<=[a-z])Killed *$",
        r"(?:zsh: killed|\] +\d+ killed) ",
        r"(?:Command terminated by|exited on) signal 9\b",
        r"页面文件太小|Auslagerungsdatei ist zu klein|fichier de pagination est insuffisant",
        r"Файл подкачки слишком мал|ページング ?ファイルが小さすぎる|페이징 파일이 너무 작",
    ),
    "native-crash": (
        _IN_A_SHELL.format(_CRASHED),
        r"zsh: (?:segmentation fault|abort|bus error) ",
        r"(?:Command terminated by|exited on) signal (?:6|7|8|11)\b",
        r"Fatal Python error: \w+",
        r"Windows fatal exception: (?:access violation|stack overflow)",
        r"^Aborted *$",
        r"Unexpected segmentation fault encountered in worker",
        r"is killed by signal: (?:Segmentation fault|Aborted|Floating point)",
        r"^(?:double free or corruption|free\(\): invalid|malloc\(\): |corrupted size vs)",
    ),
    "script-error": (
        r"(?:\d: F|^F\d{4} [\d:. ]+) ?\S+\.(?:cc|h):\d+\] ",
        r"terminate called (?:after throwing|without an active)",
        r"OMP: Error #\d+",
        r"^LLVM ERROR: ",
        r"\.py: error: ",
    ),
    "killed": (
        r"^Terminated *$",
        r"CANCELLED AT \S+ DUE TO",
        r"[Kk]ernel (?:crashed while executing|appears to have died|died)",
        r"Your session crashed for an unknown reason",
    ),
    _ONLY_A_STATUS: (
        rf"(?:[Ee]xit(?:ed with)?[ _]?(?:[Cc]ode|status)|return ?code)[ :=]{{0,9}}{_NUMBER}",
        r"(?:died with <Signals\.|terminated with signal |interrupted by signal \d+: ?)"
        r"(?P<signal>SIG[A-Z]+)",
    ),
}
"""A shell, a launcher or a library says with these lines that a program has died, by cause."""
_FATAL_PATTERNS = [
    (cause, re.compile(each, re.M)) for cause in _FATAL_LINES for each in _FATAL_LINES[cause]
]
_MOST_LINES_OF_A_PATTERN = 50
"""This only bounds the time that a repetitive log takes."""

_PROGRESS = re.compile(
    r"(?i)\b(?:epoch|step|iter(?:ation)?|batch)\b[ :#=\[(']{1,4}\d|\bloss\b[ :=']{1,4}-?\d"
    r"|\d(?:it/s|s/it)\b|s/step\b"
)
_SUMMARIES = ("wandb:", "COMET")
"""These loggers print the last step and loss at exit, even after a crash."""
_PROGRESS_LINES_TO_BE_SURE = 2
"""One line does not show that a run went on, because progress bars are redrawn at exit."""
# Python, or the other processes of a job, raise these when something else has failed first.
_CONSEQUENCE = re.compile(
    r"ChildFailedError|CalledProcessError|ProcessRaisedException|ProcessExitedException"
    r"|SignalException|RemoteTraceback|Caught \w+ in |exited unexpectedly|BrokenPipeError|EOFError"
    r"|Connection (?:closed|reset) by|ConnectionResetError|remote process exited|Empty$"
    r"|^StopIteration|^SystemExit|in user code:"
)
_INTERRUPT = re.compile(r"KeyboardInterrupt|Process \d+ got signal: 2\b")


@dataclass(frozen=True)
class Failure:
    """A run ended with this error. The offsets are in the cleaned log."""

    cause: str
    """The failure gets the finding with this id, unless a rule explains it better."""
    error: str
    error_start: int
    start: int
    """The first traceback or fatal line of the run's end begins here."""
    location: Location | None = None
    last_error: str = ""


@dataclass(frozen=True)
class LogEnd:
    failure: Failure | None
    was_interrupted: bool
    survived: list[range]
    """The run went on after the tracebacks at these offsets."""


class _FatalLine(NamedTuple):
    start: int
    end: int
    cause: str | None
    """This is a finding's id, or None for an exit status that is no failure."""
    status: Status | None


def read_end(scan: Scan) -> LogEnd:
    text, offset = scan.tail, scan.length - len(scan.tail)
    bare = without_prefixes(text)
    progress = _Progress(bare)
    errors, survived = [], []
    for each in find_errors(text, bare):
        if not (each.error or each.has_header):
            continue
        if each.is_ignored or progress.goes_on_after(each.end) or _follows_ignored(bare, each):
            survived.append(range(offset + each.start, offset + each.end))
        else:
            errors.append(each)
    lines = [
        line
        for line in sorted(_fatal_lines(bare), key=lambda line: line.start)
        if not progress.goes_on_after(line.end)
        and not any(offset + line.start in span for span in survived)
    ]
    shows_ctrl_c = (
        any(_INTERRUPT.search(each.error) for each in errors[:1] + errors[-1:])
        or "Detected KeyboardInterrupt" in bare[-2000:]
        or any(line.status and line.status.is_interrupt for line in lines)
    )
    first = next((each for each in errors if not _is_consequence(each)), None)
    if shows_ctrl_c and (first is None or _INTERRUPT.search(first.error)):
        return LogEnd(None, True, survived)
    return LogEnd(_failure(bare, offset, first, errors, lines), False, survived)


def _failure(
    text: str, offset: int, first: Raised | None, errors: list[Raised], lines: list[_FatalLine]
) -> Failure | None:
    """Choose between the fatal lines and `first`, the first error that follows from no other."""
    failed = [(line.cause, line) for line in lines if line.cause]
    if not (errors or failed):
        return None
    start = offset + min([each.start for each in errors] + [line.start for _, line in failed])
    candidates = [first, *errors] if first else errors
    location = next(filter(None, (each.user_frame for each in candidates)), None)

    def at_line(cause: str, line: _FatalLine) -> Failure:
        return Failure(cause, text[line.start : line.end], offset + line.start, start, location)

    # A plain exit status such as 1 says less than any error does.
    specific = [(c, line) for c, line in failed if c != "script-error" or line.status is None]
    if specific:
        at = specific[0][1].start
        if first is None or at < first.start or first.error_start <= at <= first.end:
            return at_line(*specific[0])
    if not errors:
        return at_line(*failed[0])
    raised = first or errors[0]
    error = raised.error or text[raised.start : raised.end].strip().partition("\n")[0]
    cause = "native-crash" if raised.is_native else "script-error"
    return Failure(cause, error, offset + raised.error_start, start, location, errors[-1].error)


def _follows_ignored(text: str, raised: Raised) -> bool:
    """Return whether this error belongs to an "Exception ignored" whose frames were cut out."""
    before = text[max(0, raised.start - 400) : raised.start]
    _, notice, between = before.rpartition("Exception ignored")
    return not raised.has_header and bool(notice) and "Error" not in between


def _is_consequence(raised: Raised) -> bool:
    return not raised.error or _CONSEQUENCE.search(raised.error) is not None


def _fatal_lines(text: str) -> Iterator[_FatalLine]:
    for cause, pattern in _FATAL_PATTERNS:
        for found in list(pattern.finditer(text))[-_MOST_LINES_OF_A_PATTERN:]:
            start = max(text.rfind("\n", 0, found.start()) + 1, found.start() - 200)
            line_end = text.find("\n", found.end() - 1, found.end() + 300)
            end = found.end() if line_end < 0 else line_end
            status = _status_in(found) if cause == _ONLY_A_STATUS else None
            yield _FatalLine(start, end, _cause_of(status) if status else cause, status)


def _status_in(found: re.Match[str]) -> Status:
    if found.lastgroup == "signal":
        return Status(signal=found["signal"])
    return Status.of(int(found["code"], 16 if "x" in found["code"] else 10))


def _cause_of(status: Status) -> str | None:
    if status.code == 0 or status.is_interrupt:
        return None
    if status.meant_signal == "SIGKILL":
        return "out-of-ram"
    if status.is_native_crash:
        return "native-crash"
    return "killed" if status.meant_signal else "script-error"


class _Progress:
    """This class finds the lines that show a run at work, or finishing well."""

    def __init__(self, text: str) -> None:
        self._starts: list[int] = []
        self._last_success = -1
        start = 0
        for line in text.split("\n"):
            is_in_a_traceback = line.startswith("    ") or "\u2502" in line or "Error" in line
            if not is_in_a_traceback and not line.lstrip().startswith(_SUMMARIES):
                if _PROGRESS.search(line, 0, 400):
                    self._starts.append(start)
                if SUCCESS_LINE.search(line, 0, 400):
                    self._last_success = start
            start += len(line) + 1

    def goes_on_after(self, offset: int) -> bool:
        later = len(self._starts) - bisect_left(self._starts, offset)
        return later >= _PROGRESS_LINES_TO_BE_SURE or self._last_success >= offset
