"""This module defines the driver reader's messages, and explains NVML's error codes."""

from dataclasses import dataclass
from typing import Optional

from gpumon.model.readings.gpus import Gpu, NvmlError

_CAUSES: dict[int, str] = {
    NvmlError.NO_PERMISSION: "This user has no permission to use the NVIDIA driver.",
    NvmlError.DRIVER_NOT_LOADED: (
        "The NVIDIA driver is not loaded. Restart the computer; if that does not help, "
        "reinstall the driver."
    ),
    NvmlError.LIBRARY_NOT_FOUND: (
        "This computer has an NVIDIA card, but its driver's library (NVML) was not found. "
        "Install NVIDIA's driver."
    ),
    NvmlError.GPU_IS_LOST: (
        "The GPU is lost: the driver can no longer reach it. Restart the computer, and check "
        "the card's power and cooling if it happens again."
    ),
    NvmlError.RESET_REQUIRED: "The GPU needs a reset. Restart the computer.",
    NvmlError.OPERATING_SYSTEM: (
        "The operating system blocked access to the GPU, as it can after sleep."
    ),
    NvmlError.VERSION_MISMATCH: (
        "Driver and library version mismatch: the NVIDIA driver was updated, but the old one is "
        "still running. Restart the computer."
    ),
    NvmlError.UNKNOWN: (
        "The NVIDIA driver reports an unknown error, as it can after sleep or an update."
    ),
}


@dataclass(frozen=True)
class Wanted:
    """The agent sends this to ask for one report."""

    span_s: int = 1
    """The loads are to be means over this many seconds."""
    by_process: bool = True
    """Figures for each process are wanted even where they cost extra, as on Windows."""
    in_detail: bool = False
    """The fan and the PCIe link are wanted, which only the window and a profile use."""
    fresh_list: bool = True
    """The cards' processes have to be listed again, whether or not they seem to have changed."""


@dataclass(frozen=True)
class Fault:
    code: int
    gpu_index: Optional[int] = None
    """This is None when the whole driver has failed."""
    xids: tuple[int, ...] = ()
    """The card reported these as it failed."""

    def describe(self) -> str:
        cause = _CAUSES.get(self.code, f"The NVIDIA driver reports error {self.code}.")
        return cause if self.gpu_index is None else f"GPU {self.gpu_index}: {cause}"


@dataclass(frozen=True)
class Report:
    driver_version: Optional[str] = None
    gpus: tuple[Gpu, ...] = ()
    faults: tuple[Fault, ...] = ()
    cuda_ceiling: Optional[int] = None
    has_buffers: bool = False
    """Each card keeps a buffer of its recent loads, so it can give the mean of a slow wait."""
