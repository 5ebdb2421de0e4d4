"""This rule finds that the driver is compiling a build's kernels for the card."""

from itertools import pairwise

from gpumon.analysis.builds import missing_code
from gpumon.analysis.live.activity.evidence import Work
from gpumon.analysis.live.snapshot import Snapshot
from gpumon.analysis.live.window import KEPT_S
from gpumon.analysis.load import GpuLoad
from gpumon.model import units
from gpumon.model.results.series import CACHE_MIB
from gpumon.model.results.usage import Hold
from gpumon.model.results.verdicts import Assessment, Verdict

_BUSY_FOR_S = 20
"""A job may be compiling once it is busy this long. A healthy start is quicker (heuristic)."""
_CACHE_GROWS_FOR_S = 15
"""The compile cache must grow this long, as healthy jobs write to it briefly (heuristic)."""
_CACHE_GROWTH_MIB = 0.25
"""The compile cache must grow this much, as less is a few stray kernels (heuristic)."""


def compiling(job: Snapshot) -> Assessment | None:
    busy_s = job.readings.active_for
    if job.readings.has_loaded_gpu or busy_s < _BUSY_FOR_S or job.sample.has_no_card:
        return None
    busy = f"CPU {job.cpu_in_words}, with no GPU work, for {units.duration(busy_s)}."
    lack = missing_code(job.frameworks, job.use.held or job.sample.gpus)
    growth = _cache_growth(job)
    if growth:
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
        lasted_s=busy_s,
        verdict=Verdict.COMPILING,
    )


def _may_be_compiling(job: Snapshot) -> bool:
    hold = job.use.hold
    opened = hold is Hold.HELD or (hold is Hold.UNKNOWN and job.reading.gpu_device_open)
    load = job.readings.lately.own_percent or 0
    steady_work = job.use.surely_active and load >= GpuLoad.NO_WORK
    in_framework = job.stacks_unreadable or any(
        each.work is not Work.OTHER_WORK for each in job.evidence.summaries
    )
    has_lasted = job.readings.same_hold_for >= _BUSY_FOR_S
    return bool(opened) and in_framework and not steady_work and has_lasted


def _cache_growth(job: Snapshot) -> float | None:
    """Return by how many MiB the driver's compile cache has grown, if the growth has lasted."""
    if job.use.hold is not Hold.HELD and any(
        process.compute and not process.graphics
        for gpu in job.sample.gpus
        for process in gpu.processes or ()
    ):
        return None  # The cache is shared, and another program is the likelier writer.
    sizes = job.readings.window.last(KEPT_S).by_age(CACHE_MIB)
    steps = [(age, new - old) for (_, old), (age, new) in pairwise(sizes) if new > old]
    growth = sum(step for _, step in steps)
    lasting = bool(steps) and steps[-1][0] - steps[0][0] >= _CACHE_GROWS_FOR_S
    return growth if lasting and growth >= _CACHE_GROWTH_MIB else None
