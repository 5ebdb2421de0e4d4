"""These records hold what can be learnt about an environment without importing a framework."""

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
    """This counts the cards on the PCI bus, and is None if the bus cannot be seen."""
    container: bool = False
    wsl: Optional[int] = None
    """This is WSL's version, 1 or 2, and None outside WSL."""
    device_files: tuple[str, ...] = ()
    refused_device_files: tuple[str, ...] = ()
    device_group: Optional[str] = None
    kernel_driver: Optional[str] = None
    nouveau: bool = False
    secure_boot: Optional[bool] = None
    gpu_resets: tuple[str, ...] = ()
    """Windows recently reset the display driver at these times."""
    private_words: tuple[str, ...] = ()
    """A report leaves out these names of the user and the host."""
    restricts_reading: bool = False
    """If so, as on Ubuntu, reading a job's stacks needs the companion or an administrator."""


@dataclass(frozen=True)
class Interpreter:
    python: str
    prefix: str
    kind: Kind
    version: str
    bits: int = 64
    from_store: bool = False
    pip: tuple[str, ...] = ()
    """This command runs pip, or uv in its place. It is empty if there is neither."""
    conda: Optional[str] = None
    variables_from: str = ""


@dataclass(frozen=True)
class Package:
    name: str
    """The name is in lower case, with hyphens."""
    version: str
    folder: str = ""
    conda_build: Optional[str] = None
    """Only a package that conda installed has a build string."""


@dataclass(frozen=True)
class Build:
    """This is the installed build of the framework under test."""

    framework: Framework
    folder: str
    cuda: Optional[str] = None
    cudnn: Optional[str] = None
    """The build was compiled against this version, given as exactly as its files state it."""
    requires: tuple[str, ...] = ()
    """These are the requirements as the build's metadata writes them."""
    unreadable: tuple[str, ...] = ()
    shadowed_by: Optional[str] = None
    """`import` finds this file of the user's in place of the framework."""


class Via(str, Enum):
    BUILT_IN = "its built-in search path"
    VARIABLE = "the search path"
    SYSTEM = "the system's folders"


@dataclass(frozen=True)
class Copy:
    """This copy of a library lies where the framework does not look, or looks only later."""

    path: str
    companions: tuple[str, ...] = ()
    """The copy needs these files, which would not be found either."""
    from_pip: bool = False


@dataclass(frozen=True)
class Library:
    role: str
    """The role names the library in any version, such as "cusolver"."""
    file: str
    path: Optional[str] = None
    via: Optional[Via] = None
    fault: Optional[str] = None
    """This says why the file at `path` would not load."""
    version: Optional[str] = None
    copies: tuple[Copy, ...] = ()
    other_versions: tuple[str, ...] = ()
    found_when: Optional[str] = None
    """This describes another way of starting Python, in which the library is found."""

    @property
    def loads(self) -> bool:
        return self.path is not None and self.fault is None


@dataclass(frozen=True)
class Libraries:
    wanted: tuple[Library, ...] = ()
    link_folder: Optional[str] = None
    """This folder of the environment is on the framework's built-in search path."""
    search_is_known: bool = True
    """This is False if the framework's own search path could not be read."""

    def of(self, role: str) -> Optional[Library]:
        return next((library for library in self.wanted if library.role == role), None)


@dataclass(frozen=True)
class Compilers:
    """XLA needs these files in order to compile for the GPU."""

    ptxas: Optional[str] = None
    libdevice: Optional[str] = None
    unused_root: Optional[str] = None
    """This folder holds what is missing, but XLA does not look there."""


@dataclass(frozen=True)
class CudaCard:
    name: str
    pci: Optional[str] = None
    capability: Optional[int] = None


@dataclass(frozen=True)
class CudaView:
    """This is what the CUDA driver tells a program in the environment."""

    load_error: Optional[str] = None
    init_error: Optional[int] = None
    """This is the error code that cuInit returned."""
    no_answer: Optional[str] = None
    version: Optional[int] = None
    cards: tuple[CudaCard, ...] = ()


@dataclass(frozen=True)
class Holder:
    """A holder is a process that holds memory on a card."""

    pid: int
    name: Optional[str]
    """The name is None for a process that cannot be seen from here."""
    started: Optional[float]
    gpu_uuid: str
    memory_mib: Optional[float] = None
    computes: bool = True
    """This is False for a process that only draws on the screen."""
    is_target: bool = False
    shared_memory_mib: Optional[float] = None


@dataclass(frozen=True)
class Nvml:
    gpus: tuple[Gpu, ...] = ()
    version: Optional[str] = None
    cuda_ceiling: Optional[int] = None
    """This is the newest CUDA that the driver runs, written as 12080 for 12.8."""
    error: Optional[int] = None
    fault: Optional[str] = None
    holders: tuple[Holder, ...] = ()


@dataclass(frozen=True)
class Facts:
    computer: Computer
    interpreter: Interpreter
    variables: tuple[Variable, ...] = ()
    """Only the variables and packages that affect the GPU are listed."""
    packages: tuple[Package, ...] = ()
    build: Optional[Build] = None
    other_frameworks: tuple[Framework, ...] = ()
    libraries: Libraries = Libraries()
    compilers: Optional[Compilers] = None
    nvml: Nvml = Nvml()
    cuda: CudaView = CudaView()
    unmasked_cuda: Optional[CudaView] = None
    """If CUDA_VISIBLE_DEVICES is set, this is what CUDA reports without it."""
    applied: tuple[Applied, ...] = ()
    gaps: tuple[str, ...] = ()
    """Each gap says what could not be gathered, and why."""

    def variable(self, name: str) -> Optional[str]:
        return next((each.value for each in self.variables if each.name == name), None)

    def package(self, name: str) -> Optional[Package]:
        return next((each for each in self.packages if each.name == name), None)
