"""The last hour of a job's or a card's readings, kept compactly for the graphs."""

import math
from array import array
from bisect import bisect_left
from collections.abc import Sequence

from gpumon.model.results.endings import Ending, Outcome
from gpumon.model.results.series import RUN_GRAPHED, Readings, Series
from gpumon.model.results.verdicts import Band, Verdict

KEPT_S = 3600
_TRIM_EVERY_S = 300
_LATE_S = 2


class Timeline:
    """A missing reading is NaN, and so is a stretch with no samples, so graphs show a gap."""

    def __init__(self, kept: Sequence[Series] = RUN_GRAPHED) -> None:
        self.times = array("d")
        self.values = {series: array("f") for series in kept}
        self.bands: list[Band] = []
        self.endings: list[tuple[float, Outcome]] = []
        self.reach_s = 1.5
        """How far from a moment the nearest sample may lie, and still speak for it."""

    def add(self, time: float, readings: Readings, verdict: Verdict | None = None) -> None:
        if self.times and time <= self.times[-1]:  # The clock was set back.
            self._drop(slice(bisect_left(self.times, time), None))
            self.bands = [band for band in self.bands if band.start < time]
        unbroken = bool(self.times) and time - self.times[-1] <= self.reach_s + _LATE_S
        if self.times and not unbroken:
            self._append(self.times[-1] + 1, {})
        self._append(time, readings)
        if verdict is not None:
            self._extend_bands(time, verdict, unbroken)
        if self.times[0] < time - KEPT_S - _TRIM_EVERY_S:
            self._drop(slice(bisect_left(self.times, time - KEPT_S)))
            self.bands = [band for band in self.bands if band.end >= time - KEPT_S]

    def add_for(self, seconds: int, time: float, readings: Readings) -> None:
        """For each of the seconds up to `time` that has no reading yet."""
        for ago in range(seconds - 1, 0, -1):
            if self.times and time - ago > self.times[-1]:
                self.add(time - ago, readings)
        self.add(time, readings)

    def add_ending(self, ending: Ending) -> None:
        recent = [each for each in self.endings if each[0] >= ending.time - KEPT_S]
        self.endings = [*recent, (ending.time, ending.outcome)]

    def backdate(self, seconds: float) -> None:
        """The newest verdict took this long to reach, and is true of all that time."""
        newest = self.bands.pop()
        newest.start = max(newest.end - seconds, self.times[0])
        self.bands = [band for band in self.bands if band.start < newest.start]
        if self.bands:
            self.bands[-1].end = min(self.bands[-1].end, newest.start)
        self.bands.append(newest)

    def verdict_at(self, time: float) -> Verdict | None:
        bands = (band for band in reversed(self.bands) if band.start <= time <= band.end)
        return next((band.verdict for band in bands), None)

    def _append(self, time: float, readings: Readings) -> None:
        self.times.append(time)
        for series, values in self.values.items():
            value = readings.get(series)
            values.append(math.nan if value is None else value)

    def _drop(self, part: slice) -> None:
        del self.times[part]
        for values in self.values.values():
            del values[part]

    def _extend_bands(self, time: float, verdict: Verdict, unbroken: bool) -> None:
        if self.bands and unbroken:
            self.bands[-1].end = time
            if self.bands[-1].verdict is verdict:
                return
        self.bands.append(Band(time, time, verdict))
