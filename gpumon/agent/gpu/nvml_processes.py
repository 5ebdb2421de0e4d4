"""This module follows the processes on one card, and lists them as seldom as it safely can.

One list can take a real driver 4.5 ms, under a lock that the job's own calls need too. So the last
list is kept until the card's memory or its per-process loads show a change.
"""

from collections import defaultdict
from typing import Optional

import pynvml as nvml

from gpumon.agent.gpu.nvml_queries import BufferCursor, Queries
from gpumon.agent.gpu.report import Wanted
from gpumon.model.readings.gpus import GpuProcess
from gpumon.model.units import MIB

_MEMORY_CHANGE_MIB = 20
"""A change of this size brings a new list. It is a quarter of the smallest CUDA context."""
_LIST_EVERY_READS = 6
"""A full list comes at least once in this many reads, to catch changes that cancel out."""

_Memories = dict[int, Optional[float]]
"""This maps the pid of each listed process to its memory in MiB."""


class ProcessLists:
    def __init__(self, queries: Queries) -> None:
        self._queries = queries
        self._version = "_v2" if _garbles_v3_lists() else "_v3"
        self._cursor = BufferCursor()
        self._compute: Optional[_Memories] = None
        self._clients: _Memories = {}
        """These compute through NVIDIA's Multi-Process Service (MPS)."""
        self._graphics: _Memories = {}
        self._processes: list[GpuProcess] = []
        """The lists above are joined into this one, which has no loads."""
        self._listed_at_mib: Optional[float] = None
        self._loaded_pids: set[int] = set()
        self._reads = 0

    def read(self, wanted: Wanted, used_mib: Optional[float]) -> Optional[tuple[GpuProcess, ...]]:
        """Return the card's processes, or None if the driver does not list them."""
        is_due = self._compute is None or self._reads % _LIST_EVERY_READS == 0
        self._reads += 1
        if is_due or wanted.fresh_list or self._memory_has_changed(used_mib):
            self._list(used_mib, in_full=is_due)
        loads = self._loads(wanted.span_s) if self._processes else {}
        # A pid counts as a stranger only once, as some drivers give loads for pids they never list.
        strangers = loads.keys() - self._loaded_pids - {each.pid for each in self._processes}
        if strangers and not is_due:
            self._list(used_mib, in_full=True)
        self._loaded_pids = set(loads)
        if self._compute is None:
            return None
        return tuple(
            GpuProcess(each.pid, each.compute, each.graphics, each.memory_mib, loads.get(each.pid))
            for each in self._processes
        )

    def _memory_has_changed(self, used_mib: Optional[float]) -> bool:
        if used_mib is None or self._listed_at_mib is None:
            return True
        return abs(used_mib - self._listed_at_mib) >= _MEMORY_CHANGE_MIB

    def _list(self, used_mib: Optional[float], in_full: bool) -> None:
        """List the computing processes, and the other kinds only if they may have changed too."""
        self._listed_at_mib = used_mib
        before, self._compute = self._compute or {}, self._listed("ComputeRunningProcesses")
        if self._compute is None:
            self._processes = []
            return
        in_full = in_full or self._compute.keys() != before.keys()
        servers = set(filter(_is_mps_server, self._compute))
        if in_full or servers:
            self._clients = self._listed("MPSComputeRunningProcesses") or {}
        if in_full:
            self._graphics = self._listed("GraphicsRunningProcesses") or {}
        compute = self._compute
        if self._clients:
            # The clients' work is put down to the MPS server, which would pass for a busy rival.
            others = {pid: mib for pid, mib in compute.items() if pid not in servers}
            compute = {**others, **self._clients}
        self._processes = [
            GpuProcess(pid, pid in compute, pid in self._graphics, memory_mib)
            for pid, memory_mib in {**self._graphics, **compute}.items()
        ]

    def _listed(self, kind: str) -> Optional[_Memories]:
        entries = self._queries.ask_any((kind + self._version, kind + "_v2"))
        if entries is None:
            return None
        return {
            entry.pid: None if entry.usedGpuMemory is None else entry.usedGpuMemory / MIB
            for entry in entries
        }

    def _loads(self, span_s: int) -> dict[int, float]:
        since_us = self._cursor.since_us(span_s)
        loads = defaultdict(list)
        samples = self._queries.ask("ProcessUtilization", since_us) or []
        for sample in self._cursor.take(samples, since_us, span_s):
            if sample.smUtil <= 100:
                loads[sample.pid].append(sample.smUtil)
        return {pid: sum(values) / len(values) for pid, values in loads.items()}


def _is_mps_server(pid: int) -> bool:
    try:
        with open(f"/proc/{pid}/comm", "rb") as name:
            return name.read().startswith(b"nvidia-cuda-mps")
    except OSError:
        return False


def _garbles_v3_lists() -> bool:
    """Early 535 drivers used a longer record under the _v3 name."""
    is_from_535 = hasattr(nvml.nvmlLib, "nvmlDeviceGetConfComputeMemSizeInfo")
    return is_from_535 and not hasattr(nvml.nvmlLib, "nvmlDeviceGetRunningProcessDetailList")
