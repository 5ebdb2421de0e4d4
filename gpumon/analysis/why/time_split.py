"""This module splits a job's time into the GPU's work and the phases and lines that idle it."""

from collections import defaultdict

from gpumon.analysis.why.breakdown import Breakdown
from gpumon.analysis.why.cause import Observation
from gpumon.analysis.why.causes.fallbacks import MODEL_ON_CPU
from gpumon.analysis.why.causes.transfers import HOST_TO_DEVICE_COPY
from gpumon.analysis.why.inside_the_step import (
    load_from_copies,
    lost_to_hidden_copies,
    lost_to_new_graphs,
)
from gpumon.analysis.why.producers import find_producer
from gpumon.model.readings.profiles import Frame
from gpumon.model.results.why import HotLine, Part, PartKind
from gpumon.model.training.library import Phase

_MOST_HOT_LINES = 5
"""The report lists at most this many lines, so that it fits on a page."""
_LEAST_HOT_LINE_SHARE = 0.01
"""Shares are shown in whole percent."""
_ROUNDING_SHARE = 0.001
"""A part this small is only what is left of the arithmetic."""
_IDLE_IN_THE_STEP = "GPU idle inside the step"
_KINDS = {
    PartKind.MODEL: (Phase.STEP,),
    PartKind.DATA: (Phase.FETCH, Phase.WORKERS, Phase.COPY),
    PartKind.OWN_CODE: (
        Phase.OWN,
        Phase.BETWEEN_STEPS,
        Phase.CALLBACK,
        Phase.SAVING,
        Phase.CLEARING,
    ),
    PartKind.FRAMEWORK: (Phase.TRACING, Phase.EAGER, Phase.SYNC, Phase.PREDICT, Phase.DEBUGGING),
}


def time_split(breakdown: Breakdown, main: Observation) -> tuple[Part, ...]:
    """Return the parts, largest first. The model's part is the load, less any copies in it."""
    shares = {phase: breakdown.lost(phase) for phase in Phase}
    hidden_wait = breakdown.lost_to_data - shares[Phase.FETCH]
    in_the_step = hidden_wait if breakdown.fetches_in_the_graph else breakdown.lost_beside_a_loader
    moves = [
        (Phase.STEP, Phase.FETCH, in_the_step),
        (Phase.OVERHEAD, Phase.FETCH, hidden_wait - in_the_step),
        (Phase.STEP, Phase.TRACING, lost_to_new_graphs(breakdown)),
        *((phase, Phase.COPY, share) for phase, share in lost_to_hidden_copies(breakdown).items()),
    ]
    # Some idle time was seen in one phase, but its cause belongs to another.
    for seen_in, belongs_to, share in moves:
        moved = min(share, shares[seen_in])
        shares[seen_in] -= moved
        shares[belongs_to] += moved
    gpu, parts = breakdown.gpu, []
    if gpu.load is not None and main.cause is not MODEL_ON_CPU:
        parts.append(Part(_IDLE_IN_THE_STEP, shares.pop(Phase.STEP), PartKind.FRAMEWORK))
    if gpu.shared or gpu.sharers > 1:
        parts.append(Part("The shared GPU at work", gpu.busy_share, PartKind.MODEL))
    else:
        copies = load_from_copies(breakdown)
        shares[Phase.STEP] = shares.get(Phase.STEP, 0) + gpu.busy_share - copies
        shares[Phase.COPY] += copies
    kinds = {phase: kind for kind, phases in _KINDS.items() for phase in phases}
    parts += (Part(p.value, share, kinds.get(p, PartKind.OTHER)) for p, share in shares.items())
    return tuple(
        sorted((part for part in parts if part.share > _ROUNDING_SHARE), key=lambda p: -p.share)
    )


def hot_lines(breakdown: Breakdown, main: Observation) -> tuple[HotLine, ...]:
    """Return the user's costliest lines. A wait for data or a copy goes to the line behind it."""
    shares: dict[Frame, float] = defaultdict(float)
    producer = find_producer(breakdown)
    accounted_for = []
    if producer and producer.line:
        accounted_for.append(Phase.STEP if breakdown.fetches_in_the_graph else Phase.FETCH)
        if not breakdown.bookkeeping:
            accounted_for.append(Phase.OVERHEAD)
        if breakdown.lost_beside_a_loader:
            accounted_for.append(Phase.STEP)
        shares[producer.line] = breakdown.lost_to_data * producer.part
    if main.cause is HOST_TO_DEVICE_COPY and main.line and not main.is_exact:
        accounted_for += [Phase.COPY, *lost_to_hidden_copies(breakdown)]
        shares[main.line] += main.share
    for activity in breakdown.activities:
        if activity.blamed and activity.phase not in accounted_for:
            shares[activity.blamed] += breakdown.lost_in([activity])
    hottest = sorted(shares.items(), key=lambda pair: -pair[1])[:_MOST_HOT_LINES]
    located = (
        (breakdown.locate(frame), share)
        for frame, share in hottest
        if share >= _LEAST_HOT_LINE_SHARE
    )
    return tuple(HotLine(location, share) for location, share in located if location)
