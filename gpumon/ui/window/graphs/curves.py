"""These functions turn a timeline into a curve's points, and choose the time axis."""

import math
from bisect import bisect_left

import numpy as np
from numpy.typing import NDArray

from gpumon.model.results.series import LOSS, Series
from gpumon.model.results.timeline import Timeline

Points = NDArray[np.float64]

_MOST_POINTS = 360


def curve(
    timeline: Timeline, series: Series, end: float, span_s: int, peaks: bool = False
) -> tuple[Points, Points]:
    """Return times in seconds relative to `end`, and values with NaN where the line breaks."""
    first = max(0, bisect_left(timeline.times, end - span_s) - 1)
    shown = slice(first, bisect_left(timeline.times, end) + 1)
    times = np.array(timeline.times[shown], dtype=np.float64)
    values = np.array(timeline.values[series][shown], dtype=np.float64)
    if series is LOSS:  # It is repeated from one read to the next, which is no plateau.
        is_new = np.diff(values, prepend=np.nan) != 0
        times, values = times[is_new], values[is_new]
    width = math.ceil(span_s / _MOST_POINTS)
    if width == 1 or not len(times):
        return times - end, values
    # Buckets are fixed in time, or the curve would shimmer as it scrolls.
    numbers = np.floor(times / width)
    starts = np.flatnonzero(np.diff(numbers, prepend=-np.inf))
    buckets = numbers[starts]
    known = np.isfinite(values)
    with np.errstate(invalid="ignore"):
        sums = np.add.reduceat(np.where(known, values, 0), starts)
        counts = np.add.reduceat(known.astype(int), starts)
        merged = np.fmax.reduceat(values, starts) if peaks else sums / counts
    moments = np.minimum((buckets + 0.5) * width - end, 0)
    # A gap begins with a NaN, which its bucket's other values would hide.
    gaps = np.flatnonzero(~known[starts[1:] - 1] & (np.diff(buckets) > 1)) + 1
    return np.insert(moments, gaps, moments[gaps - 1]), np.insert(merged, gaps, np.nan)


def reading_at(timeline: Timeline, series: Series, time: float) -> float | None:
    after = bisect_left(timeline.times, time)
    near = [i for i in (after - 1, after) if 0 <= i < len(timeline.times)]
    index = min(near, key=lambda i: abs(timeline.times[i] - time), default=None)
    if index is None or abs(timeline.times[index] - time) > timeline.reach_s:
        return None
    value = timeline.values[series][index]
    return None if math.isnan(value) else value


def peak(values: Points) -> float:
    return float(np.max(values, initial=0, where=np.isfinite(values)))


def span_to_show(covered_s: float, most_s: int) -> int:
    """Return a span that a young job's data fills. It grows in steps, as axes are slow to draw."""
    span_s = 10
    while span_s < covered_s:
        span_s = math.ceil(span_s * 1.15)
    return min(span_s, most_s)


def ticks_ago(span_s: int, has_ended: bool) -> list[tuple[float, str]]:
    step = next((each for each in (5, 10, 15, 30, 60, 120, 300, 600) if each * 5 >= span_s), 900)
    unit, name = (1, "s") if step < 60 else (60, "min")
    end, before = ("end", "before") if has_ended else ("now", "ago")
    earlier = range(step, span_s + 1, step)
    return [(0.0, end), *((-ago, f"{ago // unit} {name} {before}") for ago in earlier)]
