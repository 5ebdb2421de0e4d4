"""These causes keep the loop waiting for a copy to or from the GPU."""

from collections.abc import Iterator
from dataclasses import replace

from gpumon.analysis.why.breakdown import Breakdown, most_blamed
from gpumon.analysis.why.cause import Cause, Examples, Observation, whole_phase
from gpumon.analysis.why.inside_the_step import (
    TRAFFIC_ERROR_SHARE,
    copying_line,
    load_from_copies,
    lost_to_hidden_copies,
)
from gpumon.analysis.why.shares import Shares
from gpumon.model import units
from gpumon.model.results.findings import Fix
from gpumon.model.training.library import Phase

_LOAD_OF_TINY_CALLS = 0.38
"""A line that fetches results may launch tiny kernels too. Those alone loaded an H100 this much."""


def _copying(breakdown: Breakdown) -> Iterator[Observation]:
    seen, gpu = whole_phase(HOST_TO_DEVICE_COPY, Phase.COPY, breakdown), breakdown.gpu
    traffic, in_the_load = gpu.pcie_mib_s, load_from_copies(breakdown)
    evidence = (
        f"The card's link carries {units.memory(traffic)} a second." if traffic else None,
        "The driver counts copies as load, so the GPU looks busy." if in_the_load else None,
    )
    hidden = sum(lost_to_hidden_copies(breakdown).values()) + in_the_load
    whole = replace(
        seen,
        share=seen.share + hidden,
        evidence=evidence,
        in_doubt=in_the_load * TRAFFIC_ERROR_SHARE,
        own_load=(gpu.copying_share(is_pinned=True) or 0) * (1 + TRAFFIC_ERROR_SHARE),
    )
    if hidden <= seen.share:
        yield whole
        return
    line = copying_line(breakdown)
    where = "The copy returns at once, so the loop waits for it on a later line."
    if line is None:
        line = most_blamed(breakdown.of(Phase.STEP, Phase.SYNC))
        where = "The step itself makes the copy."
    yield replace(whole, line=line, evidence=(*evidence, where), is_exact=False, overlap=0.0)


def _fix_for_a_pinned_copy(
    seen: Observation, breakdown: Breakdown, general: Fix, _examples: Examples
) -> Fix:
    asks_not_to_block = "non_blocking=True" in breakdown.text_of(seen.line)
    if not asks_not_to_block or breakdown.share(Phase.COPY) >= Shares.WORTH_A_MENTION:
        return general
    return Fix(
        "The copy does not block the loop, but the step cannot start until it ends. Send less: "
        "keep data that never changes on the GPU, and send images as bytes that become floats "
        "there."
    )


HOST_TO_DEVICE_COPY = Cause(
    id="host-to-device-copy",
    headline="{waits} for copies to the card {share} of the time",
    rule=_copying,
    advice=_fix_for_a_pinned_copy,
    is_lasting=True,
    looks_like_a_busy_gpu=True,
)


def _syncing(breakdown: Breakdown) -> Iterator[Observation]:
    seen = whole_phase(HOST_SYNC, Phase.SYNC, breakdown)
    share = seen.share - lost_to_hidden_copies(breakdown).get(Phase.SYNC, 0)
    yield replace(seen, share=share, own_load=share * _LOAD_OF_TINY_CALLS)


def wait_that_delays_the_batch(main: Observation, breakdown: Breakdown) -> Iterator[Observation]:
    """Yield a wait for results, if the same thread could be making the next batch meanwhile."""
    is_inline = any(each.blamed == main.line for each in breakdown.activities)
    if not is_inline or main.overlap >= Shares.WORTH_A_MENTION:
        return
    idle = breakdown.lost(Phase.SYNC)
    if breakdown.share(Phase.SYNC) - idle >= Shares.WORTH_SAYING > idle:
        gain = "Without this wait, the loop could make the next batch while the GPU works."
        line = most_blamed(breakdown.of(Phase.SYNC))
        yield Observation(HOST_SYNC, 0, line, (gain,), is_certain=False)


HOST_SYNC = Cause(
    id="host-sync",
    headline="{job} stops to fetch results {share} of the time",
    rule=_syncing,
    is_lasting=True,
    looks_like_a_busy_gpu=True,
)
