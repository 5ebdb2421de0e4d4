"""This module reads a process's Python stacks with py-spy, without ever pausing it."""

import contextlib
import json
import os
import re
import shutil
import site
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, Optional

from gpumon.children import at_parent_exit, detached
from gpumon.model.readings.profiles import MAIN_ENTRY_POINTS, Frame, StackRead, ThreadStack

DUMP_TRIES = 3
"""A dump does not pause the job, so 7 % of dumps failed in trials, and a third on eager code."""
RACING_DUMP_TRIES = 24
"""Where each call is short, as in PPO on CartPole, only 13 to 43 % of dumps were whole."""
_TIME_LIMIT_S = 10
"""A dump takes under 0.1 s of CPU, so py-spy is judged to have hung after this long."""
_REFUSALS = ("permission denied", "operation not permitted", "access is denied", "os error 5)")
_private_copies: list[str] = []


class Local(NamedTuple):
    address: int
    number: Optional[int]
    """This is the variable's value, if it is a whole number."""
    loss: Optional[float] = None
    """This is the value of a plain number that is named like a loss. No other values are kept."""


class Thread(NamedTuple):
    id: int
    stack: ThreadStack
    variables: tuple[dict[str, Local], ...]
    """There is one dict for each frame."""


class Dump(NamedTuple):
    threads: tuple[Thread, ...] = ()
    denied: bool = False
    complaint: str = ""
    hopeless: bool = False
    """The dump would fail even with more rights."""
    interpreter: int = 0
    """The modules can be reached from this address of the interpreter's state."""

    @property
    def is_refused(self) -> bool:
        return self.denied or self.hopeless

    @property
    def lost_a_race(self) -> bool:
        """Return whether the dump failed because the stack changed while it was being read."""
        return self.complaint.startswith("Failed to get stack traces")

    @property
    def is_whole(self) -> bool:
        """Return whether the main thread's stack was read to its end. One in nine is cut off."""
        outermost = (frame for thread in self.threads for frame in thread.stack.frames[-1:])
        return any(frame.name in MAIN_ENTRY_POINTS for frame in outermost)


def read_stacks(pids: Sequence[int]) -> StackRead:
    dumps = [dump(pid) for pid in pids]
    threads = tuple(thread.stack for each in dumps for thread in each.threads)
    return StackRead(threads, refused=all(each.is_refused for each in dumps))


def whole_dump(pid: int) -> Dump:
    """Return a dump with variables, and try again for as long as only chance is against it."""
    bases, failures = [], 0
    for _ in range(RACING_DUMP_TRIES):
        found = dump(pid, with_variables=True)
        base = [thread.stack.frames[-1:] for thread in found.threads]
        failures += not (found.threads or found.lost_a_race)
        bases.append(base)
        # A stack that keeps ending at one frame is not cut off, as in an embedded Python.
        is_settled = bool(base) and bases.count(base) >= DUMP_TRIES
        if found.is_whole or found.is_refused or is_settled or failures >= DUMP_TRIES:
            break
    return found


def dump(pid: int, with_variables: bool = False) -> Dump:
    program = _program()
    if program is None:
        return Dump(complaint="py-spy is not installed", hopeless=True)
    flags = ["--nonblocking", "--json"]
    if with_variables:
        flags.append("--locals")
    command = [program, "dump", *flags, "--pid", str(pid)]
    env = {**os.environ, "RUST_BACKTRACE": "0", "RUST_LOG": "py_spy::python_spy=info"}
    try:
        result = subprocess.run(
            command, input=b"", capture_output=True, timeout=_TIME_LIMIT_S, env=env, **detached()
        )
    except subprocess.TimeoutExpired:
        return Dump(complaint="py-spy gave no answer")
    except OSError as error:
        return Dump(complaint=f"py-spy cannot be started: {error.strerror}", hopeless=True)
    if result.returncode:
        said = re.sub(r"(?m)^\[\S+ +INFO .*", "", result.stderr.decode(errors="replace")).strip()
        denied = any(refusal in said.lower() for refusal in _REFUSALS)
        first_line = said.partition("\n")[0].removeprefix("Error: ")[:200]
        return Dump((), denied, first_line, hopeless="unsupported" in said.lower())
    logged = re.findall(rb"Found interpreter at (0x[0-9a-f]+)", result.stderr)
    try:
        threads = tuple(_thread(pid, each) for each in json.loads(result.stdout))
        return Dump(threads, interpreter=int(logged[-1], 16) if logged else 0)
    except (ValueError, KeyError, TypeError):
        return Dump(complaint="py-spy's answer could not be read")


class Recording:
    """One py-spy attaches once and reads many times, at a thirtieth of a dump's cost for each read.

    A recording has no variables and no thread states. Starting one can raise OSError.
    """

    def __init__(self, pid: int, seconds: int, rate: int) -> None:
        self._folder = tempfile.mkdtemp(prefix="gpumon-")
        self._output = Path(self._folder, "profile.json")
        self._overdue_at = time.monotonic() + seconds + _TIME_LIMIT_S
        flags = ["--nonblocking", "--idle", "--full-filenames", "--format", "speedscope"]
        flags += ["--rate", str(rate), "--duration", str(seconds), "--output", str(self._output)]
        quiet = subprocess.DEVNULL
        try:
            self._process = subprocess.Popen(
                [_program() or "", "record", *flags, "--pid", str(pid)],
                stdin=quiet,
                stdout=quiet,
                stderr=quiet,
                **detached(),
            )
        except OSError:
            os.rmdir(self._folder)
            raise
        at_parent_exit.add(self.close)

    @property
    def is_over(self) -> bool:
        return self._process.poll() is not None or time.monotonic() >= self._overdue_at

    def threads(self) -> list[list[ThreadStack]]:
        """Return each thread's stacks, oldest first, or an empty list if the recording failed."""
        with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
            recorded = json.loads(self._output.read_bytes())
            frames = [
                Frame(each["name"], (each["file"] or "").replace("\\", "/"), each["line"] or 0)
                for each in recorded["shared"]["frames"]
            ]
            return [
                [ThreadStack(tuple(frames[n] for n in stack[::-1])) for stack in thread["samples"]]
                for thread in recorded["profiles"]
            ]
        return []

    def close(self) -> None:
        at_parent_exit.discard(self.close)
        self._process.kill()
        self._process.wait()
        shutil.rmtree(self._folder, ignore_errors=True)


def _program() -> Optional[str]:
    return _private_copies[0] if _private_copies else find_py_spy()


def _thread(pid: int, dumped: dict[str, Any]) -> Thread:
    frames = tuple(
        Frame(frame["name"], frame["filename"].replace("\\", "/"), frame["line"])
        for frame in dumped["frames"]
    )
    variables = tuple(
        {each["name"]: _local(each) for each in frame["locals"] or ()} for frame in dumped["frames"]
    )
    # py-spy calls a thread active if it has no id (up to Python 3.10) or only a container's id.
    thread_id = dumped.get("os_thread_id")
    is_known = thread_id and (
        sys.platform != "linux" or os.path.exists(f"/proc/{pid}/task/{thread_id}")
    )
    active = dumped["active"] if is_known else None
    return Thread(dumped["thread_id"], ThreadStack(frames, active), variables)


def _local(dumped: dict[str, Any]) -> Local:
    """Take a number from py-spy's text, since its address may soon hold another number."""
    shown, loss = dumped["repr"] or "", None
    if "loss" in dumped["name"].lower():
        with contextlib.suppress(ValueError):
            loss = float(shown)
    return Local(dumped["addr"], int(shown) if shown.isascii() and shown.isdigit() else None, loss)


def keep_private_copy() -> None:
    """Run py-spy from memory, so that nobody can replace its file under a root reader."""
    program = find_py_spy()
    if sys.platform == "linux" and program:
        with contextlib.suppress(OSError, AttributeError):
            copy = os.memfd_create("py-spy")
            with open(copy, "wb") as file:
                file.write(Path(program).read_bytes())
                # A file that is open for writing cannot be run.
                readable = os.open(f"/proc/self/fd/{copy}", os.O_RDONLY)
            path = f"/proc/{os.getpid()}/fd/{readable}"
            if os.access(path, os.X_OK):
                _private_copies.append(path)


@cache
def find_py_spy() -> Optional[str]:
    """Return py-spy's path. It is seldom on PATH, as gpumon's environment is seldom activated."""
    folders = [
        str(Path(__file__).parents[3] / "bin"),
        sysconfig.get_path("scripts"),
        os.path.dirname(sys.executable),
        os.path.join(site.getuserbase(), "bin"),
        os.path.join(os.path.dirname(site.getusersitepackages()), "Scripts"),
    ]
    return shutil.which("py-spy", path=os.pathsep.join(folders)) or shutil.which("py-spy")
