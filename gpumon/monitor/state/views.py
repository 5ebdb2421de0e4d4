"""The window and the commands see the monitor's state through these views and events."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Protocol

from gpumon.analysis.live.results import LiveResults
from gpumon.model.hosts import Host
from gpumon.model.readings.gpus import Driver, Gpu
from gpumon.model.readings.jobs import FrameworkName, Job, JobReading
from gpumon.model.readings.origins import Origin
from gpumon.model.readings.results import Fit
from gpumon.model.readings.samples import Sample
from gpumon.model.results.endings import Ending
from gpumon.model.results.findings import Finding
from gpumon.model.results.metrics import Result
from gpumon.model.results.progress import RunProgress, SeenProgress, Throughput
from gpumon.model.results.recordings import Summary
from gpumon.model.results.runs import Identity
from gpumon.model.results.series import Series
from gpumon.model.results.timeline import Timeline
from gpumon.model.results.usage import GpuUse, Hold
from gpumon.model.results.verdicts import (
    COULD_BE_FASTER,
    IDLE_HOLDER,
    Assessment,
    Statement,
    Verdict,
)
from gpumon.model.results.why import WhyReport
from gpumon.model.selftest.environments import Target
from gpumon.monitor.state.notebook import CellRun


@dataclass(frozen=True)
class JobView:
    host: Host
    reading: JobReading
    use: GpuUse
    assessment: Assessment
    card: Gpu | None
    """The job's graphs show this card, which it holds or else could use."""
    timeline: Timeline = field(compare=False)
    row: Mapping[Series, float | None] = field(compare=False)
    """The latest sample added this row to the timeline."""
    ended_at: float | None = None
    trains_with: FrameworkName | None = None
    ahead_s: float = 0.0
    """The clock of the job's machine is this far ahead of ours."""
    ending: Ending | None = None
    """For a notebook that lives on, this is the ending of its last training cell."""
    conditions: tuple[Statement, ...] = ()
    progress: RunProgress | None = None
    """This is an estimate for the present. Once the job has ended, it is only what was seen."""
    seen: SeenProgress | None = None
    throughput: Throughput | None = None
    """This is the speed over the whole run so far."""
    own_title: str = ""
    """This is the user's name for the job, or its name with the arguments that set it apart."""
    cause: Finding | None = None
    """This finding explains the verdict."""
    is_healthy: bool = False
    awaits_its_cause: bool = False
    is_refused: bool = False
    """The system has refused to let gpumon read the job's stacks."""
    results: LiveResults = field(default=LiveResults(), compare=False)
    cell_run: CellRun | None = None
    """In a notebook, this is the training that is under way, or else the last one."""

    @property
    def started(self) -> float:
        """Return when the job started, by this machine's clock."""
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
        """Return the identity of the job's run in the history."""
        job = self.job
        part = self.cell_run.part if self.cell_run else 0
        return Identity(self.host.machine, job.pid, job.started, job.name, job.script, part)

    @property
    def is_between_runs(self) -> bool:
        """Return whether this is a notebook that is not training."""
        return self.job.is_notebook and (self.cell_run is None or self.cell_run.is_over)

    @property
    def target(self) -> Target:
        """Return the environment to self-test for this job."""
        job = self.job
        folder = job.frameworks[0].environment if job.frameworks else None
        return Target(folder, job.pid, job.started, activate=True, framework=self.trains_with)

    @property
    def needs_why(self) -> bool:
        """Return whether "Why?" is the next step for the user."""
        could_be_faster = any(each.id == COULD_BE_FASTER for each in self.conditions)
        return could_be_faster or self.assessment.verdict in (Verdict.UNDERFED, Verdict.STALLED)

    @property
    def can_be_ended(self) -> bool:
        return self.host.is_real and self.job.is_a_process

    @property
    def holds_memory_idly(self) -> bool:
        return any(each.id == IDLE_HOLDER for each in self.conditions)

    @property
    def is_at_work(self) -> bool:
        """Return whether the job may be doing anything that sleep or a shutdown would cut off."""
        return self.assessment.verdict is not Verdict.IDLE or self.assessment.id == "other-work"

    def is_at_work_on(self, uuid: str) -> bool:
        return self.assessment.verdict is not Verdict.IDLE and self.holds(uuid)

    def holds(self, uuid: str) -> bool:
        return any(gpu.uuid == uuid for gpu in self.use.held)


def view_without_readings(
    host: Host, reading: JobReading, assessment: Assessment, ending: Ending | None = None
) -> JobView:
    """Return the view of a job that no agent has measured, such as one in Slurm's queue."""
    use, ended_at = GpuUse(Hold.UNKNOWN), ending.time if ending else None
    return JobView(host, reading, use, assessment, None, Timeline(), {}, ended_at, ending=ending)


@dataclass(frozen=True)
class CardView:
    host: Host
    uuid: str
    name: str
    index: int
    gpu: Gpu | None
    """This is None when there is no current reading."""
    timeline: Timeline = field(compare=False)
    conditions: tuple[Statement, ...] = ()
    conditions_of_jobs: tuple[Statement, ...] = ()
    """These are the conditions of the jobs that hold the card."""

    @property
    def key(self) -> str:
        return f"{self.host}:{self.uuid}"

    @property
    def identity(self) -> str:
        """Return a key that is the same from Windows and from its WSL distributions."""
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
    START = auto()


@dataclass(frozen=True)
class AlertRaised:
    time: float
    job: JobView
    kind: AlertKind
    statement: Statement
    card: CardView | None = None
    """This is set if the alert is about the card that the job works on."""

    @property
    def topic(self) -> str:
        """Return the name by which the user can silence the alert."""
        is_verdict = self.kind is AlertKind.VERDICT
        return self.job.assessment.verdict.value if is_verdict else self.statement.id


@dataclass(frozen=True)
class JobStarted:
    """A job that waited in Slurm's queue has started."""

    time: float
    job: JobView
    statement: Statement


@dataclass(frozen=True)
class JobEnded:
    """A job has ended, or a training cell of a notebook has."""

    time: float
    job: JobView
    ending: Ending


@dataclass(frozen=True)
class PastRunEnded:
    """A run ended while gpumon was not watching."""

    job: Identity
    ending: Ending
    result: Result | None = None
    last_values: tuple[Fit, ...] = ()
    """The companion has noted these, and `result` includes them."""


@dataclass(frozen=True)
class OriginRead:
    job: Identity
    origin: Origin


@dataclass(frozen=True)
class Explained:
    """A profile or a quick check has found something out about a job."""

    time: float
    job: JobView
    findings: tuple[Finding, ...]
    report: WhyReport | None = None
    """This is set if the findings come from a profile."""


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
    | JobStarted
    | JobEnded
    | PastRunEnded
    | OriginRead
    | Explained
    | DriverChanged
    | Sampled
    | Replayed
)


def condition_changes(
    time: float, before: JobView | CardView | None, now: JobView | CardView
) -> list[Event]:
    """Return an event for each condition that was cleared or raised between two views."""
    old = {each.id: each for each in before.conditions} if before else {}
    new = {each.id: each for each in now.conditions}
    cleared = [ConditionChanged(time, now, old[name], False) for name in old if name not in new]
    raised = [ConditionChanged(time, now, new[name], True) for name in new if name not in old]
    return [*cleared, *raised]


class Sink(Protocol):
    def send(self, events: Sequence[Event]) -> None:
        """Take the events of one poll. This runs on the monitor's thread, so it must not block.

        A sink that tells the user acts only on `AlertRaised`, which the policy has let through.
        """

    def close(self) -> None: ...
