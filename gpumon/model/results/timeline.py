"""A timeline stores the series of one job, card or machine, with a row for each second.

The rules, the graphs, "Why?" and recordings read the same timeline, and the history gets its rows.
"""

import math
from array import array
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Optional

from gpumon.model.results.endings import Ending, Outcome
from gpumon.model.results.series import RUN_GRAPHED, Row, Series
from gpumon.model.results.verdicts import Band, Verdict

KEPT_ROWS = 3600
"""This many rows are kept, as the longest graph spans an hour."""
RECENT_S = 600
"""A recording spans this long, which shows the slowest alert and what led to it."""
_TRIM_EVERY_ROWS = 100
"""Old rows are dropped in batches, as each drop moves all the others."""
MOST_OUTAGE_ROWS = 120
"""An outage adds only enough rows to clear a sparkline, so the readings before it stay."""
_LATE_S = 2
"""A sample may come this late on a busy machine without leaving a gap in the graphs."""

AGE = Series("age", is_precise=True)
"""This counts the seconds that samples have covered, so no change of the clock can move it."""
SECONDS = Series("seconds", is_precise=True)
"""A row stands for this long. A gap's row has 0, and another tool's log may have more than 1."""


Description = tuple[Any, ...]
"""This holds the fields of a reading that are no series, such as a card's name."""


class Excerpt(NamedTuple):
    """An excerpt is a copy of a timeline's recent rows. Its columns all end at the newest row."""

    descriptions: list[Optional[Description]]
    columns: dict[Series, "array[float]"]

    def rows(self) -> Iterator[tuple[Description, Row]]:
        """Yield each row that has a description, without its missing values."""
        for index, description in enumerate(self.descriptions, -len(self.descriptions)):
            if description is not None:
                row: Row = {
                    series: column[index] if series.is_precise else float(f"{column[index]:.7g}")
                    for series, column in self.columns.items()
                    if -index <= len(column) and not math.isnan(column[index])
                }
                yield description, row


class Timeline:
    """A missing reading is NaN, and so is a stretch with no samples, so graphs show a gap.

    Rows are numbered from the first one ever added, so a row keeps its number when older ones go.
    """

    def __init__(
        self, graphed: Sequence[Series] = RUN_GRAPHED, recent: Sequence[Series] = ()
    ) -> None:
        """Keep the `graphed` series for an hour, and all others for at least ten minutes."""
        self.times = array("d")
        self.values = {series: _column(series) for series in graphed}
        self._measured = {**self.values, **{series: _column(series) for series in recent}}
        weights = {AGE: _column(AGE), SECONDS: _column(SECONDS)} if recent else {}
        self._columns = {**self._measured, **weights}
        self._permanent = frozenset(self._columns)
        """Any other series has a column only while it has values."""
        self.end = 0
        """The next row will get this number."""
        self.needed_from: Optional[int] = None
        """The rules need the rows from this one on, also those that are over ten minutes old."""
        self._trimmed_at = self._readings_end = 0
        self._descriptions: list[Optional[Description]] = []
        self._description: Optional[Description] = None
        self.bands: list[Band] = []
        self.endings: list[tuple[float, Outcome]] = []
        self.reach_s = 1.5
        """A row stands for the moments that lie at most this far from it."""
        self._is_unbroken = False

    def add(self, time: float, row: Row, count: int = 1, seconds: float = 0) -> None:
        """Add `count` rows with the same values, which end at `time` and age it by `seconds`.

        An empty row stands for an outage.
        """
        if self.times and time <= self.times[-1]:  # The clock was set back.
            self._shift(time - count - self.times[-1])
        if not row and self.end - self._readings_end >= MOST_OUTAGE_ROWS:
            self.times[-1] = time
            return
        latest = self.times[-1] if self.times else -math.inf
        self._is_unbroken = time - (count - 1) - latest <= self.reach_s + _LATE_S
        if self.times and not self._is_unbroken:
            self._append([latest + 1], {}, 0)
        step = min(1.0, (time - latest) / count)
        self._append([time - ago * step for ago in range(count - 1, -1, -1)], row, seconds)
        if row:
            self._readings_end = self.end
            if self.end - self._trimmed_at >= _TRIM_EVERY_ROWS:
                self._trim()

    def fill_in(self, row: Row, count: int) -> None:
        """Set values in the newest `count` rows that were not known when those were added."""
        for series, column in self.values.items():
            value = row.get(series)
            if value is not None:
                column[-count:] = array("f", [value]) * count

    def describe(self, description: Description, more: Row) -> None:
        """Give the newest row a description, and values for series that may be new here."""
        if description != self._description:  # Equal ones share their memory.
            self._description = description
        self._descriptions[-1] = self._description
        for series, value in more.items():
            if value is not None:
                if series not in self._columns:
                    self._columns[series] = self._measured[series] = _column(series, math.nan)
                self._columns[series][-1] = value

    def excerpt(self) -> Excerpt:
        count = len(self._descriptions)
        columns = {series: column[-count:] for series, column in self._measured.items()}
        return Excerpt(list(self._descriptions), columns)

    def read(self, series: Series, start: int, end: int) -> Sequence[float]:
        """Return the values of a series in the rows from `start` up to, but without, `end`."""
        column = self._columns[series]
        first = self.end - len(column)
        return column[max(0, start - first) : max(0, end - first)]

    def mean(self, series: Series, seconds: float) -> Optional[float]:
        """Return the mean of a series over the latest seconds, or None if it has no value there."""
        known = self.latest(series, seconds)
        return sum(known) / len(known) if known else None

    def latest(self, series: Series, seconds: float) -> list[float]:
        """Return the values that a series has had in the latest seconds, without the gaps."""
        recent = self.read(series, self.end - max(1, round(seconds)), self.end)
        return [value for value in recent if not math.isnan(value)]

    def note_verdict(self, verdict: Verdict) -> None:
        """Record the verdict of the newest row."""
        time = self.times[-1]
        if self.bands and self._is_unbroken:
            self.bands[-1].end = time
            if self.bands[-1].verdict is verdict:
                return
        self.bands.append(Band(time, time, verdict))

    def backdate(self, seconds: float) -> None:
        """Extend the newest verdict back over the time that it took to reach."""
        newest = self.bands.pop()
        newest.start = max(newest.end - seconds, self.times[0])
        self.bands = [band for band in self.bands if band.start < newest.start]
        if self.bands:
            self.bands[-1].end = min(self.bands[-1].end, newest.start)
        self.bands.append(newest)

    def verdict_at(self, time: float) -> Optional[Verdict]:
        bands = (band for band in reversed(self.bands) if band.start <= time <= band.end)
        return next((band.verdict for band in bands), None)

    def add_ending(self, ending: Ending) -> None:
        recent = [each for each in self.endings if each[0] >= self.times[0]]
        self.endings = [*recent, (ending.time, ending.outcome)]

    def _append(self, times: list[float], row: Row, seconds: float) -> None:
        count, each_s = len(times), seconds / len(times)
        self.times.fromlist(times)
        self._descriptions += [None] * count
        self.end += count
        for series, column in self._measured.items():
            value = row.get(series)
            column.fromlist([math.nan if value is None else value] * count)
        ages = self._columns.get(AGE)
        if ages is not None:
            age = (ages[-1] if ages else 0) + seconds
            ages.fromlist([age - n * each_s for n in range(count - 1, -1, -1)])
            self._columns[SECONDS].fromlist([each_s] * count)

    def _trim(self) -> None:
        self._trimmed_at = self.end
        needed = max(RECENT_S, 0 if self.needed_from is None else self.end - self.needed_from)
        del self.times[:-KEPT_ROWS], self._descriptions[:-RECENT_S]
        for series, column in list(self._columns.items()):
            del column[: -(KEPT_ROWS if series in self.values else needed)]
            if series not in self._permanent and all(map(math.isnan, column)):
                del self._columns[series], self._measured[series]
        self.bands = [band for band in self.bands if band.end >= self.times[0]]

    def _shift(self, seconds: float) -> None:
        self.times = array("d", [time + seconds for time in self.times])
        self.bands = [Band(b.start + seconds, b.end + seconds, b.verdict) for b in self.bands]
        self.endings = [(time + seconds, outcome) for time, outcome in self.endings]


def _column(series: Series, *values: float) -> "array[float]":
    return array("d" if series.is_precise else "f", values)
