"""This module works out how far a whole run is, from its steps, its epochs and its rounds.

A fit is one pass through all the epochs. Folds and trials make a run of several fits.
"""

import math
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

from gpumon.analysis.live.progress.counter import Counter, Mark, Outlook, epoch_length
from gpumon.model.readings.progress import Position
from gpumon.model.results.progress import RunProgress, SeenProgress, Throughput

_MOST_MARKS = 64
"""This many reads are kept, which is about an hour at the slowest rate."""
_NEARLY_DONE_SHARE = 0.999
"""A run that has not ended never shows as fully done."""
_FEWEST_PARTS = 10
"""A share from whole epochs or rounds needs this many, to be within 5 points."""
_ALIKE_WITHIN = 0.03
"""Folds and estimates of an epoch's length that differ by less are the same (heuristic)."""
_CUT_SHORT_SHARE = 0.7
"""A fit that ends in less than this share of its expected time has stopped early (heuristic)."""
_AROUND_VALIDATION_S = 3
"""Validation is expected this much before and after its time, as the estimate drifts."""


class Course(NamedTuple):
    latest: Mark | None = None
    marks: tuple[Mark, ...] = ()
    """These are the last reads of the current fit that showed a step or an epoch."""
    steps: Counter = Counter(counts_steps=True)
    epochs: Counter = Counter(counts_steps=False)
    fits_are_alike: bool = True
    """Every fit so far had the same length and ran to its end, so the next ones should too."""
    origin: tuple[float, float] = (0.0, 0.0)
    """At this time, less any pauses, this many rounds were done."""
    round_began_at: float | None = None
    """The current round began about then, if that was between two reads."""

    def after(self, mark: Mark) -> "Course":
        found, course = mark.position, self._replace(latest=mark)
        if found.step is not None or found.epoch is not None:
            course = course._with_counters(mark)
        else:
            course = course._replace(steps=self.steps.after(mark), epochs=self.epochs.after(mark))
        now = found.clock - mark.waits.paused_s
        if self.latest is None and found.rounds_s is not None:
            course = course._replace(fits_are_alike=False, origin=(now - found.rounds_s, 0))
        elif self.latest is None:
            course = course._replace(origin=(now, course._rounds_done(course._fit(0), 0.5)))
        elif found.round > self.latest.position.round:
            before, waits = self.latest
            each_s = (now - before.clock + waits.paused_s) / (found.round - before.round)
            course = course._replace(round_began_at=now - each_s / 2)
        return course

    def _with_counters(self, mark: Mark) -> "Course":
        found, last = mark.position, self.marks[-1].position if self.marks else None
        course = self
        if last and fit_of(found) != fit_of(last):
            course = self._in_next_fit(last, found)
        elif last:
            mark = mark._replace(position=_completed(found, last))
        marks, steps = (*course.marks, mark)[-_MOST_MARKS:], course.steps
        was, length = steps.length, epoch_length(marks) or steps.length
        if was and length and found.steps and last and last.steps:
            # The epochs that are over keep the length that they had.
            epochs = (found.epoch or 0) if course.marks else 0
            steps = steps._replace(length=length, base=steps.base + epochs * (was - length))
        elif length and length != was and (found.steps or not _are_alike(length, was or 0)):
            steps = Counter(True, length, base=steps.base, base_epochs=steps.base_epochs)
            steps = reduce(Counter.after, marks[:-1], steps)  # They rested on another length.
        steps = steps.after(mark)
        return course._replace(marks=marks, steps=steps, epochs=course.epochs.after(mark))

    def _in_next_fit(self, last: Position, found: Position) -> "Course":
        """Carry the counters on into a fit like the last, and start them anew for any other."""
        fits = (found.round - last.round) * (last.folds or 0) + found.fold - last.fold
        found = _completed(found, last)
        is_alike = (
            self.fits_are_alike
            and last.folds is not None
            and (last.epochs, last.batch_size or found.batch_size)
            == (found.epochs, found.batch_size)
            and _are_alike(last.steps or found.steps or 0, found.steps or 0)
            and self.leading.total_of(last) is not None
        )
        ended, counter = self.leading.outlook(last, 0), self.leading
        if is_alike and ended.total_s and ended.seconds_left is not None:
            expected_s = ended.seconds_left + (fits - 1) * ended.total_s
            expected_s += counter.count_in(found) * counter.speed.unit_s
            is_alike = found.clock - last.clock >= _CUT_SHORT_SHARE * expected_s
        if is_alike and (self.steps.last is None or self.steps.total_of(last)):
            steps, epochs = (each.in_next_fit(last, fits) for each in (self.steps, self.epochs))
            return self._replace(marks=(), steps=steps, epochs=epochs)
        steps, epochs = Counter(True, base=max(self.steps.base, self.steps.done)), Counter(False)
        return self._replace(marks=(), steps=steps, epochs=epochs, fits_are_alike=False)

    @property
    def leading(self) -> Counter:
        """Return the counter that says most of the speed."""
        has_steps = self.steps.last is not None and not self.epochs.speed.step_s
        return self.steps if self.steps.speed.step_s or has_steps else self.epochs

    @property
    def early_round_s(self) -> float:
        """Return the time for a round while too few have passed to know it well, or infinity."""
        if self.latest is None or self.fits_are_alike:
            return math.inf
        (found, waits), (began, done_then) = self.latest, self.origin
        rounds = found.round - done_then
        if not found.rounds or rounds >= _FEWEST_PARTS:
            return math.inf
        return (found.clock - waits.paused_s - began) / max(1, rounds)

    def expects_validation(self, moved_s: float, within_s: float) -> bool:
        """Return whether the job should have been between two epochs in these last seconds."""
        steps, between_s = self.steps, self.steps.speed.between_epochs_s
        if between_s < 1 or steps.epoch_s < 2 * (between_s + 2 * _AROUND_VALIDATION_S):
            return False
        at_s = steps.place_s(self.marks[-1].position, moved_s) + between_s + _AROUND_VALIDATION_S
        return at_s % steps.epoch_s < between_s + 2 * _AROUND_VALIDATION_S + within_s

    def estimate(self, moved_s: float) -> RunProgress | None:
        """Estimate the share and the time left, this long after the latest read."""
        if self.latest is None or not (self.marks or self.latest.position.rounds != 1):
            return None
        share, left_s = self._whole_run(moved_s)
        share = None if share is None else min(max(share, 0), _NEARLY_DONE_SHARE)
        if not self.marks:
            return RunProgress(share_done=share, seconds_left=left_s)
        found, steps = self.marks[-1].position, self.steps
        step = None
        if steps.last or found.step is not None:
            step = max(0, round(max(steps.done, steps.base + steps.count_in(found))))
        rate, size = steps.per_second, found.batch_size
        return RunProgress(
            step=step,
            epoch=_epoch_from_1(found),
            epochs=found.epochs,
            share_done=share,
            steps_per_second=rate,
            items_per_second=rate * size if rate and size else None,
            seconds_left=left_s,
            batch_size=size,
        )

    def seen(self, time: float, loss: float | None) -> SeenProgress | None:
        """Return what the latest read shows beyond doubt."""
        if self.latest is None or not (self.marks or self.latest.position.rounds != 1):
            return None
        found = self.latest.position
        if self._is_in_a_fit:
            found = self.marks[-1].position
        step, share = found.step, None
        if step is None and self._is_in_a_fit:  # The last step that was read is surely done.
            earlier = (each.position for each in reversed(self.marks))
            counted = (p for p in earlier if p.counts_across_epochs or p.epoch == found.epoch)
            step = next((p.step for p in counted if p.step is not None), None)
        if found.epoch is not None and found.epochs:
            share = found.epoch / found.epochs
        if found.counts_across_epochs or found.epoch is None:
            if step is not None and found.steps:
                share = step / found.steps if found.step is not None else share
        elif found.steps and step is not None:
            share = None if share is None else share + step / found.steps / (found.epochs or 1)
            step = round(self.steps.base + self.steps.count_in(replace(found, step=step)))
        elif found.epoch:
            step = None
        if (found.rounds, found.folds) != (1, 1):
            in_round = (found.fold + (share or 0)) / found.folds if found.folds else 0
            share = (found.round + in_round) / found.rounds if found.rounds else None
            step = None if found.round or found.fold else step
        share = None if share is None else min(share, _NEARLY_DONE_SHARE)
        epoch = _epoch_from_1(found)
        return SeenProgress(time, step, epoch, found.epochs, share, loss, found.batch_size)

    @property
    def throughput(self) -> Throughput | None:
        counter, speed = self.leading, self.leading.speed
        if not speed.step_s:
            return None
        found, unit_s, measured_s = self.marks[-1].position, speed.mean_unit_s, speed.whole.seconds
        if not self.fits_are_alike:  # This fit says nothing of the others.
            rate = counter.per_second if counter.counts_steps else None
            return Throughput(rate, measured_s=measured_s)
        if not counter.counts_steps:
            return Throughput(epoch_s=unit_s, between_epochs_s=0, measured_s=measured_s)
        length, between_s = counter.length, speed.between_epochs_s if speed.crossings else None
        if length:
            unit_s += (between_s or 0) / length
        elif found.counts_across_epochs and found.steps and found.epochs and found.epochs > 1:
            length = found.steps / found.epochs
        epoch_s = length * unit_s if length else self.epochs.speed.mean_unit_s or None
        length = length if found.steps else None
        return Throughput(1 / unit_s, found.batch_size, length, epoch_s, between_s, measured_s)

    @property
    def _is_in_a_fit(self) -> bool:
        return bool(
            self.latest
            and self.marks
            and self.marks[-1].position.clock == self.latest.position.clock
        )

    @property
    def _fits_to_go(self) -> int:
        """Count the current fit, and those that are known to follow and to be like it."""
        found = self.marks[-1].position
        if not (self.fits_are_alike and found.rounds and found.folds):
            return 1
        return max(1, (found.rounds - found.round) * found.folds - found.fold)

    def _fit(self, moved_s: float) -> Outlook:
        """Estimate where the current fit is, by its steps if they have a total."""
        assert self.latest
        latest, found = self.latest.position, self.marks[-1].position if self.marks else None
        if found is None or found.round != latest.round:
            return Outlook()
        moved_s = moved_s if self._is_in_a_fit else 0
        by_steps = Outlook()
        if self.steps.last or found.step is not None:
            by_steps = self.steps.outlook(found, moved_s, self._fits_to_go)
        if by_steps.seconds_left is not None or found.epoch is None:
            return by_steps
        by_epochs = self.epochs.outlook(found, moved_s, self._fits_to_go)
        is_fine_enough = (found.epochs or 0) * (found.rounds or 1) >= _FEWEST_PARTS
        if by_epochs.seconds_left is None and (by_steps.share is not None or not is_fine_enough):
            return by_steps
        return by_epochs

    def _rounds_done(self, fit: Outlook, if_unknown: float) -> float:
        """Count the rounds with the current one's share, for which `if_unknown` stands in."""
        assert self.latest
        found = self.latest.position
        if found.step is None and found.epoch is None and self.marks:  # It is between two fits.
            found = max(found, self.marks[-1].position, key=fit_of)
        if found.folds is None or (fit.share is None and found.folds == 1):
            return found.round + (if_unknown if found.round else 0)
        return found.round + (found.fold + (fit.share or 0)) / found.folds

    def _whole_run(self, moved_s: float) -> tuple[float | None, float | None]:
        """Return the share that is done and the seconds left."""
        assert self.latest
        found, fit = self.latest.position, self._fit(moved_s)
        share, left_s = fit.share, fit.seconds_left
        if (found.rounds, found.folds) != (1, 1):
            share, left_s = self._by_rounds(fit, moved_s)
        if found.seconds_to_limit is None:
            return share, left_s
        limit_s = max(0.0, found.seconds_to_limit - moved_s)
        if left_s is not None and left_s <= limit_s:
            return share, left_s
        ran_s = None if found.rounds_s is None else found.rounds_s + moved_s
        if ran_s is None and self.leading.speed.step_s and found.rounds == 1:
            ran_s = self.leading.place_s(self.marks[-1].position, moved_s)
        return (ran_s / (ran_s + limit_s) if ran_s else None), limit_s

    def _by_rounds(self, fit: Outlook, moved_s: float) -> tuple[float | None, float | None]:
        assert self.latest
        found, (began, done_then) = self.latest.position, self.origin
        if not found.rounds:
            return None, None
        round_s = fit.total_s * found.folds if fit.total_s and found.folds else None
        done = self._rounds_done(fit, 0.5)
        if found.round > done_then and not (self.fits_are_alike and round_s):
            now, done = found.clock - self.latest.waits.paused_s, self._rounds_done(self._fit(0), 0)
            by_time = 0.5
            if self.round_began_at is not None and self.round_began_at > began:
                usual_s = (self.round_began_at - began) / (found.round - done_then)
                by_time = min(1.0, (now - self.round_began_at) / usual_s)
            if fit.share is not None:  # Its counters fall short only if the round will stop early.
                by_time -= 1 - _CUT_SHORT_SHARE
            done = max(done, found.round + by_time)
            round_s = max(0.0, now - began) / (done - done_then) or None
            done = min(done + moved_s / round_s, found.rounds) if round_s else done
        if round_s:
            return done / found.rounds, max(0.0, found.rounds - done) * round_s
        is_known = fit.share is not None or found.rounds * (found.folds or 1) >= _FEWEST_PARTS
        return (done / found.rounds if is_known else None), None


def _completed(found: Position, last: Position) -> Position:
    """Fill in from the last read what is out of sight, as a loader is during validation."""
    runs_on = (last if found.step is None else found).counts_across_epochs
    steps = last.steps if runs_on == last.counts_across_epochs else None
    return replace(
        found,
        steps=found.steps or steps,
        epochs=found.epochs or last.epochs,
        batch_size=found.batch_size or last.batch_size,
        counts_across_epochs=runs_on,
    )


def _epoch_from_1(found: Position) -> int | None:
    return None if found.epoch is None else min(found.epoch + 1, found.epochs or found.epoch + 1)


def _are_alike(first: float, second: float) -> bool:
    return abs(first - second) <= max(1, _ALIKE_WITHIN * first)


def fit_of(position: Position) -> tuple[int, int]:
    return position.round, position.fold
