"""A training loop's pace, from the positions that one profile has seen."""

from typing import NamedTuple, Optional

from gpumon.model.readings.profiles import Pace
from gpumon.model.readings.progress import Position

_FEWEST_FOR_A_MEDIAN = 5


class _Count(NamedTuple):
    at: float
    step: Optional[int]
    epoch: Optional[int]


class Counters:
    def __init__(self) -> None:
        self._counts: list[_Count] = []
        self._latest = Position()
        self._batch_size: Optional[int] = None
        self._steps_in_an_epoch: Optional[int] = None
        self.precision_evidence: Optional[str] = None
        self.has_cached_pipeline = False

    def note(self, position: Position) -> None:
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
            epoch = None if position.epoch is None else position.epoch + position.first_epoch
            self._counts.append(_Count(position.clock, position.step, epoch))

    def pace(self) -> Pace:
        stepped = [count for count in self._counts if count.step is not None]
        counts = _without_misreads(stepped) or self._counts
        if not counts:
            return Pace(batch_size=self._batch_size)
        steps = seconds = 0.0
        for before, after in zip(counts, counts[1:]):
            if (taken := self._steps_between(before, after)) is not None:
                steps, seconds = steps + taken, seconds + after.at - before.at
        last, first_epoch = counts[-1], self._latest.first_epoch + self._latest.resumed_at_epoch
        moved = len({count[1:] for count in counts}) > 1
        return Pace(
            steps / seconds if steps and seconds >= 1 else None,
            last.step,
            last.epoch,
            self._batch_size,
            moved if moved or (len(counts) > 1 and last.step is not None) else None,
            self._latest.trainer is not None,
            None if last.epoch is None else last.epoch == first_epoch and self._latest.epochs != 1,
        )

    def _steps_between(self, before: _Count, after: _Count) -> Optional[int]:
        if before.step is None or after.step is None:
            return None
        epochs = (
            0 if self._latest.counts_across_epochs else (after.epoch or 0) - (before.epoch or 0)
        )
        if epochs and not self._steps_in_an_epoch:
            return None
        taken = epochs * (self._steps_in_an_epoch or 0) + after.step - before.step
        return taken if taken >= 0 else None


def _without_misreads(counts: list[_Count]) -> list[_Count]:
    """A read that races with the job can meet another number where the count was a moment ago.

    So each gives way to the middle of it and its neighbours, which is itself if it is sound.
    """
    if len(counts) < _FEWEST_FOR_A_MEDIAN:
        return counts
    return [
        sorted(three, key=lambda count: (count.epoch or 0, count.step))[1]._replace(at=three[1].at)
        for three in zip(counts, counts[1:], counts[2:])
    ]
