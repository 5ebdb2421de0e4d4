"""A job is a Python process that loaded a framework or holds a GPU, with its workers."""

from dataclasses import dataclass
from enum import Enum
from typing import Optional

from gpumon.model.readings.exits import CellEnd

TENSORFLOW_PACKAGES = (
    r"((intel|nvidia)[-_])?tensorflow([-_](cpu|gpu|intel|rocm))?|tf[-_]nightly([-_]\w+)?"
)
"""A pattern for the names that TensorFlow is installed under, as pip or its folders spell them."""


class FrameworkName(str, Enum):
    TENSORFLOW = "TensorFlow"
    PYTORCH = "PyTorch"
    JAX = "JAX"


@dataclass(frozen=True)
class Framework:
    """One install of a framework, as its files describe it."""

    name: FrameworkName
    version: Optional[str] = None
    environment: Optional[str] = None
    """The folder of the Python environment that holds it."""
    cuda_build: Optional[bool] = None
    machine_code: tuple[int, ...] = ()
    """Compute capabilities that it has ready code for. Empty when the files do not say."""
    portable_code: tuple[int, ...] = ()
    """Compute capabilities that it has PTX for, which the driver compiles for newer cards."""

    @property
    def label(self) -> str:
        return f"{self.name.value} {self.version}" if self.version else self.name.value


@dataclass(frozen=True)
class Job:
    """What stays the same from one second to the next."""

    id: str
    """Unique on its host: the pid and the start time."""
    pid: int
    started: float
    name: str
    script: str
    """What a later run of the same work has in common with this one, such as a full path."""
    frameworks: tuple[Framework, ...] = ()
    visible_devices: Optional[str] = None
    """CUDA_VISIBLE_DEVICES, as it was when the job started."""
    other_gpu_route: Optional[str] = None
    """A way to a GPU that NVIDIA's driver does not list, such as DirectML."""
    has_log: bool = False
    """Its standard error goes to a regular file."""
    known_to_train: bool = False
    """True for a recording, where there is no process to look into."""
    is_protected: bool = False
    """It is another user's or an administrator's, so its libraries and variables are hidden."""
    is_notebook: bool = False
    ram_limit_mib: Optional[float] = None
    """Its cgroup's."""
    arguments: tuple[str, ...] = ()
    """Its script's, without secrets."""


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
    """The part of cpu_cores spent in XLA's CPU runtime, which no Python stack shows."""
    gpu_device_open: Optional[bool] = None
    compile_cache_mib: Optional[float] = None
    is_read_as_administrator: bool = False
    written_mib: Optional[float] = None
    """To disks, since gpumon first saw it."""
    notes_its_cells: bool = False
    """It is a notebook with the companion."""
    cell_end: Optional[CellEnd] = None
    """In the one sample after it."""


@dataclass(frozen=True)
class PythonProcess:
    """A process that the user may choose to watch."""

    id: str
    pid: int
    name: str
    command: str
    is_job: bool
