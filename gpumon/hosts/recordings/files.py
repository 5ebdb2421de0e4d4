"""This module opens a recording: gpumon's own, with one JSON object a line, or a table."""

import io
import json
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, NamedTuple

from gpumon.hosts.kinds import LOCAL
from gpumon.hosts.recordings.packed import PackedList
from gpumon.hosts.recordings.player import Player
from gpumon.hosts.recordings.tables.samples import read_table
from gpumon.model.errors import RecordingError
from gpumon.model.readings.profiles import Profile
from gpumon.model.readings.samples import Sample
from gpumon.model.results.recordings import (
    FORMAT,
    FORMAT_VERSION,
    Header,
    Message,
    Recorded,
    Summary,
    choose_card,
)
from gpumon.model.wire import codec
from gpumon.model.wire.protocol import Reply
from gpumon.text_files import encoding_of

_START_BYTES = 1 << 16
_LONGEST_HEADER_CHARS = 10_000
_LONGEST_LINE_MB = 32
_NOT_TEXT = {
    b"PK\x03\x04": "it is a workbook or an archive; unpack it, or save it as CSV",
    b"\xd0\xcf\x11\xe0": "it is a workbook; save it as CSV",
    b"\x1f\x8b": "it is compressed; unpack it first",
    b"\xfd7zXZ": "it is compressed; unpack it first",
}


class Recording(NamedTuple):
    header: Header
    players: dict[str, Player]
    """Each host has a player, which holds that host's recorded answers."""
    messages: Iterable[Recorded]
    summary: Summary


def load_recording(path: Path, gpu: int | None = None, columns: Sequence[str] = ()) -> Recording:
    """Read the whole file, so that a bad one raises RecordingError before any verdict."""
    try:
        with io.BufferedReader(io.FileIO(path), _START_BYTES) as file:
            start = file.peek()
            encoding = encoding_of(start)
            text = start.decode(encoding, errors="replace")
            _refuse_binary(start, text)
            lines = io.TextIOWrapper(file, encoding, errors="replace")
            if text.lstrip().startswith("{"):
                return _read_jsonl(lines, gpu)
            samples, summary = read_table(lines, path, gpu, columns)
            messages = (Recorded(LOCAL, sample) for sample in samples)
            return Recording(Header(), {LOCAL: Player(LOCAL)}, messages, summary)
    except OSError as error:
        cause = "it is a folder" if path.is_dir() else (error.strerror or str(error)).lower()
        raise RecordingError(f"cannot read it: {cause}") from error


def _refuse_binary(start: bytes, text: str) -> None:
    for mark, cause in _NOT_TEXT.items():
        if start.startswith(mark):
            raise RecordingError(cause)
    if "\0" in text[:4096] and not text.startswith('{"'):
        raise RecordingError("it is not a text file")


def _read_jsonl(file: IO[str], gpu: int | None) -> Recording:
    number, line = 1, file.readline(_LONGEST_HEADER_CHARS)
    while line.isspace():
        number, line = number + 1, file.readline(_LONGEST_HEADER_CHARS)
    header = _header(line)
    players: dict[str, Player] = {}
    messages: PackedList[Recorded] = PackedList()
    loads = _Loads()
    for recorded in _messages(file, number):
        if isinstance(recorded.message, Sample):
            loads.add(recorded.host, recorded.message)
        if recorded.host not in players:
            players[recorded.host] = Player(recorded.host)
        players[recorded.host].learn(recorded.message)
        if not isinstance(recorded.message, Reply):
            messages.append(recorded)
    if not players:
        raise RecordingError("it holds no readings")
    return Recording(header, players, messages, loads.summary(gpu))


class _Loads:
    def __init__(self) -> None:
        self._first, self._last = math.inf, -math.inf
        self._sums: dict[tuple[str, int], float] = defaultdict(float)
        self._counts: dict[tuple[str, int], int] = defaultdict(int)

    def add(self, host: str, sample: Sample) -> None:
        self._first, self._last = min(self._first, sample.time), max(self._last, sample.time)
        for gpu in sample.gpus:
            if gpu.load_percent is not None:
                self._sums[host, gpu.index] += gpu.load_percent * sample.seconds_covered
                self._counts[host, gpu.index] += sample.seconds_covered

    def summary(self, wanted: int | None) -> Summary:
        """Sum up one card. If several machines have a card of that number, take the busiest."""
        means = sorted((total / self._counts[card], card[1]) for card, total in self._sums.items())
        loads = {index: mean for mean, index in means}
        gpu = choose_card(loads, wanted)
        seconds = max(0.0, self._last - self._first)
        return Summary(seconds, None if gpu is None else loads[gpu], gpu, len(means))


def _header(line: str) -> Header:
    try:
        fields = json.loads(line)
    except (ValueError, RecursionError):
        fields = {}
    if "event" in fields:
        raise RecordingError(
            "it holds what gpumon watch --json printed, and not a recording; make one with "
            "gpumon watch --record FILE"
        )
    if fields.get("format") != FORMAT:
        raise RecordingError("it does not begin with the header of a gpumon recording")
    version = fields.get("version")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise RecordingError(
            f"it has format version {version}, and this gpumon reads up to {FORMAT_VERSION}; "
            "update gpumon to open it"
        )
    try:
        header: Header = codec.decode(line, Header)
    except codec.WireError as error:
        raise RecordingError(f"its header is damaged ({error})") from error
    return header


def _messages(file: IO[str], number: int) -> Iterator[Recorded]:
    """Yield each line's message. Only the last line may be damaged, as a crash can cut it off."""
    damage = None
    while line := file.readline(_LONGEST_LINE_MB << 20):
        number += 1
        if len(line) == _LONGEST_LINE_MB << 20:
            raise RecordingError(f"line {number} is longer than {_LONGEST_LINE_MB} MB")
        if not line.strip("\0 \t\n"):
            continue
        if damage:
            raise RecordingError(damage)
        try:
            recorded: Recorded = codec.decode(line, Recorded)
            _check(recorded.message)
        except ValueError as error:
            damage = f"line {number} is damaged ({error}); delete that line to replay the rest"
        else:
            yield recorded


def _check(message: Message) -> None:
    """Raise ValueError for a message that no agent sends, and that would break the rules."""
    if isinstance(message, Sample) and message.interval <= 0:
        raise ValueError("its interval is not above 0")
    if isinstance(message, Reply) and isinstance(message.answer, Profile):
        profile = message.answer
        pids = {process.pid for process in profile.processes}
        numbers = range(len(profile.stacks))
        if not all(stack.frames for stack in profile.stacks):
            raise ValueError("it has a stack with no frames")
        if not all(t.pid in pids and all(n in numbers for n in t.samples) for t in profile.threads):
            raise ValueError("it has a thread whose process or stacks are missing")
