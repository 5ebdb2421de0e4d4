"""The stores that a job can fill: RAM, each card's memory and each disk, as a sample shows them."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from gpumon.analysis.thresholds import Forecasts
from gpumon.model.readings.jobs import JobReading
from gpumon.model.readings.samples import Sample
from gpumon.model.results.usage import GpuUse

RAM, GPU_MEMORY, DISK = "ram-running-out", "gpu-memory-running-out", "disk-running-out"


class Store(NamedTuple):
    condition: str
    name: str
    """Of the card or the disk."""
    is_the_job_s: bool
    """Its amount is the job's own, and not everyone's."""
    id: str = ""


class Level(NamedTuple):
    """In MiB."""

    amount: float
    free: float
    total: float
    largest_pid: int | None = None


JOB_S_RAM, ALL_RAM = Store(RAM, "", True), Store(RAM, "", False)


def levels(reading: JobReading, use: GpuUse, sample: Sample) -> Iterator[tuple[Store, Level]]:
    machine, own = sample.machine, reading.ram_mib
    used, total = machine.ram_used_mib, machine.ram_total_mib
    if own is not None and total:
        free, limit = total - (own if used is None else used), reading.job.ram_limit_mib or math.inf
        is_limited = limit - own < free
        yield JOB_S_RAM, Level(own, limit - own, limit) if is_limited else Level(own, free, total)
    if used is not None and total:
        yield ALL_RAM, Level(used, total - used, total)
    for gpu in use.held:
        used, total = gpu.memory_used_mib, gpu.memory_total_mib
        if used is not None and total:
            listed = (each for each in gpu.processes or () if each.pid in reading.pids)
            sizes = sorted((each.memory_mib, each.pid) for each in listed if each.memory_mib)
            store = Store(GPU_MEMORY, gpu.short_name, bool(sizes), gpu.uuid)
            amount, largest = (
                (sum(mib for mib, _ in sizes), sizes[-1][1]) if sizes else (used, None)
            )
            yield store, Level(amount, total - used, total, largest)
    for disk in machine.disks:
        works_there = reading.job.pid in disk.job_pids
        if works_there or (reading.written_mib or 0) >= Forecasts.LEAST_GROWTH_MIB:
            level = Level(disk.used_mib, disk.free_mib, disk.used_mib + disk.free_mib)
            yield (
                Store(DISK, disk.mount, False),
                level._replace(largest_pid=reading.job.pid if works_there else None),
            )
