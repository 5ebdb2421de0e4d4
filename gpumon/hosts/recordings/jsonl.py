"""Reads gpumon's own recordings, in which each line is one JSON object."""

import json
from collections.abc import Iterator
from typing import IO

from gpumon.model.errors import RecordingError
from gpumon.model.readings.profiles import Profile
from gpumon.model.readings.samples import Sample
from gpumon.model.results.recordings import FORMAT, FORMAT_VERSION, Header, Message, Recorded
from gpumon.model.wire import codec
from gpumon.model.wire.protocol import Reply

_LONGEST_HEADER = 10_000
_LONGEST_LINE_MB = 32


def read_jsonl(file: IO[str]) -> tuple[Header, Iterator[Recorded]]:
    """Both this and the iterator raise RecordingError."""
    number, line = 1, file.readline(_LONGEST_HEADER)
    while line.isspace():
        number, line = number + 1, file.readline(_LONGEST_HEADER)
    return _header(line), _messages(file, number)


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
    """A line that cannot be read is forgiven if it is the last, which a crash may have cut off."""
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
    """What an agent never sends, and the rules therefore rely on. Raises ValueError."""
    if isinstance(message, Sample) and message.interval <= 0:
        raise ValueError("its interval is not above 0")
    if isinstance(message, Reply) and isinstance(profile := message.answer, Profile):
        pids = {process.pid for process in profile.processes}
        numbers = range(len(profile.stacks))
        if not all(stack.frames for stack in profile.stacks):
            raise ValueError("it has a stack with no frames")
        if not all(t.pid in pids and all(n in numbers for n in t.samples) for t in profile.threads):
            raise ValueError("it has a thread whose process or stacks are missing")
