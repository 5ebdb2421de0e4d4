"""How many times faster a job would run with one fault fixed."""

import math

from gpumon.analysis.thresholds import Gains
from gpumon.analysis.why.causes import Cause
from gpumon.analysis.why.grading import GpuSide
from gpumon.model.findings import Gain

_NO_BASIS = ("debug-mode", "model-on-cpu", "small-workload", "eager-execution")
"""Their fixes change the step itself, and no share says how long it will take then."""


def gain_of(cause: Cause, gpu: GpuSide, looks: int) -> Gain | None:
    if cause.id in _NO_BASIS or not cause.share or not cause.has_a_measured_share:
        return None
    is_its_own_load = gpu.on_gpu and not gpu.shared
    gpu_work = (gpu.load or 0) * gpu.sharers / 100 if is_its_own_load else 0
    if 1 - cause.share < Gains.FEWEST_LOOKS / looks and gpu_work < Gains.LEAST_LOAD:
        return None  # Nothing shows how long the rest of a step takes.
    # The GPU may work on while the loop is busy elsewhere, and that work stays.
    likeliest = 1 / max(1 - cause.share, gpu_work)
    # A fault also slows the rest of the step, by taking its cores and emptying its caches.
    high = 1 + (likeliest - 1) * Gains.ABOVE_THE_LIKELIEST
    high = round(min(high, 1 / gpu_work if gpu_work else math.inf), 1)
    # And a fix seldom removes the whole fault.
    low = max(math.ceil(high / 2 * 10) / 10, round(1 + (likeliest - 1) / 2, 1))
    return Gain(min(low, high), high) if high >= Gains.WORTH_SAYING else None
