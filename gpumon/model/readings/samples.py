"""One tick's readings of a whole machine."""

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
    """Of the jobs whose working folder is on it."""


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
    """Only while RAM is nearly full."""
    disks: tuple[Disk, ...] = ()
    """Every few seconds: those that jobs work in, and those that are filling."""
    ram_holders: tuple[RamHolder, ...] = ()
    """Once a minute, if the RAM in use has changed: the largest processes."""
    gpu_holders: tuple[ProcessName, ...] = ()
    """Only while somebody looks. One that cannot be seen from here is left out."""


@dataclass(frozen=True)
class Sample:
    time: float
    """Unix seconds. The wall clock can jump, so durations come from `interval`."""
    interval: float
    """Seconds since the previous sample."""
    machine: Machine
    driver: Optional[Driver]
    """None while the driver has yet to give its first answer."""
    gpus: tuple[Gpu, ...] = ()
    jobs: tuple[JobReading, ...] = ()
    gpu_pids_complete: bool = True
    """Whether a pid missing from the cards' process lists shows that it holds no GPU."""
    clock_ahead_s: float = 0.0
    """How far a remote machine's clock, in which its jobs' start times are given, is from ours."""

    @property
    def has_no_card(self) -> bool:
        return self.driver is not None and self.driver.state is DriverState.ABSENT
