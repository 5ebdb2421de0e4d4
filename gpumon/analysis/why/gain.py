"""This module predicts how many times faster a job would run with one fault fixed.

Take a step's time as 1. At worst, the fix wins only the time in which the GPU idled at the fault.
At best, all else that the loop does overlaps with the GPU's work, and the longer of the two
remains. Both ends are then moved outwards by the sampling error of the fault's share.
"""

import math

from gpumon.analysis.why.cause import Observation
from gpumon.model.results.findings import Gain

_STANDARD_ERRORS = 1.645
"""So many standard errors on each side make a 90 % interval."""
_WIDEST_FACTOR = 3
"""It is a judgement that a wider range is of no use, unless even its low end is this large."""
_HIGHEST_FACTOR = 100
"""The GPU's load is read in whole percent, so it supports no larger gain."""
_LOWEST_FACTOR = 1.1
"""This is the smallest gain that shows with one decimal."""


def gain_of(fault: Observation, samples: int, gpu_work: float, waiting: float) -> Gain | None:
    """Return the range, or None if the profile gives no basis for one.

    `gpu_work` and `waiting` are the shares of the time in which the GPU worked for this job, and in
    which the loop only waited for that work.
    """
    if fault.cause.fix_changes_the_step or not fault.share or not fault.has_a_measured_share:
        return None
    seen = fault.share + fault.overlap
    # One sample is added on each side, so that a share of 0 or 1 still has an error.
    smoothed = (seen * samples + 1) / (samples + 2)
    error = _STANDARD_ERRORS * math.sqrt(max(0.0, smoothed * (1 - smoothed)) / samples)
    longest = min(1.0, 1 - fault.share + fault.in_doubt + error)
    shortest = max(gpu_work, 1 - seen - waiting - error)
    is_surely_large = longest * _WIDEST_FACTOR <= 1 and shortest * _HIGHEST_FACTOR >= 1
    if shortest * _WIDEST_FACTOR < longest and not is_surely_large:
        return None  # Too little of the rest of a step was seen to say how long it takes.
    low, high = round(1 / longest, 1), round(1 / shortest, 1)
    return Gain(min(max(low, _LOWEST_FACTOR), high), high) if high >= _LOWEST_FACTOR else None
