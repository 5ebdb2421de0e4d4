"""This module collects signs of training from a job's samples and stacks."""

from enum import IntEnum, auto
from typing import NamedTuple

from gpumon.analysis.live.activity.stall_watch import StallWatch
from gpumon.analysis.live.readings import LAPSES_AFTER_S, Readings
from gpumon.analysis.live.window import HARD_AT_WORK, OWN_PERCENT
from gpumon.analysis.load import Cores, GpuLoad
from gpumon.analysis.stacks import RUNS_THE_MODEL, Activity, classify, framework_of
from gpumon.model.readings.jobs import FrameworkName
from gpumon.model.readings.profiles import StackRead
from gpumon.model.results.usage import Hold
from gpumon.model.training.library import Phase, Role

LONGEST_FETCH_S = 180
"""A loader that runs this soon after a step counts as part of the training (heuristic)."""
_READS_TO_BE_SURE = 3
"""This many stack reads must agree, as about one in nine returns a truncated stack."""
_READS_KEPT = 2 * _READS_TO_BE_SURE
"""Twice as many are kept, so that a majority of them is still enough to be sure."""
_FAILURES_THAT_MEAN_UNREADABLE = 8
"""After this many failed reads in a row, stacks count as unreadable. One in three may fail."""
_STEADY_SECONDS_A_MINUTE = 6
"""This much GPU work in a minute is a sign of training. One slow sample is not enough."""
_CHANGE_OF_PACE_FACTOR = 2
"""The stacks are read again once the CPU load has changed by this factor (heuristic)."""


class Work(IntEnum):
    """These are the kinds of work, with the strongest sign of training first."""

    WAITING_FOR_INPUT = auto()
    """A training loop is waiting for its next batch."""
    TRAINING = auto()
    FETCHING = auto()
    """A data loader is running. A hand-written training loop has no frame of its own to show."""
    PREPARING = auto()
    """The framework is importing, tracing or building."""
    OTHER_WORK = auto()

    @property
    def is_in_a_step(self) -> bool:
        return self <= Work.TRAINING


class StackSummary(NamedTuple):
    work: Work
    framework: FrameworkName | None = None
    """The job trains with this framework. Keras loads every framework that it finds."""
    unknown_library: str | None = None


def summarise(read: StackRead, busy_with_only_jax: bool = False) -> StackSummary | None:
    """Return the most telling work among the threads, or None if the read failed."""
    activities = [classify(thread) for thread in read.threads if thread.frames]
    if not activities:
        return None
    work = min(map(_work_in, activities))
    if work is Work.OTHER_WORK:
        # A jitted function is called from C++, so it leaves no frame. What shows is Python
        # asleep on the user's own line while the process works.
        is_asleep = all(each.active is False for each in activities)
        if busy_with_only_jax and is_asleep and any(a.frames[0].is_users for a in activities):
            return StackSummary(Work.TRAINING)
        unknown = (each.unknown_package for each in activities if each.phase is Phase.UNKNOWN)
        return StackSummary(work, unknown_library=next(unknown, None))
    training = (
        frame for each in activities if _work_in(each).is_in_a_step for frame in each.frames
    )
    return StackSummary(work, next(filter(None, map(framework_of, training)), None))


def _work_in(activity: Activity) -> Work:
    phase, frames = activity.phase, activity.frames
    if not activity.is_in_a_framework:
        return Work.OTHER_WORK
    if phase in (Phase.IMPORTING, Phase.TRACING, Phase.BUILDING):
        return Work.PREPARING
    if activity.roles & {Role.TRAINING_LOOP, Role.PREDICTING}:
        return Work.WAITING_FOR_INPUT if phase is Phase.FETCH else Work.TRAINING
    if phase is Phase.FETCH:
        return Work.FETCHING
    waits_for_a_jitted_step = phase is Phase.SYNC and framework_of(frames[0]) is FrameworkName.JAX
    if phase in (*RUNS_THE_MODEL, Phase.OVERHEAD, Phase.DEBUGGING) or waits_for_a_jitted_step:
        return Work.TRAINING
    return Work.PREPARING


class Signs(NamedTuple):
    """These are the job's ages at the first and the latest of consecutive signs of training."""

    first: float
    latest: float


class Evidence(NamedTuple):
    signs: Signs | None = None
    rests_on_stacks: bool = False
    """The latest sign came from the stacks, and the samples alone would not have shown it."""
    has_trained: bool = False
    """At some time there has been a run of more than one sign."""
    stepped_at: float | None = None
    summaries: tuple[StackSummary, ...] = ()
    """These sum up the last few reads of the stacks."""
    reads_without_training: int = 0
    failed_reads: int = 0
    is_refused: bool = False
    framework: FrameworkName | None = None
    cores_when_seen: float = 0.0
    """This was the CPU load when the stacks last showed training."""

    @property
    def span(self) -> float:
        """Return the seconds from the first sign to the latest, so one sign alone counts as 0."""
        return self.signs.latest - self.signs.first if self.signs else 0.0

    @property
    def shows_waiting_for_input(self) -> bool:
        waits = sum(each.work is Work.WAITING_FOR_INPUT for each in self.summaries)
        return waits > max(len(self.summaries) / 2, 1)

    def shows_only(self, *kinds: Work) -> bool:
        are_enough = len(self.summaries) >= _READS_TO_BE_SURE
        return are_enough and all(each.work in kinds for each in self.summaries)

    def stacks_unreadable(self, readings: Readings) -> bool:
        """Return whether the stacks cannot or may not be read, or have no known framework."""
        if not readings.may_read_stacks or not readings.reading.job.frameworks:
            return True
        return self.is_refused or self.failed_reads >= _FAILURES_THAT_MEAN_UNREADABLE

    def is_outdated(self, readings: Readings) -> bool:
        """Return whether the CPU load has changed so much that the stacks may now differ."""
        slower, faster = sorted([self.cores_when_seen, readings.lately.cores or 0])
        return self.rests_on_stacks and faster > slower * _CHANGE_OF_PACE_FACTOR

    def after(self, readings: Readings, stall: StallWatch, verdict_alerts: bool) -> "Evidence":
        """Add the latest sample's sign of training, or drop signs that have become too old."""
        evidence, age = self, readings.age
        is_stepping_slowly = stall.is_stepping_slowly(age)
        if readings.is_quiet and not is_stepping_slowly:  # What it does next may be something else.
            evidence = self.started_over() if self.rests_on_stacks else self
            evidence = evidence._replace(summaries=(), reads_without_training=0)
        if readings.gives_gpu_work:
            evidence = evidence._replace(stepped_at=age)
        if stall.compiles_its_step(readings):
            return evidence.started_over()
        stacks_unreadable = self.stacks_unreadable(readings)
        if is_stepping_slowly or _is_a_sign(readings, stacks_unreadable):
            return evidence._with_sign(age, rests_on_stacks=False)
        # Compiling and preparing data also touch the GPU now and then.
        is_outside_a_loop = evidence.shows_only(Work.OTHER_WORK, Work.PREPARING)
        if readings.gpu.latest.surely_active and not is_outside_a_loop:
            return evidence._with_sign(age, rests_on_stacks=not stacks_unreadable)
        # Stacks that led to an alert are not read again, so a lack of new signs means nothing.
        if verdict_alerts and self.rests_on_stacks and not self.is_outdated(readings):
            return evidence
        has_lapsed = evidence.signs and age - evidence.signs.latest > LAPSES_AFTER_S
        return evidence._replace(signs=None) if has_lapsed else evidence

    def with_stacks(self, readings: Readings, stacks: StackRead) -> "Evidence":
        age, reading = readings.age, readings.reading
        has_only_jax = [each.name for each in reading.job.frameworks] == [FrameworkName.JAX]
        # With a whole core busy, a Python that is asleep is not merely resting between tasks.
        summary = summarise(stacks, has_only_jax and (reading.cpu_cores or 0) >= Cores.WHOLE)
        if summary is None:
            return self.with_failed_read(stacks.refused)
        stepped_at = age if summary.work.is_in_a_step else self.stepped_at
        stepped_lately = stepped_at is not None and age - stepped_at <= LONGEST_FETCH_S
        if summary.work is Work.FETCHING and stepped_lately:
            summary = StackSummary(Work.WAITING_FOR_INPUT)
        evidence = self._replace(
            stepped_at=stepped_at,
            summaries=(*self.summaries, summary)[-_READS_KEPT:],
            reads_without_training=self.reads_without_training + 1,
            failed_reads=0,
            framework=summary.framework or self.framework,
        )
        if not summary.work.is_in_a_step:
            return evidence
        cores = readings.now.cores or 0
        evidence = evidence._replace(reads_without_training=0, cores_when_seen=cores)
        return evidence._with_sign(age, rests_on_stacks=True)

    def with_failed_read(self, is_refused: bool) -> "Evidence":
        return self._replace(
            reads_without_training=self.reads_without_training + 1,
            failed_reads=self.failed_reads + 1,
            is_refused=is_refused,
        )

    def started_over(self) -> "Evidence":
        return self._replace(signs=None, stepped_at=None)

    def _with_sign(self, age: float, rests_on_stacks: bool) -> "Evidence":
        signs = Signs(self.signs.first if self.signs else age, age)
        has_trained = self.has_trained or signs.first < age
        return self._replace(signs=signs, rests_on_stacks=rests_on_stacks, has_trained=has_trained)


def _is_a_sign(readings: Readings, stacks_unreadable: bool) -> bool:
    """Return whether the latest sample is a sign of training, whatever the stacks show."""
    use, reading = readings.gpu.latest, readings.reading
    computes_in_xla = use.hold is not Hold.HELD and (reading.xla_cores or 0) >= Cores.ACTIVE
    is_known_to_train = reading.job.known_to_train and bool(readings.row[HARD_AT_WORK])
    loads_the_gpu = stacks_unreadable and (use.load_percent or 0) >= GpuLoad.NOISE
    if computes_in_xla or is_known_to_train or loads_the_gpu:
        return True
    with_work = readings.window.last(60).where(OWN_PERCENT)
    return use.surely_active and with_work.seconds >= _STEADY_SECONDS_A_MINUTE
