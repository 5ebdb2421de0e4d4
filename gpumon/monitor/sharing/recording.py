"""This module records everything as it happens, or one job's last ten minutes afterwards."""

import contextlib
import itertools
from collections.abc import Callable, Iterable
from pathlib import Path

from gpumon import __version__
from gpumon.atomic_files import make_private, open_private
from gpumon.model.errors import UserError
from gpumon.model.hosts import Host
from gpumon.model.readings.samples import Sample
from gpumon.model.results.recordings import FORMAT, Header, Message
from gpumon.model.settings import Settings
from gpumon.model.wire import codec
from gpumon.monitor.sharing.drafts import Draft, message_to_share, names_on_this_computer
from gpumon.reports.recordings import RecordingRedactor, texts_in


class RecordingFile:
    """A RecordingFile flushes each line, so that a crash loses at most the last one."""

    def __init__(self, path: Path, settings: Settings, complain: Callable[[str], None]) -> None:
        """Open the file and write its header, or raise UserError."""
        self._path, self._complain = path, complain
        self._redactor = RecordingRedactor(names_on_this_computer())
        try:
            self._keep_earlier_file()
            self._file = open(path, "wb", opener=open_private)  # noqa: SIM115 (until `close`)
            if path.is_file():  # An empty file that existed already has kept its old mode.
                make_private(path)
            self._write(_header(settings))
        except OSError as error:
            raise UserError(f"{path} cannot be written: {error.strerror}.") from error

    def add(self, host: Host, message: Message) -> None:
        if self._file.closed:
            return
        try:
            self._write(self._redactor.redact(host, message_to_share(message)))
        except OSError as error:
            self.close()
            cause = f"The recording {self._path} has stopped: {error.strerror}."
            self._complain(f"{cause} gpumon goes on watching.")

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._file.close()

    def _write(self, record: object) -> None:
        self._file.write(_line(record))
        self._file.flush()

    def _keep_earlier_file(self) -> None:
        path = self._path
        if not path.is_file() or not path.stat().st_size:
            return
        with path.open("rb") as file:
            if FORMAT.encode() not in file.readline(200):
                raise UserError(f"{path} exists, and is not a recording. Choose another name.")
        names = (path.with_stem(f"{path.stem}.{number}") for number in itertools.count(1))
        kept = path.rename(next(name for name in names if not name.exists()))
        make_private(kept)
        self._complain(f"The earlier recording is kept as {kept}.")


def draft_recording(host: Host, messages: Iterable[Message], settings: Settings) -> Draft:
    """Redact a job's messages into a draft, or raise UserError. It may run on any thread."""
    redactor = RecordingRedactor(names_on_this_computer())
    messages = list(map(message_to_share, messages))
    if not any(isinstance(message, Sample) for message in messages):
        raise UserError("That job's readings are no longer kept.")
    for message in messages:  # A first pass learns names that earlier messages may hold.
        redactor.redact(host, message)
    records = [redactor.redact(host, message) for message in messages]
    return Draft(b"".join(map(_line, [_header(settings), *records])), texts_in(records))


def _header(settings: Settings) -> Header:
    return Header(
        gpumon=__version__, thresholds=settings.thresholds, read_stacks=settings.read_stacks
    )


def _line(record: object) -> bytes:
    return codec.encode(record).encode() + b"\n"
