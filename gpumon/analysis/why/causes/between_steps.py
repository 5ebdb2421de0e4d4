"""These causes are work that holds up the next step, although it does not make the next batch."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import dropwhile, takewhile

from gpumon.analysis.load import Disk
from gpumon.analysis.stacks import Activity, calls_a_step, roles_of
from gpumon.analysis.why.breakdown import Breakdown
from gpumon.analysis.why.cause import Cause, Observation, whole_phase
from gpumon.model import units
from gpumon.model.readings.profiles import Frame
from gpumon.model.training.library import Phase, Role

_RAN_ONCE = "It ran only once, as at the end of an epoch."


def _saving(breakdown: Breakdown) -> Iterator[Observation]:
    written = breakdown.profile.written_mib_s or 0
    rate = f"It writes {units.memory(written)} a second." if written >= Disk.QUIET else None
    recurs = breakdown.recurs(Phase.SAVING)
    once = None if recurs else "Only one save was seen, so it may be a rare one."
    seen = whole_phase(CHECKPOINTING, Phase.SAVING, breakdown)
    yield replace(seen, evidence=(rate, once), is_exact=False, is_certain=recurs)


CHECKPOINTING = Cause(
    id="checkpointing",
    headline="{waits} for saving {share} of the time",
    rule=_saving,
)


def _callbacks(breakdown: Breakdown) -> Iterator[Observation]:
    recurs = breakdown.recurs(Phase.CALLBACK)
    seen = whole_phase(SLOW_CALLBACK, Phase.CALLBACK, breakdown)
    yield replace(seen, evidence=() if recurs else (_RAN_ONCE,), is_certain=recurs)


SLOW_CALLBACK = Cause(
    id="slow-callback",
    headline="{waits} for a callback {share} of the time",
    rule=_callbacks,
    is_lasting=True,
)


def _other_work(breakdown: Breakdown) -> Iterator[Observation]:
    activities = breakdown.of(Phase.BETWEEN_STEPS)
    seen = whole_phase(WORK_BETWEEN_STEPS, Phase.BETWEEN_STEPS, breakdown)
    if breakdown.gpu.was_busy or _follows_an_inner_loop(seen.line, breakdown):
        is_certain = breakdown.comes_and_goes(Phase.BETWEEN_STEPS)
    else:
        # A plain loop's steps can be too short to be seen, so only a counter speaks against it.
        in_a_trainer = any(Role.TRAINING_LOOP in activity.roles for activity in activities)
        may_be_rare = in_a_trainer or breakdown.profile.pace.moved is False
        is_certain = breakdown.recurs(Phase.BETWEEN_STEPS) or not may_be_rare
    is_exact = not any(
        activity.blamed == seen.line and _only_calls_a_trainer(activity) for activity in activities
    )
    evidence = () if is_certain else (_RAN_ONCE,)
    yield replace(seen, evidence=evidence, is_exact=is_exact, is_certain=is_certain)


def _follows_an_inner_loop(line: Frame | None, breakdown: Breakdown) -> bool:
    """Return whether the line is in the loop over the epochs, after the loop over the steps."""
    source = breakdown.source_of(line)
    if source is None:
        return False
    above = (each.text for each in source.inner_loop[1:] if each.number < source.line.number)
    return any(map(calls_a_step, dropwhile(lambda text: not text.startswith("for "), above)))


def _only_calls_a_trainer(activity: Activity) -> bool:
    called = takewhile(lambda frame: not frame.is_users, activity.frames)
    return any(Role.TRAINING_LOOP in roles_of(frame) for frame in called)


WORK_BETWEEN_STEPS = Cause(
    id="work-between-steps",
    headline="{waits} for work between steps {share} of the time",
    rule=_other_work,
    is_lasting=True,
)


def _clearing(breakdown: Breakdown) -> Iterator[Observation]:
    yield whole_phase(CACHE_CLEARING, Phase.CLEARING, breakdown)


CACHE_CLEARING = Cause(
    id="cache-clearing",
    headline="{waits} for caches to be cleared {share} of the time",
    rule=_clearing,
    is_lasting=True,
)
