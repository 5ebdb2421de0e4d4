"""These records hold gpumon's conclusion about how a run stopped."""

from dataclasses import dataclass
from enum import Enum
from typing import Optional

from gpumon.model.results.findings import Finding
from gpumon.model.results.verdicts import Statement
from gpumon.model.source_lines import Location

LONGEST_ERROR = 160
"""An ending's reason quotes at most this many characters of its error."""


class Outcome(str, Enum):
    FINISHED = "finished"
    CRASHED = "crashed"
    KILLED = "killed"
    STOPPED = "stopped"
    UNKNOWN = "unknown"

    @property
    def is_failure(self) -> bool:
        return self in (Outcome.CRASHED, Outcome.KILLED)

    @property
    def label(self) -> str:
        return "Ended" if self is Outcome.UNKNOWN else self.value.capitalize()


@dataclass(frozen=True)
class Ending(Statement):
    """An ending states how a run stopped. Its `lasted_s` is the length of the whole run."""

    outcome: Outcome = Outcome.UNKNOWN
    time: float = 0.0
    exit_code: Optional[int] = None
    signal: Optional[str] = None
    error: Optional[str] = None
    """The error is cut to one line."""
    location: Optional[Location] = None
    finding: Optional[Finding] = None
    was_training: bool = False
    is_of_a_cell: bool = False
    """A notebook's cell has ended, and its kernel is still running."""
    companion_would_tell: bool = False
    """With the companion, gpumon would have known more about this ending."""
    arguments: tuple[tuple[str, ...], ...] = ()
    """The reason may quote each of these lists of arguments, which are cut down for sharing."""
    part: str = ""
    """This is set if it is not the job that has ended, but "trial 3" or its whole "sweep"."""
