"""What gpumon concludes about a job."""

from dataclasses import dataclass
from enum import Enum
from typing import Optional


class Verdict(str, Enum):
    """Declared worst first."""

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
        """0 for the verdict that most needs attention."""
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
    """Something that gpumon says of a job or a card: a verdict, a condition or an ending."""

    id: str
    """Stable. For a verdict, it names the rule that decided."""
    headline: str
    reason: str
    advice: str = ""
    lasted_s: float = 0.0
    """How far back the evidence for it reaches."""
    cause: Optional[str] = None
    """The id of the finding behind it."""
    seconds_left: Optional[float] = None
    """For a forecast."""
    is_worth_an_alert: bool = True
    """False for a condition that could alert, but with too little at stake."""

    @property
    def details(self) -> str:
        return f"{self.reason} {self.advice}".strip()

    @property
    def in_full(self) -> str:
        return f"{self.headline}. {self.details}".strip()


@dataclass(frozen=True)
class Assessment(Statement):
    """The statement of a job's verdict."""

    verdict: Verdict = Verdict.UNKNOWN


@dataclass(frozen=True)
class AlertTopic:
    label: str
    """Completes "Alert me when", in Settings."""
    is_a_verdict: bool = False
    after_s: float = 0.0
    """How long a condition has to last first."""
    is_of_the_machine: bool = False
    """It is told once, however many jobs it holds for."""


COULD_BE_FASTER = "could-be-faster"
ALERTS = {
    "cpu-only": AlertTopic("A job trains on the CPU, though there is a GPU", True),
    "underfed": AlertTopic("A job keeps the GPU waiting", True),
    "stalled": AlertTopic("A job has stalled inside its training loop", True),
    "compiling": AlertTopic("A job waits for the driver to compile code for the card", True),
    "gpu-throttled": AlertTopic("A job's card is too hot, and slows itself down", after_s=30),
    "ram-running-out": AlertTopic("RAM is on course to run out", is_of_the_machine=True),
    "gpu-memory-running-out": AlertTopic("A job's GPU memory is on course to run out"),
    "disk-running-out": AlertTopic("A job's disk is on course to fill", is_of_the_machine=True),
    "loss-not-finite": AlertTopic("A job's loss stays NaN or infinite"),
    "slowed-down": AlertTopic("A job has been much slower than it was for 10 minutes", after_s=600),
    COULD_BE_FASTER: AlertTopic("A fix would let a job finish an hour or more sooner"),
    "job-failed": AlertTopic("A job that was training crashes, or is killed"),
}
"""The verdicts, conditions and endings that alert. Others are only shown."""

RERUN = "compared-with-last-run"
"""The condition that says whether a fix has helped."""
