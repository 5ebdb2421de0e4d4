"""This module runs programs that may hang, flood their output or leave children behind."""

import contextlib
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from typing import IO, Callable, Optional

import psutil

from gpumon.children import at_parent_exit, detached

_BYTES_AT_EACH_END = 48 * 1024
_LONGEST_LINE_BYTES = 1 << 20


class Transcript:
    """A transcript keeps the start and the end of a stream, however long the stream is."""

    def __init__(self) -> None:
        self.size = 0
        self._start = b""
        self._end = b""

    def add(self, chunk: bytes) -> None:
        self.size += len(chunk)
        room = _BYTES_AT_EACH_END - len(self._start)
        self._start += chunk[:room]
        self._end = (self._end + chunk[room:])[-_BYTES_AT_EACH_END:]

    @property
    def text(self) -> str:
        left_out = self.size - len(self._start) - len(self._end)
        gap = f"\n[{left_out} bytes left out]\n".encode() if left_out else b""
        return (self._start + gap + self._end).decode(errors="replace").replace("\r\n", "\n")


class BoundedProcess:
    """Leaving the `with` block kills this process and everything that it started."""

    def __init__(
        self,
        command: Sequence[str],
        variables: Optional[Mapping[str, str]],
        folder: Optional[str] = None,
        on_line: Optional[Callable[[bytes], None]] = None,
    ) -> None:
        """Start the command, or raise OSError.

        Standard output goes to `on_line` if that is given, and otherwise into the transcript.
        """
        self.transcript = Transcript()
        self._process = subprocess.Popen(
            command,
            env=variables,
            cwd=folder,
            stdin=subprocess.PIPE,  # Python under Wine cannot start with NUL here.
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE if on_line else subprocess.STDOUT,
            **detached(),
        )
        assert self._process.stdin
        self._process.stdin.close()
        self._descendants: set[psutil.Process] = set()
        self._end_group = _contain(self._process.pid)
        at_parent_exit.add(self._kill)
        printed = self._process.stderr if on_line else self._process.stdout
        self._readers = [threading.Thread(target=self._copy_output, args=(printed,), daemon=True)]
        if on_line:
            self._readers.append(threading.Thread(target=self._relay, args=(on_line,), daemon=True))
        for reader in self._readers:
            reader.start()

    def __enter__(self) -> "BoundedProcess":
        return self

    def __exit__(self, *_: object) -> None:
        self._kill()
        at_parent_exit.discard(self._kill)
        self.wait(5)
        for reader in self._readers:
            reader.join(2)

    def wait(self, seconds: float) -> Optional[int]:
        """Return the exit code, or None if the process is still running after `seconds`."""
        try:
            return self._process.wait(seconds)
        except subprocess.TimeoutExpired:
            self._note_descendants()
            return None

    def _note_descendants(self) -> None:
        """Record the descendants, since one that left the group is lost once its parent dies."""
        if self._process.poll() is None:
            with contextlib.suppress(psutil.Error, OSError):
                self._descendants.update(psutil.Process(self._process.pid).children(recursive=True))

    def _kill(self) -> None:
        self._note_descendants()
        self._end_group()
        self._process.kill()
        for descendant in tuple(self._descendants):
            with contextlib.suppress(psutil.Error, OSError):
                descendant.kill()

    def _copy_output(self, stream: IO[bytes]) -> None:
        with stream:
            while chunk := os.read(stream.fileno(), 1 << 16):
                self.transcript.add(chunk)

    def _relay(self, on_line: Callable[[bytes], None]) -> None:
        assert self._process.stdout
        with self._process.stdout as stream:
            while line := stream.readline(_LONGEST_LINE_BYTES):
                on_line(line)


def _contain(pid: int) -> Callable[[], None]:
    """Return a function that ends the process together with its descendants."""
    if sys.platform == "win32":
        from gpumon.agent.system.windows_processes import JobObject

        return JobObject(pid).close

    def end_group() -> None:
        with contextlib.suppress(OSError):
            os.killpg(pid, signal.SIGKILL)

    return end_group


def run(
    command: Sequence[str],
    variables: Optional[Mapping[str, str]],
    limit_s: float,
    cancelled: threading.Event,
    on_latest_line: Callable[[str], None],
) -> tuple[Optional[int], str]:
    """Return the command's exit code, or None if it had to be stopped, and its output."""
    with BoundedProcess(command, variables) as child:
        code, size = None, 0
        for _ in range(int(limit_s * 4)):
            code = child.wait(0.25)
            if child.transcript.size != size:
                size = child.transcript.size
                on_latest_line(child.transcript.text.strip().rpartition("\n")[2])
            if code is not None or cancelled.is_set():
                break
    return code, child.transcript.text
