"""These records say how far a run has got, and how fast it goes.

`SeenProgress` and `Throughput` come from reads of the job, and are stored. `RunProgress` is an
estimate for the present moment, and is only shown.
"""

from dataclasses import dataclass, replace
from enum import Enum
from typing import NamedTuple, Optional

from gpumon.model import units

SAME_SPEED_WITHIN = 0.12
"""Two runs of an unchanged script can differ in speed by this share (heuristic)."""
_SAME_LENGTH_WITHIN = 0.05
"""Two epochs hold the same data if they differ by one batch, or by this share (heuristic)."""


@dataclass(frozen=True)
class RunProgress:
    """The step and the epoch are as last read. The share, speed and time left are estimates."""

    step: Optional[int] = None
    """This counts the steps of the whole run, as far as they are known."""
    epoch: Optional[int] = None
    """This is the current epoch, counted from 1."""
    epochs: Optional[int] = None
    share_done: Optional[float] = None
    steps_per_second: Optional[float] = None
    items_per_second: Optional[float] = None
    seconds_left: Optional[float] = None
    loss: Optional[float] = None
    batch_size: Optional[int] = None

    @property
    def without_speed(self) -> "RunProgress":
        return replace(self, steps_per_second=None, items_per_second=None, seconds_left=None)

    @property
    def place_in_words(self) -> Optional[str]:
        if self.epoch is not None and self.epochs != 1:
            return f"epoch {self.epoch}" + (f" of {self.epochs}" if self.epochs else "")
        return None if self.step is None else f"step {self.step:,}"

    @property
    def speed_in_words(self) -> list[str]:
        rates = ((self.steps_per_second, "steps"), (self.items_per_second, "samples"))
        return [f"{units.rate(rate)} {what} a second" for rate, what in rates if rate]


@dataclass(frozen=True)
class SeenProgress:
    """The job's own counters showed this at one read. The run got at least this far."""

    time: float
    step: Optional[int] = None
    epoch: Optional[int] = None
    epochs: Optional[int] = None
    share_done: Optional[float] = None
    loss: Optional[float] = None
    batch_size: Optional[int] = None

    @property
    def as_shown(self) -> RunProgress:
        """Return the progress of a job that has stayed there, with no speed and no time left."""
        place = (self.step, self.epoch, self.epochs, self.share_done)
        return RunProgress(*place, loss=self.loss, batch_size=self.batch_size)


@dataclass(frozen=True)
class Throughput:
    """This is the mean speed of one training loop, with its validation and without its pauses."""

    steps_per_second: Optional[float] = None
    batch_size: Optional[int] = None
    epoch_steps: Optional[float] = None
    epoch_s: Optional[float] = None
    between_epochs_s: Optional[float] = None
    """This part of `epoch_s` is not spent on steps. It is None until an epoch was seen to end."""
    measured_s: float = 0.0

    @property
    def items_per_second(self) -> Optional[float]:
        steps, size = self.steps_per_second, self.batch_size
        return steps * size if steps and size else None


@dataclass(frozen=True)
class StoredProgress:
    seen: SeenProgress
    throughput: Optional[Throughput] = None


class Basis(Enum):
    """Two runs are compared in one of these units."""

    STEPS = "steps"
    """Both runs have the same batch size."""
    SAMPLES = "samples"
    EPOCHS = "epochs"


class SpeedRatio(NamedTuple):
    factor: float
    """The later run is this many times as fast as the earlier one."""
    basis: Basis

    @property
    def is_faster(self) -> bool:
        return self.factor > 1 + SAME_SPEED_WITHIN

    @property
    def in_words(self) -> Optional[str]:
        """Say how much faster or slower the later run is, or return None if it is about as fast."""
        if self.is_faster:
            return f"{self.factor:.1f} times faster"
        is_slower = self.factor < 1 - SAME_SPEED_WITHIN
        return f"{1 / self.factor:.1f} times slower" if is_slower else None


def speed_ratio(before: Throughput, after: Throughput) -> Optional[SpeedRatio]:
    """Compare two runs' speeds, or return None if they have no unit in common.

    A step is no such unit by itself, as a larger batch takes fewer steps and gets more done.
    """
    if before.items_per_second and after.items_per_second:
        if _epochs_differ(before, after):
            return None  # Either the data has changed, or a batch size is not the one in use.
        factor = after.items_per_second / before.items_per_second
        basis = Basis.STEPS if before.batch_size == after.batch_size else Basis.SAMPLES
    elif before.epoch_s and after.epoch_s:
        factor, basis = before.epoch_s / after.epoch_s, Basis.EPOCHS
    else:
        return None
    # A run that has yet to validate is taken to need as long for that as the other.
    later_share = _share_seen(after, before)
    ratio = SpeedRatio(factor * later_share / _share_seen(before, after), basis)
    may_gain_there = later_share < 1 - SAME_SPEED_WITHIN
    return None if may_gain_there and ratio.in_words is None else ratio


def has_same_steps(before: Throughput, after: Throughput) -> bool:
    """Return whether a step is known to stand for as much work in both runs."""
    if before.batch_size and after.batch_size:
        return before.batch_size == after.batch_size and not _epochs_differ(before, after)
    return before.epoch_steps is not None and before.epoch_steps == after.epoch_steps


def _epochs_differ(before: Throughput, after: Throughput) -> bool:
    """Return whether the two runs' epochs are known to hold different numbers of samples."""
    if not (before.epoch_steps and before.batch_size and after.epoch_steps and after.batch_size):
        return False
    first, second = before.epoch_steps * before.batch_size, after.epoch_steps * after.batch_size
    allowed = max(before.batch_size, after.batch_size, _SAME_LENGTH_WITHIN * first)
    return abs(first - second) > allowed


def _share_seen(run: Throughput, other: Throughput) -> float:
    """Return the share of an epoch's time that the run's speed is likely to cover."""
    if run.between_epochs_s is not None or not (run.epoch_s and other.between_epochs_s):
        return 1.0
    return run.epoch_s / (run.epoch_s + other.between_epochs_s)
