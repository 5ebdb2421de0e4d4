"""The slow readings behind forecasts: how full the disks are, and who holds the most RAM."""

import contextlib
import os
import threading
from collections.abc import Mapping, Sequence
from typing import Optional

import psutil

from gpumon.agent.jobs.naming import printable
from gpumon.agent.jobs.process_table import UNREADABLE, Entry
from gpumon.agent.system.interface import System
from gpumon.model.readings.samples import Disk, RamHolder
from gpumon.model.units import MIB

_DISKS_EVERY, _MOUNTS_EVERY, _HOLDERS_EVERY = 10, 300, 60
_FILLED_MIB, _RAM_WORTH_A_LIST_MIB = 100, 100
_MOST_DISKS, _MOST_HOLDERS = 6, 8
_WINDOWS_DRIVE_IN_WSL = "/mnt/c"
"""It holds WSL's own disk, which claims a terabyte however full the real one is."""


class CapacityMeter:
    """It is called once a second, while there are jobs. Most calls give nothing."""

    def __init__(self, system: System) -> None:
        self._system = system
        self._ticks = 0
        self._used_at_last_list = 0.0
        self._disks: tuple[Disk, ...] = ()
        self._reading: Optional[threading.Thread] = None
        self._local: list[str] = []
        self._mounts: list[str] = []
        self._least_used: dict[str, float] = {}

    def disks(self, folders: Mapping[int, str]) -> tuple[Disk, ...]:
        """`folders` has each job's working folder. A network disk can hang, so a thread reads."""
        is_due = self._ticks % _DISKS_EVERY == 0
        if is_due and not (self._reading and self._reading.is_alive()):
            self._reading = threading.Thread(target=self._read, args=(folders, self._ticks))
            self._reading.daemon = True
            self._reading.start()
        self._ticks += 1
        found, self._disks = self._disks, ()
        return found

    def ram_holders(self, processes: Sequence[Entry]) -> tuple[RamHolder, ...]:
        sizes = []
        for entry in processes:
            with contextlib.suppress(*UNREADABLE):
                usage = self._system.usage(entry.process, with_shared_ram=False)
                sizes.append((usage.ram_bytes, entry.pid, entry.name))
        largest = sorted(sizes, reverse=True)[:_MOST_HOLDERS]
        return tuple(RamHolder(pid, printable(name), size / MIB) for size, pid, name in largest)

    def wants_ram_holders(self, used_mib: float) -> bool:
        """The list reads every process, and is only there to say whose RAM has grown."""
        is_due = self._ticks % _HOLDERS_EVERY == _DISKS_EVERY
        if not is_due or abs(used_mib - self._used_at_last_list) < _RAM_WORTH_A_LIST_MIB:
            return False
        self._used_at_last_list = used_mib
        return True

    def _read(self, folders: Mapping[int, str], ticks: int) -> None:
        if not self._mounts or ticks % _MOUNTS_EVERY == 0:
            self._find_mounts()
        homes = {pid: self._mount_of(folder) for pid, folder in folders.items()}
        disks = []
        for mount in dict.fromkeys([*filter(None, homes.values()), *self._local]):
            with contextlib.suppress(OSError):
                usage = psutil.disk_usage(mount)
                used, pids = usage.used / MIB, [pid for pid in homes if homes[pid] == mount]
                least = self._least_used[mount] = min(used, self._least_used.get(mount, used))
                if usage.total and (pids or used - least >= _FILLED_MIB):
                    disks.append(Disk(printable(mount), used, usage.free / MIB, tuple(pids)))
        self._disks = tuple(disks[:_MOST_DISKS])

    def _find_mounts(self) -> None:
        with contextlib.suppress(OSError):
            self._mounts = [each.mountpoint for each in psutil.disk_partitions(all=True)]
            real = (each for each in psutil.disk_partitions() if "rw" in each.opts.split(","))
            self._local = list({each.device: each.mountpoint for each in list(real)[::-1]}.values())
            self._local += [_WINDOWS_DRIVE_IN_WSL] * self._system.in_wsl

    def _mount_of(self, folder: str) -> Optional[str]:
        inside = os.path.normcase(os.path.join(folder, ""))
        above = (
            m for m in self._mounts if inside.startswith(os.path.normcase(os.path.join(m, "")))
        )
        return max(above, key=len, default=None)
