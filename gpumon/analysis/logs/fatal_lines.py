"""The lines with which a shell, a launcher or a library says that a program has died."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from gpumon.model.readings.exits import Status

# As glibc translates them. A shell prints the word last, often glued to a progress bar.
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

_LINES = {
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
    "": (
        rf"(?:[Ee]xit(?:ed with)?[ _]?(?:[Cc]ode|status)|return ?code)[ :=]{{0,9}}{_NUMBER}",
        r"(?:died with <Signals\.|terminated with signal |interrupted by signal \d+: ?)"
        r"(?P<signal>SIG[A-Z]+)",
    ),
}
_PATTERNS = [(cause, re.compile(each, re.M)) for cause in _LINES for each in _LINES[cause]]
_MOST_OF_A_KIND = 50


class FatalLine(NamedTuple):
    start: int
    end: int
    cause: str
    """A finding's id. Empty if it only gives an exit status."""
    status: Status | None


def fatal_lines(text: str) -> Iterator[FatalLine]:
    for cause, pattern in _PATTERNS:
        for found in list(pattern.finditer(text))[-_MOST_OF_A_KIND:]:
            start = max(text.rfind("\n", 0, found.start()) + 1, found.start() - 200)
            end = text.find("\n", found.end() - 1, found.end() + 300)
            yield FatalLine(start, found.end() if end < 0 else end, cause, _status_in(found))


def _status_in(found: re.Match[str]) -> Status | None:
    parts = found.groupdict()
    if "signal" in parts:
        return Status(signal=parts["signal"])
    if "code" not in parts:
        return None
    return Status.of(int(parts["code"], 16 if "x" in parts["code"] else 10))
