"""Windows keeps the exit code of another process for as long as we hold a handle to it."""

import ctypes
import sys
from ctypes import wintypes
from typing import Optional

from gpumon.model.readings.exits import Status

assert sys.platform == "win32"

_QUERY_AND_WAIT = 0x1000 | 0x100000
"""Windows grants these rights even for an administrator's process."""


class WindowsExitStatuses:
    def __init__(self) -> None:
        self._kernel = ctypes.WinDLL("kernel32")
        self._kernel.OpenProcess.restype = wintypes.HANDLE
        self._handles: dict[int, wintypes.HANDLE] = {}

    def watch(self, pid: int) -> None:
        if pid in self._handles:
            return
        handle = self._kernel.OpenProcess(_QUERY_AND_WAIT, False, pid)
        if handle:
            self._handles[pid] = wintypes.HANDLE(handle)

    def status(self, pid: int) -> Optional[Status]:
        handle, code = self._handles.get(pid), wintypes.DWORD()
        if handle is None or self._kernel.WaitForSingleObject(handle, 0) != 0:
            return None
        was_read = self._kernel.GetExitCodeProcess(handle, ctypes.byref(code))
        return Status(code.value) if was_read else None

    def forget(self, pid: int) -> None:
        if pid in self._handles:
            self._kernel.CloseHandle(self._handles.pop(pid))

    def close(self) -> None:
        for pid in list(self._handles):
            self.forget(pid)
