"""Opens a recording of either kind: gpumon's own, or a table."""

import io
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import IO, NamedTuple

from gpumon.hosts.kinds import LOCAL
from gpumon.hosts.recordings.jsonl import read_jsonl
from gpumon.hosts.recordings.packed import PackedList
from gpumon.hosts.recordings.player import Player
from gpumon.hosts.recordings.tables.samples import read_table
from gpumon.model.errors import RecordingError
from gpumon.model.readings.samples import Sample
from gpumon.model.results.recordings import Header, Recorded, Summary, choose_card
from gpumon.model.wire.protocol import Reply
from gpumon.text_files import encoding_of

_START_BYTES = 1 << 16
_NOT_TEXT = {
    b"PK\x03\x04": "it is a workbook or an archive; unpack it, or save it as CSV",
    b"\xd0\xcf\x11\xe0": "it is a workbook; save it as CSV",
    b"\x1f\x8b": "it is compressed; unpack it first",
    b"\xfd7zXZ": "it is compressed; unpack it first",
}


class Recording(NamedTuple):
    header: Header
    players: dict[str, Player]
    """One for each host, with that host's answers."""
    messages: Iterable[Recorded]
    summary: Summary


def load_recording(path: Path, gpu: int | None = None, columns: Sequence[str] = ()) -> Recording:
    """Checks the whole file, so that a bad one raises RecordingError before any verdict."""
    try:
        with io.BufferedReader(io.FileIO(path), _START_BYTES) as file:
            start = file.peek()
            encoding = encoding_of(start)
            text = start.decode(encoding, errors="replace")
            _refuse_binary(start, text)
            lines = io.TextIOWrapper(file, encoding, errors="replace")
            if text.lstrip().startswith("{"):
                return _own(lines, gpu)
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


def _own(lines: IO[str], gpu: int | None) -> Recording:
    header, everything = read_jsonl(lines)
    players: dict[str, Player] = {}
    messages: PackedList[Recorded] = PackedList()
    loads = _Loads()
    for recorded in everything:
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
                self._sums[host, gpu.index] += gpu.load_percent
                self._counts[host, gpu.index] += 1

    def summary(self, wanted: int | None) -> Summary:
        """Where several machines have a card of one number, the busiest stands for it."""
        means = sorted((total / self._counts[card], card[1]) for card, total in self._sums.items())
        loads = {index: mean for mean, index in means}
        gpu = choose_card(loads, wanted)
        seconds = max(0.0, self._last - self._first)
        return Summary(seconds, None if gpu is None else loads[gpu], gpu, len(means))
