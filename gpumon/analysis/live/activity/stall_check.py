"""A stall check reads from one short profile where a job is, and whether it moved."""

from gpumon.analysis.live.activity.stall_watch import StallCheck
from gpumon.analysis.load import GpuLoad
from gpumon.analysis.stacks import Activity
from gpumon.analysis.why.breakdown import Breakdown, most_blamed
from gpumon.analysis.why.grading import grade_stacks
from gpumon.analysis.why.producers import find_producer
from gpumon.analysis.why.queue import GpuSide
from gpumon.analysis.why.shares import Shares
from gpumon.model.readings.profiles import Profile
from gpumon.model.training.library import Phase, Role


def check_for_stall(profile: Profile) -> StallCheck | None:
    """Return where the job is and whether it moved, or None if nothing could be read."""
    breakdown, pace = Breakdown(profile, GpuSide(load=GpuLoad.NONE)), profile.pace
    if not breakdown.activities:
        return None
    if not breakdown.shows_steps or breakdown.share(Phase.PAUSED, Phase.IMPORTING) >= Shares.MAIN:
        return StallCheck(in_loop=False)
    producer = find_producer(breakdown)
    line = producer.line if producer else None
    location = breakdown.locate(line or most_blamed(breakdown.activities))
    main_cause, _ = grade_stacks(breakdown)[0]
    in_one_call = producer is None and all(map(_may_be_compiling, breakdown.activities))
    changes_phase = len({each.phase for each in breakdown.activities}) > 1
    has_counters = pace.step is not None or pace.counts_from_zero
    # A trainer compiles its step in the first epoch. Later, one call is only a step.
    is_past_the_first_epoch = pace.counts_from_zero and bool(pace.epoch)
    return StallCheck(
        in_loop=True,
        waits_for_data=main_cause.cause.waits_for_storage,
        in_one_call=in_one_call and not is_past_the_first_epoch,
        counters=(pace.epoch, pace.step) if has_counters else None,
        moved=bool(pace.moved) or (changes_phase and not in_one_call),
        place=location.in_words if location else None,
    )


def _may_be_compiling(activity: Activity) -> bool:
    in_a_graph = activity.phase is Phase.STEP and Role.RUNS_A_GRAPH in activity.roles
    return in_a_graph or Role.COMPILING in activity.roles
