"""A job is a Python process that loaded a framework or holds a GPU, with its workers."""

from dataclasses import dataclass
from enum import Enum
from typing import Optional

from gpumon.model.readings.exits import CellEnd
from gpumon.model.readings.results import Fit
from gpumon.model.readings.slurm import Scheduled

SAME_START_S = 2
"""Start times this close are of one process, as they are worked out from a rounded boot time."""
ABOVE_ANY_PID = 1 << 32
"""A job that is known only from Slurm's queue has a number above this in place of a pid."""
TENSORFLOW_PACKAGES = (
    r"((intel|nvidia)[-_])?tensorflow([-_](cpu|gpu|intel|rocm))?|tf[-_]nightly([-_]\w+)?"
)
"""This matches the names that TensorFlow is installed under, as pip or its folders spell them."""


class FrameworkName(str, Enum):
    TENSORFLOW = "TensorFlow"
    PYTORCH = "PyTorch"
    JAX = "JAX"


@dataclass(frozen=True)
class Framework:
    """This is one install of a framework, as its files describe it."""

    name: FrameworkName
    version: Optional[str] = None
    environment: Optional[str] = None
    """The install lies in the Python environment in this folder."""
    cuda_build: Optional[bool] = None
    machine_code: tuple[int, ...] = ()
    """The build has ready code for these compute capabilities. It is empty if that is unknown."""
    portable_code: tuple[int, ...] = ()
    """The build has PTX for these capabilities, which the driver compiles for newer cards."""

    @property
    def label(self) -> str:
        return f"{self.name.value} {self.version}" if self.version else self.name.value


@dataclass(frozen=True)
class Job:
    """This describes the parts of a job that stay the same from one sample to the next."""

    id: str
    """The id joins the pid and the start time, so it is unique on its host."""
    pid: int
    started: float
    name: str
    script: str
    """A later run of the same work has the same value here, such as the script's full path."""
    frameworks: tuple[Framework, ...] = ()
    visible_devices: Optional[str] = None
    """This was the value of CUDA_VISIBLE_DEVICES when the job started."""
    other_gpu_route: Optional[str] = None
    """The job can reach a GPU in this way, such as DirectML, which NVIDIA's driver does not list.
    """
    has_log: bool = False
    """The job's standard error goes to a regular file."""
    known_to_train: bool = False
    """This is set for a job in another tool's recording, which has no process to inspect."""
    is_protected: bool = False
    """The job is another user's or an administrator's, so its libraries and variables are hidden.
    """
    is_notebook: bool = False
    ram_limit_mib: Optional[float] = None
    """The job's cgroup limits its RAM to this."""
    arguments: tuple[str, ...] = ()
    """These are the script's arguments, without secrets."""
    started_as: str = ""
    """gpumon started the job, as the waiting run with this id."""
    is_in_slurm: bool = False
    is_on_a_further_node: bool = False
    """The job is part of a run that spans several nodes, and is not on the first of them."""

    @property
    def is_a_process(self) -> bool:
        return self.pid < ABOVE_ANY_PID

    def is_the_same_as(self, other: "Job") -> bool:
        return self.pid == other.pid and abs(self.started - other.started) <= SAME_START_S


@dataclass(frozen=True)
class JobReading:
    job: Job
    pids: tuple[int, ...]
    cpu_cores: Optional[float] = None
    ram_mib: Optional[float] = None
    disk_read_mib_s: Optional[float] = None
    waiting_on_disk: bool = False
    stopped: bool = False
    xla_cores: Optional[float] = None
    """This part of `cpu_cores` goes to XLA's CPU runtime, which no Python stack shows."""
    gpu_device_open: Optional[bool] = None
    compile_cache_mib: Optional[float] = None
    is_read_as_administrator: bool = False
    written_mib: Optional[float] = None
    """The job has written this much to disks since gpumon first saw it."""
    notes_its_cells: bool = False
    """The job is a notebook, and the companion or its memory tells of the end of each cell."""
    cell_end: Optional[CellEnd] = None
    """This is set only in the first sample after a cell has ended."""
    cell: Optional[int] = None
    """This is the execution count of the running cell, or 0 if the kernel is known to be idle."""
    results: tuple[Fit, ...] = ()
    """These hold the values of the job's metrics that are new since the last sample."""
    scheduler: Optional[Scheduled] = None


@dataclass(frozen=True)
class PythonProcess:
    """The user may choose to watch this process."""

    id: str
    pid: int
    name: str
    command: str
    is_job: bool
    started_by: tuple[int, ...] = ()
    """These processes, such as `uv run` or a venv's launcher on Windows, only pass it on."""
    workers: tuple[int, ...] = ()
