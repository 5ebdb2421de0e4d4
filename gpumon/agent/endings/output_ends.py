"""This module reads the last lines that a job has written to a file."""

import contextlib
import os
import re
from pathlib import Path
from typing import NamedTuple

import psutil

from gpumon.agent.system.interface import System
from gpumon.model.selftest.changes import Output

_BYTES_READ, _MOST_LINES, _LONGEST_LINE = 16_000, 12, 300
_CONTROLS = re.compile(r"\x1b\[[\d;?]*[A-Za-z]|[\x00-\x07\x0b\x0c\x0e-\x1f\x7f]")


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
                found.append((details.st_mtime, _as_shown(text), str(path)))
    return Output(*max(found)[1:]) if found else Output("")


def _as_shown(text: str) -> str:
    """Keep what a terminal would show, where a progress bar draws itself over and over."""
    lines = _CONTROLS.sub("", text).split("\n")
    shown = (re.split(r"[\r\b]", line.rstrip("\r\b "))[-1][:_LONGEST_LINE] for line in lines)
    return "\n".join(list(filter(str.strip, shown))[-_MOST_LINES:])
