"""This module follows one amount over a whole run, in bounded space, and finds steady growth.

A leak, a step each epoch and a rising sawtooth have this in common: their peaks lie on a straight
line, and so do their troughs. A cache that levels off and a single step have no such line.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

_NARROWEST_S = 10
"""The narrowest bucket is this wide, so the shortest reported growth spans three."""
_MOST_BUCKETS = 320
"""A trend keeps at most this many buckets, to bound its memory and CPU time."""
_SAME_MIB = 1
"""Values this close share a bucket, so a level amount takes no more room."""
_NEXT_SPAN_SHARE = 0.85
"""Each span that is tried is at most this share of the last, so that few are tried."""

# These shares were fitted to the generated curves in the tests, and not to real runs.
_ON_THE_LINE_SHARE = 0.035
"""A peak is on the line if it is within this share of the growth."""
_LAG_LEFT_SHARE = 0.4
"""An uneven step counts too, if it leaves no more than this share of the lag."""
_LARGEST_STEP_SHARE = 0.4
"""No step may be more than this share of the growth, so there must be at least three."""
_LARGEST_STEP_SINCE_THE_START_SHARE = 0.56
"""Two steps are enough, if the first came one period after training began."""
_LONGEST_GAP_SHARE = 0.5
"""The amount may be off the line for at most this share of the span at a time."""
_OFF_AT_THE_ENDS_SHARE = 0.06
"""At either end, it may be off the line for one period and this share of the span."""

_Point = tuple[float, float]
"""A point is an age in seconds and an amount."""


class Bucket(NamedTuple):
    start: float
    high_at: float
    high: float
    low_at: float
    low: float

    def joined(self, later: "Bucket") -> "Bucket":
        high = later if later.high > self.high else self
        low = later if later.low <= self.low else self
        return Bucket(self.start, high.high_at, high.high, low.low_at, low.low)


class Growth(NamedTuple):
    since: float
    rise: float
    per_second: float
    peak_now: float
    """The line through the peaks has reached this amount."""
    period_s: float
    """This is the time between steps or teeth. It is near 0 for smooth growth."""


class Trend(NamedTuple):
    """A trend keeps highs and lows in buckets, of which the old ones are wider."""

    buckets: tuple[Bucket, ...] = ()
    lowest: float = math.inf
    highest: float = -math.inf

    def with_value(self, age: float, value: float) -> "Trend":
        buckets, new = self.buckets, Bucket(age, age, value, age, value)
        last = buckets[-1] if buckets else None
        if last and last.high - _SAME_MIB <= value <= last.low + _SAME_MIB:
            buckets = (*buckets[:-1], last._replace(low_at=age))
        elif last and age - last.start < _NARROWEST_S:
            buckets = (*buckets[:-1], last.joined(new))
        else:
            buckets = (*(buckets if len(buckets) < _MOST_BUCKETS else _thinned(buckets, age)), new)
        return Trend(buckets, min(self.lowest, value), max(self.highest, value))

    def rise_since(self, age: float) -> float:
        later = [bucket for bucket in self.buckets if bucket.low_at >= age]
        return max(bucket.high for bucket in later) - later[0].low if later else 0.0

    def growth(self, now: float, shortest_s: float, least_rise: float) -> Growth | None:
        """Return the growth over the longest recent span in which it was steady, or None."""
        for first in self._span_starts(now, shortest_s):
            buckets = self.buckets[first:]
            top, start = max(bucket.high for bucket in buckets), buckets[0].start
            if top - min(bucket.low for bucket in buckets) < least_rise:
                return None
            found = _by_peaks(buckets, now, first == 0) or _by_troughs(buckets, now, first == 0)
            # A sawtooth's next tooth only climbs to where the last one was.
            before = (b.low for b in self.buckets[:first] if b.low_at > start - 3 * (now - start))
            if found and least_rise <= found.rise < 2 * (top - max(before, default=-math.inf)):
                return found
        return None

    def _span_starts(self, now: float, shortest_s: float) -> Iterator[int]:
        longest_s = math.inf
        for index, bucket in enumerate(self.buckets):
            if shortest_s <= now - bucket.start <= longest_s:
                longest_s = (now - bucket.start) * _NEXT_SPAN_SHARE
                yield index


class _Peak(NamedTuple):
    bucket_start: float
    time: float
    value: float


class _Line(NamedTuple):
    slope: float
    at_zero: float
    first_touch: float
    last_touch: float
    longest_gap: float
    """This is the longest time between two moments at which the amount is on the line."""
    deepest_dip: float
    rise: float


def _by_peaks(buckets: Sequence[Bucket], now: float, is_whole: bool) -> Growth | None:
    start = buckets[0].start
    line = _line_above([_Peak(b.start, b.high_at, b.high) for b in buckets], start, now)
    if line is None or not _is_steady(line, start, now, is_whole):
        return None
    peak_now = line.at_zero + line.slope * now
    return Growth(start, line.rise, line.slope, peak_now, line.deepest_dip / line.slope)


def _by_troughs(buckets: Sequence[Bucket], now: float, is_whole: bool) -> Growth | None:
    """Fit the troughs, which a spike does not move, by mirroring them into peaks."""
    start = buckets[0].start
    ends = [*(bucket.start for bucket in buckets[1:]), now]
    mirrored = [_Peak(-end, -b.low_at, -b.low) for b, end in zip(buckets, ends, strict=True)]
    line = _line_above(mirrored[::-1], -now, -start)
    if line is None or not _is_steady(line, -now, -start, is_whole):
        return None
    since = now - max(1.5 * line.longest_gap, (now - start) / 4)
    recent = (b for b in buckets if b.high_at >= since)
    peak_now = max((b.high + line.slope * (now - b.high_at) for b in recent), default=None)
    if peak_now is None:
        return None
    return Growth(start, line.rise, line.slope, peak_now, line.deepest_dip / line.slope)


def _is_steady(line: _Line, start: float, end: float, is_whole: bool) -> bool:
    span = end - start
    largest = _LARGEST_STEP_SINCE_THE_START_SHARE if is_whole else _LARGEST_STEP_SHARE
    has_recurred = line.deepest_dip <= largest * line.rise
    is_spread = line.longest_gap <= _LONGEST_GAP_SHARE * span
    off_at_the_ends = max(line.first_touch - start, end - line.last_touch)
    fills_the_span = off_at_the_ends <= 1.3 * line.longest_gap + _OFF_AT_THE_ENDS_SHARE * span
    return has_recurred and is_spread and fills_the_span


def _line_above(peaks: Sequence[_Peak], start: float, end: float) -> _Line | None:
    """Return the edge of the peaks' upper hull that spans the middle, and how well they fit it."""
    records = list(accumulate((peak.value for peak in peaks), max))
    hull = _upper_hull([(peak.time, record) for peak, record in zip(peaks, records, strict=True)])
    edge = next((pair for pair in pairwise(hull) if pair[1][0] >= (start + end) / 2), None)
    if edge is None or edge[1][1] <= edge[0][1]:
        return None
    (left, low), (right, high) = edge
    slope = (high - low) / (right - left)
    at_zero, near = low - slope * left, _ON_THE_LINE_SHARE * slope * (end - start)
    touches: list[_Peak] = []
    lag = deepest = 0.0
    for peak, before, record in zip(peaks, [records[0], *records], records, strict=False):
        if touches:
            lag = max(lag, at_zero + slope * peak.bucket_start - before)
        # Steps are never quite even, so one counts if it makes up most of the lag.
        if at_zero + slope * peak.time - record <= max(near, _LAG_LEFT_SHARE * lag):
            touches.append(peak._replace(value=record))
            deepest, lag = max(deepest, lag), 0.0
    first, last = touches[0], touches[-1]
    gap = max(later.bucket_start - earlier.time for earlier, later in pairwise(touches))
    return _Line(
        slope, at_zero, first.bucket_start, last.time, gap, deepest, last.value - first.value
    )


def _upper_hull(points: Sequence[_Point]) -> list[_Point]:
    hull: list[_Point] = []
    for x, y in points:
        while len(hull) >= 2:
            (x0, y0), (x1, y1) = hull[-2:]
            if (y1 - y0) * (x - x0) > (y - y0) * (x1 - x0):
                break
            hull.pop()
        hull.append((x, y))
    return hull


def _thinned(buckets: Sequence[Bucket], now: float) -> list[Bucket]:
    """Merge about a third of the buckets, so that each is as wide as a fixed share of its age."""
    share = 3 * math.log(math.e + (now - buckets[0].start) / _NARROWEST_S) / _MOST_BUCKETS
    kept = [buckets[0]]
    for bucket, following in pairwise(buckets[1:]):
        if following.start - kept[-1].start <= share * (now - kept[-1].start):
            kept[-1] = kept[-1].joined(bucket)
        else:
            kept.append(bucket)
    return [*kept, buckets[-1]]
