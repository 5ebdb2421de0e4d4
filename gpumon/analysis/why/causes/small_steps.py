"""These causes say that the steps, or the operations in them, are too small to fill a GPU."""

import re
from collections.abc import Iterator

from gpumon.analysis.load import Cores
from gpumon.analysis.stacks import Activity, calls_a_step, library_of
from gpumon.analysis.why.breakdown import Breakdown, most_blamed
from gpumon.analysis.why.cause import Cause, Examples, Observation, example_for
from gpumon.analysis.why.inside_the_step import (
    has_tiny_steps,
    lost_to_hidden_copies,
    lost_to_new_graphs,
)
from gpumon.analysis.why.shares import Shares
from gpumon.model import units
from gpumon.model.readings.profiles import Frame
from gpumon.model.results.findings import Fix
from gpumon.model.training.library import Phase, Role


def _small_workload(breakdown: Breakdown) -> Iterator[Observation]:
    phases = [Phase.OVERHEAD, Phase.STEP, Phase.NEW_EPOCH]
    if has_tiny_steps(breakdown):
        phases.append(Phase.FETCH)
    elif not _is_bound_by_launches(breakdown):
        return
    activities, rate = breakdown.of(*phases), breakdown.profile.pace.steps_per_second
    evidence: list[str | None] = []
    if rate:
        evidence.append(f"One step takes {units.interval(1 / rate)}.")
    if breakdown.share(Phase.NEW_EPOCH) >= Shares.WORTH_SAYING:
        evidence.append("Its epochs are so short that setting each one up takes much of the time.")
    if breakdown.gpu.draws_little_power:
        evidence.append(breakdown.gpu.power_in_words)
    line = _line_in_an_inner_loop(breakdown) or most_blamed(activities)
    share = breakdown.lost_in(activities)
    yield Observation(SMALL_WORKLOAD, share, line, tuple(evidence), is_exact=False)


def _is_bound_by_launches(breakdown: Breakdown) -> bool:
    """Return whether the GPU finishes each operation before the CPU has handed it the next."""
    gpu, profile = breakdown.gpu, breakdown.profile
    if not (gpu.on_gpu and gpu.load) or breakdown.fetches_in_the_graph:
        return False
    if (profile.cores or 0) < Cores.AT_WORK or profile.pace.moved is False:
        return False
    if lost_to_hidden_copies(breakdown) or lost_to_new_graphs(breakdown):
        return False
    if breakdown.lost_beside_a_loader:
        return False
    steps = breakdown.of(Phase.STEP)
    if breakdown.bookkeeping:
        steps += breakdown.of(Phase.OVERHEAD)
    least = Shares.MAIN_WHEN_STARVED if gpu.draws_little_power else Shares.MAIN
    return breakdown.lost_in(each for each in steps if _launches(each, breakdown)) >= least


def _launches(activity: Activity, breakdown: Breakdown) -> bool:
    """Return False for work that a model does on the CPU, such as NumPy in `forward`."""
    innermost = activity.frames[0]
    if innermost.is_users:
        return not re.search(r"\b(np|numpy|scipy|cv2)\.", breakdown.text_of(innermost))
    library = library_of(innermost)
    return library is not None and (library.trains or "" in library.packages)


def _line_in_an_inner_loop(breakdown: Breakdown) -> Frame | None:
    """Return the line that runs a part of the model in a Python loop, as for an RNN's cell."""

    def is_in_one(activity: Activity) -> bool:
        source = breakdown.source_of(activity.blamed)
        loop = source.inner_loop if source and Role.TRAINING_LOOP not in activity.roles else ()
        return bool(loop) and not any(calls_a_step(line.text) for line in loop)

    inside = list(filter(is_in_one, breakdown.of(Phase.STEP, Phase.OVERHEAD)))
    return most_blamed(inside) if breakdown.lost_in(inside) >= Shares.WORTH_A_MENTION else None


def _idle_inside_a_graph(_main: Observation, breakdown: Breakdown) -> Iterator[Observation]:
    runs_a_graph = breakdown.ever_shows(Role.RUNS_A_GRAPH)
    if runs_a_graph and breakdown.gpu.is_starved and not has_tiny_steps(breakdown):
        yield Observation(GPU_IDLES_IN_STEP, 0, None, is_certain=False)


def _fix_for_an_inner_loop(
    seen: Observation, breakdown: Breakdown, general: Fix, examples: Examples
) -> Fix:
    if seen.line is None or seen.line != _line_in_an_inner_loop(breakdown):
        return general
    if any(calls_a_step(line.text) for each in breakdown.loop for line in each.loop):
        return Fix(
            "The model runs this line in a Python loop, with little work in each pass. Use a layer "
            "that takes the whole sequence at once, such as LSTM or GRU, or a larger batch.",
            example=example_for(breakdown, examples, "cell-loop"),
        )
    return Fix(
        "The model is called again and again on very little. Give it many prompts or samples in "
        "each call, which takes hardly longer than one does.",
        example=example_for(breakdown, examples, "one-at-a-time"),
    )


SMALL_WORKLOAD = Cause(
    id="small-workload",
    headline="The steps of {job} are too small to fill a GPU",
    rule=_small_workload,
    follow_up=_idle_inside_a_graph,
    advice=_fix_for_an_inner_loop,
    means_small_steps=True,
    fix_changes_the_step=True,
)
GPU_IDLES_IN_STEP = Cause(
    id="gpu-idles-in-step",
    headline="The GPU idles inside the steps of {job}",
    rule=None,
)
