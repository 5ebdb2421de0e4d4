"""A finding is one thing that gpumon has found out, with its evidence and its fix."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import Enum
from typing import Optional

from gpumon.model.selftest.changes import Change, Variable
from gpumon.model.selftest.facts import Holder
from gpumon.model.source_lines import Location, LogSummary


class Severity(str, Enum):
    """Declared worst first."""

    PROBLEM = "problem"
    WARNING = "warning"
    INFO = "info"
    HARMLESS = "harmless"

    @property
    def rank(self) -> int:
        return list(Severity).index(self)

    @property
    def is_fault(self) -> bool:
        return self in (Severity.PROBLEM, Severity.WARNING)


class Stops(str, Enum):
    """How far a framework gets while this is a problem."""

    IMPORT = "import"
    LISTING = "listing"
    KERNELS = "kernels"


class GpuState(str, Enum):
    USABLE = "usable"
    UNUSABLE = "unusable"
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class Step:
    text: str
    command: Optional[str] = None


@dataclass(frozen=True)
class Way:
    """One of several ways forward, between which the user has to choose."""

    title: str
    steps: tuple[Step, ...]


@dataclass(frozen=True)
class Fix:
    text: str
    command: Optional[str] = None
    trial: tuple[Variable, ...] = ()
    """The fix as variables, with which the live test can try it and change nothing."""
    change: Optional[Change] = None
    """The fix as something that gpumon can do inside the environment."""
    verified: Optional[bool] = None
    tried_stage: Optional[str] = None
    """The stage that failed without the fix, and was run again with it."""
    example: Optional[str] = None
    """Python code, where the fix is a change to the script."""
    ways: tuple[Way, ...] = ()

    @property
    def trial_result(self) -> Optional[str]:
        if self.verified is None:
            return None
        outcome = "passed with it" if self.verified else "still failed with it"
        return f"Tried: the stage “{self.tried_stage}” failed without this fix, and {outcome}."


@dataclass(frozen=True)
class Gain:
    """How many times faster the job would run with a fault fixed."""

    low: float
    high: float


@dataclass(frozen=True)
class Finding:
    id: str
    severity: Severity
    title: str
    explanation: str
    evidence: tuple[str, ...] = ()
    fix: Optional[Fix] = None
    avoid: str = ""
    """Advice that is often given for this, and does not help."""
    stops: Optional[Stops] = None
    caused_by: Optional[str] = None
    """The id of the finding that this one is only a consequence of."""
    holders: tuple[Holder, ...] = ()
    """Processes that the user may choose to end."""
    is_symptom: bool = False
    """It says that something failed, and not why."""
    location: Optional[Location] = None
    share: Optional[float] = None
    """Of a running job's time, from 0 to 1."""
    gain: Optional[Gain] = None

    @property
    def blocks(self) -> bool:
        return self.severity is Severity.PROBLEM and self.stops is not None


class Catalogue:
    """Every kind of finding, in general words. A rule adds what is exact for the case."""

    def __init__(self, entries: Mapping[str, Mapping[str, str]]) -> None:
        self.entries = {
            name: Finding(
                id=name,
                severity=Severity(entry["severity"]),
                title=entry["title"],
                explanation=_one_paragraph(entry["explanation"]),
                fix=Fix(_one_paragraph(entry["fix"])) if "fix" in entry else None,
                avoid=_one_paragraph(entry.get("avoid", "")),
                stops=Stops(entry["stops"]) if "stops" in entry else None,
                is_symptom="symptom" in entry,
            )
            for name, entry in entries.items()
        }

    def finding_in(self, summary: LogSummary) -> Optional[Finding]:
        """Return the finding that a recording names, if it names one."""
        if summary.cause is None:
            return None
        # A newer gpumon may know more causes.
        entry = self.entries.get(summary.cause) or self.entries["script-error"]
        fix = Fix(summary.fix) if summary.fix else None
        return replace(entry, title=summary.title, fix=fix, location=summary.location)

    def finding(
        self,
        name: str,
        *evidence: Optional[str],
        title: Optional[str] = None,
        explanation: Optional[str] = None,
        severity: Optional[Severity] = None,
        fix: Optional[Fix] = None,
    ) -> Finding:
        """Evidence that is None or empty is left out."""
        entry = self.entries[name]
        return Finding(
            id=name,
            severity=severity or entry.severity,
            title=title or entry.title,
            explanation=explanation or entry.explanation,
            evidence=tuple(filter(None, evidence)),
            fix=fix or entry.fix,
            avoid=entry.avoid,
            stops=entry.stops,
            is_symptom=entry.is_symptom,
        )


def _one_paragraph(text: str) -> str:
    return " ".join(text.split())
