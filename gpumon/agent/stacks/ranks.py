"""This module finds a process's rank, the number of ranks, and whether they split the data."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Callable, NamedTuple, Optional

import psutil

from gpumon.agent.jobs.allocation import task_of
from gpumon.agent.jobs.commands import parse_command
from gpumon.agent.jobs.process_table import UNREADABLE
from gpumon.agent.stacks.progress.values import Value
from gpumon.agent.stacks.py_spy import Local, Thread
from gpumon.agent.stacks.variables import Variables
from gpumon.model.readings.profiles import Frame, since_fork
from gpumon.model.training.library import Frames

_IS_NO_RANK = Frames("_worker_loop|_invoke_run", "torch/(utils/data|distributed/elastic)/")
"""A data worker has its rank's variables, and so can the launcher on a cluster."""
_SPAWNS = Frames("_wrap", r"torch/multiprocessing/spawn\.py")
_DATA_PARALLEL = ("DistributedDataParallel", "FullyShardedDataParallel")
_MODEL_OF_A_TRAINER = ("model", "model_wrapped", "strategy._model")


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
    if count is None and task_of(process):  # srun has started it, as Lightning expects.
        number, count = number_in("SLURM_PROCID"), number_in("SLURM_STEP_NUM_TASKS")
    if number is None or count is None or count < 2 or number >= count:
        return None
    return Rank(number, count, number_in("LOCAL_WORLD_SIZE"))


def splits_its_data(threads: Sequence[Thread], variables: Variables) -> bool:
    """Return whether the model is data-parallel over all ranks, so that each has its own batch."""
    c10d = Value(variables.objects, variables.module("torch.distributed.distributed_c10d"))
    world = c10d.at("_world._default_pg")
    for value in _possible_models(threads, variables) if world else ():
        model = value.at("_modules._orig_mod") if value.is_a("OptimizedModule") else value
        if any(map(model.is_a, _DATA_PARALLEL)):
            return model.at("process_group").address == world.address
    return False


def _possible_models(threads: Sequence[Thread], variables: Variables) -> Iterator[Value]:
    for thread in threads:
        for frame, names in zip(thread.stack.frames, thread.variables):
            if frame.is_users:
                addresses = [local.address for local in names.values()]
                addresses += variables.globals_of(frame.file).values()
                yield from (Value(variables.objects, address) for address in addresses)
            if "self" in names:
                owner = Value(variables.objects, names["self"].address)
                yield from (owner, *map(owner.at, _MODEL_OF_A_TRAINER))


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
