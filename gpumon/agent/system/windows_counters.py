"""Windows' GPU performance counters are read by their English names, which work in any language."""

import ctypes
import struct
import sys
from ctypes import wintypes
from typing import Any, Optional

assert sys.platform == "win32"

_PATHS = (
    r"\GPU Engine(*)\Utilization Percentage",
    r"\GPU Process Memory(*)\Dedicated Usage",
    r"\GPU Process Memory(*)\Shared Usage",
)
_AS_DOUBLE_UNCAPPED = 0x0200 | 0x8000
_MORE_DATA = 0x800007D2
_VALID = (0, 1)
_ADAPTER_ADDRESS = 6


class _Item(ctypes.Structure):
    """This structure is Windows' PDH_FMT_COUNTERVALUE_ITEM_W."""

    _fields_ = (("name", wintypes.LPWSTR), ("status", wintypes.DWORD), ("value", ctypes.c_double))


class _AdapterQuery(ctypes.Structure):
    """This structure is Windows' D3DKMT_QUERYADAPTERINFO."""

    _fields_ = (
        ("adapter", wintypes.UINT),
        ("kind", wintypes.UINT),
        ("answer", ctypes.c_void_p),
        ("size", wintypes.UINT),
    )


class PerformanceCounters:
    """Opening the counters raises OSError where there are none, as without a WDDM 2 driver."""

    def __init__(self, counters_dll: str = "pdh.dll", adapters_dll: str = "gdi32.dll") -> None:
        self._pdh: Any = ctypes.WinDLL(counters_dll)
        self._gdi: Any = ctypes.WinDLL(adapters_dll)
        self._pdh.PdhGetFormattedCounterArrayW.restype = wintypes.DWORD
        self._query = wintypes.HANDLE()
        self._counters = [wintypes.HANDLE() for _ in _PATHS]
        self._buses: dict[int, Optional[int]] = {}
        failed = self._pdh.PdhOpenQueryW(None, None, ctypes.byref(self._query)) or any(
            self._pdh.PdhAddEnglishCounterW(self._query, path, None, ctypes.byref(counter))
            for path, counter in zip(_PATHS, self._counters)
        )
        if failed:
            self._pdh.PdhCloseQuery(self._query)
            raise OSError("Windows has no GPU performance counters here")

    def read(self) -> tuple[dict[str, float], ...]:
        """Return each counter's values by instance. Loads appear only from the second call."""
        failed = self._pdh.PdhCollectQueryData(self._query)
        return tuple({} if failed else self._values(counter) for counter in self._counters)

    def bus_of(self, luid: int) -> Optional[int]:
        if luid not in self._buses:
            self._buses[luid] = self._look_up_bus(luid)
        return self._buses[luid]

    def _values(self, counter: wintypes.HANDLE) -> dict[str, float]:
        size, count = wintypes.DWORD(), wintypes.DWORD()
        arguments = (counter, _AS_DOUBLE_UNCAPPED, ctypes.byref(size), ctypes.byref(count))
        if self._pdh.PdhGetFormattedCounterArrayW(*arguments, None) != _MORE_DATA:
            return {}
        buffer = ctypes.create_string_buffer(size.value)
        if self._pdh.PdhGetFormattedCounterArrayW(*arguments, buffer):
            return {}
        items = (_Item * count.value).from_buffer(buffer)
        return {item.name: item.value for item in items if item.status in _VALID}

    def _look_up_bus(self, luid: int) -> Optional[int]:
        opening = ctypes.create_string_buffer(struct.pack("<QI", luid, 0))
        if self._gdi.D3DKMTOpenAdapterFromLuid(opening):
            return None
        adapter, address = wintypes.UINT.from_buffer(opening, 8), (wintypes.UINT * 3)()
        place, size = ctypes.addressof(address), ctypes.sizeof(address)
        query = _AdapterQuery(adapter.value, _ADAPTER_ADDRESS, place, size)
        failed = self._gdi.D3DKMTQueryAdapterInfo(ctypes.byref(query))
        self._gdi.D3DKMTCloseAdapter(ctypes.byref(adapter))
        return None if failed else int(address[0])
