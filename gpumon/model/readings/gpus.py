"""These records hold what the NVIDIA driver reports. A missing reading is None, never 0."""

from dataclasses import dataclass
from enum import Enum, IntEnum
from typing import Optional

_HOT_C = 83
"""A card counts as hot from here, which is the default target of many GeForce cards."""
_COOL_BELOW_C = 75
"""Heat explains no slowdown below this, a low but common limit on laptops (heuristic)."""


class DriverState(str, Enum):
    OK = "ok"
    ASLEEP = "asleep"
    ABSENT = "absent"
    FAILING = "failing"


@dataclass(frozen=True)
class LostCard:
    """This card has stopped answering the driver."""

    index: Optional[int] = None
    """This is None if the driver has lost all of its cards."""
    xids: tuple[int, ...] = ()
    """These were the last faults that it reported."""


@dataclass(frozen=True)
class Driver:
    state: DriverState
    reason: str
    version: Optional[str] = None
    blocks_new_jobs: bool = False
    """The fault stops any program from opening the GPU, and not only gpumon's readings."""
    lost_cards: tuple[LostCard, ...] = ()


class NvmlError(IntEnum):
    """These are NVML's error codes, from nvml.h. Only the driver reader may load NVML itself."""

    UNINITIALIZED = 1
    NO_PERMISSION = 4
    DRIVER_NOT_LOADED = 9
    LIBRARY_NOT_FOUND = 12
    GPU_IS_LOST = 15
    RESET_REQUIRED = 16
    OPERATING_SYSTEM = 17
    VERSION_MISMATCH = 18
    UNKNOWN = 999


class Generation(IntEnum):
    """Each generation of cards begins at this compute capability, with 75 for 7.5."""

    PASCAL = 60
    VOLTA = 70
    TURING = 75
    AMPERE = 80
    BLACKWELL = 100


class Throttle(str, Enum):
    POWER_CAP = "power-cap"
    HEAT = "heat"
    """The driver names heat, as it also does on some cool laptops. See `Gpu.is_too_hot`."""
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
    """Windows has given the process this much RAM in place of the card's own memory."""


@dataclass(frozen=True)
class ProcessName:
    """This names a process that holds a card."""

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
    """This is the compute capability, with 86 for 8.6."""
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
    """The card slowed down for these reasons at some second of the sample."""
    processes: Optional[tuple[GpuProcess, ...]] = None
    xids: tuple[int, ...] = ()
    """The driver has reported these faults since the last reading."""
    fan_percent: Optional[float] = None
    pcie_mib_s: Optional[float] = None
    """This counts both directions. Like the fan, it is read only for the window or a profile."""
    pcie_limit_mib_s: Optional[float] = None
    """The link can carry this much in one direction, at its current speed."""
    shares_ram: bool = False
    """The GPU has no memory of its own, so it has no total, and its use is its processes' sum."""
    on_battery: Optional[bool] = None
    """This is read only while the driver names heat as a reason to slow the card."""

    @property
    def is_too_hot(self) -> bool:
        """Return whether the card slows itself down, and the evidence says that heat is why."""
        throttles, degrees = self.throttles or (), self.temperature_c
        if Throttle.HEAT in throttles:
            return not self.on_battery if degrees is None else degrees >= _COOL_BELOW_C
        # The hardware's own slowdown has other causes too, so it counts only on a hot card.
        return Throttle.HARDWARE in throttles and (degrees or 0) >= _HOT_C

    @property
    def short_name(self) -> str:
        return self.name.removeprefix("NVIDIA ").removeprefix("GeForce ")
