"""Windows' device tree lists the display adapters and their power state, without waking them."""

import ctypes
import struct
import sys
import uuid
from ctypes import wintypes
from dataclasses import dataclass
from typing import Optional

assert sys.platform == "win32"

_FILTER_PRESENT_PCI = 0x101  # CM_GETIDLIST_FILTER_ENUMERATOR | CM_GETIDLIST_FILTER_PRESENT
_DEVICE_PROPERTIES = uuid.UUID("a45c254e-df1c-4efd-8020-67d146a850e0").bytes_le
_COMPATIBLE_IDS = _DEVICE_PROPERTIES + struct.pack("<I", 4)
_POWER_DATA = _DEVICE_PROPERTIES + struct.pack("<I", 32)
_POWER_DEVICE_D0 = 1


@dataclass(frozen=True)
class Adapter:
    id: str
    awake: bool


def display_adapters() -> list[Adapter]:
    """Return the adapters by their PCI class, so that a card with no driver is found too."""
    adapters = []
    for device_id in _pci_device_ids():
        node = wintypes.DWORD()
        if ctypes.windll.cfgmgr32.CM_Locate_DevNodeW(ctypes.byref(node), device_id, 0):
            continue
        compatible = _property(node, _COMPATIBLE_IDS) or b""
        if "CC_03" in compatible.decode("utf-16-le", errors="replace"):
            power = _property(node, _POWER_DATA)
            # CM_POWER_DATA starts with its size, then the most recent power state.
            state = int.from_bytes(power[4:8], "little") if power else _POWER_DEVICE_D0
            adapters.append(Adapter(device_id, awake=state <= _POWER_DEVICE_D0))
    return adapters


def _pci_device_ids() -> list[str]:
    library, length = ctypes.windll.cfgmgr32, wintypes.ULONG()
    if library.CM_Get_Device_ID_List_SizeW(ctypes.byref(length), "PCI", _FILTER_PRESENT_PCI):
        return []
    text = ctypes.create_unicode_buffer(length.value)
    if library.CM_Get_Device_ID_ListW("PCI", text, length, _FILTER_PRESENT_PCI):
        return []
    return [entry for entry in ctypes.wstring_at(text, length.value).split("\0") if entry]


def _property(node: wintypes.DWORD, key: bytes) -> Optional[bytes]:
    value = ctypes.create_string_buffer(2048)
    kind, size = wintypes.ULONG(), wintypes.ULONG(len(value))
    failed = ctypes.windll.cfgmgr32.CM_Get_DevNode_PropertyW(
        node, key, ctypes.byref(kind), value, ctypes.byref(size), 0
    )
    return None if failed else value.raw[: size.value]
