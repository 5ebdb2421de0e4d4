"""This module reads a job's stacks, directly or through a reader that runs as administrator."""

import contextlib
import os
import sys
import threading
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Optional

from gpumon.agent.jobs.identity import portable_start
from gpumon.agent.stacks import elevated_reader, py_spy
from gpumon.agent.stacks.elevated_reader import (
    Hello,
    NewResults,
    Order,
    PositionOf,
    ProfileFor,
    ReaderAnswer,
    ReaderQuestion,
    StacksOf,
)
from gpumon.agent.stacks.job_processes import JobProcesses
from gpumon.agent.stacks.position_reader import PositionReader
from gpumon.agent.stacks.profiler import take_profile
from gpumon.agent.system.interface import System
from gpumon.model.errors import UserError
from gpumon.model.readings.jobs import JobReading
from gpumon.model.readings.profiles import Barrier, Profile, StackRead
from gpumon.model.readings.progress import Position
from gpumon.model.readings.results import Fit
from gpumon.model.readings.slurm import STEP_VARIABLE
from gpumon.model.selftest.commands import shell_line
from gpumon.model.wire import codec
from gpumon.model.wire.protocol import Failure, ProfileJob

if TYPE_CHECKING:
    from multiprocessing.connection import Listener

_SAVED_PROFILE_MAX_AGE_S = 600
"""A profile that the user saved with sudo is used for this long afterwards (heuristic)."""
_ANSWER_TIMEOUT_S = 60
"""An elevated reader gets this long. The longest profile and py-spy's limit are 10 s each."""
_ROOT_UID = 0


@dataclass
class _Elevated:
    hello: Hello
    connection: Any
    lock: threading.Lock = field(default_factory=threading.Lock)
    results: deque[Fit] = field(default_factory=deque)
    """These wait for the next sample."""


class JobReader:
    """Several threads call these methods. A list of pids starts with the job's first process."""

    def __init__(self, system: System) -> None:
        self._system = system
        self._positions = PositionReader(system)
        self.results = self._positions.results
        self._user = 0
        if sys.platform != "win32":
            self._user = os.getuid()
        self._channel = f"gpumon-{os.urandom(12).hex()}"
        self._listener: Optional[Listener] = None
        self._lock = threading.Lock()
        self._elevated: dict[int, _Elevated] = {}
        """The key is the pid of each job's first process."""

    def stacks(self, pids: Sequence[int]) -> StackRead:
        answer = self._ask(pids[0], StacksOf(tuple(pids))) if pids else None
        return answer if isinstance(answer, StackRead) else py_spy.read_stacks(pids)

    def position(self, pids: Sequence[int]) -> Position:
        answer = self._ask(pids[0], PositionOf(tuple(pids))) if pids else None
        if not isinstance(answer, Position):
            return self._positions.read(pids)
        news, reader = self._ask(pids[0], NewResults()), self._elevated.get(pids[0])
        if reader and isinstance(news, NewResults):
            reader.results.extend(news.fits)
        return answer

    def profile(self, request: ProfileJob, cancelled: threading.Event) -> Profile:
        """Take a profile of the job, or raise UserError."""
        job = JobProcesses(request.pid, request.started, self._system)
        saved = _take_saved_profile(job) if request.attended else None
        if saved:
            return saved
        answer = self._ask(job.members[0].pid, ProfileFor(request.seconds))
        if isinstance(answer, Profile):
            return answer
        if isinstance(answer, Failure):
            raise UserError(answer.reason)
        if request.elevated:
            return _decoded(self._system.run_elevated(self._command(job, request), cancelled))
        profile = take_profile(job, request.seconds, self._system, cancelled)
        refusal = profile.refusal
        may_use_sudo = request.attended and self._system.forks and STEP_VARIABLE not in os.environ
        if refusal and refusal.barrier in (Barrier.OTHER_USER, Barrier.PTRACE) and may_use_sudo:
            line = shell_line(["sudo", *self._command(job, request)], windows=False)
            command = f"{line} > ~/{_saved_profile_name(job)}"
            return replace(profile, refusal=replace(refusal, command=command))
        return profile

    def amended(self, readings: Sequence[JobReading]) -> tuple[JobReading, ...]:
        """Add what has been read inside the jobs, and forget the readers that have ended."""
        for pid, reader in list(self._elevated.items()):
            if reader.lock.acquire(blocking=False):
                has_ended = _has_hung_up(reader.connection)
                reader.lock.release()
                if has_ended:
                    self._drop(pid)
        return tuple(map(self._marked, self.results.amend(readings)))

    def close(self) -> None:
        """Disconnect the readers, which makes them exit, as the agent's own exit would."""
        listener, self._listener = self._listener, None
        if listener:
            from multiprocessing.connection import Client

            Client(listener.address).close()  # Wakes the thread that waits for readers.
        for pid in list(self._elevated):
            self._drop(pid)

    def _marked(self, reading: JobReading) -> JobReading:
        reader, job = self._elevated.get(reading.job.pid), reading.job
        if reader is None:
            return reading
        job = replace(job, frameworks=job.frameworks or reader.hello.frameworks)
        results = tuple(reader.results.popleft() for _ in range(len(reader.results)))
        return replace(reading, job=job, is_read_as_administrator=True, results=results)

    def _ask(self, pid: int, question: ReaderQuestion) -> Optional[ReaderAnswer]:
        """Return the answer of the job's elevated reader, or None if the job has no such reader."""
        reader = self._elevated.get(pid)
        if reader is None:
            return None
        try:
            with reader.lock:
                reader.connection.send_bytes(codec.encode(question).encode())
                if not reader.connection.poll(_ANSWER_TIMEOUT_S):
                    raise TimeoutError
                answer: ReaderAnswer = codec.decode(
                    reader.connection.recv_bytes().decode(), ReaderAnswer
                )
        except (OSError, EOFError):
            self._drop(pid)
            return None
        return answer

    def _drop(self, pid: int) -> None:
        reader = self._elevated.pop(pid, None)
        if reader:
            reader.connection.close()

    def _command(self, job: JobProcesses, request: ProfileJob) -> list[str]:
        from multiprocessing.connection import Listener  # It is slow to import, and seldom used.

        with self._lock:
            if self._listener is None:
                self._listener = Listener(self._system.channel_address(self._channel))
                threading.Thread(target=self._accept, args=[self._listener], daemon=True).start()
        root, folder = job.members[0], os.path.dirname(py_spy.find_py_spy() or "")
        order = Order(
            root.pid, portable_start(root), request.seconds, folder, self._channel, self._user
        )
        return elevated_reader.command_for(order)

    def _accept(self, listener: "Listener") -> None:
        while self._listener is listener:
            connection = listener.accept()
            with contextlib.suppress(OSError, EOFError, ValueError):
                if self._system.is_connected_to(connection.fileno(), [_ROOT_UID, self._user]):
                    hello: Hello = codec.decode(connection.recv_bytes().decode(), Hello)
                    self._drop(hello.pid)
                    self._elevated[hello.pid] = _Elevated(hello, connection)
                    continue
            connection.close()
        listener.close()


def _has_hung_up(connection: Any) -> bool:
    """Return whether a reader has ended. It never speaks first, so any input means that it has."""
    try:
        return bool(connection.poll())
    except OSError:
        return True


def _saved_profile_name(job: JobProcesses) -> str:
    return f".gpumon-why-{job.members[0].pid}.json"


def _take_saved_profile(job: JobProcesses) -> Optional[Profile]:
    """Return and delete the profile that a refusal's sudo command saved, if it is recent."""
    path = Path.home() / _saved_profile_name(job)
    with contextlib.suppress(OSError, UserError):
        is_fresh = time.time() - path.stat().st_mtime < _SAVED_PROFILE_MAX_AGE_S
        profile = _decoded(path.read_text())
        path.unlink()
        return profile if is_fresh else None
    return None


def _decoded(printed: str) -> Profile:
    try:
        profile: Profile = codec.decode(printed.strip().rpartition("\n")[2], Profile)
    except codec.WireError:
        raise UserError(f"The reading as administrator failed. {printed[-300:]}".strip()) from None
    return profile
