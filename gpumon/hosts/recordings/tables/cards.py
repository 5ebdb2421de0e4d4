"""This module sorts a table's rows into one compact series of readings for each card."""

import math
from array import array
from collections.abc import Iterator, Sequence
from datetime import date

from gpumon.hosts.recordings.tables.cells import (
    are_spreadsheet_times,
    midnight,
    quantity,
    spreadsheet_seconds,
    spreadsheet_unix_time,
    time_of_day,
    unix_time,
)
from gpumon.hosts.recordings.tables.formats import QUANTITIES, Header

Row = Sequence[float]
"""A row holds the time, and then each of `QUANTITIES`, with NaN for a missing one."""
_Column = tuple[int, int, str, float]
"""A column has its place in a Row, its place among the cells, its name and its maximum."""

_WIDTH = 1 + len(QUANTITIES)
_UNREAD = [math.nan] * len(QUANTITIES)
_MOST_ROWS = 7500
"""Two hours at one row a second are replayed whole. Longer tables are merged, to save time."""
_STEPS_S = (3, 6, 12, 24)
"""Rows are merged into ever longer steps. The rules weigh each step by its length."""
_DAY_S = 86_400
_ONE_QUERY_S = 0.09
"""nvidia-smi stamps the rows of one query a few milliseconds apart."""
_MOST_CARDS = 64
_KEEPS_THE_MOST = (True, *(name.endswith("_mib") for name in QUANTITIES))


class CardSeries:
    def __init__(self, name: str) -> None:
        self.name = name
        self.first = self.last = math.nan
        self.has_cpu = False
        self._direction = self._load = self._weight = 0.0
        self._rows = array("d")
        self._step_s = 0
        self._pending: list[Row] = []

    @property
    def mean_percent(self) -> float | None:
        return self._load / self._weight if self._weight else None

    def add(self, row: Row, weight: float) -> None:
        """Add a row. Rows may come oldest or newest first, but a mixed order raises ValueError."""
        time, load, cores = row[:3]
        if not (math.isnan(load) or math.isnan(weight)):
            self._load, self._weight = self._load + load * weight, self._weight + weight
        self.has_cpu = self.has_cpu or not math.isnan(cores)
        if math.isnan(self.first):
            self.first = time
        elif (time - self.last) * self._direction < 0:
            raise ValueError("its time is out of order; sort the rows by time")
        else:
            self._direction = self._direction or time - self.last
        self.last = time
        self._merge_in(row)
        if len(self._rows) > _MOST_ROWS * _WIDTH and self._step_s < _STEPS_S[-1]:
            self._step_s = next(step for step in _STEPS_S if step > self._step_s)
            rows, self._rows = [*self._stored(), *self._pending], array("d")
            self._pending = []
            for each in rows:
                self._merge_in(each)

    def oldest_first(self) -> Iterator[Row]:
        self._store_pending()
        return self._stored(backwards=self._direction < 0)

    def _stored(self, backwards: bool = False) -> Iterator[Row]:
        starts = range(0, len(self._rows), _WIDTH)
        return (self._rows[at : at + _WIDTH] for at in (reversed(starts) if backwards else starts))

    def _merge_in(self, row: Row) -> None:
        step_s, pending = self._step_s, self._pending
        if pending and not (step_s and row[0] // step_s == pending[0][0] // step_s):
            self._store_pending()
        self._pending.append(row)

    def _store_pending(self) -> None:
        rows, self._pending = self._pending, []
        if len(rows) == 1:
            self._rows.extend(rows[0])
        elif rows:
            self._rows.extend(map(_merged, zip(*rows, strict=True), _KEEPS_THE_MOST))


def _merged(values: Sequence[float], keeps_the_most: bool) -> float:
    if math.isnan(sum(values)):
        values = [value for value in values if not math.isnan(value)] or [math.nan]
    return max(values) if keeps_the_most else sum(values) / len(values)


class TableReader:
    def __init__(self, header: Header, day: date, repeats_header: bool) -> None:
        """`day` is used for rows that have no date."""
        self._repeats_header = repeats_header
        self.cards: dict[str, CardSeries] = {}
        """The key is the table's own name for the card, which is usually its number."""
        self._is_local, self._decimal_comma = header.format.is_tool_log, header.delimiter != ","
        self._time, self._date = header.place("time"), header.place("date")
        self._card, self._name = header.place("card"), header.place("card_name")
        self._weight, self._threads = header.place("seconds"), header.cpu_threads
        self._cpu_percent = header.place("cpu_percent") if self._threads else None
        self._columns = [_columns(header, n) for n in range(len(header.places("gpu_percent")))]
        self._midnight = midnight(day.isoformat())
        self._counts_days = False
        self._previous, self._place_in_query = -math.inf, 0
        self._tells_cards_by_time = header.format.name in ("nvidia-smi", "table")

    @property
    def has_times(self) -> bool:
        """Return whether the rows have times. If not, they are taken to be a second apart."""
        return self._time is not None

    def detect_time_format(self, rows: list[list[str]]) -> None:
        """Find out from several rows how times are written, which no single row shows."""
        times = (_cell(cells, self._time) for cells in rows)
        self._counts_days = are_spreadsheet_times([text for text in times if text.strip()])

    def note_header_again(self) -> None:
        """Begin a new query, as nvidia-smi in a shell loop prints its header before each one."""
        self._place_in_query = 0

    def take(self, cells: list[str]) -> None:
        """Add a row's readings to their cards, or raise ValueError."""
        time = self._time_of(cells)
        weight = 1.0 if self._weight is None else self._value(cells, self._weight, "seconds", 1e9)
        rows = [self._row(time, cells, columns) for columns in self._columns]
        for number, row in enumerate(rows):
            key = str(number) if len(rows) > 1 else self._card_of(cells, time)
            series = self.cards.get(key) or self._new_card(key, cells)
            if not self.has_times:
                row[0] = self._midnight if math.isnan(series.last) else series.last + 1
            series.add(row, weight)
        self._previous = time

    def _row(self, time: float, cells: list[str], columns: list[_Column]) -> list[float]:
        row, count, comma = [time, *_UNREAD], len(cells), self._decimal_comma
        for into, place, name, most in columns:
            if place < count:
                row[into] = quantity(cells[place], name, most, comma)
        if self._cpu_percent is not None:
            row[2] = self._value(cells, self._cpu_percent, "CPU usage", 100) / 100 * self._threads
        return row

    def _value(self, cells: list[str], place: int, name: str, most: float) -> float:
        return quantity(_cell(cells, place), name, most, self._decimal_comma)

    def _time_of(self, cells: list[str]) -> float:
        if self._time is None:
            return 0.0
        text = _cell(cells, self._time)
        seconds = time_of_day(text) if self._is_local else None
        if self._counts_days:
            seconds = spreadsheet_seconds(text)
            if seconds >= _DAY_S:  # Otherwise it is only a time of day.
                return spreadsheet_unix_time(seconds, self._is_local)
        if seconds is None:
            return unix_time(text, self._is_local)
        if self._date is not None:
            return midnight(_cell(cells, self._date)) + seconds
        if self._midnight + seconds < self._previous - _DAY_S / 12:
            self._midnight += _DAY_S
        return self._midnight + seconds

    def _card_of(self, cells: list[str], time: float) -> str:
        if self._card is not None:
            return _cell(cells, self._card).strip()
        if not self._tells_cards_by_time:
            return "0"
        if not self.has_times:
            self._place_in_query += 1
            name = _cell(cells, self._name).strip()
            return str(self._place_in_query - 1) if self._repeats_header else name or "0"
        is_same_query = abs(time - self._previous) < _ONE_QUERY_S
        self._place_in_query = self._place_in_query + 1 if is_same_query else 0
        return str(self._place_in_query)

    def _new_card(self, key: str, cells: list[str]) -> CardSeries:
        if len(self.cards) == _MOST_CARDS:
            raise ValueError(f"the table has too many cards; gpumon reads up to {_MOST_CARDS}")
        self.cards[key] = CardSeries(_cell(cells, self._name).strip()[:60] or "recorded card")
        return self.cards[key]


def _columns(header: Header, card: int) -> list[_Column]:
    """Return one card's columns. HWiNFO has all cards in one row, each with its load first."""
    loads = header.places("gpu_percent")
    columns = []
    for into, (name, most) in enumerate(QUANTITIES.items(), start=1):
        places = header.places(name)
        if name.startswith("gpu") and header.format.name == "HWiNFO":
            places = [place for place in places if place >= loads[card]]
        columns += [(into, place, name, most) for place in places[:1]]
    return columns


def _cell(cells: list[str], place: int | None) -> str:
    return cells[place] if place is not None and place < len(cells) else ""
