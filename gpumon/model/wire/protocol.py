"""The lines that pass between the app and an agent."""

from dataclasses import dataclass
from typing import Optional, Union

from gpumon.model.readings.exits import ExitReport
from gpumon.model.readings.jobs import FrameworkName, PythonProcess
from gpumon.model.readings.profiles import Profile
from gpumon.model.readings.progress import Position
from gpumon.model.readings.samples import Sample
from gpumon.model.readings.stacks import StackRead
from gpumon.model.selftest.changes import Change, Done, Output, Preview, Variable
from gpumon.model.selftest.environments import EnvironmentList, Target
from gpumon.model.selftest.facts import Facts
from gpumon.model.selftest.live import LiveRun, Overdue, Stage, StageBegan, StageResult

SAMPLES_AT_ONCE = 4
RESTING_SAMPLE_EVERY_S = 9


@dataclass(frozen=True)
class Configure:
    """The whole configuration, so that sending the latest one restores a restarted agent."""

    keep_gpu_awake: bool = False
    watched: tuple[str, ...] = ()
    """Ids of processes that count as jobs because the user said so."""
    leave_when_alone: bool = False
    """For a WSL distribution, which the agent would otherwise keep running."""
    may_rest: bool = False
    """While there is no job, a sample need only be taken every `RESTING_SAMPLE_EVERY_S`."""
    may_hold_samples: bool = False
    """Each second's sample is taken, but up to `SAMPLES_AT_ONCE` may be sent together."""


@dataclass(frozen=True)
class ListProcesses:
    pass


@dataclass(frozen=True)
class ReadStacks:
    job_id: str


@dataclass(frozen=True)
class ReadPosition:
    job_id: str


@dataclass(frozen=True)
class ProfileJob:
    pid: int
    started: Optional[float]
    seconds: float
    attended: bool = False
    """The user has asked for it, and may have left a reading that they took as administrator."""
    elevated: bool = False
    """Gets administrator rights for it, which then last for as long as the job does."""


@dataclass(frozen=True)
class ReadExit:
    """About a job that is gone, also one that this agent never saw."""

    pid: int
    started: float


@dataclass(frozen=True)
class FindEnvironments:
    remembered: tuple[str, ...] = ()
    """Interpreters and environment folders to list too, wherever they lie."""


@dataclass(frozen=True)
class Inspect:
    target: Target


@dataclass(frozen=True)
class ReadJobLog:
    pid: int
    started: Optional[float]


@dataclass(frozen=True)
class RunLive:
    target: Target
    framework: FrameworkName
    stages: tuple[Stage, ...]
    variables: tuple[Variable, ...] = ()
    card_uuid: Optional[str] = None
    """The card that the framework will take, whose load is to be watched."""
    timed: bool = True
    patient: bool = False
    """Someone is there to say whether to keep waiting for the first kernel."""
    limit_s: Optional[float] = None
    """In place of each stage's own time limit."""


@dataclass(frozen=True)
class PreviewChange:
    target: Target
    change: Change


@dataclass(frozen=True)
class ApplyChange:
    target: Target
    change: Change


@dataclass(frozen=True)
class UndoChange:
    target: Target
    name: str


@dataclass(frozen=True)
class EndProcess:
    pid: int
    started: float


@dataclass(frozen=True)
class FindGpuResets:
    within_s: float


@dataclass(frozen=True)
class GpuResets:
    times: tuple[str, ...]


@dataclass(frozen=True)
class ProcessList:
    processes: tuple[PythonProcess, ...]


@dataclass(frozen=True)
class Failure:
    reason: str


SetUpQuestion = Union[
    FindEnvironments,
    Inspect,
    ReadJobLog,
    RunLive,
    PreviewChange,
    ApplyChange,
    UndoChange,
    EndProcess,
    FindGpuResets,
]
"""A question about the machine's set-up, which may take long to answer."""
Question = Union[ListProcesses, ReadStacks, ReadPosition, ProfileJob, ReadExit, SetUpQuestion]
Answer = Union[
    ProcessList,
    StackRead,
    Position,
    Profile,
    ExitReport,
    EnvironmentList,
    Facts,
    LiveRun,
    Preview,
    Done,
    Output,
    GpuResets,
    Failure,
]
ProgressUpdate = Union[StageBegan, StageResult, Overdue, Output]


@dataclass(frozen=True)
class Request:
    id: int
    question: Question


@dataclass(frozen=True)
class Cancel:
    """The request still gets its reply."""

    id: int


@dataclass(frozen=True)
class Progress:
    id: int
    update: ProgressUpdate


@dataclass(frozen=True)
class Reply:
    id: int
    answer: Answer


@dataclass(frozen=True)
class Outage:
    """Samples have stopped. The host is trying to bring them back."""

    time: float
    reason: str
    detail: Optional[str] = None


@dataclass(frozen=True)
class AgentLeft:
    """The host has gone for good, and nothing is wrong."""


ToAgent = Union[Configure, Request, Cancel]
FromAgent = Union[Sample, Progress, Reply, Outage, AgentLeft]
