"""Finds, opens and deletes runs."""

import contextlib
import json
import math
import re
import sqlite3
from collections.abc import Iterator, Sequence
from typing import Any

from gpumon.history import sample_columns
from gpumon.history.soundness import SOUND_ENVIRONMENT, SOUND_ROW, UnsoundRowError
from gpumon.model.readings.progress import RunProgress
from gpumon.model.results.runs import (
    Diagnosis,
    Entry,
    Identity,
    Reading,
    Run,
    StoredEnding,
    WholeRun,
)
from gpumon.model.results.verdicts import Verdict
from gpumon.model.wire import codec

_RUNS = f"""SELECT id, host, pid, started, name, script, first_seen, last_seen, ended,
    {SOUND_ENVIRONMENT}, alert, gpu_seconds, worked_seconds, energy_wh, peak_gpu_memory_mib,
    peak_ram_mib, steps_per_second, batch_size, ending, diagnosis, progress, arguments,
    printf('%s', title), printf('%s', note), ifnull(skipped_s + 0, 0),
    {SOUND_ROW["runs"]} FROM runs"""
_ALERTS = " ".join(f"WHEN '{v.value}' THEN '{v.value} {v.label}'" for v in Verdict if v.alerts)
_VERSIONS = f"""json_remove({SOUND_ENVIRONMENT},
    '$."CPU cores"', '$."GPU load"', '$."GPU memory"')"""
_SEARCHED = f"""(name || ' ' || script || ' ' || host || ' ' || {_VERSIONS} || ' '
    || CASE alert {_ALERTS} ELSE '' END || ' ' || ifnull(outcome, '')
    || ' ' || arguments || ' ' || title || ' ' || note)"""
_POINTS_IN_AN_OUTLINE = 24
MOST_READINGS = 3600
_IN_A_SPAN = "FROM samples WHERE run = :run AND time BETWEEN :first AND :last"
_READINGS = f"""SELECT time, seconds, {sample_columns.READ}, {SOUND_ROW["samples"]}
    {_IN_A_SPAN} ORDER BY time"""
# The first and the last are looked up, which is quicker than to compare every sample's time.
_FIRST = f"(SELECT min(time) {_IN_A_SPAN})"
_END = f"(SELECT time + seconds {_IN_A_SPAN} ORDER BY time DESC LIMIT 1)"
_MERGED = f"SELECT {_FIRST}, {_END} - {_FIRST}, {sample_columns.READ_MERGED} {_IN_A_SPAN}"
_ENTRIES = f"SELECT *, {SOUND_ROW['entries']} FROM entries WHERE run = ? ORDER BY time, rowid"


def find_runs(connection: sqlite3.Connection, search: str = "", most: int = -1) -> list[Run]:
    """The latest first. Each word of `search` has to occur somewhere."""
    search = re.sub("[\ud800-\udfff]", "\ufffd", search)  # As bytes that are no text are stored.
    words = [re.sub(r"[%_\\]", r"\\\g<0>", word[:200]) for word in search.split()[:20]]
    tests = " AND ".join([rf"{_SEARCHED} LIKE ? ESCAPE '\'"] * len(words)) or "1"
    query = f"{_RUNS} WHERE {tests} ORDER BY last_seen DESC, id DESC LIMIT ?"
    return list(map(_run, connection.execute(query, (*(f"%{word}%" for word in words), most))))


def open_runs(connection: sqlite3.Connection, host: str, quiet_since: float) -> list[Run]:
    """The latest that have no ending, and that no other gpumon is writing to."""
    tests = "host = ? AND NOT ended AND (writer IS NULL OR written_at < ?)"
    query = f"{_RUNS} WHERE {tests} ORDER BY last_seen DESC LIMIT 20"
    return list(map(_run, connection.execute(query, (host, quiet_since))))


def run_before(connection: sqlite3.Connection, job: Identity) -> Run | None:
    tests = "script = ? AND host = ? AND started < ? AND pid != ? AND steps_per_second"
    query = f"{_RUNS} WHERE {tests} ORDER BY started DESC LIMIT 1"
    row = connection.execute(query, (job.script, job.host, job.started, job.pid)).fetchone()
    return _run(row) if row else None


def run_of(connection: sqlite3.Connection, job: Identity) -> int | None:
    query = "SELECT max(id) FROM runs WHERE pid = ? AND host = ? AND abs(started - ?) <= 2"
    found: int | None = connection.execute(query, (job.pid, job.host, job.started)).fetchone()[0]
    return found


def open_run(
    connection: sqlite3.Connection, run: int, part: tuple[int, int] | None = None
) -> WholeRun | None:
    """`part` limits its readings to those between two seconds, counted from its start."""
    row = (
        connection.execute(f"{_RUNS} WHERE id = ?", (run,)).fetchone()
        if 0 < run < 1 << 63
        else None
    )
    if row is None:
        return None
    found = _run(row)
    first, last = (found.first_seen + each for each in part or (0, found.span_s - 1))
    rows = connection.execute(_ENTRIES, (run,)).fetchall()
    entries = [Entry(*_sound(entry)[1:]) for entry in rows]
    return WholeRun(found, list(_readings_to_draw(connection, run, first, last)), entries)


def readings_of(
    connection: sqlite3.Connection, run: int, first: int, last: int
) -> Iterator[Reading]:
    # A half-read cursor keeps the file open, and Windows could not then set a damaged one aside.
    span = {"run": run, "first": first, "last": last}
    with contextlib.closing(connection.execute(_READINGS, span)) as samples:
        yield from (Reading(*_sound(sample)) for sample in samples)


def _readings_to_draw(
    connection: sqlite3.Connection, run: int, first: int, last: int
) -> Iterator[Reading]:
    """A long span is merged, with its peaks kept, so that it takes no more memory than an hour."""
    width = math.ceil((last - first + 1) / MOST_READINGS)
    if width <= 1:
        yield from readings_of(connection, run, first, last)
        return
    for start in range(first, last + 1, width):  # GROUP BY would sort all the samples first.
        span = {"run": run, "first": start, "last": start + width - 1}
        merged = connection.execute(_MERGED, span).fetchone()
        if isinstance(merged[0], int) and merged[1]:
            yield Reading(*merged)


def outline_of(connection: sqlite3.Connection, run: Run) -> list[float]:
    """Its GPU load at a few even moments, with NaN for none. A long run costs no more."""
    step = run.span_s / _POINTS_IN_AN_OUTLINE
    spans = ((run.first_seen + n * step, min(step, 60)) for n in range(_POINTS_IN_AN_OUTLINE))
    # A merged sample can begin long before the moment that it covers.
    covering = """SELECT iif(time + seconds > :at, time, NULL) FROM samples
        WHERE run = :run AND time <= :at ORDER BY time DESC LIMIT 1"""
    query = f"""SELECT avg(gpu) / 100 FROM samples
        WHERE run = :run AND time >= ifnull(({covering}), :at) AND time < :until"""
    moments = ({"run": run.id, "at": at, "until": at + max(length, 1)} for at, length in spans)
    loads = (connection.execute(query, moment).fetchone() for moment in moments)
    return [math.nan if load is None else load for (load,) in loads]


def label_of(connection: sqlite3.Connection, job: Identity) -> tuple[str, str]:
    query = "SELECT title, note FROM runs WHERE id = ?"
    title, note = connection.execute(query, (run_of(connection, job),)).fetchone() or ("", "")
    return title, note


def set_label(connection: sqlite3.Connection, run: int, title: str, note: str) -> None:
    connection.execute("UPDATE runs SET title = ?, note = ? WHERE id = ?", (title, note, run))


def delete_runs(connection: sqlite3.Connection, runs: Sequence[int]) -> None:
    connection.executemany("DELETE FROM runs WHERE id = ?", [(run,) for run in runs])


def _run(row: Sequence[Any]) -> Run:
    row = _sound(row)
    job, first_seen, last_seen = Identity(*row[1:6]), row[6], row[7]
    kinds = (StoredEnding, Diagnosis, RunProgress)
    figures: list[Any] = [*row[10:18], *map(_decoded, row[18:21], kinds)]
    figures += [_decoded(row[21], tuple[str, ...]) or (), *row[22:]]
    return Run(row[0], job, first_seen, last_seen, bool(row[8]), json.loads(row[9]), *figures)


def _sound(row: Sequence[Any]) -> Sequence[Any]:
    """Its last column says whether it is."""
    if not row[-1]:
        raise UnsoundRowError("a row is damaged")
    return row[:-1]


def _decoded(text: str | None, kind: object) -> object:
    with contextlib.suppress(codec.WireError):
        return codec.decode(text, kind) if text else None
    return None
