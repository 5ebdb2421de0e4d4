"""Windows' counters supply the figures for each process that NVML lacks under WDDM."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Optional, Protocol

from gpumon.model.readings.gpus import Gpu
from gpumon.model.units import MIB

_INSTANCE = re.compile(
    r"pid_(\d+)_luid_0x([\da-f]{1,8})_0x([\da-f]{1,8})_phys_\d+(?:_eng_\d+_engtype_(.*))?", re.I
)
# CUDA's engine is called Cuda, Compute, Graphics or 3D, by driver and by scheduling mode.
_NOT_COMPUTING = re.compile(r"copy|video|timer|security|overlay|ofa|jpeg|legacy|vr", re.I)
_UNEXPLAINED_PERCENT = 15
"""The counters are trusted if they explain half of the card's load, less this (heuristic)."""

_Figures = dict[tuple[Optional[int], int], list[float]]
"""This maps a PCI bus and a pid to that process's figures on that card."""


class GpuCounters(Protocol):
    """These are Windows' own figures for each process on a GPU."""

    def read(self) -> tuple[dict[str, float], ...]:
        """Return each instance's load in percent, and its dedicated and shared memory in bytes."""

    def bus_of(self, luid: int) -> Optional[int]:
        """Return the PCI bus of the adapter that an instance's name refers to."""


def with_counters(gpus: Sequence[Gpu], counters: GpuCounters) -> tuple[Gpu, ...]:
    loads, dedicated, shared = (_by_process(values, counters) for values in counters.read())
    return tuple(_filled(gpu, loads, dedicated, shared) if gpu.wddm else gpu for gpu in gpus)


def _by_process(values: Mapping[str, float], counters: GpuCounters) -> _Figures:
    figures: _Figures = defaultdict(list)
    for name, value in values.items():
        found = _INSTANCE.match(name)
        if found and value >= 0 and not _NOT_COMPUTING.match(found[4] or ""):
            luid = int(found[2], 16) << 32 | int(found[3], 16)
            figures[counters.bus_of(luid), int(found[1])].append(value)
    return dict(figures)


def _filled(gpu: Gpu, loads: _Figures, dedicated: _Figures, shared: _Figures) -> Gpu:
    address = re.search(r":([\da-f]+):", gpu.pci or "", re.I)
    if address is None or not gpu.processes:
        return gpu
    bus = int(address[1], 16)
    busiest = {pid: min(100.0, max(values)) for (at, pid), values in loads.items() if at == bus}
    # Some drivers show CUDA's work on no engine at all, and a false 0 is worse than no figure.
    adds_up = sum(busiest.values()) * 2 + _UNEXPLAINED_PERCENT >= (gpu.load_percent or 0)
    if not adds_up or any(process.load_percent is not None for process in gpu.processes):
        busiest = {}

    def mib(figures: _Figures, pid: int, most: Optional[float] = None) -> Optional[float]:
        amount = sum(figures[bus, pid]) / MIB if (bus, pid) in figures else None
        # The counter is known to over-report at times.
        return amount if amount is None or most is None else min(amount, most)

    processes = (
        replace(
            process,
            load_percent=busiest.get(process.pid, process.load_percent),
            memory_mib=process.memory_mib or mib(dedicated, process.pid, gpu.memory_used_mib),
            shared_memory_mib=mib(shared, process.pid),
        )
        for process in gpu.processes
    )
    return replace(gpu, processes=tuple(processes))
