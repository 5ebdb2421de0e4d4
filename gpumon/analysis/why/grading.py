"""The GPU's load decides how bad each cause is, as the same stacks can be a fault or be healthy."""

from dataclasses import replace

from gpumon.analysis.why.breakdown import Breakdown
from gpumon.analysis.why.cause import Observation
from gpumon.analysis.why.causes import find_causes
from gpumon.analysis.why.queue import GpuSide
from gpumon.analysis.why.shares import Shares
from gpumon.model.results.findings import Severity
from gpumon.model.training.library import Phase

Graded = tuple[Observation, Severity]


def grade_stacks(breakdown: Breakdown) -> list[Graded]:
    """Return at least one cause, each with its severity, and the main one first."""
    # The tray imports this module as it starts, and most of its runs never need the causes.
    from gpumon.analysis.why.causes import fallbacks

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
