"""A stall check reads from one short profile where a job is, and whether it moved."""

import math
from collections.abc import Callable

from gpumon.analysis.knowledge import Knowledge
from gpumon.analysis.live.activity.stall_watch import StallCheck
from gpumon.analysis.live.activity.standstill import SeenWait
from gpumon.analysis.live.readings import Readings
from gpumon.analysis.load import GpuLoad
from gpumon.analysis.stacks import Activity
from gpumon.analysis.why.breakdown import Breakdown, most_blamed
from gpumon.analysis.why.grading import grade_stacks
from gpumon.analysis.why.hangs.hang import find_hang
from gpumon.analysis.why.hangs.waits import Wait, is_in_a_loop
from gpumon.analysis.why.hangs.words import describe_hang
from gpumon.analysis.why.producers import find_producer
from gpumon.analysis.why.queue import GpuSide
from gpumon.analysis.why.shares import Shares
from gpumon.model.readings.profiles import Profile
from gpumon.model.results.usage import Hold
from gpumon.model.training.library import Phase, Role

_LOAD_OVER_S = 3
"""A check goes by the load of these last seconds, as earlier ones may still show the last step."""


def check_for_stall(
    profile: Profile, readings: Readings, has_trained: bool, knowledge: Callable[[], Knowledge]
) -> StallCheck | None:
    """Return where the job is and whether it moved, or None if nothing could be read."""
    breakdown, pace = Breakdown(profile, GpuSide(load=GpuLoad.NONE)), profile.pace
    if not breakdown.activities:
        return None
    wait = _seen_wait(profile, readings, has_trained, knowledge)
    if breakdown.share(Phase.PAUSED) >= Shares.MAIN and wait is None:
        return StallCheck(in_loop=False, is_in_a_debugger=True)
    is_away = breakdown.share(Phase.IMPORTING) >= Shares.MAIN and not (wait or pace.step)
    if not is_in_a_loop(breakdown) or is_away:
        runs_a_script = any(each.blamed for each in breakdown.activities)
        return StallCheck(in_loop=False, runs_a_script=runs_a_script, wait=wait)
    producer = find_producer(breakdown)
    line = producer.line if producer else None
    location = breakdown.locate(line or most_blamed(breakdown.activities))
    main_cause, _ = grade_stacks(breakdown)[0]
    in_one_call = producer is None and all(map(_may_be_compiling, breakdown.activities))
    changes_phase = len({each.phase for each in breakdown.activities}) > 1
    has_counters = pace.step is not None or pace.counts_from_zero
    # A trainer compiles its step in the first epoch. Later, one call is only a step.
    is_past_the_first_epoch = pace.counts_from_zero and bool(pace.epoch)
    is_compiling = any(Role.COMPILING in each.roles for each in breakdown.activities)
    return StallCheck(
        in_loop=True,
        waits_for_data=main_cause.cause.waits_for_storage,
        in_one_call=in_one_call and not is_past_the_first_epoch,
        counters=(pace.epoch, pace.step) if has_counters else None,
        fingerprints=() if is_compiling else breakdown.loop_thread.fingerprints,
        wait=wait,
        moved=bool(pace.moved) or (changes_phase and not in_one_call),
        place=location.in_words if location else None,
    )


def _seen_wait(
    profile: Profile, readings: Readings, has_trained: bool, knowledge: Callable[[], Knowledge]
) -> SeenWait | None:
    breakdown, pace = Breakdown(profile, _gpu_side(readings)), profile.pace
    hang = find_hang(breakdown, has_trained)
    if hang is None or math.isinf(hang.patience_s):
        return None
    # A sweep's script waits for the run that it started, which is a job with its own alert.
    other_jobs = (each for each in readings.sample.jobs if each.job.id != readings.reading.job.id)
    waiters = (hang.culprit, *hang.others)
    if {each.thread.pid for each in waiters} <= {pid for job in other_jobs for pid in job.pids}:
        return None
    finding, where = describe_hang(hang, breakdown, knowledge())
    waits = {each.waiting.wait for each in waiters}
    return SeenWait(
        (hang.spot, pace.epoch, pace.step),
        finding,
        where,
        hang.patience_s,
        is_compiling=Wait.COMPILE in waits and hang.patience_s > 0,
        written_mib=readings.reading.written_mib if hang.may_be_downloading else None,
        may_recur=is_in_a_loop(breakdown) and not waits & {Wait.COMPILE, Wait.PROMPT},
    )


def _gpu_side(readings: Readings) -> GpuSide:
    use = readings.gpu.use
    if use.hold is not Hold.HELD:
        return GpuSide(None if use.hold is Hold.UNKNOWN else False)
    own = readings.window.last(_LOAD_OVER_S).own_percent
    card, cards = readings.gpu.latest.card, len(use.held)
    return GpuSide(True, own, sharers=use.sharers, card=card, cards=cards)


def _may_be_compiling(activity: Activity) -> bool:
    in_a_graph = activity.phase is Phase.STEP and Role.RUNS_A_GRAPH in activity.roles
    return in_a_graph or Role.COMPILING in activity.roles
