"""This module tracks a training loop. It keeps what was read apart from what is estimated."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from gpumon.analysis.live.progress.counter import Mark
from gpumon.analysis.live.progress.course import Course, fit_of
from gpumon.analysis.live.progress.load_watch import LoadWatch
from gpumon.analysis.live.progress.loss_watch import LossWatch
from gpumon.analysis.live.progress.slowdown import Slowdown, Surroundings
from gpumon.analysis.live.readings import Readings
from gpumon.model.readings.progress import Position
from gpumon.model.results.progress import RunProgress, SeenProgress, Throughput
from gpumon.model.results.verdicts import Assessment, Statement, Verdict

FIRST_READS_EVERY_S = 4
"""A new loop is read this often. At 12 to 26 ms a read, that is half a percent of a core."""
CHECKS_EVERY_S = 3
"""A speed in doubt is read this often, so that four reads fit well into 20 s."""
IN_DOUBT_EVERY_S = 2 * FIRST_READS_EVERY_S
"""A loop is read this often while samples come each second, or its loss or next step is in doubt.

That leaves time to check a change in speed within 20 s, even if it shows in no load.
"""
SLOWEST_READS_EVERY_S = 60
"""A healthy job is read at least this often. It trades CPU time against delay (heuristic)."""
_SECONDS_FOR_EACH_JOB = 20
"""With many jobs, established loops take turns, with one read in this time among them all."""
_MOST_CHECKS, _SECONDS_FOR_A_CHECK = 30, 30
"""A job may have this many quick reads in a row, and earns another in this time (heuristic)."""
_LONGEST_CHECKED_STEP_S = 12
"""Quick reads would add little where a step or a validation takes longer (heuristic)."""
_POSITIONS_KEPT = 4
"""This many positions tell a new loop from an established one."""
_MISSES_THAT_END_A_LOOP = 2
"""A loop has ended after this many reads without it, as one stack can be truncated."""
_FOUND_AGAIN_WITHIN_S = SLOWEST_READS_EVERY_S + 2 * IN_DOUBT_EVERY_S
"""A loop that is read again this soon after its last read had not ended after all."""
_EXTRAPOLATED_INTERVALS = 2.5
"""The share is extrapolated for this many intervals, which covers one failed read."""
_LEAP_FACTOR = 2.5
"""A step that implies this many times the known speed is read again (heuristic)."""
_SHARE_HELD = 0.01
"""The share does not fall by less than this, so that a bar does not tremble at each read."""


class LoopWatch(NamedTuple):
    """This follows one training loop. Times are the job's age in seconds."""

    positions: tuple[Position, ...] = ()
    began: float = 0.0
    read_at: float = 0.0
    misses: int = 0
    is_refused: bool = False
    doubted: Position | None = None
    """This read counts only if the next bears it out. That one is trusted, as misreads are rare."""
    course: Course = Course()
    load: LoadWatch = LoadWatch()
    slowdown: Slowdown = Slowdown()
    loss: LossWatch = LossWatch()
    seen: SeenProgress | None = None
    """This and `throughput` outlive the loop, until another training loop replaces them."""
    throughput: Throughput | None = None
    was_surely_training: bool = False
    """Those two come from a loop that surely trained."""
    moved_s: float = 0.0
    """The job is taken to have run on for this long since the last read."""
    shown: RunProgress | None = None
    """This is the estimate at the latest sample."""
    was_standing: bool = False
    checks_wanted: int = 0
    checks_left: float = _MOST_CHECKS
    ends_in_s: float | None = None
    """At the last read, the run had this long to go."""
    lost: "LoopWatch | None" = None
    """This loop has just gone out of sight, which may be the fault of the reads."""

    def with_sample(self, readings: Readings, assessment: Assessment) -> "LoopWatch":
        """Add a sample. The assessment is that of the sample before."""
        if not self.positions:
            return self
        seconds, is_standing = readings.seconds, _is_standing(readings, assessment)
        validates = self.course.expects_validation(self.moved_s + seconds, seconds)
        load = self.load.after(readings, validates)
        has_a_sign = load.has_changed or (self.was_standing and not is_standing)
        watch = self._replace(
            load=load,
            was_standing=is_standing,
            checks_wanted=2 if has_a_sign else self.checks_wanted,
            checks_left=min(self.checks_left + seconds / _SECONDS_FOR_A_CHECK, _MOST_CHECKS),
        )
        is_halted = is_standing or self.course.leading.is_overdue or watch.is_checking
        moved_s = self.moved_s
        if not is_halted and assessment.verdict is not Verdict.IDLE:
            every_s = max(SLOWEST_READS_EVERY_S, _SECONDS_FOR_EACH_JOB * len(readings.sample.jobs))
            moved_s = min(moved_s + seconds, _EXTRAPOLATED_INTERVALS * every_s)
        return watch._replace(moved_s=moved_s, shown=self.estimate(moved_s))

    def with_read(self, readings: Readings, found: Position | None) -> "LoopWatch":
        """Add a read. Until the GPU is used, ignore a loop that may only be loading files."""
        is_in_doubt = found is not None and not found.is_surely_training
        if is_in_doubt and not (readings.used_gpu_lately or readings.sample.has_no_card):
            found = Position()
        now = Surroundings.of(readings.reading, readings.gpu.latest, readings.sample)
        return self.with_position(readings.age, found, now, readings.sample.time)

    def with_position(
        self, age: float, found: Position | None, now: Surroundings, time: float = 0.0
    ) -> "LoopWatch":
        """Add a position, which is None if the read failed. `time` is by the wall clock."""
        watch = self._replace(
            checks_wanted=max(0, self.checks_wanted - 1),
            checks_left=self.checks_left - self.is_checking,
        )
        if found is None and self.positions and age - self.read_at < SLOWEST_READS_EVERY_S:
            return watch  # The last good read is still fresh.
        if found is None or not found.loop:
            misses, is_refused = self.misses + 1, found is not None and found.is_refused
            if found is not None and misses >= _MISSES_THAT_END_A_LOOP:
                watch = self.ended()._replace(lost=self if self.positions else self.lost)
            return watch._replace(misses=misses, is_refused=is_refused)
        if self.lost and self.lost._is_found_again(age, found):
            return self.lost._replace(doubted=None).with_position(age, found, now, time)
        last = self.positions[-1] if self.positions else None
        is_same_loop = last is not None and last.loop == found.loop and found.clock > last.clock
        if last and not self.doubted and (not is_same_loop or self._may_be_misread(found)):
            return watch._replace(doubted=found)
        if not is_same_loop or self._starts_over(found):
            watch = self.ended()._replace(began=age)
        elif self.doubted and self._is_borne_out(self.doubted, found):
            watch = watch._with_trusted(self.doubted, now, time)
        return watch._with_trusted(found, now, time)._replace(read_at=age)

    def ended(self) -> "LoopWatch":
        """Drop the loop and all estimates of it. What was seen of it stays."""
        return LoopWatch(
            seen=self.seen, throughput=self.throughput, was_surely_training=self.was_surely_training
        )

    def _with_trusted(self, found: Position, now: Surroundings, time: float) -> "LoopWatch":
        course, loss = self.course.after(Mark(found, self.load.waits)), self.loss.after(found)
        steps, slowdown = course.steps, self.slowdown
        is_new_fit = bool(self.positions) and len(course.marks) == 1 and not steps.speed.step_s
        if is_new_fit:  # A trial may well be slower than the one before.
            slowdown = Slowdown()
        if steps.span and not (steps.span.paused_s or self.course.steps.stands_still):
            slowdown = slowdown.after(steps.span, now)
        estimate = course.estimate(0)
        watch = self._replace(
            positions=(*self.positions, found)[-_POSITIONS_KEPT:],
            misses=0,
            doubted=None,
            course=course,
            slowdown=slowdown,
            loss=loss,
            moved_s=0.0,
            checks_wanted=max(self.checks_wanted, is_new_fit and steps.is_counted(found)),
            ends_in_s=estimate.seconds_left if estimate else None,
        )
        if self.was_surely_training and not found.is_surely_training:  # It may be a final test.
            return watch
        return watch._replace(
            seen=course.seen(time, loss.value) or self.seen,
            throughput=course.throughput or self.throughput,
            was_surely_training=found.is_surely_training,
        )

    @property
    def is_checking(self) -> bool:
        """Return whether the speed is in doubt, so that the next reads come in quick succession."""
        if not self.positions or self.checks_left < 1:
            return False
        if self.checks_wanted or self.doubted or self.misses == 1:
            return True
        counter = self.course.leading
        if counter.speed.step_s > _LONGEST_CHECKED_STEP_S or self.misses:
            return False
        if counter.stands_still or counter.left_for_s > _LONGEST_CHECKED_STEP_S:
            return False
        return bool(counter.speed.held_back) or counter.is_overdue or counter.is_due_back

    def seconds_between_reads(self, jobs: int, is_watched: bool = False) -> float:
        """Return how long to wait for the next read, which is ever longer as the loop goes on."""
        if self.is_checking:
            return max(CHECKS_EVERY_S, jobs)  # All jobs share one read a second.
        counter, left_s = self.course.leading, self.ends_in_s
        if self.misses and not self.positions:  # The first half minute may be spent on imports.
            wanted: float = FIRST_READS_EVERY_S * 2 ** min(max(0, self.misses - 7), 8)
        else:
            wanted = min((self.read_at - self.began) / 2, counter.speed.since_change_s)
            wanted = min(wanted, max(IN_DOUBT_EVERY_S, self.course.early_round_s / 2))
        if left_s is not None and self.has_moved_on:  # The last read should be close to the end.
            wanted = min(wanted, left_s - CHECKS_EVERY_S)
        is_resting = self.load.rested_s or self.load.was_stopped  # Its load will show it go on.
        is_held_up = counter.left is not None and bool(counter.speed.held_back)
        is_watched = is_watched and (
            self.has_moved_on or (self.was_surely_training and not self.misses)
        )
        awaits_steps = counter.stands_still or counter.is_due_back or is_held_up
        if self.loss.is_in_doubt or ((is_watched or awaits_steps) and not is_resting):
            wanted = min(wanted, IN_DOUBT_EVERY_S)
        # The fast first reads are skipped for a loop that has not advanced and may not be training.
        may_be_training = len(self.positions) < 2 or self.positions[-1].is_surely_training
        is_new = bool(self.positions) and len(self.positions) + self.misses < _POSITIONS_KEPT
        is_new = is_new and (may_be_training or self.has_moved_on)
        for_each = 1 if is_new else _SECONDS_FOR_EACH_JOB
        wanted = min(max(wanted, FIRST_READS_EVERY_S), SLOWEST_READS_EVERY_S)
        return max(wanted, for_each * (jobs - 3))

    def progress_now(self, readings: Readings, assessment: Assessment) -> RunProgress | None:
        """Return the estimate. A job that stands still is where it was seen, with no speed."""
        shown, counter = self.shown, self.course.leading
        is_idle = assessment.verdict is Verdict.IDLE and not self.has_moved_on
        if shown and (counter.stands_still or is_idle or _is_standing(readings, assessment)):
            seen = self.course.seen(0, None)
            is_seen = seen is not None and None not in (seen.share_done, shown.share_done)
            share = seen.share_done if seen and is_seen else shown.share_done
            return replace(shown.without_speed, share_done=share)
        return shown

    def estimate(self, moved_s: float = 0.0) -> RunProgress | None:
        """Estimate the progress. The step and the epoch are as last read."""
        estimate, shown = self.course.estimate(moved_s), self.shown or RunProgress()
        if estimate is None:
            return None
        step, share = estimate.step, estimate.share_done
        if shown.step is not None:  # An epoch of unknown length may turn out to be shorter.
            step = max(step or 0, shown.step)
        if share is not None and share < (shown.share_done or 0) < share + _SHARE_HELD:
            share = shown.share_done
        return replace(estimate, step=step, share_done=share, loss=self.loss.value)

    @property
    def last_epoch(self) -> int | None:
        """Return the epoch that was last read, which is not an estimate."""
        return self.positions[-1].epoch if self.positions else None

    @property
    def has_moved_on(self) -> bool:
        """Return whether the counters differ in the last two reads that showed any."""
        counted = [p for p in self.positions[-3:] if (p.epoch, p.step) != (None, None)]
        counted = [p for p in counted if p.step is not None] or counted
        return len({(fit_of(p), p.epoch, p.step) for p in counted[-2:]}) == 2

    @property
    def epoch_s(self) -> float | None:
        """Return how long an epoch takes, once a few have passed."""
        epochs = self.course.epochs.speed
        return epochs.mean_unit_s if epochs.whole.units >= 3 else None

    def conditions(self, name: str) -> Iterator[Statement]:
        yield from self.slowdown.conditions(name)
        yield from self.loss.conditions(name)

    def _may_be_misread(self, found: Position) -> bool:
        """Return whether the step is past the end, has gone back, or has jumped ahead.

        The job keeps running during a read, so the step's memory may hold another value by then.
        """
        steps = self.course.steps
        if self._starts_over(found):
            return True
        if found.step is None or found.is_between_steps or steps.last is None:
            return False
        last = steps.last.position
        if fit_of(found) != fit_of(last):
            return False
        if (found.steps and found.step > found.steps) or _steps_back(last, found):
            return True
        paces = (steps.speed.step_s, *(s.seconds / s.units for s in steps.speed.held_back))
        leap = steps.count_in(found) - steps.count_in(last) - _LEAP_FACTOR
        is_comparable = bool(found.steps) or found.epoch == last.epoch or not steps.length
        return is_comparable and leap * min(paces) > _LEAP_FACTOR * (found.clock - last.clock)

    def _is_found_again(self, age: float, found: Position) -> bool:
        is_the_same = found.loop == self.positions[-1].loop and not self._starts_over(found)
        return is_the_same and age - self.read_at <= _FOUND_AGAIN_WITHIN_S

    def _is_borne_out(self, doubted: Position, found: Position) -> bool:
        """Return whether the doubted step lies between the last trusted one and this."""
        reads = (self.positions[-1], doubted, found)
        places = [(*fit_of(each), each.epoch or 0, each.step or 0) for each in reads]
        is_in_order = places == sorted(places) and reads[0].clock < doubted.clock < found.clock
        return is_in_order and (doubted.loop, doubted.epoch) == (found.loop, found.epoch)

    def _starts_over(self, found: Position) -> bool:
        """Return whether the counters have gone back, as when a notebook's cell is run again."""
        if found.round != self.positions[-1].round:
            return found.round < self.positions[-1].round
        if not self.course.marks or (found.step is None and found.epoch is None):
            return False
        last = self.course.marks[-1].position
        if fit_of(found) != fit_of(last):
            return fit_of(found) < fit_of(last)
        if None not in (found.epoch, last.epoch) and found.epoch != last.epoch:
            return (found.epoch or 0) < (last.epoch or 0)
        # A later epoch may hold a second loop. In the first, the run has most likely begun anew.
        return (found.counts_across_epochs or not found.epoch) and _steps_back(last, found)


def _is_standing(readings: Readings, assessment: Assessment) -> bool:
    has_paused = assessment.id == "no-step-lately" or readings.reading.stopped
    return has_paused or assessment.verdict is Verdict.STALLED


def _steps_back(last: Position, found: Position) -> bool:
    """Return whether the step has fallen within one epoch."""
    if last.step is None or found.step is None or last.is_between_steps or found.is_between_steps:
        return False
    is_same_count = found.counts_across_epochs or (
        found.epoch is not None and found.epoch == last.epoch
    )
    return is_same_count and found.step < last.step
