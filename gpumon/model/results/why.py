"""These records hold the answer to "Why?", which says where a running job's time goes."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Optional

from gpumon.model import units
from gpumon.model.readings.profiles import Pace, Refusal
from gpumon.model.results.findings import Finding
from gpumon.model.results.progress import RunProgress
from gpumon.model.source_lines import Location

RUNS_THE_MODEL = "compute"
"""This is the id of the finding that a job's time goes into its model, as it should."""


class PartKind(Enum):
    MODEL = auto()
    DATA = auto()
    OWN_CODE = auto()
    FRAMEWORK = auto()
    OTHER = auto()


@dataclass(frozen=True)
class Part:
    name: str
    share: float
    kind: PartKind


@dataclass(frozen=True)
class HotLine:
    location: Location
    share: float


@dataclass(frozen=True)
class WhyReport:
    job: str
    headline: str
    summary: str
    findings: tuple[Finding, ...]
    """There is at least one finding, and the main cause comes first."""
    gpu_percent: Optional[float]
    on_gpu: Optional[bool]
    pace: Pace
    parts: tuple[Part, ...] = ()
    hot_lines: tuple[HotLine, ...] = ()
    samples: int = 0
    refusal: Optional[Refusal] = None
    is_steady: bool = True
    progress: Optional[RunProgress] = None

    @property
    def finds_only_the_model(self) -> bool:
        return [finding.id for finding in self.findings] == [RUNS_THE_MODEL]

    @property
    def pace_in_words(self) -> list[str]:
        pace, words = self.pace, []
        if pace.steps_per_second is not None:
            words.append(f"{units.rate(pace.steps_per_second)} steps a second")
        if pace.epoch is not None:
            words.append(f"epoch {pace.epoch_from_one}")
        if pace.batch_size:
            words.append(f"batch size {pace.batch_size}")
        return words
