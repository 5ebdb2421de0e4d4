"""These suggestions might speed up a job that keeps its GPU busy. None of them is a fault."""

from collections.abc import Iterator

from gpumon.analysis.why.breakdown import Breakdown
from gpumon.analysis.why.cause import Cause, Observation
from gpumon.model import units
from gpumon.model.readings.gpus import Generation

_FIRST_CAPABILITY_WITH_TENSOR_CORES = Generation.VOLTA
_WITHOUT_TENSOR_CORES = ("GTX 16", "MX4", "MX5", "T400", "T5", "T600", "T1000", "T1200", "Quadro T")
"""These Turing cards have the compute capability, but not the cores."""
_SMALL_BATCH_SAMPLES = 64
"""A batch up to this size may leave much of a card unused (heuristic)."""
_LITTLE_MEMORY_SHARE = 0.35
"""With less of the card's memory in use, a batch of twice the size still fits easily."""


def _full_precision(breakdown: Breakdown) -> Iterator[Observation]:
    card, evidence = breakdown.gpu.card, breakdown.profile.precision_evidence
    if card is None or (card.capability or 0) < _FIRST_CAPABILITY_WITH_TENSOR_CORES:
        return
    if evidence and not card.short_name.startswith(_WITHOUT_TENSOR_CORES):
        cores = f"The {card.short_name} has tensor cores."
        yield Observation(FULL_PRECISION, 0, None, (evidence, cores))


FULL_PRECISION = Cause(
    id="full-precision",
    headline="{job} may be faster in mixed precision",
    rule=_full_precision,
    is_suggestion=True,
)


def _small_batch(breakdown: Breakdown) -> Iterator[Observation]:
    card, size = breakdown.gpu.card, breakdown.profile.pace.batch_size
    # On a shared card, the memory in use is not this job's alone.
    if card is None or breakdown.gpu.sharers > 1 or size is None or size > _SMALL_BATCH_SAMPLES:
        return
    used, total = card.memory_used_mib, card.memory_total_mib
    if used and total and used < _LITTLE_MEMORY_SHARE * total:
        memory = f"The card's memory in use is {units.memory_of(used, total)}."
        yield Observation(SMALL_BATCH, 0, None, (f"Its batch size is {size}.", memory))


SMALL_BATCH = Cause(
    id="small-batch",
    headline="{job} may be faster with a larger batch",
    rule=_small_batch,
    is_suggestion=True,
)


def _low_power(breakdown: Breakdown) -> Iterator[Observation]:
    if breakdown.gpu.draws_little_power:
        yield Observation(LOW_POWER, 0, None, (breakdown.gpu.power_in_words,))


LOW_POWER = Cause(
    id="low-power",
    headline="{job} may be leaving much of the card unused",
    rule=_low_power,
    is_suggestion=True,
)
