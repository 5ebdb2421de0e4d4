"""This module reads one card through NVML. Any single reading may be missing."""

import contextlib
from dataclasses import replace
from typing import Any, Optional

import pynvml as nvml

from gpumon.agent.gpu.nvml_processes import ProcessLists
from gpumon.agent.gpu.nvml_queries import FATAL, BufferCursor, Queries
from gpumon.agent.gpu.report import Wanted
from gpumon.model.readings.gpus import Gpu, GpuProcess, NvmlError, Throttle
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
_MOST_POWER_PER_LIMIT = 2
"""A card exceeds its power limit only for moments, so this many times the limit is false."""
_LARGEST_LAPTOP_LIMIT_W = 175
"""This is the limit for a laptop's card whose driver gives none. NVIDIA rates none higher."""
_WDDM = 0
_BATTERY = 1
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
        throttles = None if reasons is None else _throttles(reasons)
        is_jetson = self._identity.name.endswith("(nvgpu)")  # Its lists are always empty.
        processes = None if is_jetson else self._processes.read(wanted, used_mib)
        shares_ram = memory is None and self._queries.is_unsupported("MemoryInfo")
        limit_w = _watts(self._queries.ask("EnforcedPowerLimit"))
        return replace(
            self._identity,
            load_percent=load,
            memory_used_mib=_held_mib(processes) if shares_ram else used_mib,
            memory_total_mib=memory.total / MIB if has_memory else None,
            temperature_c=self._queries.ask_any(
                ("TemperatureV", "Temperature"), nvml.NVML_TEMPERATURE_GPU
            ),
            power_w=self._power_w(limit_w),
            power_limit_w=limit_w,
            clock_mhz=self._queries.ask("ClockInfo", nvml.NVML_CLOCK_SM),
            memory_clock_mhz=self._queries.ask("ClockInfo", nvml.NVML_CLOCK_MEM),
            throttles=throttles,
            processes=processes,
            xids=self._xids(),
            fan_percent=self._queries.ask("FanSpeed") if in_detail else None,
            pcie_mib_s=self._pcie_traffic() if in_detail else None,
            pcie_limit_mib_s=self._pcie_limit() if in_detail else None,
            shares_ram=shares_ram,
            on_battery=self._is_on_battery() if Throttle.HEAT in (throttles or ()) else None,
        )

    def close(self) -> tuple[int, ...]:
        """Return the faults that it reported last, which may say why it has failed."""
        xids, events, self._events = self._xids(), self._events, None
        if events is not None:
            with contextlib.suppress(nvml.NVMLError):
                nvml.nvmlEventSetFree(events)
        return xids

    def note_throttling(self) -> Optional[int]:
        """Return the reasons seen since the last reading, or None if the driver gives none."""
        names = ("CurrentClocksEventReasons", "CurrentClocksThrottleReasons")
        now: Optional[int] = self._queries.ask_any(names)
        if now is None:
            return None
        self._throttle_bits |= now
        return self._throttle_bits

    def _power_w(self, limit_w: Optional[float]) -> Optional[float]:
        """Return the power drawn, or None if it is impossible, as on some laptops."""
        watts = _watts(self._queries.ask("PowerUsage"))
        if watts is None or watts <= _MOST_POWER_PER_LIMIT * (limit_w or 0):
            return watts
        # The limit may have just been lowered, as when a laptop is unplugged.
        most_w = max(limit_w or 0, _watts(self._queries.ask("PowerManagementDefaultLimit")) or 0)
        if not most_w and "Laptop" in self._identity.name:
            most_w = _LARGEST_LAPTOP_LIMIT_W
        return None if most_w and watts > _MOST_POWER_PER_LIMIT * most_w else watts

    def _is_on_battery(self) -> Optional[bool]:
        source = self._queries.ask("PowerSource")
        return None if source is None else bool(source == _BATTERY)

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
        fresh = self._cursor.take(answer[1] if answer else [], since, span_s)
        loads: list[int] = [s.sampleValue.uiVal for s in fresh if s.sampleValue.uiVal <= 100]
        if loads:
            return sum(loads) / len(loads)
        return float(rates.gpu) if rates is not None and rates.gpu <= 100 else None


def _held_mib(processes: Optional[tuple[GpuProcess, ...]]) -> Optional[float]:
    sizes = [each.memory_mib for each in processes or () if each.memory_mib is not None]
    return sum(sizes) if sizes else None


def _watts(milliwatts: Optional[int]) -> Optional[float]:
    return None if milliwatts is None else milliwatts / 1000


def _throttles(bits: int) -> tuple[Throttle, ...]:
    return tuple(throttle for throttle, mask in _THROTTLE_BITS.items() if bits & mask)
