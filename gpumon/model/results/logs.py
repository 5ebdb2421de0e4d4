"""These records hold the log reader's results."""

import re
from dataclasses import dataclass
from enum import Enum
from typing import Optional

from gpumon.model.results.findings import Finding, GpuState
from gpumon.model.source_lines import Location

SUCCESS_LINE = re.compile(
    r"(?i)(?:training|run|job) (?:is |has )?(?:complete|finished|done)|finished training"
    r"|^\W*(?:all )?done\W*$|epochs completed in|exit code 0\b|running on (?:local url|http)"
)


class Tone(str, Enum):
    FATAL = "fatal"
    WARNING = "warning"
    HARMLESS = "harmless"
    GOOD = "good"


@dataclass(frozen=True)
class Mark:
    """A mark gives the meaning of one message in `LogReport.text`."""

    start: int
    end: int
    tone: Tone
    title: str
    explanation: str


@dataclass(frozen=True)
class Setup:
    framework: Optional[str] = None
    card: Optional[str] = None
    compute_capability: Optional[str] = None
    cuda: Optional[str] = None
    cudnn: Optional[str] = None
    driver: Optional[str] = None
    system: Optional[str] = None

    @property
    def in_words(self) -> list[str]:
        named = (
            ("", self.framework),
            ("", self.card),
            ("compute capability ", self.compute_capability),
            ("CUDA ", self.cuda),
            ("cuDNN ", self.cudnn),
            ("driver ", self.driver),
            ("", self.system),
        )
        return [name + value for name, value in named if value]


@dataclass(frozen=True)
class FatalError:
    """This error ended the run."""

    finding: Finding
    error: str
    location: Optional[Location]
    is_guess: bool


@dataclass(frozen=True)
class LogReport:
    gpu: GpuState
    gpu_found: Optional[bool]
    headline: str
    summary: str
    findings: tuple[Finding, ...]
    setup: Setup
    text: str
    """The text is the whole log, or for a long one its start and the messages that matter."""
    marks: tuple[Mark, ...]
    undecided: bool
    """The log cannot settle the question, but the self-test may."""
    fatal_error: Optional[FatalError] = None
    was_interrupted: bool = False
