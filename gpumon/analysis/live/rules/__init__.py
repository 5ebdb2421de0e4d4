"""A rule looks at a Snapshot and gives an Assessment, or abstains. The first that answers wins."""

from collections.abc import Callable

from gpumon.analysis.live.rules import compiling, cpu_only, fine, stalled, undecided, underfed
from gpumon.analysis.live.snapshot import Snapshot
from gpumon.model.results.verdicts import Assessment

RULES: tuple[Callable[[Snapshot], Assessment | None], ...] = (
    fine.stopped,
    undecided.just_found,
    compiling.compiling,
    undecided.compiling_its_step,
    stalled.stalled,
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
)


def assess(job: Snapshot) -> Assessment:
    for rule in RULES:
        if assessment := rule(job):
            return assessment
    return undecided.warming_up(job)
