"""What can be learnt about an environment and its machine without importing a framework."""

from dataclasses import dataclass
from enum import Enum
from typing import Optional

from gpumon.model.readings.gpus import Gpu
from gpumon.model.readings.jobs import Framework
from gpumon.model.selftest.changes import Applied, Variable
from gpumon.model.selftest.environments import Kind


@dataclass(frozen=True)
class Computer:
    windows: bool = False
    processor: str = "x86_64"
    has_avx: Optional[bool] = None
    nvidia_cards: Optional[int] = None
    """On the bus. None when the bus cannot be seen."""
    container: bool = False
    wsl: Optional[int] = None
    """1 or 2, inside WSL."""
    device_files: tuple[str, ...] = ()
    refused_device_files: tuple[str, ...] = ()
    device_group: Optional[str] = None
    kernel_driver: Optional[str] = None
    nouveau: bool = False
    secure_boot: Optional[bool] = None
    gpu_resets: tuple[str, ...] = ()
    """When Windows lately reset the display driver."""
    private_words: tuple[str, ...] = ()
    """The names of the user and the host, for a report to leave out."""
    restricts_reading: bool = False
    """As Ubuntu does: a job's stacks can be read only with the companion, or as administrator."""


@dataclass(frozen=True)
class Interpreter:
    python: str
    prefix: str
    kind: Kind
    version: str
    bits: int = 64
    from_store: bool = False
    pip: tuple[str, ...] = ()
    """How to run pip for it, or uv in pip's place. Empty if there is neither."""
    conda: Optional[str] = None
    variables_from: str = ""


@dataclass(frozen=True)
class Package:
    name: str
    """In lower case, with hyphens."""
    version: str
    folder: str = ""
    conda_build: Optional[str] = None
    """Set if conda installed it."""


@dataclass(frozen=True)
class Build:
    """The framework under test."""

    framework: Framework
    folder: str
    cuda: Optional[str] = None
    cudnn: Optional[str] = None
    """The version that it was compiled against, as exactly as its files say."""
    requires: tuple[str, ...] = ()
    """Its requirements, as its metadata spells them."""
    unreadable: tuple[str, ...] = ()
    shadowed_by: Optional[str] = None
    """A file of the user's that `import` finds in its place."""


class Via(str, Enum):
    BUILT_IN = "its built-in search path"
    VARIABLE = "the search path"
    SYSTEM = "the system's folders"


@dataclass(frozen=True)
class Copy:
    """A library that lies where the framework does not look, or looks only later."""

    path: str
    companions: tuple[str, ...] = ()
    """Files that it needs, and that would not be found either."""
    from_pip: bool = False


@dataclass(frozen=True)
class Library:
    role: str
    """Such as "cusolver"."""
    file: str
    path: Optional[str] = None
    via: Optional[Via] = None
    fault: Optional[str] = None
    """Why the file at `path` would not load."""
    version: Optional[str] = None
    copies: tuple[Copy, ...] = ()
    other_versions: tuple[str, ...] = ()
    found_when: Optional[str] = None
    """Other circumstances, in which the same search succeeds."""

    @property
    def loads(self) -> bool:
        return self.path is not None and self.fault is None


@dataclass(frozen=True)
class Libraries:
    wanted: tuple[Library, ...] = ()
    link_folder: Optional[str] = None
    """A folder of the environment that is on the framework's built-in search path."""
    search_is_known: bool = True
    """False if the framework's own search path could not be read."""

    def of(self, role: str) -> Optional[Library]:
        return next((library for library in self.wanted if library.role == role), None)


@dataclass(frozen=True)
class Compilers:
    """What XLA needs in order to compile for the GPU."""

    ptxas: Optional[str] = None
    libdevice: Optional[str] = None
    unused_root: Optional[str] = None
    """A folder that holds what is missing, where XLA does not look."""


@dataclass(frozen=True)
class CudaCard:
    name: str
    pci: Optional[str] = None
    capability: Optional[int] = None


@dataclass(frozen=True)
class CudaView:
    """What the CUDA driver tells a program in this environment."""

    load_error: Optional[str] = None
    init_error: Optional[int] = None
    """cuInit's code."""
    no_answer: Optional[str] = None
    version: Optional[int] = None
    cards: tuple[CudaCard, ...] = ()


@dataclass(frozen=True)
class Holder:
    pid: int
    name: Optional[str]
    """None for a process that cannot be seen from here."""
    started: Optional[float]
    gpu_uuid: str
    memory_mib: Optional[float] = None
    computes: bool = True
    """As opposed to drawing on the screen."""
    is_target: bool = False
    shared_memory_mib: Optional[float] = None


@dataclass(frozen=True)
class Nvml:
    gpus: tuple[Gpu, ...] = ()
    version: Optional[str] = None
    cuda_ceiling: Optional[int] = None
    """With 12080 for 12.8."""
    error: Optional[int] = None
    fault: Optional[str] = None
    holders: tuple[Holder, ...] = ()


@dataclass(frozen=True)
class Facts:
    computer: Computer
    interpreter: Interpreter
    variables: tuple[Variable, ...] = ()
    """Only those that bear on the GPU."""
    packages: tuple[Package, ...] = ()
    """The same."""
    build: Optional[Build] = None
    other_frameworks: tuple[Framework, ...] = ()
    libraries: Libraries = Libraries()
    compilers: Optional[Compilers] = None
    nvml: Nvml = Nvml()
    cuda: CudaView = CudaView()
    unmasked_cuda: Optional[CudaView] = None
    """Without CUDA_VISIBLE_DEVICES, if that is set."""
    applied: tuple[Applied, ...] = ()
    gaps: tuple[str, ...] = ()
    """What could not be gathered, and why."""

    def variable(self, name: str) -> Optional[str]:
        return next((each.value for each in self.variables if each.name == name), None)

    def package(self, name: str) -> Optional[Package]:
        return next((each for each in self.packages if each.name == name), None)
