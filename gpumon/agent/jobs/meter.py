"""A meter measures one job from sample to sample, by the growth of its cumulative counters."""

import contextlib
import os
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, Optional

import psutil

from gpumon.agent.jobs.frameworks import describe_install
from gpumon.agent.jobs.grouping import Group
from gpumon.agent.jobs.naming import arguments_of, name_job
from gpumon.agent.jobs.process_table import UNREADABLE, Entry, ProcessTable
from gpumon.agent.system.interface import System, Usage
from gpumon.model.readings.jobs import FrameworkName, Job, JobReading
from gpumon.model.readings.launches import RUN_VARIABLE
from gpumon.model.units import MIB

ACTIVE_CORES = 0.1
"""A job that uses fewer cores than this is resting. The analysis uses the same level."""
_SLOW_READINGS_EVERY_S = 4.0
"""The costly readings come this often, which gives two before the earliest alert at 8 s."""
_MOST_CACHE_FILES = 5000
"""This bounds the time that counting a huge compile cache can take from a sample."""
_AT_BIRTH = Usage(0, 0.0, 0, 0)


class _SlowReadings(NamedTuple):
    """These are the fields of a JobReading that follow `stopped`, in the same order."""

    xla_cores: Optional[float] = None
    gpu_device_open: Optional[bool] = None
    compile_cache_mib: Optional[float] = None


class JobMeter:
    def __init__(self, root: Entry, table: ProcessTable, system: System) -> None:
        self._table = table
        self._system = system
        variables: dict[str, str] = {}
        folder = None
        with contextlib.suppress(*UNREADABLE):
            variables = root.process.environ()
            folder = root.process.cwd()
        limits = (
            system.ram_limit_mib(root.pid),
            table.allocation.ram_mib if table.allocation else None,
        )
        assert root.command
        name, script = name_job(root.command, variables, folder)
        self._job = Job(
            root.id,
            root.pid,
            root.started,
            name,
            script,
            visible_devices=variables.get("CUDA_VISIBLE_DEVICES"),
            arguments=(*arguments_of(root.command), *_array_task_in(variables)),
            has_log=system.error_log(root.process) is not None,
            is_protected=root.is_protected,
            is_notebook=root.command.is_kernel,
            is_in_slurm="SLURMD_NODENAME" in variables,
            started_as=variables.get(RUN_VARIABLE, "")[:40],
            is_on_a_further_node=bool(
                table.allocation and root.task and root.task.is_on_a_further_node
            ),
            ram_limit_mib=min(filter(None, limits), default=None),
        )
        self.folder, self.busiest_pid = folder, root.pid
        self._written_bytes = 0
        cache = variables.get("CUDA_CACHE_PATH") or system.default_compile_cache(variables)
        self._cache = (
            system.path_in(root.process, os.path.join(folder or "", cache)) if cache else None
        )
        self._counters: dict[Entry, Usage] = {}
        self._slow = _SlowReadings()
        self._slow_age_s = _SLOW_READINGS_EVERY_S
        self._xla_seconds: Optional[float] = None
        self.stack_targets = [root]
        """These processes' stacks best show what the job is doing."""

    def measure(self, group: Group, interval_s: float, uses_gpu: bool) -> Optional[JobReading]:
        """Return the job's reading, or None if the job has just ended."""
        read = {member: self._read_counters(member) for member in group.members}
        counters = {member: usage for member, usage in read.items() if usage is not None}
        if group.root.pid not in self._table:
            return None
        self._note_frameworks(group)
        cpu, disk = self._growth(counters)
        self._counters = counters
        cores = sum(cpu.values()) / interval_s if cpu else None
        with_framework = [member for member in cpu if member.loaded.package_folders]
        busiest = max(with_framework, key=cpu.__getitem__, default=group.root)
        # The busiest may be a data worker, and its parent the rank that runs the loop.
        parents = (member for member in with_framework if member.pid == busiest.parent_pid)
        self.stack_targets = list(dict.fromkeys([group.root, *parents, busiest]))
        self.busiest_pid = max(cpu, key=cpu.__getitem__, default=group.root).pid
        self._slow_age_s += interval_s
        if self._slow_age_s >= _SLOW_READINGS_EVERY_S:
            self._take_slow_readings(busiest, not uses_gpu and (cores or 0) >= ACTIVE_CORES)
        return JobReading(
            self._job,
            tuple([member.pid for member in group.members]),
            cores,
            sum([usage.ram_bytes for usage in counters.values()]) / MIB if counters else None,
            sum(disk) / MIB / interval_s if disk else None,
            any(usage.waits_on_disk for usage in counters.values()),
            group.root in counters and counters[group.root].stopped,
            *self._slow,
            written_mib=self._written_bytes / MIB if self._written_bytes else None,
        )

    def _read_counters(self, member: Entry) -> Optional[Usage]:
        before = self._counters.get(member)
        try:
            # Workers share their parent's libraries, which should count once.
            usage = self._system.usage(member.process, with_shared_ram=member.id == self._job.id)
            if usage.birth == before.birth if before else member.process.is_running():
                return usage
        except psutil.NoSuchProcess:
            pass
        except UNREADABLE:
            return None
        self._table.forget(member)
        return None

    def _growth(self, counters: dict[Entry, Usage]) -> tuple[dict[Entry, float], list[int]]:
        """Return the CPU seconds and bytes read since the last sample, where they are known."""
        cpu, disk = {}, []
        for member, now in counters.items():
            newborn = bool(self._counters) and self._table.is_newborn(member)
            before = self._counters.get(member, _AT_BIRTH if newborn else None)
            if before is not None:
                cpu[member] = max(0.0, now.cpu_seconds - before.cpu_seconds)
                if now.read_bytes is not None and before.read_bytes is not None:
                    disk.append(max(0, now.read_bytes - before.read_bytes))
                if now.written_bytes is not None and before.written_bytes is not None:
                    self._written_bytes += max(0, now.written_bytes - before.written_bytes)
        return cpu, disk

    def _note_frameworks(self, group: Group) -> None:
        for member in group.members:
            if member.loaded.other_gpu_route and not self._job.other_gpu_route:
                self._job = replace(self._job, other_gpu_route=member.loaded.other_gpu_route)
            for name, folder in member.loaded.package_folders:
                if all(known.name is not name for known in self._job.frameworks):
                    path = self._system.path_in(member.process, folder)
                    with contextlib.suppress(OSError):
                        install = describe_install(name, folder, path)
                        self._job = replace(self._job, frameworks=(*self._job.frameworks, install))

    def _take_slow_readings(self, busiest: Entry, in_doubt: bool) -> None:
        """Take the costly readings, which matter only for a busy job that leaves the GPU idle."""
        xla_seconds = xla_cores = cache_mib = None
        device_open = self._slow.gpu_device_open
        if in_doubt:
            device_open = self._system.gpu_device_open(busiest.process)
            cache_mib = _cache_size_mib(self._cache) if self._cache else None
            if any(framework.name is FrameworkName.JAX for framework in self._job.frameworks):
                xla_seconds = self._system.xla_cpu_seconds(busiest.process)
        if xla_seconds is not None and self._xla_seconds is not None:
            xla_cores = max(0.0, xla_seconds - self._xla_seconds) / self._slow_age_s
        self._xla_seconds, self._slow_age_s = xla_seconds, 0.0
        self._slow = _SlowReadings(xla_cores, device_open, cache_mib)


def _array_task_in(variables: dict[str, str]) -> tuple[str, ...]:
    """Return an argument to tell the tasks of a Slurm array apart, as their own may not differ."""
    task = variables.get("SLURM_ARRAY_TASK_ID", "")
    return (f"task={task}",) if task.isdecimal() else ()


def _cache_size_mib(folder: Path) -> float:
    """Return the size of the driver's compile cache, which grows while it compiles for a card."""
    total, seen, pending = 0, 0, [str(folder)]
    while pending and seen < _MOST_CACHE_FILES:
        with contextlib.suppress(OSError), os.scandir(pending.pop()) as entries:
            for entry in entries:
                seen += 1
                if entry.is_dir(follow_symlinks=False):
                    pending.append(entry.path)
                else:
                    total += entry.stat(follow_symlinks=False).st_size
    return total / MIB
