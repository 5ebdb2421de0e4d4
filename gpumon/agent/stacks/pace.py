"""This module works out a training loop's speed from its counters during one profile."""

from typing import NamedTuple, Optional

from gpumon.model.readings.profiles import Pace
from gpumon.model.readings.progress import Position

_MIN_COUNTS_TO_FILTER = 5
"""The median filter drops the first and last count, and three should be left for a rate."""


class _Count(NamedTuple):
    """This is one reading of the loop's counters, with its time in seconds."""

    at: float
    step: Optional[int]
    epoch: Optional[int]
    fit: tuple[int, int]
    """This is the round and the fold, with each of which the other counters start again."""


class PaceCounter:
    def __init__(self) -> None:
        self._counts: list[_Count] = []
        self._latest = Position()
        self._batch_size: Optional[int] = None
        self._steps_in_an_epoch: Optional[int] = None
        self.precision_evidence: Optional[str] = None
        self.has_cached_pipeline = False

    def add(self, position: Position) -> None:
        if not position.loop or (self._latest.trainer and not position.trainer):
            return
        if position.trainer and not self._latest.trainer:
            self._counts = []
        if position.step is not None or self._latest.step is None:
            self._latest = position
        self._batch_size = position.batch_size or self._batch_size
        self._steps_in_an_epoch = position.steps or self._steps_in_an_epoch
        self.precision_evidence = position.precision_evidence
        self.has_cached_pipeline |= position.has_cached_pipeline
        if position.is_surely_training and (position.step, position.epoch) != (None, None):
            fit = (position.round, position.fold)
            self._counts.append(_Count(position.clock, position.step, position.epoch, fit))

    def pace(self) -> Pace:
        stepped = [count for count in self._counts if count.step is not None]
        counts = _without_misreads(stepped) or self._counts
        if not counts:
            return Pace(batch_size=self._batch_size)
        steps = seconds = 0.0
        for before, after in zip(counts, counts[1:]):
            taken = self._steps_between(before, after)
            if taken is not None:
                steps, seconds = steps + taken, seconds + after.at - before.at
        last, counts_from_zero = counts[-1], self._latest.trainer is not None
        moved = len({count[1:] for count in counts}) > 1
        is_first = last.epoch == self._latest.resumed_at_epoch and self._latest.epochs != 1
        return Pace(
            steps_per_second=steps / seconds if steps and seconds >= 1 else None,
            step=last.step,
            epoch=last.epoch if last.epoch is None or counts_from_zero else last.epoch + 1,
            batch_size=self._batch_size,
            moved=moved if moved or (len(counts) > 1 and last.step is not None) else None,
            counts_from_zero=counts_from_zero,
            is_first_of_several_epochs=None if last.epoch is None else is_first,
        )

    def _steps_between(self, before: _Count, after: _Count) -> Optional[int]:
        if before.step is None or after.step is None or before.fit != after.fit:
            return None
        epochs = (after.epoch or 0) - (before.epoch or 0)
        if self._latest.counts_across_epochs:
            epochs = 0
        if epochs and not self._steps_in_an_epoch:
            return None
        taken = epochs * (self._steps_in_an_epoch or 0) + after.step - before.step
        return taken if taken >= 0 else None


def _without_misreads(counts: list[_Count]) -> list[_Count]:
    """Replace each count with the median of itself and its two neighbours.

    The job is not paused while its memory is read, so a read can give a wrong number. Valid
    counts only rise, so the median leaves them as they are.
    """
    if len(counts) < _MIN_COUNTS_TO_FILTER:
        return counts
    return [
        sorted(three, key=lambda count: (count.fit, count.epoch or 0, count.step))[1]._replace(
            at=three[1].at
        )
        for three in zip(counts, counts[1:], counts[2:])
    ]
