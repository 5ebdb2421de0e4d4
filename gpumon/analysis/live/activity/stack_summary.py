"""This module sums up the kind of work that one read of a job's stacks shows."""

from enum import IntEnum, auto
from typing import NamedTuple

from gpumon.analysis.stacks.classifier import RUNS_THE_MODEL, Activity, classify
from gpumon.analysis.stacks.frames import framework_of
from gpumon.model.readings.jobs import FrameworkName
from gpumon.model.readings.stacks import StackRead
from gpumon.model.training.library import Phase, Role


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
