"""This module follows a loop's loss, and finds whether it has stopped being a number."""

from collections.abc import Iterator
from typing import NamedTuple

from gpumon.analysis.live.progress.slowdown import READS_TO_BE_SURE
from gpumon.model.readings.progress import Position
from gpumon.model.results.verdicts import Statement

_BAD_LOSS_S, _BAD_LOSS_STEPS = 20, 20
"""Mixed precision can overflow for a few steps and recover (heuristic)."""
_BAD_SUM_S = 600
"""A running sum alerts only after this long, as one overflow spoils its epoch (heuristic)."""


class LossWatch(NamedTuple):
    value: float | None = None
    was_finite: bool = False
    first_bad: Position | None = None
    bad_reads: int = 0
    stays_bad: bool = False

    def after(self, found: Position) -> "LossWatch":
        if found.loss_is_finite:
            return LossWatch(found.loss, was_finite=True)
        watch = self
        if found.loss_is_finite is not None:
            watch = LossWatch(None, self.was_finite, self.first_bad or found, self.bad_reads + 1)
        return watch._replace(stays_bad=watch._stays_bad_at(found))

    @property
    def is_in_doubt(self) -> bool:
        return self.first_bad is not None and not self.stays_bad

    def conditions(self, name: str) -> Iterator[Statement]:
        if self.stays_bad:
            yield Statement(
                "loss-not-finite",
                f"The loss of {name} is NaN or infinite",
                "It has not recovered, so the run is most likely learning nothing.",
                "Stop it, and go back to an earlier checkpoint with a lower learning rate.",
                cause="loss-not-finite",
            )

    def _stays_bad_at(self, last: Position) -> bool:
        first = self.first_bad
        if first is None or self.bad_reads < READS_TO_BE_SURE:
            return False
        seconds, is_a_new_epoch = last.clock - first.clock, last.epoch != first.epoch
        if first.loss_is_a_sum and not is_a_new_epoch:
            return seconds >= _BAD_SUM_S
        steps = _BAD_LOSS_STEPS if last.step is None else last.step - (first.step or 0)
        # Mixed precision overflows for longest at first, until it has found its scale.
        needed_s = _BAD_LOSS_S if self.was_finite else 2 * _BAD_LOSS_S
        return seconds >= needed_s and (is_a_new_epoch or steps >= _BAD_LOSS_STEPS)
