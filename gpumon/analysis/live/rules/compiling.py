"""The driver is compiling a build's kernels for the card."""

from itertools import pairwise

from gpumon.analysis.builds import missing_code
from gpumon.analysis.live.activity.stack_summary import Work
from gpumon.analysis.live.snapshot import Snapshot
from gpumon.analysis.load import GpuLoad
from gpumon.analysis.thresholds import DriverCompile, Seconds
from gpumon.model import units
from gpumon.model.results.usage import Hold
from gpumon.model.results.verdicts import Assessment, Verdict


def compiling(job: Snapshot) -> Assessment | None:
    if job.has_loaded_gpu or job.active_for < DriverCompile.AFTER_S or job.sample.has_no_card:
        return None
    busy = f"CPU {job.cpu_in_words}, with no GPU work, for {units.duration(job.active_for)}."
    lack = missing_code(job.frameworks, job.use.held or job.sample.gpus)
    if growth := _cache_growth(job):
        rule = "compile-cache-growing"
        cause = f"The driver's compile cache has grown by {units.memory(max(growth, 1))}"
        cause += f", and {lack}." if lack else "."
    elif lack and _may_be_compiling(job):
        rule, cause = "no-code-for-card", f"{lack}, so the driver has to compile it."
    else:
        return None
    return Assessment(
        rule,
        f"{job.name} is waiting for the driver to compile",
        f"{cause} {busy}",
        "This can take half an hour. The result is cached if it fits: set CUDA_CACHE_MAXSIZE to "
        "4294967296 to make room. A build with code for this card starts at once.",
        lasted_s=job.active_for,
        verdict=Verdict.COMPILING,
    )


def _may_be_compiling(job: Snapshot) -> bool:
    hold = job.use.hold
    opened = hold is Hold.HELD or (hold is Hold.UNKNOWN and job.reading.gpu_device_open)
    steady_work = job.use.surely_active and (job.lately.own_percent or 0) >= GpuLoad.NO_WORK
    in_framework = job.is_blind or any(
        each.work is not Work.OTHER_WORK for each in job.evidence.summaries
    )
    return (
        bool(opened)
        and in_framework
        and not steady_work
        and job.same_hold_for >= DriverCompile.AFTER_S
    )


def _cache_growth(job: Snapshot) -> float | None:
    """Healthy jobs also write to the cache, but briefly."""
    if job.use.hold is not Hold.HELD and any(
        process.compute and not process.graphics
        for gpu in job.sample.gpus
        for process in gpu.processes or ()
    ):
        return None  # The cache is shared, and another program is the likelier writer.
    sizes = [
        (p.age, p.cache_mib)
        for p in job.window.last(Seconds.KEPT).points
        if p.cache_mib is not None
    ]
    steps = [(age, new - old) for (_, old), (age, new) in pairwise(sizes) if new > old]
    growth = sum(step for _, step in steps)
    lasting = bool(steps) and steps[-1][0] - steps[0][0] >= DriverCompile.CACHE_GROWS_FOR_S
    return growth if lasting and growth >= DriverCompile.CACHE_GROWTH_MIB else None
