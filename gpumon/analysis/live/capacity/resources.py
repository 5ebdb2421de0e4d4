"""This module reads the resources that a job can fill: RAM, each card's memory and each disk."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from gpumon.model.readings.jobs import JobReading
from gpumon.model.readings.samples import Sample
from gpumon.model.results.usage import GpuUse

LEAST_GROWTH_MIB = 200
"""Less growth than this is ignored, as allocators and logs cause as much. It is a judgement."""

RAM, GPU_MEMORY, DISK = "ram-running-out", "gpu-memory-running-out", "disk-running-out"


class Resource(NamedTuple):
    condition: str
    name: str
    """This is the name of the card or the disk."""
    is_own: bool
    """The amount is the job's own, and not that of all programs."""
    id: str = ""


class Level(NamedTuple):
    """This is how full a resource is, in MiB."""

    amount: float
    free: float
    total: float
    member_pid: int | None = None
    """This is the job's largest process on the card, or its process that works on the disk."""


OWN_RAM, ALL_RAM = Resource(RAM, "", True), Resource(RAM, "", False)


def levels(reading: JobReading, use: GpuUse, sample: Sample) -> Iterator[tuple[Resource, Level]]:
    machine, own = sample.machine, reading.ram_mib
    used, total = machine.ram_used_mib, machine.ram_total_mib
    if own is not None and total:
        free, limit = total - (own if used is None else used), reading.job.ram_limit_mib or math.inf
        is_limited = limit - own < free
        yield OWN_RAM, Level(own, limit - own, limit) if is_limited else Level(own, free, total)
    if used is not None and total:
        yield ALL_RAM, Level(used, total - used, total)
    for gpu in use.held:
        used, total = gpu.memory_used_mib, gpu.memory_total_mib
        if used is not None and total:
            listed = (each for each in gpu.processes or () if each.pid in reading.pids)
            sizes = sorted((each.memory_mib, each.pid) for each in listed if each.memory_mib)
            resource = Resource(GPU_MEMORY, gpu.short_name, bool(sizes), gpu.uuid)
            amount = sum(mib for mib, _ in sizes) if sizes else used
            yield resource, Level(amount, total - used, total, sizes[-1][1] if sizes else None)
    for disk in machine.disks:
        works_there = reading.job.pid in disk.job_pids
        if works_there or (reading.written_mib or 0) >= LEAST_GROWTH_MIB:
            pid = reading.job.pid if works_there else None
            level = Level(disk.used_mib, disk.free_mib, disk.used_mib + disk.free_mib, pid)
            yield Resource(DISK, disk.mount, False), level
