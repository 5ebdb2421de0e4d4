"""This module follows one amount over a whole run, and tells whether it leaks.

What leaks is never given back, so a leak shows in the amount's floor: the levels that it has not
been below since. Under a steady leak, a step each epoch or a rising sawtooth, the floor climbs
along a straight line. Under a cache that levels off it bends, and when an allocator frees its
blocks it falls.
"""

import math
from bisect import bisect_right
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

_LEVELS = 200
"""The room is divided into this many levels, which evens out jitter and keeps the floor short."""
_CLIMB_LEVELS = 3
"""A fall through this many levels of the floor ends a climb. Fewer are a spike or jitter."""
_BEND_SHARE = 0.03
"""The floor may be off its line by this share of the growth. A cache that fills ever more slowly
is off by twice as much by the time that it has taken half of the room."""
_UNEVEN_STEP_SHARE = 1 / 3
"""It may also be off by this share of a step, as no two epochs are equally long (heuristic)."""
_LONGEST_PAUSE_SHARE = 0.45
"""A leak recurs, so no pause in it lasts half of its time. One step up never passes this."""
_LONGEST_PAUSE_IN_DOUBT_SHARE = 0.2
"""Where an allocator could cause the growth, it must come in five even steps. An allocator steps
up at each batch that is the largest so far, and those come ever more seldom (heuristic)."""


class Point(NamedTuple):
    age: float
    amount: float


class Growth(NamedTuple):
    seconds: float
    per_second: float
    pause_s: float
    """This is the time between steps or teeth. It is short for smooth growth."""
    peak_now: float
    """The amount's peaks, which will be the first to reach the limit, have grown to this."""

    @property
    def rise(self) -> float:
        return self.per_second * self.seconds


class Trend(NamedTuple):
    floor: tuple[Point, ...] = ()
    """Each point is the last time that the amount was so low. The first only marks the start."""
    peaks: tuple[Point, ...] = (Point(-math.inf, 0),)
    """Each point is the first time that the amount was so high."""
    turned_back: Point = Point(0, 0)
    """This is when a climb was last given back, and the highest level that any such had reached."""

    def with_value(self, age: float, amount: float, free: float) -> "Trend":
        floor = self.floor or (Point(age, -math.inf),)
        kept = floor[: bisect_right(floor, amount, key=lambda point: point.amount)]
        turned_back = self.turned_back
        if len(floor) - len(kept) >= _CLIMB_LEVELS:
            turned_back = Point(age, max(turned_back.amount, floor[-1].amount))
        risen = amount - kept[1].amount if len(kept) > 1 else 0
        level_height = (risen + max(0, free)) / _LEVELS
        if amount - kept[-1].amount <= level_height:
            floor = (*kept[:-1], Point(age, kept[-1].amount))
        else:
            floor = (*kept, Point(age, amount))
        is_a_peak = amount - self.peaks[-1].amount > level_height
        peaks = (*self.peaks, Point(age, amount)) if is_a_peak else self.peaks
        return Trend(floor, peaks, turned_back)

    def rise_in(self, seconds: float) -> float:
        now = self.floor[-1]
        return now.amount - next(p.amount for p in self.floor[1:] if now.age - p.age <= seconds)

    def growth(
        self, shortest_s: float, least_rise: float, most_refilled: float, is_in_doubt: bool
    ) -> Growth | None:
        """Return the longest steady growth that lasts until now, or None.

        A new climb to where an earlier one turned back is not counted, up to `most_refilled`.
        """
        now = self.floor[-1]
        for index, (before, start) in enumerate(pairwise(self.floor), 1):
            known = self.turned_back.amount if self.turned_back.age <= start.age else 0
            refilled = min(max(0, known - start.amount), most_refilled)
            if now.amount - start.amount - refilled < least_rise:
                return None
            if now.age - self.floor[-2].age > _LONGEST_PAUSE_SHARE * (now.age - before.age):
                return None  # It has levelled off, which is the usual case and needs no line.
            per_second, pause_s = _line_along(self.floor[index:])
            # Growth in steps began one pause before its first step.
            seconds = now.age - max(before.age, start.age - pause_s)
            if seconds < shortest_s or per_second * seconds < least_rise:
                continue
            # A leak lifts the peaks at the floor's pace, here within a factor of two. Otherwise
            # they come from a cache, a spike or a single step, and say nothing of the future.
            halfway = max(p.amount for p in self.peaks if p.age <= now.age - seconds / 2)
            peaks_per_second = (self.peaks[-1].amount - halfway) / (seconds / 2)
            peaks_rise = per_second / 2 <= peaks_per_second <= per_second * 2
            is_plain = peaks_rise and not is_in_doubt
            share = _LONGEST_PAUSE_SHARE if is_plain else _LONGEST_PAUSE_IN_DOUBT_SHARE
            if pause_s <= share * seconds:
                peak = self.peaks[-1] if peaks_rise else start
                peak_now = peak.amount + per_second * (now.age - peak.age)
                return Growth(seconds, per_second, pause_s, peak_now)
        return None


def _line_along(floor: Sequence[Point]) -> tuple[float, float]:
    """Return the slope of the line under a floor, and the longest time between two touches."""
    start, span = floor[0], floor[-1].age - floor[0].age
    rises = {point.age - start.age: point.amount - start.amount for point in floor}
    slope = min((rise / after for after, rise in rises.items() if after > span / 2), default=0)
    slack = slope * span * (_BEND_SHARE + _UNEVEN_STEP_SHARE / len(floor))
    if any(rise < slope * after - slack for after, rise in rises.items()):
        return slope, math.inf
    touches = [after for after, rise in rises.items() if rise <= slope * after + slack]
    return slope, max((b - a for a, b in pairwise([*touches, span])), default=math.inf)
