"""This module reaches other processes on Windows, through handles to them."""

import ctypes
import sys
from ctypes import wintypes
from pathlib import Path
from typing import Optional

from gpumon.model.readings.exits import Status

assert sys.platform == "win32"

_kernel = ctypes.WinDLL("kernel32", use_last_error=True)
_kernel.OpenProcess.restype = _kernel.CreateJobObjectW.restype = wintypes.HANDLE

_QUERY_AND_WAIT = 0x1000 | 0x100000
"""Windows grants these rights even for an administrator's process."""
_QUERY_AND_READ = 0x0400 | 0x0010
_32_AND_64_BIT = 0x03
_LONGEST_PATH = 32768
_MOST_MODULES = 8192
_READ_AND_DUPLICATE = 0x0010 | 0x0040 | 0x1000
_SAME_ACCESS = 0x2
_DISK_FILE = 1
# In a 64-bit process, the PEB has the parameters, and those have the handles, at these offsets.
_PARAMETERS, STANDARD_OUTPUT, STANDARD_ERROR = 0x20, 0x28, 0x30
_EXTENDED_LIMITS = 9
_KILL_ON_CLOSE = 0x2000
_SET_QUOTA_AND_TERMINATE = 0x0101


class WindowsExitStatuses:
    """Windows keeps the exit code of another process for as long as we hold a handle to it."""

    def __init__(self) -> None:
        self._handles: dict[int, wintypes.HANDLE] = {}

    def watch(self, pid: int) -> None:
        if pid in self._handles:
            return
        handle = _kernel.OpenProcess(_QUERY_AND_WAIT, False, pid)
        if handle:
            self._handles[pid] = wintypes.HANDLE(handle)

    def status(self, pid: int) -> Optional[Status]:
        handle, code = self._handles.get(pid), wintypes.DWORD()
        if handle is None or _kernel.WaitForSingleObject(handle, 0) != 0:
            return None
        was_read = _kernel.GetExitCodeProcess(handle, ctypes.byref(code))
        return Status(code.value) if was_read else None

    def forget(self, pid: int) -> None:
        if pid in self._handles:
            _kernel.CloseHandle(self._handles.pop(pid))

    def close(self) -> None:
        for pid in list(self._handles):
            self.forget(pid)


def loaded_modules(pid: int) -> set[str]:
    """Return the paths. Raise PermissionError if refused, or OSError while the list changes."""
    # psutil's `memory_maps` walks the whole address space, and overruns a buffer on a long path.
    process = wintypes.HANDLE(_kernel.OpenProcess(_QUERY_AND_READ, False, pid))
    if not process:
        raise ctypes.WinError(ctypes.get_last_error())
    try:
        modules, size = (wintypes.HMODULE * _MOST_MODULES)(), wintypes.DWORD()
        room = ctypes.sizeof(modules)
        if not _kernel.K32EnumProcessModulesEx(
            process, modules, room, ctypes.byref(size), _32_AND_64_BIT
        ):
            raise ctypes.WinError(ctypes.get_last_error())
        path, paths = ctypes.create_unicode_buffer(_LONGEST_PATH), set()
        for module in modules[: size.value // ctypes.sizeof(wintypes.HMODULE)]:
            if _kernel.K32GetModuleFileNameExW(process, wintypes.HMODULE(module), path, len(path)):
                paths.add(path.value.removeprefix("\\\\?\\"))
        return paths
    finally:
        _kernel.CloseHandle(process)


def standard_file(pid: int, stream: int) -> Optional[Path]:
    process = wintypes.HANDLE(_kernel.OpenProcess(_READ_AND_DUPLICATE, False, pid))
    ours = wintypes.HANDLE()
    if not process:
        return None

    def word_at(address: int) -> int:
        word = ctypes.c_size_t()
        _kernel.ReadProcessMemory(process, ctypes.c_void_p(address), ctypes.byref(word), 8, None)
        return word.value

    try:
        basics = (ctypes.c_size_t * 6)()
        ctypes.windll.ntdll.NtQueryInformationProcess(
            process, 0, basics, ctypes.sizeof(basics), None
        )
        theirs = wintypes.HANDLE(word_at(word_at(basics[1] + _PARAMETERS) + stream))
        this = wintypes.HANDLE(-1)
        _kernel.DuplicateHandle(process, theirs, this, ctypes.byref(ours), 0, False, _SAME_ACCESS)
        if not ours or _kernel.GetFileType(ours) != _DISK_FILE:
            return None
        # The file is opened anew by its name, as this handle shares the job's position in it.
        name = ctypes.create_unicode_buffer(_LONGEST_PATH)
        found = _kernel.GetFinalPathNameByHandleW(ours, name, len(name), 0)
        return Path(name.value) if found else None
    finally:
        _kernel.CloseHandle(process)
        if ours:
            _kernel.CloseHandle(ours)


class _Limits(ctypes.Structure):
    _fields_ = (
        ("times", ctypes.c_int64 * 2),
        ("flags", wintypes.DWORD),
        ("working_set", ctypes.c_size_t * 2),
        ("processes", wintypes.DWORD),
        ("affinity", ctypes.c_size_t),
        ("classes", wintypes.DWORD * 2),
        ("io", ctypes.c_uint64 * 6),
        ("memory", ctypes.c_size_t * 4),
    )


class JobObject:
    """A job object has Windows end a process's descendants, even if the agent is killed."""

    def __init__(self, pid: int) -> None:
        job = wintypes.HANDLE(_kernel.CreateJobObjectW(None, None))
        self._open = [job]
        limits = _Limits(flags=_KILL_ON_CLOSE)
        _kernel.SetInformationJobObject(
            job, _EXTENDED_LIMITS, ctypes.byref(limits), ctypes.sizeof(limits)
        )
        process = wintypes.HANDLE(_kernel.OpenProcess(_SET_QUOTA_AND_TERMINATE, False, pid))
        _kernel.AssignProcessToJobObject(job, process)
        _kernel.CloseHandle(process)

    def close(self) -> None:
        while self._open:
            _kernel.CloseHandle(self._open.pop())
