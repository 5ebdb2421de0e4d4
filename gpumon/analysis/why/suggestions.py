"""What might make a job faster although it keeps its GPU busy. None of it is a fault."""

from collections.abc import Iterator

from gpumon.analysis.thresholds import Suggestions
from gpumon.analysis.why.causes import Cause
from gpumon.analysis.why.queue import GpuSide
from gpumon.model import units
from gpumon.model.readings.gpus import Gpu
from gpumon.model.readings.profiles import Profile

_FIRST_WITH_TENSOR_CORES = 70
_WITHOUT_THEM = ("GTX 16", "MX4", "MX5", "T400", "T5", "T600", "T1000", "T1200", "Quadro T")
"""Turing cards that have the compute capability, but not the cores."""


def suggestions(profile: Profile, gpu: GpuSide) -> Iterator[Cause]:
    card = gpu.card
    if card is None or not gpu.is_busy or gpu.shared:
        return
    if profile.precision_evidence and _has_tensor_cores(card):
        cores = f"The {card.short_name} has tensor cores."
        yield Cause("full-precision", 0, None, (profile.precision_evidence, cores))
    if gpu.sharers > 1:  # The card's memory and power are not this job's alone.
        return
    size, used, total = profile.pace.batch_size, card.memory_used_mib, card.memory_total_mib
    is_small = size is not None and size <= Suggestions.SMALL_BATCH
    if is_small and used and total and used < Suggestions.LITTLE_MEMORY * total:
        memory = f"The card's memory in use is {units.memory_of(used, total)}."
        yield Cause("small-batch", 0, None, (f"Its batch size is {size}.", memory))
    if gpu.draws_little_power:
        yield Cause("low-power", 0, None, (gpu.power_in_words,))


def _has_tensor_cores(card: Gpu) -> bool:
    is_new_enough = (card.capability or 0) >= _FIRST_WITH_TENSOR_CORES
    return is_new_enough and not card.short_name.startswith(_WITHOUT_THEM)
