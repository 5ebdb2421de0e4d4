"""This module lists the DLLs that a process has loaded.

psutil's `memory_maps` walks the whole address space, and overruns a buffer on a long path.
"""

import ctypes
import sys
from ctypes import wintypes

assert sys.platform == "win32"

_QUERY_AND_READ = 0x0400 | 0x0010
_32_AND_64_BIT = 0x03
_LONGEST_PATH = 32768
_MOST_MODULES = 8192


def loaded_modules(pid: int) -> set[str]:
    """Return the paths. Raise PermissionError if refused, or OSError while the list changes."""
    kernel = ctypes.WinDLL("kernel32", use_last_error=True)
    kernel.OpenProcess.restype = wintypes.HANDLE
    process = wintypes.HANDLE(kernel.OpenProcess(_QUERY_AND_READ, False, pid))
    if not process:
        raise ctypes.WinError(ctypes.get_last_error())
    try:
        modules, size = (wintypes.HMODULE * _MOST_MODULES)(), wintypes.DWORD()
        room = ctypes.sizeof(modules)
        if not kernel.K32EnumProcessModulesEx(
            process, modules, room, ctypes.byref(size), _32_AND_64_BIT
        ):
            raise ctypes.WinError(ctypes.get_last_error())
        path, paths = ctypes.create_unicode_buffer(_LONGEST_PATH), set()
        for module in modules[: size.value // ctypes.sizeof(wintypes.HMODULE)]:
            if kernel.K32GetModuleFileNameExW(process, wintypes.HMODULE(module), path, len(path)):
                paths.add(path.value.removeprefix("\\\\?\\"))
        return paths
    finally:
        kernel.CloseHandle(process)
