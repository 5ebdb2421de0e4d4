"""This module says how long healthy work can stay at the place where a thread waits."""

import math
from collections.abc import Sequence

from gpumon.analysis.load import Cores, Disk, GpuLoad
from gpumon.analysis.stacks import Activity
from gpumon.analysis.why.breakdown import Breakdown
from gpumon.analysis.why.hangs.waits import (
    WAITS_FOR_HELPERS,
    Wait,
    Waiting,
)
from gpumon.model.readings.profiles import ThreadTrace
from gpumon.model.training.library import Phase, Role

_LONGEST_CALL_S = 900
"""One call that computes or saves may take this long, as a score or an upload can (heuristic)."""
_LONGEST_COMPILE_S = 1800
"""A busy compiler gets this long, as large models are reported to need 20 minutes (heuristic)."""
_LONGEST_TRANSFER_S = 1800
"""A wait on the network gets this long while the machine has traffic, which may be another's."""
_SPINNING_CORES = 1.5
"""A wait for the GPU spins one core. A process that uses more than this is computing."""
STEPS_MISSED = 4
"""A standstill as long as this many of the job's steps is no slow batch (heuristic)."""


def patience_s(
    breakdown: Breakdown,
    thread: ThreadTrace,
    activity: Activity,
    waiting: Waiting,
    helpers: Sequence[ThreadTrace],
) -> float:
    """Return the seconds for which the wait may be healthy, or 0 if any long one is a hang."""
    if _may_transfer(breakdown, waiting, [thread, *helpers]):
        return _LONGEST_TRANSFER_S
    gpu, wait, cores = breakdown.gpu, waiting.wait, (breakdown.process(thread.pid).cores or 0)
    is_loaded = (gpu.load or 0) >= GpuLoad.NOISE
    if wait is Wait.COMPILE:
        is_busy = is_loaded or (breakdown.profile.cores or 0) >= Cores.ACTIVE
        return _LONGEST_COMPILE_S if is_busy else 0
    known_ranks = max(len(breakdown.rank_threads), breakdown.profile.ranks_started or 0)
    has_unseen_ranks = known_ranks < (breakdown.profile.ranks or 0)
    if wait is Wait.COLLECTIVE and has_unseen_ranks and waiting.variant != "start":
        return _LONGEST_CALL_S  # One of those may be validating or saving.
    if wait in (Wait.GPU, Wait.COLLECTIVE) and is_loaded:
        return _longest_kernel_s(breakdown, activity) if wait is Wait.GPU else 0
    if wait in (Wait.GPU, Wait.COLLECTIVE):
        computes = cores >= (_SPINNING_CORES if gpu.on_gpu else Cores.AT_WORK)
        return _LONGEST_CALL_S if computes and not thread.polls else 0
    if wait in (Wait.UNKNOWN, Wait.LOADER):
        computes = (breakdown.profile.cores or 0) >= Cores.AT_WORK and not breakdown.rank_threads
        spins = any(each.polls for each in breakdown.profile.threads)
        in_another_library = is_loaded and activity.phase is Phase.UNKNOWN
        is_at_work = computes or cores >= Cores.AT_WORK or in_another_library
        if activity.phase is Phase.SAVING or (is_at_work and not spins):
            return _LONGEST_CALL_S
    return 0


def _may_transfer(breakdown: Breakdown, waiting: Waiting, threads: Sequence[ThreadTrace]) -> bool:
    """Return whether the wait may be for an upload or a download that is getting on."""
    if waiting.wait not in WAITS_FOR_HELPERS:
        return False
    seen = [breakdown.activities_of(each)[-1] for each in threads]
    is_native = waiting.wait is Wait.UNKNOWN and "sleep(" not in breakdown.text_of(seen[0].blamed)
    uses_a_socket = any(Role.WAITS_FOR_IO in each.roles for each in seen)
    has_traffic = (breakdown.profile.network_mib_s or 0) >= Disk.TRANSFER
    return has_traffic and (uses_a_socket or is_native or waiting.variant == "finish")


def _longest_kernel_s(breakdown: Breakdown, activity: Activity) -> float:
    """Return how long a loaded GPU may be at real work. A whole training can be one JAX call."""
    gpu, pace = breakdown.gpu, breakdown.profile.pace
    is_one_call = breakdown.is_jax or Role.RUNS_A_GRAPH in activity.roles
    steps = max(pace.step or 0, (pace.epoch or 1) - 1)
    if gpu.draws_little_power or (steps and not is_one_call):
        return 0
    if steps:  # Its steps so far cannot have taken longer than the job has run.
        longest_s = STEPS_MISSED * (breakdown.profile.age_s or 0) / (steps + STEPS_MISSED)
        return longest_s if longest_s > breakdown.profile.seconds else 0
    if gpu.power_in_words:
        return math.inf
    return _LONGEST_CALL_S if is_one_call else 0
