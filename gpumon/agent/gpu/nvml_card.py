"""Reads one card through NVML. Any single reading may be missing."""

import contextlib
import time
from collections import defaultdict
from dataclasses import replace
from typing import Any, Callable, Optional

import pynvml as nvml

from gpumon.agent.gpu import report
from gpumon.model.readings.gpus import Gpu, GpuProcess, Throttle
from gpumon.model.units import MIB

_FATAL = frozenset(
    {
        report.UNINITIALIZED,
        report.DRIVER_NOT_LOADED,
        report.GPU_IS_LOST,
        report.RESET_REQUIRED,
        report.VERSION_MISMATCH,
    }
)
# Healthy laptops give these for odd readings such as power, and for any reading as they wake. So
# they count only on the load, and only when they last.
_FATAL_FOR_LOAD = _FATAL | {report.OPERATING_SYSTEM, report.UNKNOWN}
_FAILED_LOADS_FORGIVEN = 2
_THROTTLE_BITS = {
    Throttle.CLOCK_SETTING: 0x2 | 0x100,
    Throttle.POWER_CAP: 0x4,
    Throttle.HARDWARE: 0x8,
    Throttle.HEAT: 0x20 | 0x40,
    Throttle.POWER_BRAKE: 0x80,
}
_LANE_MB_S = {1: 250, 2: 500, 3: 985, 4: 1969, 5: 3938, 6: 7563}
"""What one PCIe lane carries one way, by the link's generation."""
_WDDM = 0
_XID_EVENTS = 0x8
_MOST_XIDS = 64
_OLDEST_USEFUL_US = 2_000_000


class NvmlCard:
    """Raises NVMLError when the card as a whole has failed."""

    def __init__(self, index: int) -> None:
        self._failed_loads = _FAILED_LOADS_FORGIVEN  # Until it has once given a load.
        self._handle = nvml.nvmlDeviceGetHandleByIndex(index)
        self._newest_load_us = self._pcie_way = 0
        self._pcie_kib_s: list[Optional[int]] = [None, None]
        self._newest_process_load_us = 0
        pci = self._ask("PciInfo")
        capability = self._ask("CudaComputeCapability")
        model = self._ask("DriverModel") or self._ask("DriverModel_v1")
        self._identity = Gpu(
            uuid=self._ask("UUID") or f"GPU-{index}",
            index=index,
            name=self._ask("Name") or "NVIDIA GPU",
            pci=pci.busId if pci else None,
            capability=capability[0] * 10 + capability[1] if capability else None,
            wddm=bool(model) and model[0] == _WDDM,
            max_clock_mhz=self._ask("MaxClockInfo", nvml.NVML_CLOCK_SM),
        )
        self._list_version = "_v2" if _garbles_v3_lists() else "_v3"
        self._events = self._listen_for_faults()

    def read(self, in_detail: bool = False) -> Gpu:
        load = self._load()
        memory = self._ask("MemoryInfo", nvml.nvmlMemory_v2) or self._ask("MemoryInfo")
        has_memory = memory is not None and memory.total > 0
        if not in_detail:  # An old figure must not count when they are next read.
            self._pcie_kib_s = [None, None]
        reasons = self._first(("CurrentClocksEventReasons", "CurrentClocksThrottleReasons"))
        return replace(
            self._identity,
            load_percent=load,
            memory_used_mib=memory.used / MIB if has_memory else None,
            memory_total_mib=memory.total / MIB if has_memory else None,
            temperature_c=self._first(("TemperatureV", "Temperature"), nvml.NVML_TEMPERATURE_GPU),
            power_w=_watts(self._ask("PowerUsage")),
            power_limit_w=_watts(self._ask("EnforcedPowerLimit")),
            clock_mhz=self._ask("ClockInfo", nvml.NVML_CLOCK_SM),
            memory_clock_mhz=self._ask("ClockInfo", nvml.NVML_CLOCK_MEM),
            throttles=None if reasons is None else _throttles(reasons),
            processes=self._processes(),
            xids=self._xids(),
            fan_percent=self._ask("FanSpeed") if in_detail else None,
            pcie_mib_s=self._pcie_traffic() if in_detail else None,
            pcie_limit_mib_s=self._pcie_limit() if in_detail else None,
        )

    def _pcie_limit(self) -> Optional[float]:
        generation, lanes = self._ask("CurrPcieLinkGeneration"), self._ask("CurrPcieLinkWidth")
        if not lanes or generation not in _LANE_MB_S:
            return None
        return float(_LANE_MB_S[generation] * lanes * 1e6 / MIB)

    def _pcie_traffic(self) -> Optional[float]:
        """The driver counts for 20 ms at each call, so the two ways take turns."""
        self._pcie_way = 1 - self._pcie_way
        self._pcie_kib_s[self._pcie_way] = self._ask("PcieThroughput", self._pcie_way)
        known = [value for value in self._pcie_kib_s if value is not None]
        return sum(known) / 1024 if known else None

    def _listen_for_faults(self) -> Any:
        """None where the driver has no events, as on Windows and in WSL."""
        with contextlib.suppress(nvml.NVMLError):
            events = nvml.nvmlEventSetCreate()
            try:
                nvml.nvmlDeviceRegisterEvents(self._handle, _XID_EVENTS, events)
            except nvml.NVMLError:
                nvml.nvmlEventSetFree(events)
            else:
                return events
        return None

    def _xids(self) -> tuple[int, ...]:
        found: list[int] = []
        with contextlib.suppress(nvml.NVMLError):  # It ends with a timeout.
            while self._events is not None and len(found) < _MOST_XIDS:
                found.append(nvml.nvmlEventSetWait_v2(self._events, 0).eventData)
        return tuple(dict.fromkeys(found))

    def _load(self) -> Optional[float]:
        """The plain reading can cover as little as 1/6 s, so prefer the driver's history."""
        has_lasted = self._failed_loads >= _FAILED_LOADS_FORGIVEN
        rates = self._ask("UtilizationRates", fatal=_FATAL_FOR_LOAD if has_lasted else _FATAL)
        self._failed_loads = self._failed_loads + 1 if rates is None else 0
        since = _not_long_ago(self._newest_load_us)
        _, history = self._ask("Samples", nvml.NVML_GPU_UTILIZATION_SAMPLES, since) or (None, [])
        fresh = [s for s in history if s.timeStamp > since and s.sampleValue.uiVal <= 100]
        if fresh:
            self._newest_load_us = max(sample.timeStamp for sample in fresh)
            return sum(sample.sampleValue.uiVal for sample in fresh) / len(fresh)
        return float(rates.gpu) if rates is not None and rates.gpu <= 100 else None

    def _processes(self) -> Optional[tuple[GpuProcess, ...]]:
        compute = self._listed("ComputeRunningProcesses")
        if compute is None:
            return None
        if clients := self._listed("MPSComputeRunningProcesses"):
            # Their work is put down to the MPS server, which would pass for a busy rival.
            compute = {pid: mib for pid, mib in compute.items() if not _is_mps_server(pid)}
            compute.update(clients)
        graphics = self._listed("GraphicsRunningProcesses") or {}
        listed = {**graphics, **compute}
        loads = self._process_loads() if listed else {}
        return tuple(
            GpuProcess(pid, pid in compute, pid in graphics, memory_mib, loads.get(pid))
            for pid, memory_mib in listed.items()
        )

    def _listed(self, kind: str) -> Optional[dict[int, Optional[float]]]:
        entries = self._first((kind + self._list_version, kind + "_v2"))
        if entries is None:
            return None
        return {
            entry.pid: None if entry.usedGpuMemory is None else entry.usedGpuMemory / MIB
            for entry in entries
        }

    def _process_loads(self) -> dict[int, float]:
        since = _not_long_ago(self._newest_process_load_us)
        loads = defaultdict(list)
        for sample in self._ask("ProcessUtilization", since) or []:
            if sample.timeStamp > since and sample.smUtil <= 100:
                loads[sample.pid].append(sample.smUtil)
                self._newest_process_load_us = max(self._newest_process_load_us, sample.timeStamp)
        return {pid: sum(values) / len(values) for pid, values in loads.items()}

    def _first(self, names: tuple[str, ...], *arguments: Any) -> Any:
        """Drivers differ in which name of a query they know."""
        answers = (self._ask(name, *arguments) for name in names)
        return next((answer for answer in answers if answer is not None), None)

    def _ask(self, name: str, *arguments: Any, fatal: frozenset[int] = _FATAL) -> Any:
        query: Optional[Callable[..., Any]] = getattr(nvml, f"nvmlDeviceGet{name}", None)
        if query is None:
            return None
        for _attempt in range(3):
            try:
                return query(self._handle, *arguments)
            except nvml.NVMLError as error:
                if error.value in fatal:
                    raise
                # A list can grow between the call that sizes it and the call that fills it.
                if error.value != nvml.NVML_ERROR_INSUFFICIENT_SIZE:
                    break
            except (nvml.NVMLLibraryMismatchError, UnicodeDecodeError):
                break
        return None


def _is_mps_server(pid: int) -> bool:
    try:
        with open(f"/proc/{pid}/comm", "rb") as name:
            return name.read().startswith(b"nvidia-cuda-mps")
    except OSError:
        return False


def _garbles_v3_lists() -> bool:
    """Early 535 drivers used a longer record under the _v3 name."""
    return hasattr(nvml.nvmlLib, "nvmlDeviceGetConfComputeMemSizeInfo") and not hasattr(
        nvml.nvmlLib, "nvmlDeviceGetRunningProcessDetailList"
    )


def _not_long_ago(newest_us: int) -> int:
    now_us = time.time_ns() // 1000
    return min(max(newest_us, now_us - _OLDEST_USEFUL_US), now_us)


def _watts(milliwatts: Optional[int]) -> Optional[float]:
    return None if milliwatts is None else milliwatts / 1000


def _throttles(bits: int) -> tuple[Throttle, ...]:
    return tuple(throttle for throttle, mask in _THROTTLE_BITS.items() if bits & mask)
