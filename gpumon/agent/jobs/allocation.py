"""Inside a Slurm job, the agent sees only that job's processes, cards and share of the node."""

import contextlib
import os
import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Callable, NamedTuple, Optional

import psutil

from gpumon.atomic_files import text_of
from gpumon.model.readings.gpus import Gpu
from gpumon.model.readings.jobs import JobReading
from gpumon.model.readings.samples import Machine
from gpumon.model.readings.slurm import STEP_VARIABLE
from gpumon.model.units import MIB

_LEAVES_ROOM_MIB = 128
"""The agent and py-spy count against the job's RAM, and leave once no more than this is free."""
_CGROUPS = Path("/sys/fs/cgroup")


class Task(NamedTuple):
    """srun has started a process as one of several tasks."""

    step: tuple[str, str]
    number_here: int
    is_on_a_further_node: bool


def task_of(process: psutil.Process) -> Optional[Task]:
    with contextlib.suppress(psutil.Error, OSError, KeyError, ValueError):
        variables = process.environ()
        if int(variables["SLURM_STEP_NUM_TASKS"]) > 1:
            step = variables["SLURM_JOB_ID"], variables["SLURM_STEP_ID"]
            return Task(step, int(variables["SLURM_LOCALID"]), int(variables["SLURM_NODEID"]) > 0)
    return None


class Allocation:
    @staticmethod
    def of_this_agent() -> Optional["Allocation"]:
        return Allocation() if STEP_VARIABLE in os.environ else None

    def __init__(self) -> None:
        self._user = os.stat("/proc/self").st_uid
        self._id = os.environ["SLURM_JOB_ID"]
        self._given_cards = os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")
        self._used_cards: set[str] = set()
        self._cores = int(os.environ.get("SLURM_CPUS_ON_NODE", 0))
        cgroups = text_of(Path("/proc/self/cgroup"))
        self._steps_cgroups = re.findall(r":(/.*/step_)", cgroups)
        self._cgroup = _memory_cgroup_in(cgroups)
        self._enforced_mib = _limit_mib(self._cgroup) if self._cgroup else None
        self.ram_mib = self._enforced_mib or float(os.environ[STEP_VARIABLE]) or None
        self.is_short_of_ram = False

    def holds(self, process: psutil.Process) -> bool:
        """Go by the cgroup, or else by the nearest ancestor that names a job."""
        with contextlib.suppress(psutil.Error, OSError):
            if os.stat(f"/proc/{process.pid}").st_uid != self._user:
                return False
            cgroups = text_of(Path(f"/proc/{process.pid}/cgroup"))
            if any(each in cgroups for each in self._steps_cgroups):  # So is an SSH login there.
                return True
            for each in (process, *process.parents()):
                step = re.match(r"slurmstepd: \[(\d+)\.", " ".join(each.cmdline()))
                named = step[1] if step else each.environ().get("SLURM_JOB_ID")
                if named:
                    return named == self._id
        return False

    def own_cards(self, gpus: Sequence[Gpu], pids: Collection[int]) -> tuple[Gpu, ...]:
        """Return the job's cards, as the driver lists them all unless a cgroup hides the others."""
        self._used_cards.update(
            gpu.uuid for gpu in gpus if any(each.pid in pids for each in gpu.processes or ())
        )
        given = {*self._given_cards, *self._used_cards}
        is_a_slice = self._given_cards[0].startswith("MIG-") and len(gpus) == 1
        return tuple(gpu for gpu in gpus if is_a_slice or given & {str(gpu.index), gpu.uuid})

    def own_share(
        self, node: Machine, jobs: Sequence[JobReading], count_mib: Callable[[], float]
    ) -> Machine:
        """Return the job's share as a machine. Without a cgroup, `count_mib` gives its RAM."""
        cores = self._cores or node.cpu_count or 1
        used_mib = _used_mib(self._cgroup) if self._cgroup else None
        if used_mib is None:
            used_mib = count_mib()
        if self._enforced_mib:
            self.is_short_of_ram = self._enforced_mib - used_mib < _LEAVES_ROOM_MIB
        percent = min(100.0, 100 * sum(job.cpu_cores or 0 for job in jobs) / cores)
        return replace(
            node,
            cpu_count=cores,
            cpu_percent=percent if any(job.cpu_cores is not None for job in jobs) else None,
            ram_used_mib=used_mib,
            ram_total_mib=self.ram_mib or node.ram_total_mib,
            swap_used_mib=None,
            disks=tuple(disk for disk in node.disks if disk.job_pids),
        )


def _memory_cgroup_in(listing: str) -> Optional[Path]:
    """Return the cgroup of the whole job, which holds that of the agent's own step."""
    for pattern, root in ((r":memory:/(.*)/step_", "memory"), (r"0::/(.*)/step_", "")):
        found = re.search(pattern, listing)
        if found and (_CGROUPS / root / found[1] / "memory.stat").exists():
            return _CGROUPS / root / found[1]
    return None


def _used_mib(cgroup: Path) -> Optional[float]:
    """Return the RAM in use without cached files, which the system takes back when it must."""
    stat = text_of(cgroup / "memory.stat")
    for names in ("anon|shmem", "total_rss|total_shmem"):
        amounts = re.findall(rf"(?m)^(?:{names}) (\d+)", stat)
        if len(amounts) == 2:
            return sum(map(int, amounts)) / MIB
    return None


def _limit_mib(cgroup: Path) -> Optional[float]:
    text = text_of(cgroup / "memory.max") + text_of(cgroup / "memory.limit_in_bytes")
    limit = int(text) if text.strip().isdecimal() else 0
    return limit / MIB if 0 < limit < psutil.virtual_memory().total else None
