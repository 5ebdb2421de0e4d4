"""The rules see a job's timeline through a window, which selects some of its latest rows.

Means are weighted by time, so the pace of the samples does not change a verdict.
"""

import math
from bisect import bisect_right
from collections.abc import Callable, Sequence
from itertools import groupby
from operator import mul

from gpumon.model.results.series import CACHE_MIB, CPU_CORES, DISK_READ_MIB_S, Series
from gpumon.model.results.timeline import AGE, SECONDS, Timeline

NOW_S = 10
"""A verdict's current figures are means over this span, which evens out single readings."""
LATELY_S = 30
"""Recent figures are means over this span, as a recorded starved run swung every 10 to 20 s."""
KEPT_S = 120
"""A window spans at least this long. No recorded run left its GPU idle for so long."""

CPU_BOUND = Series("cpu_bound")
WAITS_FOR_DATA = Series("waits_for_data")
HARD_AT_WORK = Series("hard_at_work")
"""The job is CPU-bound or waits for data. These three series are 1 for yes and 0 for no."""
FED_PERCENT = Series("fed_percent")
"""This is the card's load, or on a shared card how much of an even share the job takes."""
OWN_PERCENT = Series("own_percent")
BUSIEST_PERCENT = Series("busiest_percent")
"""This is the load of the busiest card, whoever holds it."""
FOR_THE_RULES = (
    *(CPU_BOUND, WAITS_FOR_DATA, HARD_AT_WORK),
    *(FED_PERCENT, OWN_PERCENT, BUSIEST_PERCENT, CACHE_MIB, DISK_READ_MIB_S),
)
"""A job's timeline keeps these series beside the graphed ones, but only for minutes."""


class Window:
    """A window never changes, also when rows are added, so each of its means is worked out once."""

    def __init__(
        self, timeline: Timeline, start: int, end: int, weights: Sequence[float] | None = None
    ) -> None:
        """Select the rows from `start` up to `end`, without those whose weight is 0."""
        self.timeline, self.start, self.end = timeline, start, end
        self._weights = timeline.read(SECONDS, start, end) if weights is None else weights
        self._tails: dict[float, Window] = {}
        self._means: dict[Series, float | None] = {}

    def last(self, seconds: float) -> "Window":
        if seconds not in self._tails:
            ages = self._read(AGE)
            skipped = bisect_right(ages, ages[-1] - seconds) if ages else 0
            weights = self._weights[skipped:]
            self._tails[seconds] = Window(self.timeline, self.start + skipped, self.end, weights)
        return self._tails[seconds]

    def where(self, series: Series, test: Callable[[float], bool] = bool) -> "Window":
        """Select the rows in which the series is known and passes the test."""
        weights = [
            weight if not math.isnan(value) and test(value) else 0.0
            for value, weight in zip(self._read(series), self._weights, strict=True)
        ]
        return Window(self.timeline, self.start, self.end, weights)

    def share(self, series: Series, test: Callable[[float], bool] = bool) -> float:
        """Return the share of the time in which the series is known and passes the test."""
        return self.where(series, test).seconds / (self.seconds or 1)

    def by_age(self, series: Series) -> list[tuple[float, float]]:
        """Return each known value of the series after its age, oldest first."""
        rows = zip(self._read(AGE), self._read(series), self._weights, strict=True)
        return [(age, value) for age, value, weight in rows if weight and not math.isnan(value)]

    def mean(self, series: Series) -> float | None:
        if series not in self._means:
            values, weights = self._read(series), self._weights
            total = sum(map(mul, values, weights))
            if math.isnan(total):  # Leave out the rows in which it is unknown.
                weights = self.where(series, math.isfinite)._weights
                total = sum(v * w for v, w in zip(values, weights, strict=True) if w)
            seconds = sum(weights)
            self._means[series] = total / seconds if seconds else None
        return self._means[series]

    def best_fed_percent(self, seconds: float) -> float:
        """Return the highest mean among the window's consecutive stretches of this length."""
        best, start = 0.0, self.start
        for _, ages in groupby(self._read(AGE), lambda age: age // seconds):
            end = start + len(list(ages))
            stretch, start = Window(self.timeline, start, end), end
            if stretch.seconds >= seconds / 2:
                best = max(best, stretch.fed_percent or 0)
        return best

    @property
    def seconds(self) -> float:
        return sum(self._weights)

    @property
    def cores(self) -> float | None:
        return self.mean(CPU_CORES)

    @property
    def fed_percent(self) -> float | None:
        return self.mean(FED_PERCENT)

    @property
    def own_percent(self) -> float | None:
        return self.mean(OWN_PERCENT)

    @property
    def disk_mib_s(self) -> float | None:
        return self.mean(DISK_READ_MIB_S)

    def _read(self, series: Series) -> Sequence[float]:
        return self.timeline.read(series, self.start, self.end)
