"""These records carry a run's metrics from the agent, a few new values at a time."""

from dataclasses import dataclass
from enum import Enum
from typing import Optional


class Goal(str, Enum):
    """A goal says which way a metric gets better."""

    LOW = "low"
    HIGH = "high"
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class Curve:
    """A curve holds values of one metric, each at its place: an epoch from 1, or else a step."""

    name: str
    goal: Goal
    places: tuple[float, ...] = ()
    values: tuple[Optional[float], ...] = ()
    """A value that is NaN, infinite or huge is None."""
    is_whole: bool = True
    """No value was missed between the first epoch and the latest one."""
    is_final: bool = False
    """The fit has no later value."""


class TrialState(str, Enum):
    RUNNING = "running"
    FINISHED = "finished"
    PRUNED = "pruned"
    FAILED = "failed"


@dataclass(frozen=True)
class Trial:
    number: int
    """This is the study's own number for the trial, which counts from 0."""
    state: TrialState
    seconds: Optional[float] = None


@dataclass(frozen=True)
class Fit:
    """A fit is one pass through all the epochs, or one trial of a study."""

    key: str
    """This stays the same for one fit, also when gpumon restarts."""
    curves: tuple[Curve, ...] = ()
    length: Optional[int] = None
    """The fit is meant to take this many epochs, or steps if it `is_in_steps`."""
    ended_at: Optional[float] = None
    """The fit is known to have ended after this many epochs or steps."""
    is_in_steps: bool = False
    arguments: tuple[str, ...] = ()
    """These are a trial's parameters, or the variables of the loops around a fit, as "lr=0.1"."""
    trial: Optional[Trial] = None
    may_be_last: bool = True
    """This is False if a loop around the fit is known to have another turn."""
