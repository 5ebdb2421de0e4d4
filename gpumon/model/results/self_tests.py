"""These records hold the outcome of a self-test."""

from dataclasses import dataclass
from enum import Enum
from typing import Optional

from gpumon.model.results.findings import Finding, GpuState
from gpumon.model.selftest.facts import Facts
from gpumon.model.selftest.live import Stage, Timing


class Outcome(str, Enum):
    PASSED = "passed"
    WARNING = "warning"
    FAILED = "failed"
    SKIPPED = "skipped"
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class Check:
    id: str
    name: str
    outcome: Outcome
    summary: str
    details: tuple[str, ...] = ()
    is_partial: bool = False
    """A partial check passed as far as it could run, which proves nothing about the GPU."""


@dataclass(frozen=True)
class Race:
    """A race times one piece of work at one size, on the CPU and on the GPU."""

    stage: Stage
    large: bool
    timing: Timing

    @property
    def speed_up(self) -> Optional[float]:
        return self.timing.cpu_s / self.timing.gpu_s if self.timing.gpu_s else None


@dataclass(frozen=True)
class SelfTestReport:
    gpu: GpuState
    headline: str
    summary: str
    findings: tuple[Finding, ...]
    """The root cause comes first, and each consequence follows its cause."""
    checks: tuple[Check, ...]
    facts: Facts
    lists_gpu: Optional[bool] = None
    """This is the quick checks' prediction of whether the framework will list a GPU."""
    stages: tuple[Check, ...] = ()
    races: tuple[Race, ...] = ()
    output: str = ""


@dataclass(frozen=True)
class ComparedRow:
    """This is one row in a side-by-side comparison of two self-tests."""

    section: str
    name: str
    left: str
    right: str
    differs: bool
