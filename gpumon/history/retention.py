"""This module keeps the history within its limits. It never touches a run with a name or note."""

import math
import sqlite3

from gpumon.history import columns, origins

THINNED_TO_S = 30
"""Thinning first leaves one sample for this long (heuristic)."""
FEWEST_SAMPLES = 120
"""A run's graphs are made no coarser than this, which still shows their shape."""
_KEPT_WHOLE_FOR_S = 3600
"""The last hour is never thinned, as the user is most likely to zoom in on it."""
_THINNED_AT_ONCE_S = 6 * 3600
"""One step thins this much of a run, so that its transaction stays short."""
_LONGEST_DOUBT_S = 7 * 86400
"""A clock that has leapt ahead is trusted after this long at most (heuristic)."""
_UNLABELLED = "title = '' AND note = ''"
# A run that was recorded after a recent one only looks old, because the clock was behind.
_IN_ORDER = """id < ifnull(
    (SELECT min(id) FROM runs WHERE first_seen BETWEEN :before AND :now), 1 << 62)"""
_SPAN = "run = :run AND time >= :since AND time < :until"


def _trusted_time(connection: sqlite3.Connection, now: float) -> float:
    """Return an earlier reading of the clock that `now` confirms. Runs age by this time alone.

    A leap ahead looks the same as a long time switched off. Either is trusted once the clock has
    gone on from there for half as long again, or for a week.
    """
    stored = connection.execute("SELECT believed + 0, doubted + 0 FROM clock").fetchone()
    if not stored or None in stored:
        (oldest,) = connection.execute("SELECT min(first_seen + 0) FROM runs").fetchone()
        stored = (oldest or now, oldest or now)
    trusted, doubted = (min(each, now) for each in stored)
    if now - doubted >= min((doubted - trusted) / 2, _LONGEST_DOUBT_S):
        trusted, doubted = doubted, now
    connection.execute("DELETE FROM clock")
    connection.execute("INSERT INTO clock VALUES (?, ?)", (trusted, doubted))
    return float(trusted)


def trim_one_step(connection: sqlite3.Connection, now: float, days: int, megabytes: int) -> bool:
    """Take one short step, so that no other writer waits long. Return False if none is left.

    Runs are deleted only by age, and never if `days` is 0. Samples are thinned only for room.
    """
    trusted = _trusted_time(connection, now)
    if days and _delete(connection, trusted - days * 86400, now):
        return True
    if not is_too_large(connection, megabytes):
        return False
    before = now - _KEPT_WHOLE_FOR_S
    return _thin(connection, before) or _thin_further(connection, before)


def is_too_large(connection: sqlite3.Connection, megabytes: int) -> bool:
    pages, free, size = (
        connection.execute(f"PRAGMA {name}").fetchone()[0]
        for name in ("page_count", "freelist_count", "page_size")
    )
    return int((pages - free) * size) > megabytes * 10**6


def _delete(connection: sqlite3.Connection, before: float, now: float) -> bool:
    old = f"SELECT id FROM runs WHERE last_seen < :before AND {_UNLABELLED} AND {_IN_ORDER}"
    query = f"DELETE FROM runs WHERE id = ({old} ORDER BY last_seen LIMIT 1)"
    has_deleted = connection.execute(query, {"before": before, "now": now}).rowcount > 0
    if has_deleted:
        origins.delete_unused_texts(connection)
    return has_deleted


def _thin(connection: sqlite3.Connection, before: float) -> bool:
    """Merge some hours of the oldest samples that are still whole."""
    limit = int(before) // THINNED_TO_S * THINNED_TO_S
    found = connection.execute(
        "SELECT id, max(thinned_until, first_seen) AS since FROM runs "
        f"WHERE since <= last_seen AND since < ? AND {_UNLABELLED} ORDER BY id LIMIT 1",
        (limit,),
    ).fetchone()
    if found is None:
        return False
    run, since = found
    until = min(limit, since // THINNED_TO_S * THINNED_TO_S + _THINNED_AT_ONCE_S)
    _merge(connection, run, since, until, THINNED_TO_S)
    connection.execute("UPDATE runs SET thinned_until = ? WHERE id = ?", (until, run))
    return True


def _thin_further(connection: sqlite3.Connection, before: float) -> bool:
    """Merge the oldest long run's samples down to about `FEWEST_SAMPLES`."""
    has_many = f"SELECT 1 FROM samples WHERE run = id LIMIT 1 OFFSET {2 * FEWEST_SAMPLES}"
    found = connection.execute(
        "SELECT id, first_seen, last_seen + 1 FROM runs "
        f"WHERE last_seen < ? AND {_UNLABELLED} AND EXISTS ({has_many}) ORDER BY id LIMIT 1",
        (before,),
    ).fetchone()
    if found is None:
        return False
    run, since, until = found
    return _merge(connection, run, since, until, math.ceil((until - since) / FEWEST_SAMPLES))


def _merge(connection: sqlite3.Connection, run: int, since: int, until: int, width: int) -> bool:
    """Merge samples into one for each `width` seconds. Return whether fewer are left."""
    span = {"run": run, "since": since, "until": until, "width": width}
    merged = f"SELECT run, min(time), sum(seconds), {columns.MERGED} FROM samples"
    rows = connection.execute(f"{merged} WHERE {_SPAN} GROUP BY time / :width", span).fetchall()
    deleted = connection.execute(f"DELETE FROM samples WHERE {_SPAN}", span).rowcount
    connection.executemany(columns.INSERT_SAMPLE, rows)
    return deleted > len(rows)
