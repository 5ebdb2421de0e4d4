"""A logbook gathers one fit's metrics as they are read, and hands over only what is new."""

import contextlib
from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, field, replace
from typing import Callable, Optional

from gpumon.model.readings.results import Curve, Fit, Goal
from gpumon.model.training.metric_names import goal_of

_LARGEST = 1e10
"""A larger value has diverged, and is kept as one that is not a number."""
_MOST_METRICS, _LONGEST_NAME = 40, 80
"""These limits bound what a job with a metric for each of its classes can send (heuristic)."""


@dataclass
class Column:
    goal: Goal
    is_whole: bool = True
    is_final: bool = False
    last_place: Optional[float] = None
    last: Optional[float] = None
    unsent: list[tuple[float, Optional[float]]] = field(default_factory=list)
    sent_flags: tuple[bool, bool] = (True, False)


class Logbook:
    def __init__(self, about: Fit) -> None:
        self.about = about
        """This describes the fit, and has no curves."""
        self.columns: dict[str, Column] = {}
        self.has_a_fit = False
        """A trial's logbook takes the curves of only one fit."""
        self._sent_about: Optional[Fit] = None

    def add(
        self, name: str, place: float, value: Optional[float], goal: Optional[Goal] = None
    ) -> Optional[Column]:
        """Add a value and return its column, unless it is unreadable or before the last one."""
        name, column = name[:_LONGEST_NAME], self.columns.get(name[:_LONGEST_NAME])
        if value is None and column:
            column.is_whole = False
        if value is None or not 0 <= place < _LARGEST or not name.isprintable():
            return None
        if column is None:
            if len(self.columns) >= _MOST_METRICS:
                return None
            column = self.columns[name] = Column(goal or goal_of(name))
        kept = value if abs(value) < _LARGEST else None
        if place < (column.last_place or 0) or (place, kept) == (column.last_place, column.last):
            return None
        column.last_place, column.last = place, kept
        column.unsent.append((place, kept))
        return column

    @contextlib.contextmanager
    def kept_only_if(self, is_valid: Callable[[], bool]) -> Iterator[None]:
        """Undo what is added meanwhile, if it turns out to have been read from freed memory."""
        about, columns = self.about, {name: copy(each) for name, each in self.columns.items()}
        counts = {name: len(each.unsent) for name, each in columns.items()}
        yield
        if not is_valid():
            for name, column in columns.items():
                del column.unsent[counts[name] :]
            self.about, self.columns = about, columns

    def describe(self, length: Optional[int]) -> None:
        if length and length != self.about.length:
            self.about = replace(self.about, length=length)

    def mark_final(self, is_final: bool = True) -> None:
        for column in self.columns.values():
            column.is_final = is_final or column.last_place == self.about.length

    @property
    def latest_place(self) -> float:
        return max((column.last_place or 0 for column in self.columns.values()), default=0)

    def take_news(self) -> Optional[Fit]:
        """Return whatever has changed since the last call, or None if nothing has."""
        curves = []
        for name, column in self.columns.items():
            flags = (column.is_whole, column.is_final)
            if column.unsent or flags != column.sent_flags:
                places, values = zip(*column.unsent) if column.unsent else ((), ())
                curves.append(Curve(name, column.goal, places, values, *flags))
                column.unsent, column.sent_flags = [], flags
        is_described_anew = self.about != self._sent_about and (self.columns or self.about.trial)
        if not (curves or is_described_anew):
            return None
        self._sent_about = self.about
        return replace(self.about, curves=tuple(curves))
