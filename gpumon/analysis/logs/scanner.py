"""The scanner finds the signs in a log of any size, one window of text at a time."""

import re
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

from gpumon.analysis.knowledge import IGNORED, LONGEST_MATCH_CHARS, STAMP, Sign

_WINDOW_CHARS = 1 << 18
"""A log is searched in pieces of this size, which bounds the memory that it takes."""
_HEAD_CHARS, _TAIL_CHARS = 400_000, 1 << 19
"""This much of the start and of the end is kept, as the set-up and the error are there."""
_MOST_CARRIED_CHARS = 1 << 16
"""At most this much of one piece is carried into the next, to finish a match."""
_MOST_REPEATS, _MOST_HITS_OF_A_PATTERN = 100, 400
"""These bound the hits of one message and of one pattern, in a log that repeats itself."""
_BLOCK_CHARS = 256
"""A match is traced back to the original text from the start of a block of this size."""
_LOOK_BACK_CHARS, _LOOK_AHEAD_CHARS = 300, 700
"""In a log without line breaks, a message reaches at most this far from its match."""

_COLOURS = re.compile(r"(?:\x1b|\ufffd|\u2190|\\x1b|\\u001b|\^\[)\[[0-9;?]{0,20}[A-Za-z]")
_INVISIBLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f\u200b\ufeff]")
_TYPOGRAPHY = {"\u2018": "'", "\u2019": "'", "\u201c": '"', "\u201d": '"', "\u00a0": " "}
_ENTITIES = {"&#39;": "'", "&#x27;": "'", "&quot;": '"', "&gt;": ">", "&lt;": "<"}
_PREFIXES = re.compile(
    rb"""(?mx)^[>\ ]{0,8}(?:(?:
        \([\w.:\ ]{0,60}pid=\d+[^)\n]{0,40}\)                  # Ray
      | [\w.-]{1,60}\ +\|(?=\ )                                # Docker Compose
      | \[[IWECD]\ [\d:.\ -]{8,26}\ \w+App\]                   # Jupyter
      | \[(?:rank|default|worker)[\w\ -]{0,8}\]:?              # torchrun
      | \[\d+,\d+\]<std\w+>:                                   # mpirun
      | \d{4}-\d\d-\d\dT[\d:.]{8,18}(?:Z|[+-][\d:]{4,5})       # docker logs -t
      | [A-Z][a-z]{2}\ [\ \d]\d\ [\d:]{8}\ \S{1,64}\ \S{1,64}: # journald
      | \#\d+\ \d+\.\d+                                        # docker build
    )\ ?){1,4}"""
)
_PREFIXES_IN_TEXT = re.compile(_PREFIXES.pattern.decode())
_LINE_BREAK = re.compile(r"\n(?:> ?)*")
_DATE = re.compile(rb"20(?=\d\d-\d\d-\d{4}:\d\d:\d\d)")
_TIME = re.compile(
    rb"\x010\d\d-\d\d-\d\d(?P<clock>\d\d:\d\d:\d\d)|[iwef]000000:00:(?P<epoch>\d{10})\."
)
_HEADER = re.compile(r"20\d\d-\d\d-\d\d \d\d:\d\d:\d\d|[IWEF]\d{4} \d\d:\d\d:")
DAY_S = 86_400


@dataclass(frozen=True)
class Hit:
    sign: Sign
    position: int
    """This offset is in the squeezed log, so it does not depend on how lines are wrapped."""
    start: int
    """The message begins at this offset in the cleaned log."""
    message: str
    values: Mapping[str, str]
    """The pattern's named groups matched these texts in the squeezed log."""
    as_written: Mapping[str, str]
    second_of_day: int | None
    clock: str | None
    """This names the kind of timestamp, since the two kinds are in different time zones."""

    @property
    def quote(self) -> str:
        words = " ".join(self.message.split())
        return words if len(words) <= 400 else f"{words[:399]}…"


@dataclass(frozen=True)
class Scan:
    """A scan keeps the hits, and of the cleaned log only its start, its end and its length."""

    hits: list[Hit]
    head: str
    tail: str
    length: int


def scan(pieces: Iterable[str], signs: Sequence[Sign]) -> Scan:
    hits: list[Hit] = []
    counts: defaultdict[Sign, Counter[bytes]] = defaultdict(Counter)
    head, tail, length = "", "", 0
    # The end of each window is carried into the next, which has then been searched up to `done`.
    carried, offset, position, done = "", 0, 0, 0
    starts_a_line = True
    for text, is_last in _windows(pieces):
        head += text[: _HEAD_CHARS - len(head)]
        tail = (tail + text)[-_TAIL_CHARS:]
        length += len(text)
        window = _Window(carried + text, offset, position, starts_a_line)
        size = len(window.squeezed)
        # A match that begins near the end may go on in the next window, which will find it.
        until = size if is_last else max(done, size - LONGEST_MATCH_CHARS)
        for sign in signs:
            matches = _limit_repeats(window.find(sign, done, until), counts[sign])
            hits += (window.hit(sign, match) for match in matches)
        still_needed = window.in_text(max(0, until - _LOOK_BACK_CHARS))
        cut = max(still_needed, len(window.text) - _MOST_CARRIED_CHARS)
        dropped = window.squeezed_before(cut)
        starts_a_line = window.text[cut - 1] == "\n" if cut else starts_a_line
        carried, offset, position = window.text[cut:], offset + cut, position + dropped
        done = max(0, until - dropped)
    return Scan(sorted(hits, key=lambda hit: hit.position), head, tail, length)


def without_prefixes(text: str) -> str:
    """Replace each line's prefix with spaces, so that every character keeps its offset."""
    return _PREFIXES_IN_TEXT.sub(lambda prefix: " " * len(prefix[0]), text)


def _limit_repeats(
    matches: Iterable[re.Match[bytes]], counts: Counter[bytes]
) -> Iterator[re.Match[bytes]]:
    """Limit the matches of each library apart, so that a harmless one cannot hide a fatal one."""
    room = _MOST_HITS_OF_A_PATTERN - counts.total()
    for match in matches:
        library = match["library"] if "library" in match.re.groupindex else b""
        if room <= 0 or counts[b""] >= _MOST_REPEATS:
            return
        if counts[library] < _MOST_REPEATS:
            counts[library] += 1
            room -= 1
            yield match


def _windows(pieces: Iterable[str]) -> Iterator[tuple[str, bool]]:
    """Yield cleaned text, cut between lines where possible, and whether it is the last."""
    waiting = ""
    for piece in pieces:
        for start in range(0, len(piece), _WINDOW_CHARS):
            waiting += piece[start : start + _WINDOW_CHARS]
            if len(waiting) >= _WINDOW_CHARS:
                cut = waiting.rfind("\n", len(waiting) // 2) + 1 or len(waiting)
                yield _cleaned(waiting[:cut]), False
                waiting = waiting[cut:]
    yield _cleaned(waiting), True


def _cleaned(text: str) -> str:
    text = _COLOURS.sub("", text) if "[" in text else text
    text = _INVISIBLE.sub("", text.replace("\r\n", "\n").replace("\r", "\n"))
    for written, meant in (*_TYPOGRAPHY.items(), *_ENTITIES.items()):
        text = text.replace(written, meant)
    return text


class _Window:
    """A window holds a piece of the log both cleaned and squeezed, and maps between the two."""

    def __init__(self, text: str, offset: int, position: int, starts_a_line: bool) -> None:
        self.text, self._offset, self._position = text, offset, position
        # Each step keeps every character in its place, so that a match can be traced back.
        plain = (b"\n" if starts_a_line else b"?") + text.encode("ascii", errors="replace")
        self._bare = _PREFIXES.sub(lambda prefix: b" " * len(prefix[0]), plain)[1:]
        self.squeezed = _DATE.sub(STAMP + b"0", self._bare.translate(None, IGNORED).lower())

    def find(self, sign: Sign, since: int, until: int) -> Iterator[re.Match[bytes]]:
        first = self.squeezed.find(sign.start, since)
        for match in sign.pattern.finditer(self.squeezed, first) if first >= 0 else ():
            if match.start() >= until:
                return
            yield match

    def squeezed_before(self, index: int) -> int:
        return len(self._bare[:index].translate(None, IGNORED))

    def in_text(self, squeezed_index: int) -> int:
        """Return the index in the cleaned text of a character of the squeezed text."""
        block = bisect_right(self._squeezed_before_block, squeezed_index) - 1
        left = squeezed_index - self._squeezed_before_block[block]
        for index in range(block * _BLOCK_CHARS, len(self._bare)):
            if self._bare[index] not in IGNORED:
                left -= 1
            if left < 0:
                return index
        return len(self._bare)

    @cached_property
    def _squeezed_before_block(self) -> list[int]:
        starts = range(0, len(self._bare), _BLOCK_CHARS)
        blocks = (self._bare[at : at + _BLOCK_CHARS] for at in starts)
        return [0, *accumulate(len(block.translate(None, IGNORED)) for block in blocks)]

    def hit(self, sign: Sign, match: re.Match[bytes]) -> Hit:
        groups = [name for name, value in match.groupdict().items() if value is not None]
        start, end = self._message_around(match)
        earliest = max(0, match.start() - _LOOK_BACK_CHARS)
        times = list(_TIME.finditer(self.squeezed, earliest, match.start()))
        return Hit(
            sign,
            self._position + match.start(),
            self._offset + start,
            self.text[start:end],
            {name: match[name].decode() for name in groups},
            {name: self._as_written(*match.span(name)) for name in groups},
            _second_of_day(times[-1]) if times else None,
            times[-1].lastgroup if times else None,
        )

    def _as_written(self, start: int, end: int) -> str:
        written = self.text[self.in_text(start) : self.in_text(max(start, end - 1)) + 1]
        bare = _PREFIXES.sub(b"", written.encode("ascii", errors="replace"))
        return " ".join(_LINE_BREAK.sub("", bare.decode()).split())

    def _message_around(self, match: re.Match[bytes]) -> tuple[int, int]:
        """Return the span of a match's line, without any other message that shares the line."""
        text, first = self.text, self.in_text(match.start())
        # A long match has read on past its own message, for figures or a reason.
        last = self.in_text(min(match.end(), match.start() + 60) - 1)
        earliest = max(0, first - _LOOK_BACK_CHARS)
        latest = min(len(text), last + _LOOK_AHEAD_CHARS)
        start = text.rfind("\n", earliest, first) + 1 or earliest
        headers = list(_HEADER.finditer(text, start, first))
        line_end = text.find("\n", last, latest)
        end = latest if line_end < 0 else line_end
        following = _HEADER.search(text, first + 1, end)
        return headers[-1].start() if headers else start, following.start() if following else end


def _second_of_day(time: re.Match[bytes]) -> int:
    if time["epoch"]:
        return int(time["epoch"]) % DAY_S
    hours, minutes, seconds = map(int, time["clock"].split(b":"))
    return (hours * 60 + minutes) * 60 + seconds
