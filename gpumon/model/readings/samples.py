"""A sample holds the readings of a whole machine at one time."""

from dataclasses import dataclass
from typing import Optional

from gpumon.model.readings.gpus import Driver, DriverState, Gpu, ProcessName
from gpumon.model.readings.jobs import JobReading


@dataclass(frozen=True)
class Disk:
    mount: str
    used_mib: float
    free_mib: float
    job_pids: tuple[int, ...] = ()
    """These jobs have their working folder on the disk."""


@dataclass(frozen=True)
class RamHolder:
    pid: int
    name: str
    ram_mib: float


@dataclass(frozen=True)
class Machine:
    cpu_count: Optional[int] = None
    cpu_percent: Optional[float] = None
    ram_used_mib: Optional[float] = None
    ram_total_mib: Optional[float] = None
    windows: bool = False
    wsl: bool = False
    user: Optional[str] = None
    swap_used_mib: Optional[float] = None
    """This is read only while RAM is nearly full."""
    disks: tuple[Disk, ...] = ()
    """Every 10 s, this lists the disks that jobs work on, and those that are filling."""
    ram_holders: tuple[RamHolder, ...] = ()
    """Once a minute, this lists the largest processes, if the RAM in use has changed."""
    gpu_holders: tuple[ProcessName, ...] = ()
    """While the window is open, this names the cards' processes that the agent can see."""
    on_battery: bool = False


@dataclass(frozen=True)
class Sample:
    time: float
    """This is in Unix seconds. The wall clock can jump, so durations come from `interval`."""
    interval: float
    """This many seconds have passed since the previous sample."""
    machine: Machine
    driver: Optional[Driver]
    """This is None until the driver has given its first answer."""
    gpus: tuple[Gpu, ...] = ()
    jobs: tuple[JobReading, ...] = ()
    gpu_pids_complete: bool = True
    """A process that the cards do not list surely holds no GPU."""
    clock_ahead_s: float = 0.0
    """A remote machine's clock, which gives its jobs' start times, is this far ahead of ours."""
    planned_interval: float = 1.0
    """The agent meant to wait up to this many seconds. The loads are means over the whole wait."""

    @property
    def seconds_covered(self) -> int:
        """Return how many seconds the readings stand for. Any more since the last are a gap."""
        return max(1, round(min(self.interval, self.planned_interval)))

    @property
    def has_no_card(self) -> bool:
        return self.driver is not None and self.driver.state is DriverState.ABSENT
