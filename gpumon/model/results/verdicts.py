"""These records hold what gpumon concludes about a job."""

from dataclasses import dataclass
from enum import Enum
from typing import Optional


class Verdict(str, Enum):
    """The verdicts are declared with the worst first."""

    COMPILING = "compiling"
    CPU_ONLY = "cpu-only"
    STALLED = "stalled"
    UNDERFED = "underfed"
    WORKING = "working"
    UNKNOWN = "unknown"
    STARTING = "starting"
    IDLE = "idle"

    @property
    def alerts(self) -> bool:
        return self.value in ALERTS

    @property
    def label(self) -> str:
        return _LABELS[self]

    @property
    def rank(self) -> int:
        """Return the verdict's place in that order, where 0 most needs attention."""
        return _RANKS[self]


_RANKS = {verdict: rank for rank, verdict in enumerate(Verdict)}
_LABELS = {
    Verdict.STARTING: "Starting",
    Verdict.WORKING: "Using the GPU",
    Verdict.CPU_ONLY: "On the CPU",
    Verdict.UNDERFED: "GPU kept waiting",
    Verdict.STALLED: "Stalled",
    Verdict.COMPILING: "Driver compiling",
    Verdict.IDLE: "Idle",
    Verdict.UNKNOWN: "Cannot tell",
}


@dataclass
class Band:
    start: float
    end: float
    verdict: Verdict


@dataclass(frozen=True)
class Statement:
    """A statement is what gpumon says of a job or a card: a verdict, a condition or an ending."""

    id: str
    """The id is stable. For a verdict, it names the rule that decided."""
    headline: str
    reason: str
    advice: str = ""
    lasted_s: float = 0.0
    """The evidence for the statement reaches back this far."""
    cause: Optional[str] = None
    """This is the id of the finding behind the statement."""
    seconds_left: Optional[float] = None
    """A forecast gives the time until its resource is full."""
    is_worth_an_alert: bool = True
    """This is false for a condition that could alert, but has too little at stake."""

    @property
    def details(self) -> str:
        return f"{self.reason} {self.advice}".strip()

    @property
    def in_full(self) -> str:
        return f"{self.headline}. {self.details}".strip()


@dataclass(frozen=True)
class Assessment(Statement):
    verdict: Verdict = Verdict.UNKNOWN


@dataclass(frozen=True)
class AlertTopic:
    label: str
    """The label completes "Alert me when", in Settings."""
    is_a_verdict: bool = False
    after_s: float = 0.0
    """A condition has to last this long before it alerts."""
    is_machine_wide: bool = False
    """The alert comes once for a machine, however many jobs it concerns."""


COULD_BE_FASTER = "could-be-faster"
TIME_LIMIT_AHEAD, JOB_STARTED = "time-limit-ahead", "job-started"
ALERTS = {
    "cpu-only": AlertTopic("A job trains on the CPU, though there is a GPU", True),
    "underfed": AlertTopic("A job keeps the GPU waiting", True),
    "stalled": AlertTopic("A job has stalled", True),
    "compiling": AlertTopic("A job waits for the driver to compile code for the card", True),
    "gpu-throttled": AlertTopic("A job's card is slowed down, by heat or on battery", after_s=30),
    "ram-running-out": AlertTopic("RAM is on course to run out", is_machine_wide=True),
    "gpu-memory-running-out": AlertTopic("A job's GPU memory is on course to run out"),
    "disk-running-out": AlertTopic("A job's disk is on course to fill", is_machine_wide=True),
    "loss-not-finite": AlertTopic("A job's loss stays NaN or infinite"),
    "slowed-down": AlertTopic("A job has been much slower than it was for 10 minutes", after_s=600),
    COULD_BE_FASTER: AlertTopic("A fix would let a job finish an hour or more sooner"),
    TIME_LIMIT_AHEAD: AlertTopic("A Slurm job is on course to hit its time limit", after_s=30),
    JOB_STARTED: AlertTopic("A Slurm job starts, after waiting"),
    "job-failed": AlertTopic("A job that was training crashes, or is killed"),
}
"""These verdicts, conditions and endings alert. Others are only shown."""

OUTAGE = "outage"
"""This rule gives a job's verdict while its host sends no readings."""
IDLE_HOLDER = "idle-job-holds-memory"
RERUN = "compared-with-last-run"
"""This condition says whether a fix has helped."""
SWEEP_ENDED = "sweep-ended"
"""This ending sums up a sweep, in place of the finish of each of its runs."""
