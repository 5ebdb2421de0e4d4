"""This module finds which rank a process is in distributed training, and how many there are."""

import contextlib
from collections.abc import Sequence
from typing import Callable, NamedTuple, Optional

import psutil

from gpumon.agent.jobs.commands import parse_command
from gpumon.agent.jobs.process_table import UNREADABLE
from gpumon.agent.stacks.py_spy import Local, Thread
from gpumon.model.readings.profiles import Frame, since_fork
from gpumon.model.training.library import Frames

_IS_NO_RANK = Frames("_worker_loop|_invoke_run", "torch/(utils/data|distributed/elastic)/")
"""A data worker has its rank's variables, and so can the launcher on a cluster."""
_SPAWNS = Frames("_wrap", r"torch/multiprocessing/spawn\.py")


class Rank(NamedTuple):
    """A rank's own child processes inherit its variables, and so may seem to be that rank too."""

    number: int
    total: int
    total_here: Optional[int] = None
    """The launcher says that this many of the ranks are on this machine."""


def rank_of(
    process: psutil.Process, threads: Sequence[Thread], variable: Callable[[str], Optional[str]]
) -> Optional[Rank]:
    """Return the process's rank, given a function that looks up its environment variables."""

    def number_in(*names: str) -> Optional[int]:
        texts = (variable(name) or "" for name in names)
        return next((int(text) for text in texts if text.isascii() and text.isdecimal()), None)

    if any(_IS_NO_RANK.match([frame]) for thread in threads for frame in thread.stack.frames):
        return None
    # A launcher such as torchrun sets variables. With `spawn`, the script passes arguments.
    count = number_in("WORLD_SIZE")
    number = number_in("RANK", "LOCAL_RANK") if count else None
    for thread in threads:
        own = since_fork(thread.stack.frames)
        if len(own) < len(thread.stack.frames):
            passed = _numbers_passed(own, thread.variables)
            number = passed.get("rank") if number is None else number
            count = count or passed.get("world_size")
            if count is None and any(_SPAWNS.match([frame]) for frame in own):
                count = _workers_beside(process)
    if number is None or count is None or count < 2 or number >= count:
        return None
    return Rank(number, count, number_in("LOCAL_WORLD_SIZE"))


def _numbers_passed(frames: Sequence[Frame], names: Sequence[dict[str, Local]]) -> dict[str, int]:
    """Return the whole numbers in the user's frames by name, where the outermost frame wins."""
    found: dict[str, Local] = {}
    for frame, variables in zip(frames, names):
        if frame.is_users:
            found.update(variables)
        elif _SPAWNS.match([frame]) and "i" in variables:
            found["rank"] = variables["i"]
    return {name: local.number for name, local in found.items() if local.number is not None}


def _is_a_worker(process: psutil.Process) -> bool:
    with contextlib.suppress(*UNREADABLE):
        argv = process.cmdline()
        return parse_command(argv).is_worker and "resource_tracker" not in " ".join(argv)
    return False


def _workers_beside(process: psutil.Process) -> Optional[int]:
    with contextlib.suppress(*UNREADABLE):
        parent = process.parent()
        return sum(map(_is_a_worker, parent.children())) if parent else None
    return None
