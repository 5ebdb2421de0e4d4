"""What the NVIDIA driver reports. A reading that is missing is None, never 0."""

from dataclasses import dataclass
from enum import Enum
from typing import Optional


class DriverState(str, Enum):
    OK = "ok"
    ASLEEP = "asleep"
    ABSENT = "absent"
    FAILING = "failing"


@dataclass(frozen=True)
class Driver:
    state: DriverState
    reason: str
    version: Optional[str] = None
    blocks_new_jobs: bool = False
    """The fault is one that stops any program from opening the GPU, not only our readings."""


class Throttle(str, Enum):
    POWER_CAP = "power-cap"
    HEAT = "heat"
    HARDWARE = "hardware-slowdown"
    POWER_BRAKE = "power-brake"
    CLOCK_SETTING = "clock-setting"


@dataclass(frozen=True)
class GpuProcess:
    pid: int
    compute: bool = True
    graphics: bool = False
    memory_mib: Optional[float] = None
    load_percent: Optional[float] = None
    shared_memory_mib: Optional[float] = None
    """RAM that Windows has given it in place of the card's own memory."""


@dataclass(frozen=True)
class ProcessName:
    """Of a process that holds a card."""

    pid: int
    name: str
    user: Optional[str]
    started: float


@dataclass(frozen=True)
class Gpu:
    uuid: str
    index: int
    name: str
    pci: Optional[str] = None
    capability: Optional[int] = None
    """Compute capability, with 86 for 8.6."""
    wddm: bool = False
    load_percent: Optional[float] = None
    memory_used_mib: Optional[float] = None
    memory_total_mib: Optional[float] = None
    temperature_c: Optional[float] = None
    power_w: Optional[float] = None
    power_limit_w: Optional[float] = None
    clock_mhz: Optional[float] = None
    max_clock_mhz: Optional[float] = None
    memory_clock_mhz: Optional[float] = None
    throttles: Optional[tuple[Throttle, ...]] = None
    processes: Optional[tuple[GpuProcess, ...]] = None
    xids: tuple[int, ...] = ()
    """The faults that the driver has reported since the last reading."""
    fan_percent: Optional[float] = None
    pcie_mib_s: Optional[float] = None
    """Both ways together. Like the fan, it is read only for the window or for a profile."""
    pcie_limit_mib_s: Optional[float] = None
    """What the link can carry one way, as it runs now."""

    @property
    def short_name(self) -> str:
        return self.name.removeprefix("NVIDIA ").removeprefix("GeForce ")
