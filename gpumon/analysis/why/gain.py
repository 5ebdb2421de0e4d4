"""How many times faster a job would run with one fault fixed.

Take a step's time as 1. At worst, the fix wins only the time in which the GPU idled at the fault.
At best, all else that the loop does overlaps with the GPU's work, and the longer of the two
remains. Both ends are then moved outwards by the sampling error of the fault's share.
"""

import math

from gpumon.analysis.thresholds import Gains
from gpumon.analysis.why.causes import Cause
from gpumon.model.results.findings import Gain

_NO_BASIS = ("debug-mode", "model-on-cpu", "small-workload", "eager-execution", "predict-in-loop")
"""Their fixes change the step itself, and no share says how long it will take then."""


def gain_of(cause: Cause, looks: int, gpu_work: float, waiting: float) -> Gain | None:
    """Return the range, or None if the profile gives no basis for one.

    `gpu_work` and `waiting` are the shares of the time in which the GPU worked for this job, and in
    which the loop only waited for that work.
    """
    if cause.id in _NO_BASIS or not cause.share or not cause.has_a_measured_share:
        return None
    seen = cause.share + cause.overlap
    # One look is added on each side, so that a share of 0 or 1 still has an error.
    smoothed = (seen * looks + 1) / (looks + 2)
    error = Gains.STANDARD_ERRORS * math.sqrt(max(0.0, smoothed * (1 - smoothed)) / looks)
    longest = min(1.0, 1 - cause.share + cause.in_doubt + error)
    shortest = max(gpu_work, 1 - seen - waiting - error)
    is_surely_large = longest * Gains.WIDEST <= 1 and shortest * Gains.MOST >= 1
    if shortest * Gains.WIDEST < longest and not is_surely_large:
        return None  # Too little of the rest of a step was seen to say how long it takes.
    low, high = round(1 / longest, 1), round(1 / shortest, 1)
    return Gain(min(max(low, Gains.LEAST), high), high) if high >= Gains.LEAST else None
