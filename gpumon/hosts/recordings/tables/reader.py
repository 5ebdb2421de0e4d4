"""Sorts a table's rows into one series of readings for each card."""

import math
from datetime import date

from gpumon.hosts.recordings.tables.cells import (
    are_spreadsheet_times,
    midnight,
    moment,
    quantity,
    serial_moment,
    spreadsheet_seconds,
    time_of_day,
)
from gpumon.hosts.recordings.tables.formats import QUANTITIES
from gpumon.hosts.recordings.tables.header import Header
from gpumon.hosts.recordings.tables.series import CardSeries

_DAY_S = 86_400
_ONE_QUERY_S = 0.09
"""nvidia-smi stamps each card's row on its own, a few milliseconds apart."""
_MOST_CARDS = 64


class TableReader:
    def __init__(self, header: Header, day: date, has_queries: bool) -> None:
        """`day` stands in where the rows have no date. `has_queries`: the header soon repeats."""
        self._has_queries = has_queries
        self.cards: dict[str, CardSeries] = {}
        """By the table's own name for each, which is mostly its number."""
        self._is_local, self._decimal_comma = header.format.is_a_tool_s, header.delimiter != ","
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
        """Without any, the rows are taken to be a second apart."""
        return self._time is not None

    def look_at_first(self, rows: list[list[str]]) -> None:
        """Find out how the times are written, which no single row shows. Raises ValueError."""
        times = [text for cells in rows if (text := _cell(cells, self._time)).strip()]
        self._counts_days = are_spreadsheet_times(times)

    def note_header_again(self) -> None:
        """nvidia-smi, run again and again, prints it before each query of all the cards."""
        self._place_in_query = 0

    def take(self, cells: list[str]) -> None:
        """Raises ValueError."""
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

    def _row(self, time: float, cells: list[str], columns: "list[_Column]") -> list[float]:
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
                return serial_moment(seconds, self._is_local)
        if seconds is None:
            return moment(text, self._is_local)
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
            return str(self._place_in_query - 1) if self._has_queries else name or "0"
        is_same_query = abs(time - self._previous) < _ONE_QUERY_S
        self._place_in_query = self._place_in_query + 1 if is_same_query else 0
        return str(self._place_in_query)

    def _new_card(self, key: str, cells: list[str]) -> CardSeries:
        if len(self.cards) == _MOST_CARDS:
            raise ValueError(f"it would be of card number {_MOST_CARDS + 1}, which is too many")
        self.cards[key] = CardSeries(_cell(cells, self._name).strip()[:60] or "recorded card")
        return self.cards[key]


_UNREAD = [math.nan] * len(QUANTITIES)
_Column = tuple[int, int, str, float]
"""Its place in a row of readings and among the cells, its name, and the most that it can be."""


def _columns(header: Header, card: int) -> list[_Column]:
    """HWiNFO has all cards in one row, and a card's memory stands after its load."""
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
