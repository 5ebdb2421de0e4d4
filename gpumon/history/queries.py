"""These queries find, open, label and delete runs."""

import contextlib
import json
import math
import re
import sqlite3
from collections.abc import Iterator, Sequence
from typing import Any, Union

from gpumon.history import columns, origins, results
from gpumon.history.columns import (
    IS_THE_RUN,
    IS_VALID_ROW,
    VALID_ENVIRONMENT,
    InvalidRowError,
    decoded,
)
from gpumon.model.results.metrics import Result
from gpumon.model.results.progress import RunProgress, StoredProgress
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

MOST_READINGS = 3600
"""A run's graphs load at most an hour's worth of readings, about one for each pixel of a screen."""
_OUTLINE_POINTS = 24
_RUNS = f"""SELECT id, host, pid, started, name, script, first_seen, last_seen, ended,
    {VALID_ENVIRONMENT}, alert, gpu_seconds, worked_seconds, energy_wh, peak_gpu_memory_mib,
    peak_ram_mib, steps_per_second, batch_size, ending, diagnosis, progress, arguments,
    printf('%s', title), printf('%s', note), ifnull(skipped_s + 0, 0),
    result, ifnull(version + 0, 0), ifnull(part + 0, 0),
    {IS_VALID_ROW["runs"]} FROM runs"""
_ALERTS = " ".join(f"WHEN '{v.value}' THEN '{v.value} {v.label}'" for v in Verdict if v.alerts)
_VERSIONS = f"""json_remove({VALID_ENVIRONMENT},
    '$."CPU cores"', '$."GPU load"', '$."GPU memory"')"""
_SEARCHED = f"""(name || ' ' || script || ' ' || host || ' ' || {_VERSIONS} || ' '
    || CASE alert {_ALERTS} ELSE '' END || ' ' || ifnull(outcome, '')
    || ' ' || arguments || ' ' || title || ' ' || note)"""
_IN_A_SPAN = "FROM samples WHERE run = :run AND time BETWEEN :first AND :last"
_READINGS = f"""SELECT time, seconds, {columns.READ}, {IS_VALID_ROW["samples"]}
    {_IN_A_SPAN} ORDER BY time"""
# Looking up the first and the last sample is quicker than comparing every sample's time.
_FIRST = f"(SELECT min(time) {_IN_A_SPAN})"
_END = f"(SELECT time + seconds {_IN_A_SPAN} ORDER BY time DESC LIMIT 1)"
_MERGED = f"SELECT {_FIRST}, {_END} - {_FIRST}, {columns.READ_MERGED} {_IN_A_SPAN}"
_ENTRIES = f"SELECT *, {IS_VALID_ROW['entries']} FROM entries WHERE run = ? ORDER BY time, rowid"


def find_runs(connection: sqlite3.Connection, search: str = "", most: int = -1) -> list[Run]:
    """Return the runs that match every word of `search`, latest first."""
    search = re.sub("[\ud800-\udfff]", "\ufffd", search)  # Undecodable bytes are stored so.
    words = [re.sub(r"[%_\\]", r"\\\g<0>", word[:200]) for word in search.split()[:20]]
    where = " AND ".join([rf"{_SEARCHED} LIKE ? ESCAPE '\'"] * len(words)) or "1"
    query = f"{_RUNS} WHERE {where} ORDER BY last_seen DESC, id DESC LIMIT ?"
    return list(map(_run, connection.execute(query, (*(f"%{word}%" for word in words), most))))


def unfinished_runs(connection: sqlite3.Connection, host: str, quiet_since: float) -> list[Run]:
    """Return the latest whole jobs that have not ended, and that no other gpumon is writing to."""
    where = "host = ? AND NOT ended AND NOT part AND (writer IS NULL OR written_at < ?)"
    query = f"{_RUNS} WHERE {where} ORDER BY last_seen DESC LIMIT 20"
    return list(map(_run, connection.execute(query, (host, quiet_since))))


def run_before(connection: sqlite3.Connection, job: Identity) -> Run | None:
    """Return the latest earlier run of the job's script that has a known speed."""
    has_a_speed = "(steps_per_second OR instr(progress, 'Throughput'))"
    where = f"script = ? AND host = ? AND started < ? AND pid != ? AND {has_a_speed}"
    query = f"{_RUNS} WHERE {where} ORDER BY started DESC LIMIT 1"
    row = connection.execute(query, (job.script, job.host, job.started, job.pid)).fetchone()
    return _run(row) if row else None


def run_of(connection: sqlite3.Connection, job: Identity) -> int | None:
    row = connection.execute(
        f"SELECT max(id) FROM runs WHERE {IS_THE_RUN}", job._asdict()
    ).fetchone()
    run: int | None = row[0]
    return run


def open_run(
    connection: sqlite3.Connection, run: int, part: tuple[int, int] | None = None
) -> WholeRun | None:
    """Load a run. `part` limits its readings to a range of seconds from its start."""
    if not 0 < run < 1 << 63:  # SQLite takes no larger integer.
        return None
    row = connection.execute(f"{_RUNS} WHERE id = ?", (run,)).fetchone()
    if row is None:
        return None
    found = _run(row)
    first, last = (found.first_seen + each for each in part or (0, found.span_s - 1))
    rows = connection.execute(_ENTRIES, (run,)).fetchall()
    entries = [Entry(*_validated(entry)[1:]) for entry in rows]
    readings = list(_readings_to_draw(connection, run, first, last))
    if part:  # The rest has been loaded with the whole run.
        return WholeRun(found, readings, entries)
    curves = results.curves_of(connection, run, found.result.fit) if found.result else ()
    return WholeRun(found, readings, entries, curves, origins.origin_of(connection, run))


def latest_ids(connection: sqlite3.Connection) -> list[int]:
    return [
        run for (run,) in connection.execute("SELECT id FROM runs ORDER BY last_seen DESC, id DESC")
    ]


def runs_with_ids(connection: sqlite3.Connection, runs: Sequence[int]) -> list[Run]:
    """Return these runs in the order in which they began."""
    query = f"{_RUNS} WHERE id IN (SELECT value FROM json_each(?)) ORDER BY first_seen, id"
    return list(map(_run, connection.execute(query, (json.dumps(list(runs)),))))


def readings_of(
    connection: sqlite3.Connection, run: int, first: int, last: int
) -> Iterator[Reading]:
    # A half-read cursor keeps the file open, and Windows could not then set a damaged one aside.
    span = {"run": run, "first": first, "last": last}
    with contextlib.closing(connection.execute(_READINGS, span)) as samples:
        yield from (Reading(*_validated(sample)) for sample in samples)


def _readings_to_draw(
    connection: sqlite3.Connection, run: int, first: int, last: int
) -> Iterator[Reading]:
    """Yield a span's readings, merged down to `MOST_READINGS` with their peaks kept."""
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
    """Return the GPU load at evenly spaced moments of a run, with NaN where it is unknown.

    The cost does not depend on the run's length.
    """
    step = run.span_s / _OUTLINE_POINTS
    spans = ((run.first_seen + n * step, min(step, 60)) for n in range(_OUTLINE_POINTS))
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
    origins.delete_unused_texts(connection)


def _run(row: Sequence[Any]) -> Run:
    row = _validated(row)
    job, first_seen, last_seen = Identity._make([*row[1:6], row[-1]]), row[6], row[7]
    kinds = (StoredEnding, Diagnosis, Union[StoredProgress, RunProgress])  # noqa: UP007
    figures: list[Any] = [*row[10:18], *map(decoded, row[18:21], kinds)]
    figures += [decoded(row[21], tuple[str, ...]) or (), *row[22:25]]
    figures += [decoded(row[25], Result), row[26]]
    return Run(row[0], job, first_seen, last_seen, bool(row[8]), json.loads(row[9]), *figures)


def _validated(row: Sequence[Any]) -> Sequence[Any]:
    """Return a row without its last column, which says whether the row is valid."""
    if not row[-1]:
        raise InvalidRowError("a row is damaged")
    return row[:-1]
