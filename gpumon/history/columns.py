"""These SQL fragments read and merge the columns of samples, and check rows for damage.

The columns of samples follow from the table of series. SQLite has no checksums, so damage within a
row shows only as an impossible value.
"""

import contextlib
import sqlite3
from collections.abc import Iterator
from itertools import groupby
from typing import Any

from gpumon.model.readings.jobs import SAME_START_S
from gpumon.model.results.runs import Reading
from gpumon.model.results.series import PEAKS, RUN_GRAPHED, STORED, Stored
from gpumon.model.wire import codec


def _value(stored: Stored) -> str:
    """Return the SQL for a column's value. A sample that was never merged is its own peak."""
    if stored.peak_of is None:
        return stored.column
    return f"ifnull({stored.column}, {STORED[stored.peak_of].column})"


def _unscaled(stored: Stored, value: str) -> str:
    """Return the SQL that undoes a column's scale. It yields a number even from a damaged value."""
    return f"CAST({value} AS INTEGER)" if stored.scale == 1 else f"{value} / {stored.scale}.0"


def _merged(stored: Stored) -> str:
    return f"max({_value(stored)})" if stored.keeps_the_most else f"round(avg({_value(stored)}))"


_NAMES = ["run", "time", "seconds", *(stored.column for stored in STORED.values())]
INSERT_SAMPLE = (
    f"INSERT OR IGNORE INTO samples ({', '.join(_NAMES)}) VALUES (?{', ?' * (len(_NAMES) - 1)})"
)
READ = ", ".join(_unscaled(stored, _value(stored)) for stored in STORED.values())
MERGED = ", ".join(map(_merged, STORED.values()))
_GRAPHED = {*RUN_GRAPHED, *PEAKS.values()}
READ_MERGED = ", ".join(
    _unscaled(stored, _merged(stored)) if series in _GRAPHED else "NULL"
    for series, stored in STORED.items()
)
"""This reads only the graphed series, as each column makes a long run slower to open."""


def sample_rows(run: int, readings: list[Reading]) -> Iterator[tuple[int | None, ...]]:
    # A slow sample gives several readings with the same values, which are scaled only once.
    for values, same in groupby(readings, lambda reading: reading[2:]):
        pairs = zip(values, STORED.values(), strict=True)
        scaled = [None if value is None else round(value * each.scale) for value, each in pairs]
        for reading in same:
            yield (run, *reading[:2], *scaled)


IS_THE_RUN = f"""pid = :pid AND host = :host AND abs(started - :started) <= {SAME_START_S}
    AND (part = :part OR max(part, :part) < 0 AND (abs(part - :part) <= 3
        OR NOT ended AND -:part BETWEEN -part AND last_seen + 60))"""
"""This finds an Identity's run. Two gpumons can differ on when a cell with no number began."""


def decoded(text: str | None, kind: object) -> Any:
    """Return the record in a column of JSON, or None if it is empty or damaged."""
    with contextlib.suppress(codec.WireError):
        return codec.decode(text, kind) if text else None
    return None


class InvalidRowError(sqlite3.DatabaseError):
    """A row holds a value that gpumon cannot have written."""


def decode_text(stored: bytes) -> str:
    return stored.decode(errors="replace")


def _are_texts(*columns: str) -> list[str]:
    return [f"typeof({column}) = 'text'" for column in columns]


def _are_numbers(*columns: str) -> list[str]:
    # Text sorts after every number, and 3e10 is a time that every system can still format.
    return [f"{column} BETWEEN 0 AND 3e10" for column in columns]


def _are_numbers_or_null(*columns: str) -> list[str]:
    return _are_numbers(*(f"ifnull({column}, 0)" for column in columns))


_RUN_CHECKS = [
    *_are_texts("host", "name", "script", "ifnull(alert, '')"),
    *_are_numbers("pid", "started", "first_seen", "last_seen", "gpu_seconds", "worked_seconds"),
    *_are_numbers("last_seen - first_seen", "thinned_until"),
    *_are_numbers_or_null("energy_wh", "peak_gpu_memory_mib", "peak_ram_mib", "written_at"),
    *_are_numbers_or_null("steps_per_second", "batch_size"),
]
_ENTRY_CHECKS = [
    *_are_texts("kind", "name", "headline", "text", "advice"),
    *_are_numbers("time", "lasted_s"),
]
IS_VALID_ROW = {
    "runs": " AND ".join(_RUN_CHECKS),
    "entries": " AND ".join(_ENTRY_CHECKS),
    "samples": " AND ".join(_are_numbers("time", "seconds")),
    "texts": " AND ".join(_are_texts("text")),
    "fits": " AND ".join(_are_texts("key", "summary")),
    "points": " AND ".join([*_are_numbers("metric", "place"), "typeof(value) IN ('real', 'null')"]),
}
"""Each table has one SQL condition, which names only columns that it has always had."""
VALID_ENVIRONMENT = (
    "iif(json_valid(CAST(environment AS TEXT)) AND environment LIKE '{%', "
    "CAST(environment AS TEXT), "
    """'{"Details": "They were lost to damage in the history file."}')"""
)
