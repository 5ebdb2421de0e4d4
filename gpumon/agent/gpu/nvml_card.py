"""This module reads one card through NVML. Any single reading may be missing."""

import contextlib
from dataclasses import replace
from typing import Any, Optional

import pynvml as nvml

from gpumon.agent.gpu.nvml_processes import ProcessLists
from gpumon.agent.gpu.nvml_queries import FATAL, BufferCursor, Queries
from gpumon.agent.gpu.report import Wanted
from gpumon.model.readings.gpus import Gpu, NvmlError, Throttle
from gpumon.model.units import MIB

# Healthy laptops give these for odd readings such as power, and for any reading as they wake. So
# they count only on the load, and only when they last.
_FATAL_FOR_LOAD = FATAL | {NvmlError.OPERATING_SYSTEM, NvmlError.UNKNOWN}
_FAILED_LOADS_FORGIVEN = 2
_THROTTLE_BITS = {
    Throttle.CLOCK_SETTING: 0x2 | 0x100,
    Throttle.POWER_CAP: 0x4,
    Throttle.HARDWARE: 0x8,
    Throttle.HEAT: 0x20 | 0x40,
    Throttle.POWER_BRAKE: 0x80,
}
_LANE_MB_S = {1: 250, 2: 500, 3: 985, 4: 1969, 5: 3938, 6: 7563}
"""One PCIe lane carries this much in one direction, by the link's generation."""
_WDDM = 0
_XID_EVENTS = 0x8
_MOST_XIDS = 64
"""This bounds one read of a driver that reports faults without end."""


class NvmlCard:
    """The constructor and `read` raise NVMLError when the card as a whole has failed."""

    def __init__(self, index: int) -> None:
        self._failed_loads = _FAILED_LOADS_FORGIVEN  # Until it has once given a load.
        self._queries = Queries(index)
        self._cursor = BufferCursor()
        self.is_loaded = False
        self._throttle_bits = 0
        """These reasons for throttling were seen since the last reading."""
        self._pcie_way = 0
        self._pcie_kib_s: list[Optional[int]] = [None, None]
        self._processes = ProcessLists(self._queries)
        pci = self._queries.ask("PciInfo")
        capability = self._queries.ask("CudaComputeCapability")
        model = self._queries.ask("DriverModel") or self._queries.ask("DriverModel_v1")
        self._identity = Gpu(
            uuid=self._queries.ask("UUID") or f"GPU-{index}",
            index=index,
            name=self._queries.ask("Name") or "NVIDIA GPU",
            pci=pci.busId if pci else None,
            capability=capability[0] * 10 + capability[1] if capability else None,
            wddm=bool(model) and model[0] == _WDDM,
            max_clock_mhz=self._queries.ask("MaxClockInfo", nvml.NVML_CLOCK_SM),
        )
        self._events = self._listen_for_faults()

    @property
    def has_buffer(self) -> bool:
        return self._cursor.newest_us > 0

    def read(self, wanted: Wanted) -> Gpu:
        load, in_detail = self._load(wanted.span_s), wanted.in_detail
        memory = self._queries.ask("MemoryInfo", nvml.nvmlMemory_v2)
        memory = memory or self._queries.ask("MemoryInfo")
        has_memory = memory is not None and memory.total > 0
        used_mib = memory.used / MIB if has_memory else None
        if not in_detail:  # An old figure must not count when they are next read.
            self._pcie_kib_s, self._pcie_way = [None, None], nvml.NVML_PCIE_UTIL_TX_BYTES
        self.is_loaded = bool(load)
        reasons, self._throttle_bits = self.note_throttling(), 0
        return replace(
            self._identity,
            load_percent=load,
            memory_used_mib=used_mib,
            memory_total_mib=memory.total / MIB if has_memory else None,
            temperature_c=self._queries.ask_any(
                ("TemperatureV", "Temperature"), nvml.NVML_TEMPERATURE_GPU
            ),
            power_w=_watts(self._queries.ask("PowerUsage")),
            power_limit_w=_watts(self._queries.ask("EnforcedPowerLimit")),
            clock_mhz=self._queries.ask("ClockInfo", nvml.NVML_CLOCK_SM),
            memory_clock_mhz=self._queries.ask("ClockInfo", nvml.NVML_CLOCK_MEM),
            throttles=None if reasons is None else _throttles(reasons),
            processes=self._processes.read(wanted, used_mib),
            xids=self._xids(),
            fan_percent=self._queries.ask("FanSpeed") if in_detail else None,
            pcie_mib_s=self._pcie_traffic() if in_detail else None,
            pcie_limit_mib_s=self._pcie_limit() if in_detail else None,
        )

    def note_throttling(self) -> Optional[int]:
        """Return the reasons seen since the last reading, or None if the driver gives none."""
        names = ("CurrentClocksEventReasons", "CurrentClocksThrottleReasons")
        now: Optional[int] = self._queries.ask_any(names)
        if now is None:
            return None
        self._throttle_bits |= now
        return self._throttle_bits

    def _pcie_limit(self) -> Optional[float]:
        generation = self._queries.ask("CurrPcieLinkGeneration")
        lanes = self._queries.ask("CurrPcieLinkWidth")
        if not lanes or generation not in _LANE_MB_S:
            return None
        return float(_LANE_MB_S[generation] * lanes * 1e6 / MIB)

    def _pcie_traffic(self) -> Optional[float]:
        """Read the two directions in turns, to the card first, as each call takes 20 ms."""
        self._pcie_way = 1 - self._pcie_way
        self._pcie_kib_s[self._pcie_way] = self._queries.ask("PcieThroughput", self._pcie_way)
        known = [value for value in self._pcie_kib_s if value is not None]
        return sum(known) / 1024 if known else None

    def _listen_for_faults(self) -> Any:
        """Return a set of Xid events, or None where there are none, as on Windows and in WSL."""
        with contextlib.suppress(nvml.NVMLError):
            events = nvml.nvmlEventSetCreate()
            try:
                nvml.nvmlDeviceRegisterEvents(self._queries.handle, _XID_EVENTS, events)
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

    def _load(self, span_s: int) -> Optional[float]:
        """Return the mean of the driver's buffer, or else the plain load of the last second."""
        has_lasted = self._failed_loads >= _FAILED_LOADS_FORGIVEN
        rates = self._queries.ask(
            "UtilizationRates", fatal=_FATAL_FOR_LOAD if has_lasted else FATAL
        )
        self._failed_loads = self._failed_loads + 1 if rates is None else 0
        since = self._cursor.since_us(span_s)
        answer = self._queries.ask("Samples", nvml.NVML_GPU_UTILIZATION_SAMPLES, since)
        history = answer[1] if answer else []
        fresh = [s for s in history if s.timeStamp > since and s.sampleValue.uiVal <= 100]
        if fresh:
            self._cursor.newest_us = max(sample.timeStamp for sample in fresh)
            return sum(sample.sampleValue.uiVal for sample in fresh) / len(fresh)
        return float(rates.gpu) if rates is not None and rates.gpu <= 100 else None


def _watts(milliwatts: Optional[int]) -> Optional[float]:
    return None if milliwatts is None else milliwatts / 1000


def _throttles(bits: int) -> tuple[Throttle, ...]:
    return tuple(throttle for throttle, mask in _THROTTLE_BITS.items() if bits & mask)
