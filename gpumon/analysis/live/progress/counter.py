"""This module follows a loop's count of steps or of epochs, and estimates its fit's share."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import median
from typing import NamedTuple

from gpumon.analysis.live.progress.load_watch import Waits
from gpumon.analysis.live.progress.speed import Span, Speed
from gpumon.model.readings.progress import Position

_STANDS_AFTER_S = 5.5
"""A loop stands still after this long without a step, which two quick reads can show."""
_STANDS_AFTER_STEPS = 3
"""It must also have missed this many of its steps (heuristic)."""
_BETWEEN_EPOCHS_VARIES_S = 8
"""The work between two epochs may take this much longer than usual, and half again."""
_MANY_STEPS = 20
"""In an epoch of this many steps, a count at the last one most likely means validation."""


class Mark(NamedTuple):
    position: Position
    waits: Waits = Waits()
    """The job had waited this long in all when it was read."""


class Outlook(NamedTuple):
    """This estimates where one fit is, such as a fold or a trial. Most runs have only one."""

    share: float | None = None
    seconds_left: float | None = None
    total_s: float | None = None


class Counter(NamedTuple):
    counts_steps: bool
    length: float | None = None
    """An epoch has this many steps. It is None if the count does not restart with each epoch."""
    speed: Speed = Speed()
    base: float = 0.0
    """This many units came before the current fit."""
    base_epochs: int = 0
    last: Mark | None = None
    """This read was the first to show the current count."""
    done: float = 0.0
    epochs_done: int = 0
    counted_at: float | None = None
    """The count is taken to have changed at this time, by the positions' clock."""
    slack_s: float = 0.0
    read_at: float = 0.0
    paused_s: float = 0.0
    """The job had paused for this long in all at that read."""
    left: Position | None = None
    """The job is outside its steps, and this read was the first to find it there."""
    span: Span | None = None
    """The latest read completed this span."""

    def after(self, mark: Mark) -> "Counter":
        found, last = mark.position, self.last
        left = None
        if (found.is_between_steps and self.counts_steps) or not self.is_counted(found):
            is_the_same = self.left and (self.left.epoch, self.left.step) == (
                found.epoch,
                found.step,
            )
            left = self.left if is_the_same and mark.waits.paused_s == self.paused_s else found
        counter = self._replace(
            read_at=found.clock, paused_s=mark.waits.paused_s, left=left, span=None
        )
        if not self.is_counted(found):
            return counter
        done, epochs = self.base + self.count_in(found), self.base_epochs + (found.epoch or 0)
        units, new_epochs = done - self.done, epochs - self.epochs_done
        counter = counter._replace(done=done, epochs_done=epochs)
        is_lost = new_epochs and self.counts_steps and not (self.length or _runs_on(found))
        if last is None or is_lost or units < 0 or new_epochs < 0:
            return counter._replace(last=mark, counted_at=None)
        if not units:
            return counter
        slack_s = (found.clock - self.read_at) / max(units, 1) / 2
        counted_at = found.clock - slack_s
        counter = counter._replace(last=mark, counted_at=counted_at, slack_s=slack_s)
        if mark.waits.breaks != last.waits.breaks:
            return counter._replace(speed=replace(self.speed, held_back=()))
        began, first_slack_s = self.counted_at, self.slack_s
        if began is None:
            # The first step may take minutes to compile, and one step alone has no known start.
            if not self.done or units < 2 or self._still_s:
                return counter
            began, first_slack_s = last.position.clock - slack_s, slack_s
        span = Span(
            counted_at - began,
            units,
            new_epochs if self.length else 0,
            (first_slack_s + slack_s) / 2,
            bool(self.left or left),
            mark.waits.paused_s - last.waits.paused_s,
            mark.waits.idle_cpu_s - last.waits.idle_cpu_s,
            self.is_overdue and units >= _STANDS_AFTER_STEPS,
        )
        return counter._replace(speed=self.speed.after(span, done), span=span)

    def in_next_fit(self, last: Position, fits: int) -> "Counter":
        """Go on after this many fits like that of `last` have run to their end."""
        total, epochs = self.total_of(last) or 0, last.epochs or 0
        return self._replace(
            base=self.base + fits * total, base_epochs=self.base_epochs + fits * epochs
        )

    def is_counted(self, found: Position) -> bool:
        if not self.counts_steps:
            return found.epoch is not None
        if found.step is None or (found.is_between_steps and not _runs_on(found)):
            return False
        return not (self.length and _MANY_STEPS <= (found.steps or 0) <= found.step + 1)

    def count_in(self, found: Position) -> float:
        """Return how many units of its fit the position shows to be done."""
        if not self.counts_steps:
            return found.epoch or 0
        return (found.epoch or 0) * (self.length or 0) + (found.step or 0)

    def total_of(self, found: Position) -> float | None:
        """Return the number of units in the position's fit."""
        if not self.counts_steps:
            return found.epochs
        if not _runs_on(found):
            return self.length * found.epochs if self.length and found.epochs else None
        if found.steps or not (found.epochs and found.step) or (found.epoch or 0) < 3:
            return found.steps
        return found.step / ((found.epoch or 0) + 0.5) * found.epochs

    @property
    def epoch_s(self) -> float:
        return (self.length or 0) * self.speed.unit_s + self.speed.between_epochs_s

    @property
    def per_second(self) -> float | None:
        """Return the current speed, with the time between epochs and the usual stops."""
        unit_s = self.epoch_s / self.length if self.length else self.speed.unit_s
        return 1 / unit_s if unit_s else None

    @property
    def is_overdue(self) -> bool:
        """Return whether the latest read should have shown another step, and did not."""
        return self._still_s > _STANDS_AFTER_STEPS * self.speed.step_s > 0

    @property
    def stands_still(self) -> bool:
        """Return whether the count has stood for longer than any of the loop's usual stops."""
        stop_s = 1.5 * self.speed.longest_usual_stop_s
        if self.left is None:
            return self.is_overdue and self._still_s > max(_STANDS_AFTER_S, stop_s)
        usual_s = stop_s + 1.5 * self.speed.between_epochs_s + _BETWEEN_EPOCHS_VARIES_S
        is_known = bool((self.speed.crossings or stop_s) and self.last and self.last.position.steps)
        return is_known and self.left.rounds == 1 and self.left_for_s > usual_s

    @property
    def is_due_back(self) -> bool:
        """Return whether the job has been between two epochs for longer than usual."""
        return bool(self.speed.crossings) and self.left_for_s > self.speed.between_epochs_s

    @property
    def left_for_s(self) -> float:
        return self.read_at - self.left.clock if self.left else 0.0

    @property
    def _still_s(self) -> float:
        return 0.0 if self.left or not self.last else self.read_at - self.last.position.clock

    def outlook(self, latest: Position, moved_s: float, fits: int = 1) -> Outlook:
        """Estimate where the fit is, after it has run on for this long since the latest read.

        The estimate goes past its end if `fits` counts further ones like it.
        """
        total, unit_s = self.total_of(latest), self.speed.unit_s
        if total is None and self.last and self.left:
            total = self.total_of(self.last.position)
        if not total:
            return Outlook()
        if not unit_s:
            done = self.count_in(latest) + (0 if self.counts_steps else 0.5)
            if self.last and latest.step is None:
                done = max(done, self.done - self.base)
            return Outlook(min(done / total, 1))
        at_s = self.place_s(latest, moved_s)
        done = at_s / unit_s
        if self.length:
            epochs, into_s = divmod(at_s, self.epoch_s)
            done = epochs * self.length + min(into_s / unit_s, self.length)
        total_s = self._seconds_for(total)
        return Outlook(min(done / total, fits), max(0, total_s - at_s), total_s)

    def place_s(self, latest: Position, moved_s: float) -> float:
        """Return how long the fit would have taken so far, at the current speed."""
        assert self.last
        counted_s, unit_s = self._seconds_for(self.done - self.base), self.speed.unit_s
        since_s = latest.clock - (self.counted_at or self.last.position.clock)
        if not self.left:
            return counted_s + min(since_s, 0.99 * unit_s) + moved_s
        step = latest.step
        if self.length and latest.epoch is not None:
            began_s = latest.epoch * self.epoch_s
            if step is not None and step + 1 < self.length:  # It validates in mid-epoch.
                return began_s + step * unit_s
            ends_s = began_s + self.epoch_s
            at_s = max(counted_s + since_s, began_s + (step or 0) * unit_s)
            return at_s + moved_s if at_s < ends_s else ends_s - 1e-3
        stop_s = self.speed.longest_usual_stop_s
        went_on_s = max(0.0, moved_s - stop_s) if stop_s else 0.0
        if self.is_counted(latest):
            return counted_s + went_on_s
        unseen_s = self.left.clock - self.last.position.clock
        return max(0.0, counted_s + unseen_s / 2) + went_on_s

    def _seconds_for(self, units: float) -> float:
        epochs = (units + 1e-6) // self.length if self.length else 0
        return units * self.speed.unit_s + epochs * self.speed.between_epochs_s


def _runs_on(found: Position) -> bool:
    return found.counts_across_epochs or found.epoch is None


def epoch_length(marks: Sequence[Mark]) -> float | None:
    """Return the steps in an epoch of the latest mark's fit. If unknown, they are estimated."""
    latest = marks[-1].position
    if latest.counts_across_epochs or latest.steps:
        return None if _runs_on(latest) else latest.steps
    stepped: list[Mark] = []
    away: list[Position] = []
    rates: list[float] = []
    crossings = []
    for mark in marks:
        b = mark.position
        if b.step is None or b.is_between_steps:
            away += [b] if not away or away[0].epoch == b.epoch else []
            continue
        if stepped:
            a, waited = stepped[-1]
            steps, epochs = b.step - (a.step or 0), (b.epoch or 0) - (a.epoch or 0)
            seconds = b.clock - a.clock - (mark.waits.paused_s - waited.paused_s)
            if epochs > 0:
                away_s = away[-1].clock - away[0].clock if away else 0
                crossings.append((len(rates), seconds - away_s, steps, epochs))
            elif steps > 0 and seconds > 0 and (a.step or a.epoch):
                rates.append(steps / seconds)
        stepped, away = [*stepped, mark], []
    if not crossings:
        return None
    highest = max(each.position.step or 0 for each in stepped) + 1
    if any(
        each.position.is_between_steps and (each.position.step or 0) >= highest for each in marks
    ):
        return max(each.position.step or 0 for each in marks) + 1  # It kept its last step.
    if not rates:  # Each read has met a step at random.
        return highest * (len(stepped) + 1) / len(stepped)
    lengths = (
        (median(rates[max(0, nearest - 2) : nearest + 1]) * seconds - steps) / epochs
        for nearest, seconds, steps, epochs in crossings
    )
    return max(highest, median(lengths))
