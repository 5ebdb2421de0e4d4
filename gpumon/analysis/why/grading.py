"""The GPU's load decides how bad each cause is, as the same stacks can be a fault or be healthy."""

import math
from dataclasses import replace

from gpumon.analysis.why.breakdown import Breakdown
from gpumon.analysis.why.cause import Observation
from gpumon.analysis.why.causes import fallbacks, find_causes
from gpumon.analysis.why.queue import GpuSide
from gpumon.analysis.why.shares import WORTH_SAYING_FACTOR, Shares
from gpumon.model.results.findings import Gain, Severity
from gpumon.model.training.library import Phase

Graded = tuple[Observation, Severity]
_STANDARD_ERRORS = 1.645
"""So many standard errors on each side make a 90 % interval."""
_HIGHEST_FACTOR = 100
"""The GPU's load is read in whole percent, so it supports no larger gain."""
_LOWEST_FACTOR = 1.1
"""This is the smallest gain that shows with one decimal."""


def grade_stacks(breakdown: Breakdown) -> list[Graded]:
    """Return at least one cause, each with its severity, and the main one first."""
    gpu = breakdown.gpu
    found = find_causes(breakdown) if breakdown.shows_steps else fallbacks.without_steps(breakdown)
    found = [seen for seen in found if not _may_only_wait_for_the_model(seen, breakdown)]
    compute, on_the_cpu = fallbacks.compute(breakdown), fallbacks.model_on_cpu(breakdown)
    if gpu.is_busy:
        found = _beside_a_busy_gpu(found, compute, gpu)
    elif on_the_cpu:
        found = [on_the_cpu, *(seen for seen in found if not seen.cause.means_small_steps)]
    elif not found:
        found = list(fallbacks.without_a_cause(breakdown))
    elif not any(seen.is_fault or seen.share >= Shares.MAIN for seen in found):
        may_hide_a_fault = gpu.is_starved and found[0].cause is fallbacks.UNKNOWN_LIBRARY
        found.insert(1 if may_hide_a_fault else 0, compute)
    main = found[0]
    filling = fallbacks.filling_cache(main, breakdown)
    if filling:
        return [(seen, Severity.INFO) for seen in (filling, *found)]
    if main.cause.follow_up:
        found += main.cause.follow_up(main, breakdown)
    return [(seen, _severity(seen, gpu)) for seen in found]


def _may_only_wait_for_the_model(seen: Observation, breakdown: Breakdown) -> bool:
    """Return whether, with no reading of the load, a copy may only be a wait for queued work."""
    if not seen.cause.looks_like_a_busy_gpu or breakdown.gpu.load is not None:
        return False
    return breakdown.is_jax or seen.share <= breakdown.share(Phase.STEP, Phase.OVERHEAD) * 2


def _beside_a_busy_gpu(
    found: list[Observation], compute: Observation, gpu: GpuSide
) -> list[Observation]:
    """Keep as faults only the causes that were seen to leave the GPU idle."""
    faults, others = [], []
    for seen in found:
        if _severity(seen, gpu).is_fault and seen.share >= Shares.WORTH_SAYING:
            faults.append(seen)
        elif seen.cause.can_be_a_fault and not seen.cause.means_small_steps:
            others.append(replace(seen, is_certain=False))
    return [*(faults or [compute]), *others]


def _severity(seen: Observation, gpu: GpuSide) -> Severity:
    if not seen.is_fault:
        return Severity.INFO
    if seen.cause.means_small_steps:
        # Many healthy models fill only half of the time, but their kernels use the whole card.
        barely_works = gpu.draws_little_power and seen.share >= Shares.MAIN_WHEN_STARVED
        return Severity.WARNING if gpu.is_starved or barely_works else Severity.INFO
    if gpu.is_starved:
        is_main = seen.weight >= Shares.MAIN_WHEN_STARVED
    else:
        is_main = gpu.load is None and seen.weight >= Shares.MAIN
    return Severity.PROBLEM if is_main else Severity.WARNING


def gain_of(fault: Observation, samples: int, gpu_work: float, waiting: float) -> Gain | None:
    """Return how many times faster the job would run with the fault fixed, or None with no basis.

    Take a step's time as 1. At worst, the fix wins only the time in which the GPU idled at the
    fault. At best, all else that the loop does overlaps with the GPU's work, and the longer of the
    two remains. Both ends are then moved outwards by the sampling error of the fault's share.

    `gpu_work` and `waiting` are the shares of the time in which the GPU worked for this job, and in
    which the loop only waited for that work.
    """
    if fault.cause.fix_changes_the_step or not fault.share or not fault.has_a_measured_share:
        return None
    seen = fault.share + fault.overlap
    # One sample is added on each side, so that a share of 0 or 1 still has an error.
    smoothed = (seen * samples + 1) / (samples + 2)
    error = _STANDARD_ERRORS * math.sqrt(max(0.0, smoothed * (1 - smoothed)) / samples)
    longest = min(1.0, 1 - fault.share + fault.in_doubt + error)
    shortest = max(gpu_work, 1 - seen - waiting - error)
    if fault.own_load:
        shortest = max(shortest - fault.own_load, 1 / _HIGHEST_FACTOR)
    if shortest * _HIGHEST_FACTOR < 1:
        return None  # Too little of the rest of a step was seen to say how long it takes.
    low, high = round(1 / longest, 1), round(1 / shortest, 1)
    gain = Gain(min(max(low, _LOWEST_FACTOR), high), high)
    says_little = high < _LOWEST_FACTOR or (gain.is_wide and low < WORTH_SAYING_FACTOR)
    return None if says_little else gain
