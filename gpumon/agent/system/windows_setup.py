"""This module reads how a Windows machine is set up: its cards, its Pythons and its variables."""

import contextlib
import ctypes
import itertools
import struct
import sys
import uuid
from collections.abc import Iterator
from ctypes import wintypes
from dataclasses import replace
from pathlib import Path
from typing import Optional

from gpumon.agent.system import event_log
from gpumon.model.selftest.facts import Computer

assert sys.platform == "win32"

import winreg  # noqa: E402

_AVX = 39
_FIRST_BUILD_THAT_REPORTS_AVX = 19041
_WEEK_S = 7 * 24 * 3600
_TOKEN_QUERY_AND_DUPLICATE = 0x0008 | 0x0002
_THIS_PROCESS = wintypes.HANDLE(-1)
_FILTER_PRESENT_PCI = 0x101  # CM_GETIDLIST_FILTER_ENUMERATOR | CM_GETIDLIST_FILTER_PRESENT
_DEVICE_PROPERTIES = uuid.UUID("a45c254e-df1c-4efd-8020-67d146a850e0").bytes_le
_COMPATIBLE_IDS = _DEVICE_PROPERTIES + struct.pack("<I", 4)
_POWER_DATA = _DEVICE_PROPERTIES + struct.pack("<I", 32)
_POWER_DEVICE_D0 = 1


def describe(general: Computer) -> Computer:
    reports_avx = sys.getwindowsversion().build >= _FIRST_BUILD_THAT_REPORTS_AVX
    under_wine = hasattr(ctypes.windll.ntdll, "wine_get_version")
    has_avx = bool(ctypes.windll.kernel32.IsProcessorFeaturePresent(_AVX))
    return replace(
        general,
        windows=True,
        has_avx=has_avx if has_avx or (reports_avx and not under_wine) else None,
        gpu_resets=event_log.gpu_resets(_WEEK_S),
    )


def registered_pythons() -> list[Path]:
    """Return the Pythons that are in the registry, as PEP 514 describes it."""
    found = []
    for hive, branch in (
        (winreg.HKEY_CURRENT_USER, r"Software\Python"),
        (winreg.HKEY_LOCAL_MACHINE, r"Software\Python"),
        (winreg.HKEY_LOCAL_MACHINE, r"Software\Wow6432Node\Python"),
    ):
        for tag in (tag for company in _subkeys(hive, branch) for tag in _subkeys(hive, company)):
            with contextlib.suppress(OSError), winreg.OpenKey(hive, rf"{tag}\InstallPath") as key:
                try:
                    found.append(Path(winreg.QueryValueEx(key, "ExecutablePath")[0]))
                except OSError:
                    found.append(Path(winreg.QueryValueEx(key, "")[0]))
    return found


def _subkeys(hive: int, path: str) -> Iterator[str]:
    with contextlib.suppress(OSError), winreg.OpenKey(hive, path) as key:
        for index in itertools.count():
            yield rf"{path}\{winreg.EnumKey(key, index)}"


def stored_variables() -> dict[str, str]:
    """Return the variables that a program started now would get, or none if Windows refuses."""
    token, block, variables = wintypes.HANDLE(), ctypes.c_void_p(), {}
    windows = ctypes.windll
    if not windows.advapi32.OpenProcessToken(
        _THIS_PROCESS, _TOKEN_QUERY_AND_DUPLICATE, ctypes.byref(token)
    ):
        return {}
    if windows.userenv.CreateEnvironmentBlock(ctypes.byref(block), token, False):
        address = block.value or 0
        while entry := ctypes.wstring_at(address):
            address += len(entry.encode("utf-16-le", "surrogatepass")) + 2
            name, _, value = entry.partition("=")
            variables[name.upper()] = value
        windows.userenv.DestroyEnvironmentBlock(block)
    windows.kernel32.CloseHandle(token)
    return variables


def display_adapters() -> dict[str, bool]:
    """Return whether each adapter is awake, without waking it. One with no driver is found too."""
    adapters = {}
    for device_id in _pci_device_ids():
        node = wintypes.DWORD()
        if ctypes.windll.cfgmgr32.CM_Locate_DevNodeW(ctypes.byref(node), device_id, 0):
            continue
        compatible = _property(node, _COMPATIBLE_IDS) or b""
        if "CC_03" in compatible.decode("utf-16-le", errors="replace"):
            power = _property(node, _POWER_DATA)
            # CM_POWER_DATA starts with its size, then the most recent power state.
            state = int.from_bytes(power[4:8], "little") if power else _POWER_DEVICE_D0
            adapters[device_id] = state <= _POWER_DEVICE_D0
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
