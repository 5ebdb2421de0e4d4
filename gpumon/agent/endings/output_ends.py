"""This module reads the last lines that a job has written to a file."""

import contextlib
import os
from pathlib import Path
from typing import IO, NamedTuple

import psutil

from gpumon.agent.system.interface import System
from gpumon.model.selftest.changes import Output
from gpumon.model.source_lines import as_a_terminal_shows

_BYTES_READ, _LOG_END_BYTES = 16_000, 32_000


class OutputFile(NamedTuple):
    path: Path
    inode: int
    """This shows whether the path still leads to the job's file."""
    size: int = 0
    """The job had written this much. A file that is shorter has been taken over by another run."""

    def measured(self) -> "OutputFile":
        with contextlib.suppress(OSError):
            return self._replace(size=self.path.stat().st_size)
        return self


def output_files(process: psutil.Process, system: System) -> list[OutputFile]:
    """Return the regular files that the standard output and error go to."""
    files = {}
    for stream in filter(None, (system.output_log(process), system.error_log(process))):
        with contextlib.suppress(OSError):
            inode = stream.stat().st_ino
            files[inode] = OutputFile(Path(os.path.realpath(stream)), inode)
    return list(files.values())


def end_of_log(log: IO[bytes], not_before: int = 0) -> str:
    """Return as much of a log's end as an ending needs, or raise OSError."""
    log.seek(max(not_before, log.seek(0, os.SEEK_END) - _LOG_END_BYTES))
    return log.read(_LOG_END_BYTES).decode(errors="replace")


def end_of(files: list[OutputFile]) -> Output:
    """Return the last lines of the file that was written to last."""
    found = []
    for path, inode, size in files:
        with contextlib.suppress(OSError):
            details = path.stat()
            if details.st_ino == inode and details.st_size >= max(size, 1) and path.is_file():
                with path.open("rb") as file:
                    file.seek(max(0, details.st_size - _BYTES_READ))
                    text = file.read(_BYTES_READ).decode(errors="replace")
                found.append((details.st_mtime, as_a_terminal_shows(text), str(path)))
    return Output(*max(found)[1:]) if found else Output("")
