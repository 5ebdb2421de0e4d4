"""The companion keeps a note for each Python, which the agent marks, reads and removes here."""

import ast
import contextlib
import json
import os
import re
import socket
import sys
from collections.abc import Iterator, Mapping, Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple, Optional

from gpumon.agent.companion import gpumon_companion
from gpumon.model.readings.exits import CellEnd, Note, Status
from gpumon.model.readings.jobs import SAME_START_S

_MOST_BYTES_READ = 400_000
"""At most this much of a note is read, twice the size at which the companion restarts it."""
_NAME = re.compile(r"\d+-[\w.]+\.txt", re.ASCII)


class NotedResults(NamedTuple):
    objects: Sequence[object] = ()
    """These are the companion's copies of whatever held the job's metrics."""
    folder: str = ""


class NoteFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.pid = int(path.name.partition("-")[0])
        self._status_path = Path(f"{path}{gpumon_companion.STATUS_SUFFIX}")
        self._size = 0
        self._latest_cell: object = None

    def is_of(self, job_pid: int, started: float) -> bool:
        """Return whether the note was marked for that job, on this machine."""
        with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
            with self.path.open("rb") as file:
                mark = json.loads(file.readline(500))
            is_here = mark["machine"] == socket.gethostname() and mark["job"] == job_pid
            return bool(is_here and abs(mark["started"] - started) <= SAME_START_S)
        return False

    def mark(self, job_pid: int, started: float) -> bool:
        """Mark the note, so that the companion writes to it. Return False if another job has it."""
        mark = {"job": job_pid, "started": started, "machine": socket.gethostname()}
        with contextlib.suppress(OSError):
            if self.path.stat().st_size == 0:
                with open(os.open(self.path, os.O_WRONLY | os.O_APPEND), "w") as file:
                    file.write(json.dumps(mark) + "\n")
        self.newest_cell()  # Cells that ended before now are not to be reported.
        return self.is_of(job_pid, started)

    def read(self) -> tuple[Note, Optional[Status]]:
        end = next((each for each in _records(self._content()) if "interrupted" in each), {})
        modified, mode = None, gpumon_companion.NO_STATUS
        with contextlib.suppress(OSError):
            modified = self.path.stat().st_mtime if end else None
            mode = self._status_path.stat().st_mode & 0o7777
        note = Note(
            str(end.get("traceback", "")),
            reached_exit=bool(end),
            was_interrupted=end.get("interrupted") is True,
            time=modified,
        )
        return note, None if mode == gpumon_companion.NO_STATUS else Status(mode & 0xFF)

    def ask_for(self, paths: Sequence[str]) -> None:
        """Have the companion note these global variables at the exit, if the note is marked."""
        line = gpumon_companion.ASKS_FOR + "\t".join(filter(str.isprintable, paths)).encode()
        with contextlib.suppress(OSError):
            if self.path.stat().st_size:
                with open(os.open(self.path, os.O_WRONLY | os.O_APPEND), "wb") as file:
                    file.write(line + b"\n")

    def results(self) -> NotedResults:
        found = next((each for each in _records(self._content()) if "results" in each), {})
        objects = found.get("results")
        return NotedResults(objects if isinstance(objects, list) else (), str(found.get("folder")))

    def newest_cell(self) -> Optional[CellEnd]:
        """Return the longest cell that has ended since the last call, as it may have trained."""
        with contextlib.suppress(OSError, TypeError, ValueError, KeyError):
            size = self.path.stat().st_size
            if size != self._size:
                is_first_read, self._size = not self._size, size
                cells = (each for each in _records(self._content()) if "cell_seconds" in each)
                unseen = list(takewhile(lambda each: each["time"] != self._latest_cell, cells))
                if is_first_read:  # Older cells ended before gpumon began to watch.
                    del unseen[1:]
                if unseen:
                    self._latest_cell = unseen[0]["time"]
                    cell = max(unseen, key=lambda each: float(each["cell_seconds"]))
                    return CellEnd(float(cell["cell_seconds"]), str(cell["traceback"]))
        return None

    def remove(self) -> None:
        for path in (self._status_path, self.path):
            with contextlib.suppress(OSError):
                path.unlink()

    def _content(self) -> bytes:
        with contextlib.suppress(OSError), self.path.open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - _MOST_BYTES_READ))
            return file.read(_MOST_BYTES_READ)
        return b""


def notes_in(variables: Mapping[str, str]) -> list[NoteFile]:
    """Return the notes in the folder of a process with these variables, from any machine."""
    try:
        folder = gpumon_companion.notes_folder(dict(variables))
        # Another user's folder could link to anything, and gpumon may be running as root.
        if hasattr(os, "geteuid") and os.stat(folder).st_uid != os.geteuid():
            return []
        names = filter(_NAME.fullmatch, os.listdir(folder))
    except (OSError, KeyError, ValueError):
        return []
    return [NoteFile(Path(folder, name)) for name in names]


def note_of(pid: int, started: float, notes: list[NoteFile]) -> Optional[NoteFile]:
    """Return the note of a running process. Its pid alone may be in use on other machines too."""
    own = [note for note in notes if note.pid == pid]
    if not own:
        return None
    with contextlib.suppress(OSError, ValueError, IndexError):
        if sys.platform == "linux":
            name = f"{pid}-{gpumon_companion.identity_on_linux(str(pid))}.txt"
            return next((note for note in own if note.path.name == name), None)
        # Machines do not share this folder on Windows, and the name ends in the time in ns.
        made = {int(note.path.stem.partition("-")[2]) / 1e9: note for note in own}
        return made[max(made)] if max(made) >= started - SAME_START_S else None
    return None


def _records(content: bytes) -> Iterator[dict[str, Any]]:
    """Yield the latest record first. Each is a Python literal, so that writing needs no json."""
    for line in reversed(content.split(b"\n")):
        if line.startswith(b"{'time':"):
            with contextlib.suppress(ValueError, SyntaxError, RecursionError):
                yield ast.literal_eval(line.decode())
