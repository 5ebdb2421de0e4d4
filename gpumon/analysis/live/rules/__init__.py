"""A rule returns an assessment of a snapshot, or None. The first rule that answers wins."""

from collections.abc import Callable

from gpumon.analysis.live.rules import compiling, cpu_only, fine, stalled, undecided, underfed
from gpumon.analysis.live.snapshot import PROFILES, Snapshot
from gpumon.analysis.load import GpuLoad
from gpumon.model.results.verdicts import Assessment, Verdict

_HEALTHY_OVER_S = 60
"""A job is healthy by its mean load over this span, so one good burst is not enough."""

RULES: tuple[Callable[[Snapshot], Assessment | None], ...] = (
    fine.stopped,
    undecided.just_found,
    compiling.compiling,
    stalled.stalled,
    undecided.compiling_its_step,
    stalled.standing_still,
    undecided.filling_a_cache,
    underfed.underfed,
    undecided.by_the_gpu_alone,
    fine.working,
    undecided.no_cpu_reading,
    stalled.resting_in_its_loop,
    fine.idle,
    undecided.no_card,
    undecided.other_route,
    cpu_only.cpu_only,
    underfed.busy_beside_an_idle_card,
    undecided.no_gpu_reading,
    undecided.shared_card,
    undecided.low_so_far,
    undecided.no_framework,
    undecided.unknown_library,
    undecided.other_work,
    undecided.warming_up,
)


def with_verdict(job: Snapshot) -> Snapshot:
    assessment = next(filter(None, (rule(job) for rule in RULES)))
    load = job.readings.window.last(_HEALTHY_OVER_S).fed_percent or 0
    if assessment.verdict is not Verdict.WORKING or load < GpuLoad.recovered(job.thresholds):
        return job._replace(assessment=assessment, is_healthy=False)
    # If the job starves again, that may be for another reason.
    causes = {read: cause for read, cause in job.causes.items() if read not in PROFILES}
    still = job.standstill._replace(healthy_at=job.age, moves=0)
    return job._replace(
        assessment=assessment, is_healthy=True, standstill=still, causes=causes, fills_a_cache=False
    )
