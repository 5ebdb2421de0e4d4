"""This module reads another process's memory on Windows, and asks for an administrator's rights."""

import contextlib
import ctypes
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from ctypes import wintypes
from pathlib import Path
from typing import Callable

import psutil

from gpumon.model.errors import UserError
from gpumon.model.readings.profiles import Barrier, Refusal

assert sys.platform == "win32"

_READ_MEMORY = 0x0010
_KEEP_HANDLE_AND_WAIT = 0x0040 | 0x0100
_STILL_RUNNING = 0x102
_DECLINED = 1223
# An elevated process inherits no handles, so it is told where to print.
_PRINT_TO = "import sys; sys.stdout = sys.stderr = open({!a}, 'w', 1); "


class _Launch(ctypes.Structure):
    """This structure is Windows' SHELLEXECUTEINFOW."""

    _fields_ = (
        ("size", wintypes.DWORD),
        ("mask", wintypes.ULONG),
        ("window", wintypes.HWND),
        ("verb", wintypes.LPCWSTR),
        ("file", wintypes.LPCWSTR),
        ("parameters", wintypes.LPCWSTR),
        ("directory", wintypes.LPCWSTR),
        ("show", ctypes.c_int),
        ("unused", ctypes.c_void_p * 6),
        ("process", wintypes.HANDLE),
    )


@contextlib.contextmanager
def open_memory(pid: int) -> Iterator[Callable[[int, int], bytes]]:
    kernel = ctypes.WinDLL("kernel32")
    kernel.OpenProcess.restype = wintypes.HANDLE
    process = wintypes.HANDLE(kernel.OpenProcess(_READ_MEMORY, False, pid))
    if not process:
        raise ctypes.WinError()

    def read(address: int, size: int) -> bytes:
        buffer = ctypes.create_string_buffer(size)
        at, length = ctypes.c_void_p(address), ctypes.c_size_t(size)
        if size and not kernel.ReadProcessMemory(process, at, buffer, length, None):
            raise ctypes.WinError()
        return buffer.raw

    try:
        yield read
    finally:
        kernel.CloseHandle(process)


def why_refused(process: psutil.Process) -> Refusal:
    if ctypes.windll.shell32.IsUserAnAdmin():
        return Refusal(Barrier.FORBIDDEN, "Windows or security software protects the process")
    return Refusal(Barrier.OTHER_USER, can_prompt=True)


def run_elevated(command: Sequence[str], cancelled: threading.Event) -> str:
    """Run a `python -c` command as administrator. Windows' prompt cannot be cancelled from here."""
    with tempfile.TemporaryDirectory(prefix="gpumon-") as folder:
        printed, words = Path(folder, "printed"), list(command)
        printed.touch()  # So that it is this user's to read and remove.
        code = words.index("-c") + 1
        words[code] = _PRINT_TO.format(str(printed)) + words[code]
        launch = _Launch(ctypes.sizeof(_Launch), _KEEP_HANDLE_AND_WAIT, None, "runas", words[0])
        launch.parameters = subprocess.list2cmdline(words[1:])
        if not ctypes.WinDLL("shell32", use_last_error=True).ShellExecuteExW(ctypes.byref(launch)):
            if ctypes.get_last_error() == _DECLINED:
                raise UserError("Permission was not given, so nothing was read.")
            reason = ctypes.FormatError(ctypes.get_last_error())
            raise UserError(f"Windows could not ask for permission: {reason}")
        process, kernel = wintypes.HANDLE(launch.process), ctypes.windll.kernel32
        while kernel.WaitForSingleObject(process, 250) == _STILL_RUNNING:
            pass
        kernel.CloseHandle(process)
        return printed.read_text(errors="replace")
