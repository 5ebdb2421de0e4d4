"""This module finds the file behind another process's standard error, from that process's PEB."""

import ctypes
import sys
from ctypes import wintypes
from pathlib import Path
from typing import Optional

assert sys.platform == "win32"

_READ_AND_DUPLICATE = 0x0010 | 0x0040 | 0x1000
_SAME_ACCESS = 0x2
_DISK_FILE = 1
# In a 64-bit process, the PEB has the parameters, and those have the handle, at these offsets.
_PARAMETERS, _STANDARD_ERROR = 0x20, 0x30


def standard_error_file(pid: int) -> Optional[Path]:
    kernel = ctypes.WinDLL("kernel32")
    kernel.OpenProcess.restype = wintypes.HANDLE
    process = wintypes.HANDLE(kernel.OpenProcess(_READ_AND_DUPLICATE, False, pid))
    ours = wintypes.HANDLE()
    if not process:
        return None

    def word_at(address: int) -> int:
        word = ctypes.c_size_t()
        kernel.ReadProcessMemory(process, ctypes.c_void_p(address), ctypes.byref(word), 8, None)
        return word.value

    try:
        basics = (ctypes.c_size_t * 6)()
        ctypes.windll.ntdll.NtQueryInformationProcess(
            process, 0, basics, ctypes.sizeof(basics), None
        )
        theirs = wintypes.HANDLE(word_at(word_at(basics[1] + _PARAMETERS) + _STANDARD_ERROR))
        this = wintypes.HANDLE(-1)
        kernel.DuplicateHandle(process, theirs, this, ctypes.byref(ours), 0, False, _SAME_ACCESS)
        if not ours or kernel.GetFileType(ours) != _DISK_FILE:
            return None
        # The file is opened anew by its name, as this handle shares the job's position in it.
        name = ctypes.create_unicode_buffer(32768)
        found = kernel.GetFinalPathNameByHandleW(ours, name, len(name), 0)
        return Path(name.value) if found else None
    finally:
        kernel.CloseHandle(process)
        if ours:
            kernel.CloseHandle(ours)
