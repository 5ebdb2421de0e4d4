"""What the driver reader tells the agent, and what NVML's error codes mean."""

from dataclasses import dataclass
from typing import Optional

from gpumon.model.readings.gpus import Gpu

BY_PROCESS = "by process"
"""Asks the reader for figures for each process too, even where they cost extra."""
IN_DETAIL = "detail"
"""As that, and with what only the window or a profile needs."""

UNINITIALIZED = 1
NO_PERMISSION = 4
DRIVER_NOT_LOADED = 9
LIBRARY_NOT_FOUND = 12
GPU_IS_LOST = 15
RESET_REQUIRED = 16
OPERATING_SYSTEM = 17
VERSION_MISMATCH = 18
UNKNOWN = 999

_CAUSES = {
    NO_PERMISSION: "This user has no permission to use the NVIDIA driver.",
    DRIVER_NOT_LOADED: (
        "The NVIDIA driver is not loaded. Restart the computer; if that does not help, "
        "reinstall the driver."
    ),
    LIBRARY_NOT_FOUND: (
        "This computer has an NVIDIA card, but its driver's library (NVML) was not found. "
        "Install NVIDIA's driver."
    ),
    GPU_IS_LOST: (
        "The GPU is lost: the driver can no longer reach it. Restart the computer, and check "
        "the card's power and cooling if it happens again."
    ),
    RESET_REQUIRED: "The GPU needs a reset. Restart the computer.",
    OPERATING_SYSTEM: "The operating system blocked access to the GPU, as it can after sleep.",
    VERSION_MISMATCH: (
        "Driver and library version mismatch: the NVIDIA driver was updated, but the old one is "
        "still running. Restart the computer."
    ),
    UNKNOWN: "The NVIDIA driver reports an unknown error, as it can after sleep or an update.",
}


@dataclass(frozen=True)
class Fault:
    code: int
    gpu_index: Optional[int] = None
    """None when the whole driver failed."""

    def describe(self) -> str:
        cause = _CAUSES.get(self.code, f"The NVIDIA driver reports error {self.code}.")
        return cause if self.gpu_index is None else f"GPU {self.gpu_index}: {cause}"


@dataclass(frozen=True)
class Report:
    driver_version: Optional[str] = None
    gpus: tuple[Gpu, ...] = ()
    faults: tuple[Fault, ...] = ()
    cuda_ceiling: Optional[int] = None
