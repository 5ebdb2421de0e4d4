"""A window holds recent readings, weighted by time so that the sampling rate does not matter."""

from bisect import bisect_right
from collections.abc import Callable, Iterable
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

NOW_S = 10
"""A verdict's current figures are means over this span, which evens out single readings."""
LATELY_S = 30
"""This span covers a recorded starved run's swing from high to low, in phases of 10 to 20 s."""
KEPT_S = 120
"""At least this much is kept. No recorded run left its GPU idle for so long without a break."""


class Point(NamedTuple):
    """A point is what one sample showed of a job."""

    age: float
    """This counts the seconds since gpumon first saw the job."""
    seconds: float
    cores: float | None
    cpu_bound: bool
    waits_for_data: bool
    fed_percent: float | None
    """See `GpuUse.fed_percent`."""
    own_percent: float | None
    busiest_percent: float | None
    """This is the load of the busiest card, whoever holds it."""
    disk_mib_s: float | None
    cache_mib: float | None

    @property
    def hard_at_work(self) -> bool:
        return self.cpu_bound or self.waits_for_data


class Window:
    """A window holds points, oldest first. It never changes, so its means are worked out once."""

    def __init__(self, points: Iterable[Point] = ()) -> None:
        self.points = tuple(points)
        self._tails: dict[float, Window] = {}

    def with_point(self, point: Point, keep_s: float) -> "Window":
        return Window((*self._after(point.age - keep_s), point))

    def last(self, seconds: float) -> "Window":
        if not self.points:
            return self
        if seconds not in self._tails:
            self._tails[seconds] = Window(self._after(self.points[-1].age - seconds))
        return self._tails[seconds]

    def where(self, test: Callable[[Point], bool]) -> "Window":
        return Window(filter(test, self.points))

    def share(self, test: Callable[[Point], bool]) -> float:
        return self.where(test).seconds / self.seconds if self.points else 0.0

    def best_fed_percent(self, seconds: float) -> float:
        """Return the highest mean among its consecutive stretches of that length."""
        stretches = groupby(self.points, lambda point: point.age // seconds)
        windows = (Window(points) for _, points in stretches)
        whole = (each for each in windows if each.seconds >= seconds / 2)
        return max((each.fed_percent or 0 for each in whole), default=0)

    @cached_property
    def seconds(self) -> float:
        return sum([point.seconds for point in self.points])

    @cached_property
    def cores(self) -> float | None:
        return self._mean("cores")

    @cached_property
    def fed_percent(self) -> float | None:
        return self._mean("fed_percent")

    @cached_property
    def own_percent(self) -> float | None:
        return self._mean("own_percent")

    @cached_property
    def busiest_percent(self) -> float | None:
        return self._mean("busiest_percent")

    @cached_property
    def disk_mib_s(self) -> float | None:
        return self._mean("disk_mib_s")

    def _after(self, age: float) -> tuple[Point, ...]:
        return self.points[bisect_right(self.points, age, key=lambda point: point.age) :]

    def _mean(self, name: str) -> float | None:
        total = seconds = 0.0
        for point in self.points:
            value = getattr(point, name)
            if value is not None:
                total += value * point.seconds
                seconds += point.seconds
        return total / seconds if seconds else None
