"""Some seconds of a job's stacks. Of its variables, only counters and arrays' layouts."""

from dataclasses import dataclass
from enum import Enum
from typing import Optional

from gpumon.model.readings.jobs import FrameworkName
from gpumon.model.readings.stacks import ThreadStack
from gpumon.model.source_lines import Line


@dataclass(frozen=True)
class ThreadTrace:
    pid: int
    samples: tuple[int, ...]
    """Indices into `Profile.stacks`, oldest first."""


@dataclass(frozen=True)
class ProcessUse:
    pid: int
    reads: int = 0
    """How many times its stacks were read. A short-lived thread shows in only some."""
    cores: Optional[float] = None


@dataclass(frozen=True)
class ArrayLayout:
    name: str
    """As the source spells it."""
    shape: tuple[int, ...] = ()
    column_major: Optional[bool] = None
    """None if it could not be read."""


@dataclass(frozen=True)
class Source:
    """A line of the user's that showed in the stacks."""

    file: str
    line: Line
    loop: tuple[Line, ...] = ()
    """The outermost loop around it, and the functions of its file that the loop calls."""
    gathers: tuple[ArrayLayout, ...] = ()
    """What it takes rows from."""
    notebook: Optional[str] = None
    cell: Optional[int] = None
    """Its place among the saved notebook's cells, from 1."""
    neighbours: tuple[Line, ...] = ()
    inner_loop: tuple[Line, ...] = ()
    """The innermost loop around it in its own function."""


@dataclass(frozen=True)
class Pace:
    steps_per_second: Optional[float] = None
    step: Optional[int] = None
    epoch: Optional[int] = None
    """As the job counts it."""
    batch_size: Optional[int] = None
    moved: Optional[bool] = None
    """Whether the counters changed while they were watched."""
    counts_from_zero: bool = False
    is_first_of_several_epochs: Optional[bool] = None


class Barrier(str, Enum):
    OTHER_USER = "other-user"
    PTRACE = "ptrace"
    """The system lets only an administrator look into a running process."""
    FORBIDDEN = "forbidden"
    """Not even an administrator may."""
    UNREADABLE = "unreadable"


@dataclass(frozen=True)
class Refusal:
    barrier: Barrier
    detail: str = ""
    can_prompt: bool = False
    """This machine can get administrator rights with no terminal."""
    command: Optional[str] = None
    """Starts a reader as administrator, and leaves its first reading for the next "Why?"."""
    needs_no_password: bool = False
    """As in WSL. The system then asks nothing, so gpumon has to ask the user itself."""
    companion_helps: bool = False


@dataclass(frozen=True)
class Profile:
    name: str
    seconds: float
    processes: tuple[ProcessUse, ...]
    frameworks: tuple[FrameworkName, ...] = ()
    stacks: tuple[ThreadStack, ...] = ()
    threads: tuple[ThreadTrace, ...] = ()
    sources: tuple[Source, ...] = ()
    pace: Pace = Pace()
    read_mib_s: Optional[float] = None
    written_mib_s: Optional[float] = None
    ram_growth_mib: float = 0.0
    disk_wait_share: float = 0.0
    refusal: Optional[Refusal] = None
    allowed_cores: Optional[int] = None
    """How many its processes have to share."""
    cpu_percent: Optional[float] = None
    """How busy those cores were, with all programs' work."""
    launch_blocking: bool = False
    """CUDA_LAUNCH_BLOCKING is on, from the job's start or by its own doing."""
    debug_lines: tuple[Source, ...] = ()
    """The user's lines that name a debugging mode, whether or not they ran."""
    precision_evidence: Optional[str] = None
    """Set if it is seen to compute in float32."""
    cache_evidence: Optional[str] = None
    """Set if it is seen to keep its data for later epochs."""

    @property
    def cores(self) -> Optional[float]:
        known = [process.cores for process in self.processes if process.cores is not None]
        return sum(known) if known else None
