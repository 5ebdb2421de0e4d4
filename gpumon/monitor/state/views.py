"""What the monitor knows now, for the window and the command line to show."""

from dataclasses import dataclass, field
from enum import Enum, auto

from gpumon.model.hosts import Host
from gpumon.model.readings.gpus import Driver, Gpu
from gpumon.model.readings.jobs import FrameworkName, Job, JobReading
from gpumon.model.readings.progress import RunProgress
from gpumon.model.readings.samples import Sample
from gpumon.model.results.endings import Ending
from gpumon.model.results.findings import Finding
from gpumon.model.results.recordings import Summary
from gpumon.model.results.runs import Identity
from gpumon.model.results.usage import GpuUse
from gpumon.model.results.verdicts import COULD_BE_FASTER, Assessment, Statement, Verdict
from gpumon.model.results.why import WhyReport
from gpumon.model.selftest.environments import Target
from gpumon.monitor.state.timeline import Timeline


@dataclass(frozen=True)
class JobView:
    host: Host
    reading: JobReading
    use: GpuUse
    assessment: Assessment
    card: Gpu | None
    """The card that its graphs show: the one it holds, or else the one it could use."""
    timeline: Timeline = field(compare=False)
    ended_at: float | None = None
    trains_with: FrameworkName | None = None
    ahead_s: float = 0.0
    """How far its machine's clock is from ours."""
    ending: Ending | None = None
    """For a notebook that lives on, that of its last training cell."""
    conditions: tuple[Statement, ...] = ()
    progress: RunProgress | None = None
    usual_steps_per_second: float | None = None
    """Over the run so far."""
    own_title: str = ""
    """The name that the user gave it, or its name with the arguments that tell it from others."""
    cause: Finding | None = None
    """Of its verdict."""
    is_healthy: bool = False
    awaits_its_cause: bool = False
    is_refused: bool = False
    """The system has refused to let its stacks be read."""

    @property
    def started(self) -> float:
        """By our clock."""
        return self.job.started - self.ahead_s

    @property
    def job(self) -> Job:
        return self.reading.job

    @property
    def title(self) -> str:
        return self.own_title or self.job.name

    @property
    def key(self) -> str:
        return f"{self.host}:{self.job.id}"

    @property
    def identity(self) -> Identity:
        """That of its run in the history."""
        job = self.job
        return Identity(self.host, job.pid, job.started, job.name, job.script)

    @property
    def target(self) -> Target:
        """What to self-test on its behalf."""
        job = self.job
        folder = job.frameworks[0].environment if job.frameworks else None
        return Target(folder, job.pid, job.started, activate=True, framework=self.trains_with)

    @property
    def needs_why(self) -> bool:
        """Whether "Why?" is the next step for the user."""
        could_be_faster = any(each.id == COULD_BE_FASTER for each in self.conditions)
        return could_be_faster or self.assessment.verdict in (Verdict.UNDERFED, Verdict.STALLED)

    def is_at_work_on(self, uuid: str) -> bool:
        is_idle = self.assessment.verdict is Verdict.IDLE
        return not is_idle and any(gpu.uuid == uuid for gpu in self.use.held)


@dataclass(frozen=True)
class CardView:
    host: Host
    uuid: str
    name: str
    index: int
    gpu: Gpu | None
    """None when there is no current reading."""
    timeline: Timeline = field(compare=False)
    conditions: tuple[Statement, ...] = ()
    conditions_of_jobs: tuple[Statement, ...] = ()
    """Of those that hold it."""

    @property
    def key(self) -> str:
        return f"{self.host}:{self.uuid}"

    @property
    def identity(self) -> str:
        """The same from Windows and from its WSL distributions, which all see the card."""
        return self.uuid if self.host.is_on_this_computer else self.key


@dataclass(frozen=True)
class VerdictChanged:
    time: float
    job: JobView


@dataclass(frozen=True)
class ConditionChanged:
    time: float
    subject: JobView | CardView
    condition: Statement
    is_raised: bool


class AlertKind(Enum):
    VERDICT = auto()
    CONDITION = auto()
    ENDING = auto()


@dataclass(frozen=True)
class AlertRaised:
    time: float
    job: JobView
    kind: AlertKind
    statement: Statement
    card: CardView | None = None
    """Set for a condition of the card that the job works on."""

    @property
    def topic(self) -> str:
        """The name by which the user can silence it."""
        is_verdict = self.kind is AlertKind.VERDICT
        return self.job.assessment.verdict.value if is_verdict else self.statement.id


@dataclass(frozen=True)
class JobEnded:
    """Or a training cell of a notebook has."""

    time: float
    job: JobView
    ending: Ending


@dataclass(frozen=True)
class PastRunEnded:
    """While gpumon was not watching."""

    job: Identity
    ending: Ending


@dataclass(frozen=True)
class Explained:
    """A profile or a quick check has found something out about a job."""

    time: float
    job: JobView
    findings: tuple[Finding, ...]
    report: WhyReport | None = None
    """Set if it was a profile."""


@dataclass(frozen=True)
class DriverChanged:
    time: float
    host: Host
    driver: Driver


@dataclass(frozen=True)
class Sampled:
    host: Host
    sample: Sample
    jobs: tuple[JobView, ...]
    cards: tuple[CardView, ...]


@dataclass(frozen=True)
class Replayed:
    """A recording has been played to its end."""

    time: float
    summary: Summary


Event = (
    VerdictChanged
    | ConditionChanged
    | AlertRaised
    | JobEnded
    | PastRunEnded
    | Explained
    | DriverChanged
    | Sampled
    | Replayed
)
