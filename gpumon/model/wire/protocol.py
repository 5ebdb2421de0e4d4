"""These messages pass between the app and an agent, one on each line."""

from dataclasses import dataclass
from typing import Optional, Union

from gpumon.model.readings.exits import ExitReport
from gpumon.model.readings.jobs import FrameworkName, PythonProcess
from gpumon.model.readings.launches import JobLaunch, NextRun, StartedRun
from gpumon.model.readings.origins import Origin
from gpumon.model.readings.profiles import Profile, StackRead
from gpumon.model.readings.progress import Position
from gpumon.model.readings.samples import Sample
from gpumon.model.selftest.changes import Change, Done, Output, Preview, Variable
from gpumon.model.selftest.environments import EnvironmentList, Target
from gpumon.model.selftest.facts import Facts
from gpumon.model.selftest.live import LiveRun, Overdue, Stage, StageBegan, StageResult

SLOW_SAMPLE_EVERY_S = 5
"""Slow samples come this often, so a change is seen at most 4 s later than otherwise."""


@dataclass(frozen=True)
class Configure:
    """This holds the whole configuration, so sending the latest one restores a restarted agent."""

    keep_gpu_awake: bool = False
    watched: tuple[str, ...] = ()
    """These processes count as jobs because the user said so."""
    leave_when_alone: bool = False
    """The agent exits once nothing else runs, as it would keep a WSL distribution running."""
    may_slow_down: bool = False
    """The agent may sample every `SLOW_SAMPLE_EVERY_S`, and half as often if there is no job."""
    underfed_below_percent: Optional[int] = None
    """This is the user's setting. The agent takes its costly readings only below this load."""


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
    """The user asked for this profile, so it may use a reading that they took as administrator."""
    elevated: bool = False
    """The agent asks for administrator rights, which then last for as long as the job does."""


@dataclass(frozen=True)
class ReadExit:
    """This asks how a job ended, and may be about one that this agent never saw."""

    pid: int
    started: float


@dataclass(frozen=True)
class ReadOrigin:
    pid: int
    started: float
    cell: int = 0
    """In a notebook, this is the execution count of the cell whose code is wanted."""


@dataclass(frozen=True)
class ReadOutputEnd:
    """This asks for the last lines in a job's output file, also once the job has ended."""

    pid: int
    started: float


@dataclass(frozen=True)
class FindEnvironments:
    remembered: tuple[str, ...] = ()
    """These interpreters and environment folders are listed too, wherever they lie."""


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
    """The framework will take this card, so its load is watched."""
    timed: bool = True
    patient: bool = False
    """Someone is there to say whether to keep waiting for the first kernel."""
    limit_s: Optional[float] = None
    """This replaces each stage's own time limit."""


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
    gently: bool = False
    """The job gets only a Ctrl+C, and may take its time to save."""


@dataclass(frozen=True)
class DescribeLaunch:
    pid: int
    started: float


@dataclass(frozen=True)
class KeepLaunch:
    """This keeps a job's Python, variables and folder on its machine, to start other runs with."""

    name: str
    pid: int
    started: float
    script: str = ""
    """The request fails unless this file exists."""


@dataclass(frozen=True)
class DropLaunch:
    name: str


@dataclass(frozen=True)
class StartRun:
    """Asking twice for the same run starts it only once."""

    launch: str
    run: NextRun


@dataclass(frozen=True)
class ReadRunExit:
    run: StartedRun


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


RunQuestion = Union[DescribeLaunch, KeepLaunch, DropLaunch, StartRun, ReadRunExit]
SetUpQuestion = Union[
    FindEnvironments,
    Inspect,
    ReadJobLog,
    RunLive,
    PreviewChange,
    ApplyChange,
    UndoChange,
    FindGpuResets,
]
"""These questions are about the machine's set-up, and may take long to answer."""
Question = Union[
    ListProcesses,
    ReadStacks,
    ReadPosition,
    ProfileJob,
    ReadExit,
    ReadOrigin,
    ReadOutputEnd,
    EndProcess,
    RunQuestion,
    SetUpQuestion,
]
Answer = Union[
    ProcessList,
    StackRead,
    Position,
    Profile,
    ExitReport,
    Origin,
    EnvironmentList,
    Facts,
    LiveRun,
    Preview,
    Done,
    Output,
    GpuResets,
    JobLaunch,
    StartedRun,
    Failure,
]
ProgressUpdate = Union[StageBegan, StageResult, Overdue, Output]


@dataclass(frozen=True)
class Request:
    id: int
    question: Question


@dataclass(frozen=True)
class Cancel:
    """This asks the agent to stop working on a request, which still gets its reply."""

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
    """Samples have stopped, and the connection is trying to bring them back."""

    time: float
    reason: str
    detail: Optional[str] = None
    is_a_fault: bool = True
    """This is false when a Slurm job's end has taken the agent with it."""


@dataclass(frozen=True)
class AgentLeft:
    """The host has gone for good, and nothing is wrong."""

    exits: tuple[ExitReport, ...] = ()
    """An agent that Slurm ends reports on its jobs as it goes."""
    made_room: bool = False
    """The agent has left a Slurm job that needs the RAM."""


ToAgent = Union[Configure, Request, Cancel]
FromAgent = Union[Sample, Progress, Reply, Outage, AgentLeft]
