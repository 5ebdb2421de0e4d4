"""This module tracks a training loop, and estimates its current step between two reads."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from gpumon.analysis.live.progress.slowdown import READS_TO_BE_SURE, Slowdown, Surroundings
from gpumon.analysis.live.progress.speed import Span, Speed, speed_of
from gpumon.analysis.live.readings import Readings
from gpumon.model.readings.progress import Position
from gpumon.model.results.progress import RunProgress
from gpumon.model.results.verdicts import Assessment, Statement, Verdict

FIRST_READS_EVERY_S = 4
"""A new loop is read this often. At 12 to 26 ms a read, that is half a percent of a core."""
IN_DOUBT_EVERY_S = 2 * FIRST_READS_EVERY_S
"""A suspected slowdown, bad loss or misread is read this often, to confirm it within 30 s."""
SLOWEST_READS_EVERY_S = 60
"""A healthy job is read at least this often. It trades CPU time against delay (heuristic)."""
_SECONDS_FOR_EACH_JOB = 20
"""With many jobs, established loops take turns, with one read in this time among them all."""
_MOST_POSITIONS = 64
"""This many positions are kept, which is about an hour at the slowest rate."""
_MISSES_THAT_END_A_LOOP = 2
"""A loop has ended after this many reads without it, as one stack can be truncated."""
_EXTRAPOLATED_INTERVALS = 2.5
"""The step is extrapolated for this many intervals, which covers one failed read."""
_NEARLY_DONE_SHARE = 0.999
"""A run that has not ended never shows as fully done."""
_LEAP_FACTOR = 2
"""A step that implies this many times the best speed so far is read again (heuristic)."""
_SETTLED_S = 15
"""A speed is compared with another run's only after this long, which is about four reads."""
_BAD_LOSS_S, _BAD_LOSS_STEPS = 20, 20
"""Mixed precision can overflow for a few steps and recover (heuristic)."""
_BAD_SUM_S = 600
"""A running sum alerts only after this long, as one overflow spoils its epoch (heuristic)."""


class BadLoss(NamedTuple):
    first: Position
    reads: int


class LoopWatch(NamedTuple):
    """This follows one training loop. Times are the job's age in seconds."""

    positions: tuple[Position, ...] = ()
    speed: Speed | None = None
    began: float = 0.0
    read_at: float = 0.0
    stepped_at: float = 0.0
    """This is the job's age at the last read that was used for `speed`."""
    misses: int = 0
    is_refused: bool = False
    slowdown: Slowdown = Slowdown()
    loss: float | None = None
    had_finite_loss: bool = False
    bad_loss: BadLoss | None = None
    doubts_last_read: bool = False
    """The last read was left out. The next one is trusted, as misreads are rare."""

    def with_sample(self, readings: Readings, assessment: Assessment) -> "LoopWatch":
        """Add a sample. The assessment is that of the sample before."""
        return self

    def with_read(self, readings: Readings, found: Position | None) -> "LoopWatch":
        """Add a read. Until the GPU is used, ignore a loop that may only be loading files."""
        is_in_doubt = found is not None and not found.is_surely_training
        if is_in_doubt and not (readings.used_gpu_lately or readings.sample.has_no_card):
            found = Position()
        now = Surroundings.of(readings.reading, readings.gpu.latest, readings.sample)
        return self.with_position(readings.age, found, now)

    def with_position(self, age: float, found: Position | None, now: Surroundings) -> "LoopWatch":
        """Add a position, which is None if the read failed."""
        if found is None or not found.loop:
            misses, is_refused = self.misses + 1, found is not None and found.is_refused
            has_left = found is not None and misses >= _MISSES_THAT_END_A_LOOP
            watch = LoopWatch() if has_left else self
            return watch._replace(misses=misses, is_refused=is_refused)
        watch = self if self._goes_on_with(found) else LoopWatch(began=age)
        positions = (*watch.positions, found)[-_MOST_POSITIONS:]
        slowdown = watch.slowdown
        slow_since = found.clock - slowdown.slow.seconds if slowdown.is_lasting else 0
        speed = speed_of(positions, slow_since)
        if not watch.doubts_last_read and watch._may_be_misread(found, speed):
            return watch._replace(doubts_last_read=True)
        is_at_a_step = not found.is_between_steps or (speed is not None and not speed.are_steps)
        if speed and speed.spans and speed.spans[-1].ended == found.clock:
            slowdown = slowdown.after(speed.spans[-1], now)
        return watch._with_loss(found)._replace(
            positions=positions,
            speed=speed,
            read_at=age,
            stepped_at=age if is_at_a_step else watch.stepped_at,
            misses=0,
            slowdown=slowdown,
            doubts_last_read=False,
        )

    def seconds_between_reads(self, jobs: int) -> float:
        """Return how long to wait for the next read, which is ever longer as the loop goes on."""
        if self.misses and not self.positions:  # The first half minute may be spent on imports.
            wanted: float = FIRST_READS_EVERY_S * 2 ** min(max(0, self.misses - 7), 8)
        else:
            wanted = max(FIRST_READS_EVERY_S, (self.read_at - self.began) / 2)
        doubts_the_speed = 0 < self.slowdown.slow_reads < READS_TO_BE_SURE
        doubts_the_loss = self.bad_loss is not None and not self._loss_stays_bad
        if doubts_the_speed or doubts_the_loss or self.doubts_last_read:
            wanted = min(wanted, IN_DOUBT_EVERY_S)
        # The fast first reads are skipped for a loop that has not advanced and may not be training.
        may_be_training = len(self.positions) < 2 or self.positions[-1].is_surely_training
        is_new = bool(self.positions) and len(self.positions) + self.misses < 4
        is_new = is_new and (may_be_training or self.has_moved_on)
        for_each = 1 if is_new else _SECONDS_FOR_EACH_JOB
        return max(min(wanted, SLOWEST_READS_EVERY_S), for_each * (jobs - 3))

    def progress_now(self, readings: Readings, assessment: Assessment) -> RunProgress | None:
        verdict = assessment.verdict
        has_paused = assessment.id == "no-step-lately" or readings.reading.stopped
        stands_still = has_paused or verdict is Verdict.STALLED
        is_moving = not stands_still and verdict is not Verdict.IDLE
        progress = self.progress(readings.age, is_moving, len(readings.sample.jobs))
        if progress and not is_moving and (stands_still or self.took_no_step):
            return replace(
                progress, steps_per_second=None, items_per_second=None, seconds_left=None
            )
        return progress

    def progress(self, age: float, is_moving: bool, jobs: int = 1) -> RunProgress | None:
        speed = self.speed
        if not self.positions or speed is None:
            return None
        last, left = self.positions[-1], speed.seconds_left()
        is_moving = is_moving and not self.took_no_step
        longest_s = _EXTRAPOLATED_INTERVALS * self.seconds_between_reads(jobs)
        since = min(age - self.stepped_at, longest_s) if is_moving else 0.0
        to_do = None if speed.total is None else max(0.0, speed.total - speed.done)
        rate = to_do / left if to_do and left else speed.per_second or 0
        done = speed.done + min(since * rate, float("inf") if to_do is None else to_do)
        steps = speed.per_second if speed.are_steps else None
        return RunProgress(
            step=round(done) if speed.are_steps else None,
            epoch=self._epoch(speed, done),
            epochs=last.epochs,
            share_done=self._share(speed, done),
            steps_per_second=steps,
            items_per_second=steps * last.batch_size if steps and last.batch_size else None,
            seconds_left=None if left is None else max(0.0, left - since),
            loss=self.loss,
            batch_size=last.batch_size,
        )

    @property
    def last_epoch(self) -> int | None:
        """Return the epoch that was last read, which is not an estimate."""
        return self.positions[-1].epoch if self.positions else None

    @property
    def took_no_step(self) -> bool:
        """Return whether the loop took no step between the last two reads."""
        return any(span.units == 0 for span in _spans(self)[-1:])

    @property
    def has_moved_on(self) -> bool:
        """Return whether the count of steps, or else of batches, differs in the last two reads."""
        counts = (p.batches_taken if p.step is None else p.step for p in self.positions[-3:])
        return len(set([count for count in counts if count is not None][-2:])) == 2

    @property
    def usual_steps_per_second(self) -> float | None:
        """Return the mean speed of the run, once that is worth comparing with another run's."""
        speed, spans = self.speed, _spans(self)
        seconds = sum(span.seconds for span in spans)
        if speed is None or not speed.are_steps or seconds < _SETTLED_S:
            return None
        return sum(span.units for span in spans) / seconds or None

    @property
    def epoch_s(self) -> float | None:
        """Return how long an epoch takes, once a few have passed."""
        epochs = sum(span.new_epochs for span in _spans(self))
        return sum(span.seconds for span in _spans(self)) / epochs if epochs >= 3 else None

    def conditions(self, name: str) -> Iterator[Statement]:
        yield from self.slowdown.conditions(name)
        if self._loss_stays_bad:
            yield Statement(
                "loss-not-finite",
                f"The loss of {name} is NaN or infinite",
                "It has not recovered, so the run is most likely learning nothing.",
                "Stop it, and go back to an earlier checkpoint with a lower learning rate.",
                cause="loss-not-finite",
            )

    @property
    def _loss_stays_bad(self) -> bool:
        if self.bad_loss is None or self.bad_loss.reads < READS_TO_BE_SURE:
            return False
        first, last = self.bad_loss.first, self.positions[-1]
        seconds, is_a_new_epoch = last.clock - first.clock, last.epoch != first.epoch
        if first.loss_is_a_sum and not is_a_new_epoch:
            return seconds >= _BAD_SUM_S
        steps = _BAD_LOSS_STEPS if last.step is None else last.step - (first.step or 0)
        # Mixed precision overflows for longest at first, until it has found its scale.
        needed_s = _BAD_LOSS_S if self.had_finite_loss else 2 * _BAD_LOSS_S
        return seconds >= needed_s and (is_a_new_epoch or steps >= _BAD_LOSS_STEPS)

    def _with_loss(self, found: Position) -> "LoopWatch":
        if found.loss_is_finite is None:
            return self
        if found.loss_is_finite:
            return self._replace(loss=found.loss, had_finite_loss=True, bad_loss=None)
        first, reads = self.bad_loss or (found, 0)
        return self._replace(loss=None, bad_loss=BadLoss(first, reads + 1))

    def _may_be_misread(self, found: Position, speed: Speed | None) -> bool:
        """Return whether the step is past the end, has gone back, or has jumped ahead.

        The job keeps running during a read, so the step's memory may hold another value by then.
        `speed` is what would follow from `found`.
        """
        if not self.positions or found.step is None or found.is_between_steps:
            return False
        if (found.steps and found.step > found.steps) or _steps_back(self.positions[-1], found):
            return True
        fastest = max((span.units / span.seconds for span in _spans(self)), default=None)
        if fastest is None or speed is None or not speed.spans:
            return False
        latest = speed.spans[-1]
        most = _LEAP_FACTOR * (fastest * latest.seconds + 1)
        return latest.ended == found.clock and latest.units > most

    def _goes_on_with(self, found: Position) -> bool:
        """Return whether this is still the same run. Rerunning a notebook cell starts a new one."""
        if not self.positions or self.positions[-1].loop != found.loop:
            return False
        last = self.positions[-1]
        went_back = (found.round, found.epoch or 0) < (last.round, last.epoch or 0)
        if found.counts_across_epochs and (found.round, found.epoch) == (last.round, last.epoch):
            went_back = found.step is not None and found.step < (last.step or 0)
        # The first steps had no speed to be checked against, so one of them may be the misread.
        went_back |= len(_spans(self)) < 2 and _steps_back(last, found)
        return not went_back and found.clock > last.clock

    def _epoch(self, speed: Speed, done: float) -> int | None:
        last = self.positions[-1]
        if last.epoch is None:
            return None
        length = speed.in_an_epoch if speed.are_steps else 1
        counted = int(done // length) - last.round * (last.epochs or 0) if length else 0
        epoch = max(last.epoch, counted) + 1
        return min(epoch, last.epochs) if last.epochs else epoch

    def _share(self, speed: Speed, done: float) -> float | None:
        last = self.positions[-1]
        if speed.total:
            return min(done / speed.total, _NEARLY_DONE_SHARE)
        if (
            last.epoch is None
            or not (last.epochs and last.rounds)
            or last.epochs * last.rounds < 10
        ):
            return None
        return min(
            (last.round + (last.epoch + 0.5) / last.epochs) / last.rounds, _NEARLY_DONE_SHARE
        )


def _steps_back(last: Position, found: Position) -> bool:
    """Return whether the step has fallen within one epoch."""
    if last.step is None or found.step is None or last.is_between_steps or found.is_between_steps:
        return False
    is_same_epoch = (found.round, found.epoch) == (last.round, last.epoch)
    return found.epoch is not None and is_same_epoch and found.step < last.step


def _spans(watch: LoopWatch) -> tuple[Span, ...]:
    return watch.speed.spans if watch.speed else ()
