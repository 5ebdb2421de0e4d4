"""This module lets a parent and a child process exchange lines of text, and has both ends.

The hosts use it to run agents, and the agent uses it to run the driver reader.
"""

import contextlib
import os
import signal
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from typing import IO, Any, Callable, Optional

# This code finds our copy of gpumon without PYTHONPATH, which grandchildren would inherit. It
# also takes the working directory off the path, as that may hold a file such as "random.py".
_BOOTSTRAP = (
    "import os, sys; own = [p for p in sys.argv[1].split(os.pathsep) if p not in sys.path]; "
    "sys.path[:] = own + [p for p in sys.path if p]; "
    "__import__(sys.argv[2], fromlist=['main']).main()"
)
_NO_BUSY_CURSOR = 0x80  # STARTF_FORCEOFFFEEDBACK
_NO_ERROR_DIALOGS = 0x3  # SEM_FAILCRITICALERRORS | SEM_NOGPFAULTERRORBOX
_LONGEST_LINE_BYTES = 32 << 20
"""A longer line arrives in pieces, so that endless output cannot fill the memory."""

at_parent_exit: set[Callable[[], None]] = set()
"""A child calls these before it exits with its parent, for example to end its own children."""


def module_command(module: str, also_from: Optional[str] = None) -> list[str]:
    """Return the command that runs `main()` of one of gpumon's modules in a new Python."""
    own = os.path.dirname(os.path.dirname(__file__))  # pathlib would cost each child 0.5 MiB.
    folders = dict.fromkeys(filter(None, (own, also_from)))
    return [sys.executable, "-c", _BOOTSTRAP, os.pathsep.join(folders), module]


def detached() -> dict[str, Any]:
    """Return the Popen options that keep a child from flashing a console or sharing our Ctrl+C."""
    if sys.platform == "win32":
        quietly = subprocess.STARTUPINFO(dwFlags=_NO_BUSY_CURSOR)
        return {"creationflags": subprocess.CREATE_NO_WINDOW, "startupinfo": quietly}
    return {"start_new_session": True}


def crash_quietly() -> None:
    """Keep a crash of this process from writing a core file or opening a dialog."""
    if sys.platform == "win32":
        import ctypes

        ctypes.windll.kernel32.SetErrorMode(_NO_ERROR_DIALOGS)
    else:
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def release_free_memory() -> None:
    """Return freed memory to the system. glibc would otherwise keep what the imports freed."""
    if sys.platform == "linux":
        import ctypes

        with contextlib.suppress(AttributeError):  # Other C libraries return it by themselves.
            ctypes.CDLL(None).malloc_trim(0)


def describe_exit(code: int) -> str:
    if code < 0:
        return signal.strsignal(-code) or f"signal {-code}"
    return f"exit code {code:#x}" if code > 0xFFFF else f"exit code {code}"


class LineChild:
    """This runs a child. A thread calls `on_line` with each output line, and None at the end."""

    def __init__(self, command: Sequence[str], on_line: Callable[[Optional[str]], None]) -> None:
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=pipe, **detached()
        )
        self._errors: deque[str] = deque(maxlen=20)
        self._readers = [
            threading.Thread(target=self._read_output, args=(on_line,), daemon=True),
            threading.Thread(target=self._read_errors, daemon=True),
        ]
        for reader in self._readers:
            reader.start()

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    @property
    def errors(self) -> str:
        """Return the last lines that the child wrote to standard error."""
        return "\n".join(self._errors.copy())

    def send(self, line: str) -> None:
        """Send a line. A failed write is ignored, as `on_line` reports a child that has died."""
        assert self._process.stdin
        with contextlib.suppress(OSError, ValueError):
            self._process.stdin.write(line.encode() + b"\n")
            self._process.stdin.flush()

    def kill(self) -> None:
        """Kill the child, from any thread. This also frees a `send` that is stuck."""
        self._process.kill()

    def close(self, timeout_s: float) -> Optional[int]:
        """End the child and return its exit code, or None if it is stuck in the kernel."""
        assert self._process.stdin
        with contextlib.suppress(OSError):
            self._process.stdin.close()
        for _attempt in range(2):
            try:
                code = self._process.wait(timeout_s)
            except subprocess.TimeoutExpired:
                self._process.kill()
            else:
                for reader in self._readers:
                    reader.join(timeout_s)
                return code
        return None

    def _read_output(self, on_line: Callable[[Optional[str]], None]) -> None:
        for line in _lines(self._process.stdout):
            on_line(line)
        on_line(None)

    def _read_errors(self) -> None:
        for line in _lines(self._process.stderr):
            self._errors.append(line[:2000])


def _lines(stream: Optional[IO[bytes]]) -> Iterator[str]:
    assert stream
    with stream:
        while line := stream.readline(_LONGEST_LINE_BYTES):
            yield line.decode(errors="replace").rstrip("\r\n")


class ParentLink:
    """The child's end makes the process exit as soon as its input closes, whatever it is doing."""

    def __init__(self, on_line: Callable[[str], None]) -> None:
        # Libraries print to standard output, so that goes to standard error from now on.
        self._output = os.fdopen(os.dup(1), "wb")
        os.dup2(2, 1)
        # On Windows, a thread that waits on standard input blocks any DLL that inspects it.
        self._input = os.fdopen(os.dup(0), "rb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        self._lock = threading.Lock()
        self._on_line = on_line

    def listen(self) -> None:
        threading.Thread(target=self._read, daemon=True).start()

    def send(self, line: str) -> None:
        with self._lock:
            try:
                self._output.write(line.encode() + b"\n")
                self._output.flush()
            except OSError:
                _exit_with_parent()

    def _read(self) -> None:
        try:
            for line in _lines(self._input):
                self._on_line(line)
        except Exception as error:  # The exit below would come before Python could print it.
            sys.excepthook(type(error), error, error.__traceback__)
        finally:
            _exit_with_parent()


def _exit_with_parent() -> None:
    try:
        for last_task in tuple(at_parent_exit):
            last_task()
    finally:
        os._exit(0)
