"""These records hold a job's stacks, once or over some seconds. They hold no data of the job's."""

import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from functools import lru_cache
from typing import Optional

from gpumon.model.readings.jobs import FrameworkName
from gpumon.model.source_lines import Line

MAIN_ENTRY_POINTS = ("<module>", "_run_module_as_main")
"""A process's main thread has one of these as its outermost function."""
_NOTEBOOK_CELL = re.compile(r"/ipykernel_\d+/-?\d+\.py$|^<ipython-input-")
_NOT_USER_CODE = re.compile(
    r"(site|dist)-packages/|/lib(64)?/(python|pypy)[\d.]+t?/|python\d+\.zip/|^<|^$"
    r"|__autograph_generated|/(bin|Scripts)/([^/.]+|[^/]+-script\.py|[^/]+\.exe/.*)$"
    r"|/(pydev|debugpy|_pydev_bundle|_pydevd_bundle)/|/torchinductor_"
    r"|(^|/)unsloth_compiled_cache/"
)
_WINDOWS_LIBRARY = re.compile(r"[A-Za-z]:/.*/[Ll]ib/(\w+)")


@dataclass(frozen=True)
class Frame:
    function: str
    file: str
    """The path always has forward slashes."""
    line: int = 0

    @property
    def name(self) -> str:
        """Return the function's name without its class."""
        return self.function.rsplit(".", 1)[-1]

    @property
    def library_path(self) -> str:
        """Return the path below site-packages, or the whole path of a file that is elsewhere."""
        return self.file.rpartition("-packages")[2]

    @property
    def is_users(self) -> bool:
        return _is_users(self.file)


def since_fork(frames: Sequence[Frame]) -> Sequence[Frame]:
    """Return a forked worker's stack without the parent's frames, which it is not running."""
    for depth, frame in enumerate(frames):
        if frame.name == "_bootstrap" and frame.file.endswith("/process.py"):
            return frames[:depth]
    return frames


def is_notebook_cell(file: str) -> bool:
    return _NOTEBOOK_CELL.search(file) is not None


@lru_cache(maxsize=4096)
def _is_users(file: str) -> bool:
    if is_notebook_cell(file) or file in ("<stdin>", "<input>"):
        return True
    in_lib = _WINDOWS_LIBRARY.match(file)
    is_standard = in_lib is not None and in_lib[1] in getattr(sys, "stdlib_module_names", ())
    return not is_standard and _NOT_USER_CODE.search(file) is None


@dataclass(frozen=True)
class ThreadStack:
    frames: tuple[Frame, ...]
    """The innermost frame comes first."""
    active: Optional[bool] = None
    """This is None where the reader cannot tell a running thread from a sleeping one."""


@dataclass(frozen=True)
class StackRead:
    threads: tuple[ThreadStack, ...] = ()
    """This is empty if the read failed, as reads that do not pause the job sometimes do."""
    refused: bool = False
    """Trying again will not help."""


@dataclass(frozen=True)
class ThreadTrace:
    pid: int
    samples: tuple[int, ...]
    """These are indices into `Profile.stacks`, oldest first."""
    fingerprints: tuple[int, ...] = ()
    """These are the different checksums that the thread's variables had, where they were read."""
    polls: bool = False
    """The thread stayed in a loop of the user's that does nothing but wait for something."""


@dataclass(frozen=True)
class ProcessUse:
    pid: int
    reads: int = 0
    """The process's stacks were read this many times. A short-lived thread shows in only some."""
    cores: Optional[float] = None
    rank: Optional[int] = None
    """This is set for each process that runs its own copy of a distributed job's loop."""
    is_being_debugged: bool = False
    """Somebody has typed a command at the prompt of the process's debugger."""


@dataclass(frozen=True)
class ArrayLayout:
    name: str
    """The name is spelled as in the source."""
    shape: tuple[int, ...] = ()
    column_major: Optional[bool] = None
    """This is None if the array could not be read."""


@dataclass(frozen=True)
class Source:
    """A source describes a line of the user's code that appeared in the stacks."""

    file: str
    line: Line
    loop: tuple[Line, ...] = ()
    """This is the outermost loop around the line, then the functions of its file that it calls."""
    gathers: tuple[ArrayLayout, ...] = ()
    """The line takes rows from these arrays."""
    notebook: Optional[str] = None
    cell: Optional[int] = None
    """This is the cell's position in the saved notebook, counted from 1."""
    neighbours: tuple[Line, ...] = ()
    inner_loop: tuple[Line, ...] = ()
    """This is the innermost loop around the line, within its own function."""


@dataclass(frozen=True)
class Pace:
    steps_per_second: Optional[float] = None
    step: Optional[int] = None
    epoch: Optional[int] = None
    """The epoch counts from 1, unless `counts_from_zero` says that it is a known trainer's."""
    batch_size: Optional[int] = None
    moved: Optional[bool] = None
    """This says whether the counters changed during the profile, or is None with too few reads."""
    counts_from_zero: bool = False
    is_first_of_several_epochs: Optional[bool] = None

    @property
    def epoch_from_one(self) -> Optional[int]:
        return None if self.epoch is None else self.epoch + self.counts_from_zero


class Barrier(str, Enum):
    OTHER_USER = "other-user"
    PTRACE = "ptrace"
    """The system lets only an administrator look into a running process."""
    FORBIDDEN = "forbidden"
    """Not even an administrator may look into a running process."""
    UNREADABLE = "unreadable"


@dataclass(frozen=True)
class Refusal:
    barrier: Barrier
    detail: str = ""
    can_prompt: bool = False
    """This machine can ask for administrator rights without a terminal."""
    command: Optional[str] = None
    """This command starts a reader as administrator, and saves a profile for the next "Why?"."""
    needs_no_password: bool = False
    """The system grants the rights unasked, as WSL does, so gpumon has to ask the user itself."""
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
    """The job's processes have to share this many cores."""
    cpu_percent: Optional[float] = None
    """This is the load on the allowed cores, from all programs."""
    launch_blocking: bool = False
    """CUDA_LAUNCH_BLOCKING is on, whether it was set before the job started or by the job."""
    debug_lines: tuple[Source, ...] = ()
    """These lines of the user's code name a debugging mode, whether or not they ran."""
    precision_evidence: Optional[str] = None
    """If the job is seen to compute in float32, this sentence says how gpumon knows."""
    cache_evidence: Optional[str] = None
    """If the job is seen to cache its data for later epochs, this sentence says how."""
    age_s: Optional[float] = None
    """The job had run for this long when the profile ended."""
    network_mib_s: Optional[float] = None
    """This is the traffic of the whole machine."""
    ranks: Optional[int] = None
    """The job has this many ranks, on all machines."""
    ranks_started: Optional[int] = None
    """The job's launcher started this many ranks on this machine."""

    @property
    def cores(self) -> Optional[float]:
        known = [process.cores for process in self.processes if process.cores is not None]
        return sum(known) if known else None
