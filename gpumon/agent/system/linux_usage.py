"""Each sample reads these files for every job, at a quarter of the cost of psutil's way."""

import mmap
import os
from typing import Optional

import psutil

from gpumon.agent.system.interface import Usage

_TICKS_A_SECOND = 100  # Fixed in /proc on every architecture that has CUDA.
_PAGE_BYTES = mmap.PAGESIZE
# Fields of /proc/PID/stat, counted from the one after the name.
_STATE, _USER, _SYSTEM, _START, _RESIDENT = 0, 11, 12, 19, 21


def usage(process: psutil.Process, with_shared_ram: bool = True) -> Usage:
    pid = process.pid
    try:
        stat = _read(f"/proc/{pid}/stat").rpartition(b")")[2].split(None, _RESIDENT + 1)
        shared = 0 if with_shared_ram else int(_read(f"/proc/{pid}/statm").split()[2])
        state, pages = stat[_STATE], max(0, int(stat[_RESIDENT]) - shared)
    except PermissionError as error:
        raise psutil.AccessDenied(pid) from error
    except (OSError, IndexError) as error:
        raise psutil.NoSuchProcess(pid) from error
    if state in b"ZX":
        raise psutil.NoSuchProcess(pid)
    seconds = (int(stat[_USER]) + int(stat[_SYSTEM])) / _TICKS_A_SECOND
    read, written = _disk_bytes(pid)
    birth, ram = int(stat[_START]), pages * _PAGE_BYTES
    return Usage(birth, seconds, ram, read, written, state in b"Tt", state == b"D")


def process_list_stamp() -> Optional[bytes]:
    """Return the number of tasks and the newest pid."""
    try:
        return _read("/proc/loadavg").rpartition(b"/")[2]
    except OSError:
        return None


def program_stamp(pid: int) -> Optional[bytes]:
    """Return the name, start and size, as the name stays the same when pyenv's shim runs Python."""
    try:
        name, _, rest = _read(f"/proc/{pid}/stat").rpartition(b")")
        return b" ".join([name, *rest.split(None, _RESIDENT)[_START:_RESIDENT]])
    except OSError:
        return None


def _disk_bytes(pid: int) -> tuple[Optional[int], Optional[int]]:
    """Return the bytes read and written. They are unknown for other users, and on some kernels."""
    try:
        words = _read(f"/proc/{pid}/io").split()
        at = words.index(b"read_bytes:")
        return int(words[at + 1]), int(words[at + 3])
    except (OSError, ValueError, IndexError):
        return None, None


def _read(path: str) -> bytes:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        return os.read(descriptor, 4096)
    finally:
        os.close(descriptor)
