"""This module reads what processes use, and may use, at a quarter of the cost of psutil's way."""

import contextlib
import mmap
import os
import re
from pathlib import Path, PurePosixPath
from typing import Optional

import psutil

from gpumon.agent.system.interface import Usage
from gpumon.model.units import MIB

_TICKS_A_SECOND = 100  # Fixed in /proc on every architecture that has CUDA.
_PAGE_BYTES = mmap.PAGESIZE
# Fields of /proc/PID/stat, counted from the one after the name.
_STATE, _USER, _SYSTEM, _START, _RESIDENT = 0, 11, 12, 19, 21
_NO_LIMIT = 1 << 60


def usage(process: psutil.Process, with_shared_ram: bool = True) -> Usage:
    pid = process.pid
    try:
        stat = read_small_file(f"/proc/{pid}/stat").rpartition(b")")[2].split(None, _RESIDENT + 1)
        shared = 0 if with_shared_ram else int(read_small_file(f"/proc/{pid}/statm").split()[2])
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
        return read_small_file("/proc/loadavg").rpartition(b"/")[2]
    except OSError:
        return None


def program_stamp(pid: int) -> Optional[bytes]:
    """Return the name, start and size, as the name stays the same when pyenv's shim runs Python."""
    try:
        name, _, rest = read_small_file(f"/proc/{pid}/stat").rpartition(b")")
        return b" ".join([name, *rest.split(None, _RESIDENT)[_START:_RESIDENT]])
    except OSError:
        return None


def _disk_bytes(pid: int) -> tuple[Optional[int], Optional[int]]:
    """Return the bytes read and written. They are unknown for other users, and on some kernels."""
    try:
        words = read_small_file(f"/proc/{pid}/io").split()
        at = words.index(b"read_bytes:")
        return int(words[at + 1]), int(words[at + 3])
    except (OSError, ValueError, IndexError):
        return None, None


def read_small_file(path: str) -> bytes:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        return os.read(descriptor, 4096)
    finally:
        os.close(descriptor)


def kills_for_ram() -> Optional[int]:
    """Return the count since boot. It includes a cgroup's kills, even once that cgroup is gone."""
    with contextlib.suppress(OSError), open("/proc/vmstat", "rb") as file:
        found = re.search(rb"\noom_kill (\d+)", file.read())
        return int(found[1]) if found else None
    return None


def ram_limit_mib(pid: int, groups: Path = Path("/sys/fs/cgroup")) -> Optional[float]:
    """Return the lowest limit among a process's cgroup and those above it, if any has one."""
    files: list[Path] = []
    with contextlib.suppress(OSError, ValueError):
        for line in Path(f"/proc/{pid}/cgroup").read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            own = PurePosixPath(name.lstrip("/"))
            if not controllers:
                files += [groups / each / "memory.max" for each in (own, *own.parents)]
            elif "memory" in controllers.split(","):
                above = (groups / "memory" / each for each in (own, *own.parents))
                files += [folder / "memory.limit_in_bytes" for folder in above]
    limits = []
    for file in files:
        with contextlib.suppress(OSError, ValueError):
            limits.append(int(file.read_text()))
    return min(limits) / MIB if limits and min(limits) < _NO_LIMIT else None
