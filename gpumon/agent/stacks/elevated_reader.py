"""This program runs as administrator, reads one job only, and ends with that job or the agent.

The first process takes one profile and prints it. It leaves a second process behind, which connects
to the agent and answers its questions for the rest of the job's life.
"""

import contextlib
import os
import subprocess
import sys
from dataclasses import astuple, dataclass, replace
from pathlib import Path
from typing import Any, Union

import psutil

from gpumon.agent.jobs.frameworks import describe_install, find_loaded
from gpumon.agent.jobs.identity import from_portable_start
from gpumon.agent.jobs.process_table import UNREADABLE
from gpumon.agent.stacks import py_spy
from gpumon.agent.stacks.job_processes import JobProcesses
from gpumon.agent.stacks.position_reader import PositionReader
from gpumon.agent.stacks.profiler import take_profile
from gpumon.agent.system import this_system
from gpumon.agent.system.interface import System
from gpumon.atomic_files import make_private
from gpumon.children import detached, module_command
from gpumon.model.errors import UserError
from gpumon.model.readings.jobs import Framework
from gpumon.model.readings.profiles import Profile, StackRead
from gpumon.model.readings.progress import Position
from gpumon.model.readings.results import Fit
from gpumon.model.wire import codec
from gpumon.model.wire.protocol import Failure

_MAX_PROFILE_S, _MAX_QUESTION_BYTES = 10, 10_000
"""These heuristic limits limit what an agent can make a privileged process do."""


@dataclass(frozen=True)
class Order:
    """The reader is started with these arguments, so no later question can change its job."""

    pid: int
    started: float
    seconds: float
    py_spy_folder: str
    channel: str
    """The agent listens under this name."""
    user: int
    """This is the agent's user id, on systems that have user ids."""
    stays: bool = False


@dataclass(frozen=True)
class Hello:
    pid: int
    frameworks: tuple[Framework, ...]
    """The agent cannot see for itself which frameworks an administrator's job has loaded."""


@dataclass(frozen=True)
class ProfileFor:
    seconds: float


@dataclass(frozen=True)
class StacksOf:
    pids: tuple[int, ...]


@dataclass(frozen=True)
class PositionOf:
    pids: tuple[int, ...]


@dataclass(frozen=True)
class NewResults:
    """This is both the question for the job's new metrics, and its answer."""

    fits: tuple[Fit, ...] = ()


ReaderQuestion = Union[ProfileFor, StacksOf, PositionOf, NewResults]
ReaderAnswer = Union[Profile, StackRead, Position, NewResults, Failure]
_OUTPUT = Path("/proc/self/fd/1")


def command_for(order: Order) -> list[str]:
    """Return the reader's command, with the paths that an administrator's Python would not find."""
    python, *rest = module_command(__name__, also_from=str(Path(psutil.__file__).parents[1]))
    return [python, "-B", *rest, *map(str, astuple(order))]


def main() -> None:
    pid, started, seconds, folder, channel, user, stays = sys.argv[-7:]
    order = Order(
        int(pid), float(started), float(seconds), folder, channel, int(user), stays == "True"
    )
    os.environ["PATH"] = os.pathsep.join([order.py_spy_folder, os.environ.get("PATH", "")])
    system = this_system()
    try:
        processes = JobProcesses(order.pid, from_portable_start(order.started), system)
        if order.stays:
            _serve(processes, order, system)
            return
        nowhere: Any = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        subprocess.Popen(command_for(replace(order, stays=True)), **nowhere, **detached())
        if os.path.isfile(_OUTPUT):  # The user's shell made this file, which will hold their code.
            make_private(_OUTPUT)
        print(codec.encode(take_profile(processes, order.seconds, system)))
    except UserError as error:
        print(error)


def _serve(job: JobProcesses, order: Order, system: System) -> None:
    from multiprocessing.connection import Client  # The agent imports this module too.

    address = system.channel_address(order.channel)
    with contextlib.suppress(OSError, EOFError, codec.WireError), Client(address) as agent:
        if not system.is_connected_to(agent.fileno(), [order.user]):
            return
        py_spy.keep_private_copy()
        agent.send_bytes(codec.encode(Hello(order.pid, _frameworks(job, system))).encode())
        positions = PositionReader(system, is_elevated=True)
        while job.is_alive:
            if agent.poll(1):
                line = agent.recv_bytes(_MAX_QUESTION_BYTES).decode(errors="replace")
                answer = _answer(codec.decode(line, ReaderQuestion), order, system, positions)
                agent.send_bytes(codec.encode(answer).encode())


def _answer(
    question: ReaderQuestion, order: Order, system: System, positions: PositionReader
) -> ReaderAnswer:
    if isinstance(question, NewResults):
        return NewResults(positions.results.news(order.pid))
    try:
        job = JobProcesses(order.pid, from_portable_start(order.started), system)
        if isinstance(question, ProfileFor):
            return take_profile(job, min(question.seconds, _MAX_PROFILE_S), system)
    except UserError as error:
        return Failure(str(error))
    own = {process.pid for process in job.pythons}
    read = positions.read if isinstance(question, PositionOf) else py_spy.read_stacks
    return read([pid for pid in question.pids if pid in own])


def _frameworks(job: JobProcesses, system: System) -> tuple[Framework, ...]:
    found = {}
    for process in job.pythons:
        with contextlib.suppress(*UNREADABLE):
            for name, folder in find_loaded(system.mapped_files(process)).package_folders:
                found[name] = describe_install(name, folder, system.path_in(process, folder))
    return tuple(found.values())
