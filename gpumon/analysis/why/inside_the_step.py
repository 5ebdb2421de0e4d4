"""This module finds out why the GPU idles while the loop is inside a step, or waits for one.

The stacks show only "the step" there. The PCIe traffic, the pace and the loop's source tell copies
and new graphs from operations that are simply too small.
"""

import re

from gpumon.analysis.stacks import calls_a_step, phase_of_line
from gpumon.analysis.why.breakdown import Breakdown, most_blamed
from gpumon.analysis.why.shares import TIMES_THAT_RECUR, Shares
from gpumon.model.readings.jobs import FrameworkName
from gpumon.model.readings.profiles import Frame, Profile
from gpumon.model.training.library import Phase, Role

_SMALL_STEPS_A_SECOND = 50
"""From this rate on, a step is short enough for bookkeeping to matter (heuristic)."""
_TINY_STEPS_A_SECOND = 200
"""From this rate on, a step is tiny, whatever the stacks show (heuristic)."""
_MUCH_BOOKKEEPING_SHARE = 0.14
"""Only tiny steps leave this much of the time to the trainer's own code (heuristic)."""
TRAFFIC_ERROR_SHARE = 0.5
"""The PCIe traffic may be out by this much, as a profile has only three readings of 20 ms."""
_LINE_THAT_OVERLAPS = re.compile(r"stream|prefetch", re.IGNORECASE)
_FILE_THAT_OVERLAPS = re.compile(r"/(torch/(distributed|nn/parallel)|deepspeed|timm/data)/")
_FETCHES_ONE_NUMBER = re.compile(r"^(?!.*\bfor\b).*\.item\(\)")

_WARMS_UP_WITHIN_S = 600
"""A job's first compilations are taken to be over at this age (heuristic)."""


def has_tiny_steps(breakdown: Breakdown) -> bool:
    """Return whether the steps are so short that the work around them outweighs them."""
    if breakdown.stands_still:
        return False
    pace = breakdown.profile.pace
    if pace.moved and breakdown.share(Phase.NEW_EPOCH) >= Shares.WORTH_SAYING:
        return True
    is_much_bookkeeping = breakdown.bookkeeping >= _MUCH_BOOKKEEPING_SHARE
    if pace.steps_per_second is None:
        return is_much_bookkeeping
    least = _SMALL_STEPS_A_SECOND if is_much_bookkeeping else _TINY_STEPS_A_SECOND
    return pace.steps_per_second >= least


def load_from_copies(breakdown: Breakdown) -> float:
    """Return the share of the time in which the GPU counts as busy, but only receives a copy.

    NVML's manual counts only kernels as load, but an H100 that did nothing but copy read 99 %.
    """
    gpu = breakdown.gpu
    copying = gpu.copying_share(is_pinned=True) or 0
    # One or two readings can meet a rare copy by chance, so all of them have to show it.
    least = gpu._replace(pcie_mib_s=gpu.least_pcie_mib_s).copying_share(is_pinned=True) or 0
    is_surely_much = min(least, copying * (1 - TRAFFIC_ERROR_SHARE)) >= Shares.WORTH_SAYING
    if not is_surely_much or not _copies_between_kernels(breakdown):
        return 0.0
    # Copies that fit into the loop's idle waits need not be a part of the load.
    beyond_the_waits = copying - breakdown.lost(Phase.COPY, Phase.SYNC, Phase.STEP)
    in_the_load = min(beyond_the_waits, Shares.NEARLY_ALL * gpu.busy_share)
    return in_the_load if in_the_load >= Shares.WORTH_A_MENTION else 0.0


def _copies_between_kernels(breakdown: Breakdown) -> bool:
    """Return whether the loop's copies and kernels take turns, as on PyTorch's default stream."""
    if FrameworkName.PYTORCH not in breakdown.frameworks or breakdown.gpu.cards > 1:
        return False
    if breakdown.ever_shows(Role.RUNS_A_GRAPH):
        return False
    lines = (line.text for source in breakdown.loop for line in source.loop)
    files = {frame.file for each in breakdown.activities for frame in each.frames}
    if any(map(_LINE_THAT_OVERLAPS.search, lines)) or any(map(_FILE_THAT_OVERLAPS.search, files)):
        return False
    return bool(copying_line(breakdown) or breakdown.of(Phase.COPY))


def lost_to_hidden_copies(breakdown: Breakdown) -> dict[Phase, float]:
    """Return the idle time in each phase that is really a wait for a copy to the GPU.

    A pinned copy returns at once, and TensorFlow copies a batch inside the step.
    """
    # Outside a graph, only a pinned copy can be hidden.
    copying = breakdown.gpu.copying_share(is_pinned=not breakdown.ever_shows(Role.RUNS_A_GRAPH))
    if copying is None:
        return {Phase.SYNC: breakdown.lost(Phase.SYNC)} if _waits_behind_a_copy(breakdown) else {}
    left = copying - breakdown.lost(Phase.COPY)
    if left < Shares.WORTH_SAYING:
        return {}
    # A loop that fetches large results has traffic too, and its own line is then the one to fix.
    line = most_blamed(breakdown.of(Phase.SYNC))
    fetches_much = re.search(r"\.(cpu|numpy)\(\)", breakdown.text_of(line))
    in_syncs = 0.0 if fetches_much else min(left, breakdown.lost(Phase.SYNC))
    unexplained = breakdown.lost(Phase.STEP) - breakdown.lost_beside_a_loader
    in_steps = min(left - breakdown.lost(Phase.SYNC), unexplained)
    shares = {Phase.SYNC: in_syncs, Phase.STEP: in_steps}
    return {phase: share for phase, share in shares.items() if share > 0}


def _waits_behind_a_copy(breakdown: Breakdown) -> bool:
    """Return whether the loop waits long for one number, with a copy queued and the GPU idle."""
    waits_at, copy = most_blamed(breakdown.of(Phase.SYNC)), copying_line(breakdown)
    source = breakdown.source_of(waits_at)
    if breakdown.gpu.load is None or not (source and copy) or has_tiny_steps(breakdown):
        return False
    is_once_a_step = any(calls_a_step(line.text) for line in source.inner_loop)
    is_queued = any("non_blocking=True" in line.text for line in source.loop)
    return is_once_a_step and is_queued and _FETCHES_ONE_NUMBER.search(source.line.text) is not None


def copying_line(breakdown: Breakdown) -> Frame | None:
    """Return the loop's first line that copies to the GPU, or the first that does not wait."""
    copies = [
        (source.file, line)
        for source in breakdown.loop
        for line in source.loop
        if phase_of_line(line.text, breakdown.frameworks) is Phase.COPY
    ]
    copies.sort(key=lambda each: "non_blocking" not in each[1].text)
    return next((Frame("", file, line.number) for file, line in copies), None)


def retraces(breakdown: Breakdown) -> bool:
    pace = breakdown.profile.pace
    # Keras traces several functions, one after another, before its first step is done.
    if pace.counts_from_zero and not pace.step and not pace.epoch:
        return False
    return breakdown.recurs(Phase.TRACING) or _recompiles(breakdown)


def _recompiles(breakdown: Breakdown) -> bool:
    """Return whether a line of a loop compiles again and again, between steps too short to see."""
    activities = breakdown.of(Phase.TRACING)
    line = most_blamed(activities)
    source = breakdown.source_of(line)
    at_the_line = sum(activity.blamed == line for activity in activities)
    is_one_call = at_the_line >= Shares.NEARLY_ALL * len(breakdown.activities)
    in_a_loop = source is not None and bool(source.loop) and ".fit(" not in source.line.text
    if not (is_one_call and in_a_loop):
        return False
    # One compilation can take seconds. A step between two of them then shows only in the counter.
    pace, ends = breakdown.profile.pace, (breakdown.activities[0], breakdown.activities[-1])
    steps_in_between = pace.moved and all(each.phase is Phase.TRACING for each in ends)
    if steps_in_between and _is_past_its_first_steps(breakdown.profile):
        return True
    return breakdown.recurs(Role.COMPILING)


def _is_past_its_first_steps(profile: Profile) -> bool:
    step, age_s = profile.pace.step or 0, profile.age_s
    if age_s is not None and age_s < _WARMS_UP_WITHIN_S:
        # A job that resumed from a checkpoint counts far more steps than it has had time for.
        had_time_for = age_s * (profile.pace.steps_per_second or 0)
        return TIMES_THAT_RECUR < step <= 2 * had_time_for
    return step > TIMES_THAT_RECUR


def lost_to_new_graphs(breakdown: Breakdown) -> float:
    """Return the idle time in which TensorFlow optimises graphs that it has only just traced."""
    if breakdown.gpu.load is None or not retraces(breakdown):
        return 0.0
    line = most_blamed(breakdown.of(Phase.TRACING))
    graphs = (each for each in breakdown.of(Phase.STEP) if Role.RUNS_A_GRAPH in each.roles)
    is_in_fit = breakdown.ever_shows(Role.TRAINING_LOOP)
    return 0.0 if is_in_fit else breakdown.lost_in(each for each in graphs if each.blamed == line)
