"""The SQL for the columns of `samples`, made from the table of readings."""

from gpumon.model.results.runs import Reading
from gpumon.model.results.series import PEAKS, RUN_GRAPHED, STORED, Stored


def _value(stored: Stored) -> str:
    """A sample that was never merged is its own peak."""
    if stored.peak_of is None:
        return stored.column
    return f"ifnull({stored.column}, {STORED[stored.peak_of].column})"


def _read(stored: Stored) -> str:
    return _unscaled(stored, _value(stored))


def _unscaled(stored: Stored, value: str) -> str:
    """Either way gives a number, whatever damage has left there."""
    return f"CAST({value} AS INTEGER)" if stored.scale == 1 else f"{value} / {stored.scale}.0"


def _merged(stored: Stored) -> str:
    return f"max({_value(stored)})" if stored.keeps_the_most else f"round(avg({_value(stored)}))"


_NAMES = ["run", "time", "seconds", *(stored.column for stored in STORED.values())]
INSERT = (
    f"INSERT OR IGNORE INTO samples ({', '.join(_NAMES)}) VALUES (?{', ?' * (len(_NAMES) - 1)})"
)
READ = ", ".join(map(_read, STORED.values()))
MERGED = ", ".join(map(_merged, STORED.values()))
_DRAWN = {*RUN_GRAPHED, *PEAKS.values()}
READ_MERGED = ", ".join(
    _unscaled(stored, _merged(stored)) if series in _DRAWN else "NULL"
    for series, stored in STORED.items()
)
"""Only what a run's graphs show, as each column adds to the time that a long run takes to open."""


def row_of(run: int, reading: Reading) -> list[int | None]:
    row: list[int | None] = [run, reading.time, reading.seconds]
    for series, stored in STORED.items():
        value = reading.of(series)
        row.append(None if value is None else round(value * stored.scale))
    return row
