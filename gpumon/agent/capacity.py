"""This module takes the slow readings behind forecasts: the disks' use, and the RAM's holders."""

import contextlib
import os
import threading
from collections.abc import Mapping
from typing import Optional

import psutil

from gpumon.agent.jobs.naming import printable
from gpumon.agent.jobs.process_table import UNREADABLE, ProcessTable
from gpumon.agent.system.interface import System
from gpumon.model.readings.samples import Disk, RamHolder
from gpumon.model.units import MIB

_DISKS_EVERY_S = 10
"""The disks are read this often, which gives a forecast dozens of readings."""
_HOLDERS_EVERY_S = 60
"""The largest processes are listed only this often, as that reads every process."""
_MOUNTS_EVERY_S = 300
"""The mounts are listed only this often, as they seldom change during a run."""
_WORTH_NOTING_MIB = 100
"""A disk or the RAM has to change by this much to be reported. Less would fill neither."""
_JITTER_S = 0.5
"""A sample that comes this much too early still counts as on time."""
_MOST_DISKS, _MOST_HOLDERS = 6, 8
"""These keep a sample small on a large server. A forecast names only one of each."""
_WINDOWS_DRIVE_IN_WSL = "/mnt/c"
"""This drive holds WSL's own disk, which claims a terabyte however full the drive is."""


class CapacityMeter:
    """The sampler calls this for each sample that has a job, and most calls return nothing."""

    def __init__(self, system: System) -> None:
        self._system = system
        self._age_s = self._disks_due_s = self._mounts_due_s = 0.0
        self._holders_due_s: float = _DISKS_EVERY_S
        self._used_at_last_list = 0.0
        self._pids: set[int] = set()
        self._disks: tuple[Disk, ...] = ()
        self._reading: Optional[threading.Thread] = None
        self._local: list[str] = []
        self._mounts: list[str] = []
        self._least_used: dict[str, float] = {}

    def disks(self, folders: Mapping[int, str], interval: float) -> tuple[Disk, ...]:
        """Return any new reading of the disks. `folders` has each job's working folder, by pid."""
        self._age_s += interval
        if self._pids and self._pids.isdisjoint(folders):
            self._disks = ()  # A reading for earlier jobs may be hours old.
        self._pids = set(folders)
        is_reading = self._reading is not None and self._reading.is_alive()
        if self._age_s >= self._disks_due_s and not is_reading:
            self._disks_due_s = self._age_s + _DISKS_EVERY_S - _JITTER_S
            # A network disk can hang, so a thread does the reading.
            self._reading = threading.Thread(target=self._read, args=(folders,), daemon=True)
            self._reading.start()
        found, self._disks = self._disks, ()
        return found

    def ram_holders(self, table: ProcessTable, used_mib: float) -> tuple[RamHolder, ...]:
        """Return the largest processes, if the RAM in use has changed enough to look for them."""
        if self._age_s < self._holders_due_s:
            return ()
        self._holders_due_s = self._age_s + _HOLDERS_EVERY_S - _JITTER_S
        if abs(used_mib - self._used_at_last_list) < _WORTH_NOTING_MIB:
            return ()
        self._used_at_last_list = used_mib
        sizes = []
        for entry in table.programs:
            with contextlib.suppress(*UNREADABLE):
                usage = self._system.usage(entry.process, with_shared_ram=False)
                sizes.append((usage.ram_bytes, entry.pid, entry.name))
        largest = sorted(sizes, reverse=True)[:_MOST_HOLDERS]
        return tuple(RamHolder(pid, printable(name), size / MIB) for size, pid, name in largest)

    def _read(self, folders: Mapping[int, str]) -> None:
        if not self._mounts or self._age_s >= self._mounts_due_s:
            self._mounts_due_s = self._age_s + _MOUNTS_EVERY_S
            self._find_mounts()
        homes = {pid: self._mount_of(folder) for pid, folder in folders.items()}
        disks = []
        for mount in dict.fromkeys([*filter(None, homes.values()), *self._local]):
            with contextlib.suppress(OSError):
                usage = psutil.disk_usage(mount)
                used, pids = usage.used / MIB, [pid for pid in homes if homes[pid] == mount]
                least = self._least_used[mount] = min(used, self._least_used.get(mount, used))
                if usage.total and (pids or used - least >= _WORTH_NOTING_MIB):
                    disks.append(Disk(printable(mount), used, usage.free / MIB, tuple(pids)))
        self._disks = tuple(disks[:_MOST_DISKS])

    def _find_mounts(self) -> None:
        with contextlib.suppress(OSError):
            self._mounts = [each.mountpoint for each in psutil.disk_partitions(all=True)]
            real = [each for each in psutil.disk_partitions() if "rw" in each.opts.split(",")]
            self._local = list({each.device: each.mountpoint for each in reversed(real)}.values())
            if self._system.in_wsl:
                self._local.append(_WINDOWS_DRIVE_IN_WSL)

    def _mount_of(self, folder: str) -> Optional[str]:
        inside = os.path.normcase(os.path.join(folder, ""))
        above = (
            m for m in self._mounts if inside.startswith(os.path.normcase(os.path.join(m, "")))
        )
        return max(above, key=len, default=None)
