"""A finding is one thing that gpumon has found out, with its evidence and its fix."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import Enum
from typing import Optional

from gpumon.model import units
from gpumon.model.selftest.changes import Change, Variable
from gpumon.model.selftest.facts import Holder
from gpumon.model.source_lines import Location, LogSummary

_WIDEST_FACTOR = 3
"""A gain whose ends lie further apart than this is given by its low end alone (heuristic)."""


class Severity(str, Enum):
    """The worst severity is declared first."""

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
    """A problem stops a framework at one of these stages."""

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
    """A way is one of several fixes, between which the user has to choose."""

    title: str
    steps: tuple[Step, ...]


@dataclass(frozen=True)
class Fix:
    text: str
    command: Optional[str] = None
    trial: tuple[Variable, ...] = ()
    """With these variables, the live test can try the fix and change nothing."""
    change: Optional[Change] = None
    """gpumon can make this change inside the environment to apply the fix."""
    verified: Optional[bool] = None
    tried_stage: Optional[str] = None
    """This stage failed without the fix, and was run again with it."""
    example: Optional[str] = None
    """This Python code shows the fix, if the fix is a change to the script."""
    ways: tuple[Way, ...] = ()

    @property
    def trial_result(self) -> Optional[str]:
        if self.verified is None:
            return None
        outcome = "passed with it" if self.verified else "still failed with it"
        return f"Tried: the stage “{self.tried_stage}” failed without this fix, and {outcome}."


@dataclass(frozen=True)
class Gain:
    """The job would run this many times faster with a fault fixed."""

    low: float
    high: float

    @property
    def is_wide(self) -> bool:
        """Return whether the high end is so far off that only the low one says anything."""
        return self.high > _WIDEST_FACTOR * self.low

    @property
    def to_plan_by(self) -> float:
        return self.low if self.is_wide else math.sqrt(self.low * self.high)

    @property
    def in_words(self) -> str:
        low, high = units.factor(self.low), units.factor(self.high)
        if self.is_wide:
            return f"at least {low}"
        return low if low == high else f"{low} to {high}"


@dataclass(frozen=True)
class Finding:
    id: str
    severity: Severity
    title: str
    explanation: str
    evidence: tuple[str, ...] = ()
    fix: Optional[Fix] = None
    avoid: str = ""
    """This warns against advice that is often given and does not help."""
    stops: Optional[Stops] = None
    caused_by: Optional[str] = None
    """This finding is only a consequence of the finding with this id."""
    holders: tuple[Holder, ...] = ()
    """The user may choose to end these processes."""
    is_symptom: bool = False
    """A symptom says that something failed, but not why."""
    location: Optional[Location] = None
    share: Optional[float] = None
    """The cause takes this share of a running job's time, from 0 to 1."""
    gain: Optional[Gain] = None
    rank: Optional[int] = None
    """The finding is about this one rank of a distributed job."""

    @property
    def blocks(self) -> bool:
        return self.severity is Severity.PROBLEM and self.stops is not None


class Catalogue:
    """The catalogue has each kind of finding in general words, to which a rule adds the details."""

    def __init__(self, entries: Mapping[str, Mapping[str, str]]) -> None:
        self.entries = {
            name: Finding(
                id=name.partition(".")[0],  # What follows a dot names a more exact wording.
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
        """Return the finding with its details. Evidence that is None or empty is left out."""
        entry = self.entries[name]
        return replace(
            entry,
            severity=severity or entry.severity,
            title=title or entry.title,
            explanation=explanation or entry.explanation,
            evidence=tuple(filter(None, evidence)),
            fix=fix or entry.fix,
        )


def _one_paragraph(text: str) -> str:
    return " ".join(text.split())
