"""This module copies every readable row of a damaged history into a new file."""

import contextlib
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from gpumon.history.columns import IS_VALID_ROW, decode_text
from gpumon.history.migrations import APPLICATION_ID, DELETE_REPEATED_FINDINGS, migrate
from gpumon.history.origins import delete_unused_texts
from gpumon.model.units import counted

# These limits are heuristics. They bound the time of a salvage, and the length of its message.
_MOST_ROWS_AT_ONCE, _MOST_FAILURES_IN_A_ROW, _MOST_RUNS_NAMED = 512, 50_000, 10
# A damaged name of a table or column reaches Python in an error message that is not UTF-8.
_UNREADABLE = (sqlite3.DatabaseError, UnicodeDecodeError)
_Row = tuple[Any, ...]


class Salvaged(NamedTuple):
    runs: int
    lost_runs: int
    runs_with_gaps: list[int]
    lost_entries: bool
    lost_results: bool = False

    @property
    def in_words(self) -> str:
        if not self.runs:
            return "No run could be read from it, so a new one begins."
        losses = [f"up to {counted(self.lost_runs, 'run')}"] if self.lost_runs else []
        gaps = self.runs_with_gaps
        if len(gaps) > _MOST_RUNS_NAMED:
            losses.append(f"some samples of {counted(len(gaps), 'run')}")
        elif gaps:
            noun = "run" if len(gaps) == 1 else "runs"
            losses.append(f"some samples of {noun} {', '.join(map(str, gaps))}")
        if self.lost_entries:
            losses.append("some alerts and findings")
        if self.lost_results:
            losses.append("some curves or code")
        return (
            f"gpumon saved {counted(self.runs, 'run')}, and lost {' and '.join(losses) or 'none'}."
        )


def salvage(damaged: Path, new: sqlite3.Connection) -> Salvaged:
    """Fill the empty database `new`. Raise sqlite3.Error only if it cannot be written."""
    migrate(new)
    address = f"{damaged.absolute().as_uri()}?mode=ro"
    with contextlib.closing(sqlite3.connect(address, uri=True)) as old, new:
        old.text_factory = decode_text
        old.execute("PRAGMA writable_schema = ON")  # Otherwise a truncated file is refused.
        new.execute("BEGIN")
        if _value(old, "PRAGMA application_id") != APPLICATION_ID:
            return Salvaged(0, 0, [], False)
        runs, samples, entries = (_Table(old, new, name) for name in ("runs", "samples", "entries"))
        last_id = _value(old, "SELECT seq FROM sqlite_sequence WHERE name = 'runs'")
        lost_runs = runs.copy("id", 1, last_id)
        spans = new.execute("SELECT id, first_seen, last_seen FROM runs").fetchall()
        with_gaps = [
            run for run, first, last in spans if samples.copy("time", first, last, f"run = {run}")
        ]
        lost_entries = entries.copy("rowid", 1, _value(old, "SELECT max(rowid) FROM entries"))
        new.execute("DELETE FROM entries WHERE run NOT IN (SELECT id FROM runs)")
        new.execute(DELETE_REPEATED_FINDINGS)  # The copied rows have been through no migration.
        lost_results = _copy_results(old, new)
        return Salvaged(len(spans), lost_runs, with_gaps, lost_entries > 0, lost_results > 0)


def _copy_results(old: sqlite3.Connection, new: sqlite3.Connection) -> int:
    """Copy the fits, their points and the kept code, and return how many parts were lost."""
    if not new.execute(
        "SELECT 1 FROM runs WHERE coalesce(result, code, packages) NOTNULL"
    ).fetchone():
        return 0
    lost = sum(
        _Table(old, new, name).copy("id", 1, _value(old, f"SELECT max(id) FROM {name}"))
        for name in ("texts", "fits")
    )
    new.execute("DELETE FROM fits WHERE run NOT IN (SELECT id FROM runs)")
    delete_unused_texts(new)
    for column in ("code", "packages"):  # A later text would take over the id of a lost one.
        new.execute(f"UPDATE runs SET {column} = NULL WHERE {column} NOT IN (SELECT id FROM texts)")
    select = f"SELECT * FROM points WHERE fit = ? AND {IS_VALID_ROW['points']}"
    for fit in new.execute("SELECT id FROM fits").fetchall():
        try:
            points = old.execute(select, fit).fetchall()
        except _UNREADABLE:
            points, lost = [], lost + 1
        new.executemany("INSERT OR IGNORE INTO points VALUES (?, ?, ?, ?)", points)
    return lost


class _Table:
    def __init__(self, old: sqlite3.Connection, new: sqlite3.Connection, name: str) -> None:
        self._old, self._new, self._name = old, new, name
        known = "SELECT name FROM pragma_table_info(?)"
        # The old file may be of an earlier schema.
        self._columns = [
            column
            for (column,) in new.execute(known, (name,)).fetchall()
            if _value(old, f"{known} WHERE name = ?", name, column)
        ]

    def copy(self, key: str, first: int, last: object, where: str = "1") -> int:
        """Copy the rows in a range of keys, and return how many were unreadable or invalid."""
        if not self._columns:
            return 1
        names, failures = ", ".join(self._columns), 0
        insert = (
            f"INSERT OR IGNORE INTO {self._name} ({names}) "
            f"VALUES ({', '.join('?' * len(self._columns))})"
        )
        select = (
            f"SELECT {key}, {IS_VALID_ROW[self._name]}, {names} FROM {self._name} "
            f"WHERE {where} AND {key} >= ? ORDER BY {key} LIMIT ?"
        )
        for rows in self._batches(select, first, last if isinstance(last, int) else 1 << 62):
            valid = [row[2:] for row in rows if row[1]]
            failures += max(len(rows), 1) - max(self._new.executemany(insert, valid).rowcount, 0)
        return failures

    def _batches(self, select: str, key: int, last: int) -> Iterator[list[_Row]]:
        """Yield batches of rows. In a damaged page, yield an empty batch for each failed key."""
        size, failures = _MOST_ROWS_AT_ONCE, 0
        while key <= last and failures < _MOST_FAILURES_IN_A_ROW:
            rows: list[_Row] = []
            with contextlib.suppress(*_UNREADABLE):
                rows = self._old.execute(select, (key, size)).fetchall()
                if not rows:
                    return
            keys = [row[0] for row in rows if isinstance(row[0], int) and key <= row[0] <= last]
            if size > 1 and (not rows or keys != sorted(keys) or len(keys) < len(rows)):
                size = 1
            elif keys:
                yield rows
                key, size, failures = keys[-1] + 1, min(2 * size, _MOST_ROWS_AT_ONCE), 0
            else:
                yield []
                key, failures = key + 1, failures + 1


def _value(old: sqlite3.Connection, query: str, *values: str) -> object:
    with contextlib.suppress(*_UNREADABLE):
        return (old.execute(query, values).fetchone() or [None])[0]
    return None
