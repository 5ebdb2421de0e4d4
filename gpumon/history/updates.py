"""This module writes updates of runs.

Several gpumons may watch one job. All of them add samples, but only the one that holds the run's
lease adds the rest.
"""

import json
import sqlite3
from dataclasses import astuple, dataclass, field

from gpumon.history import columns, origins, results
from gpumon.history.columns import IS_THE_RUN, IS_VALID_ROW, VALID_ENVIRONMENT, InvalidRowError
from gpumon.model.readings.origins import Origin
from gpumon.model.readings.profiles import Pace
from gpumon.model.readings.results import Fit
from gpumon.model.results.progress import StoredProgress
from gpumon.model.results.runs import Diagnosis, Entry, Identity, Reading, StoredEnding
from gpumon.model.wire import codec

_LEASE_S = 8
"""A writer holds a run for this long after a write. A live one writes again every 5 s or so."""
_KINDS_KEPT_ONCE = ("finding", "comparison")


@dataclass
class RunUpdate:
    """A RunUpdate holds the data of one job that has yet to be written."""

    job: Identity
    environment: dict[str, str] = field(default_factory=dict)
    readings: list[Reading] = field(default_factory=list)
    entries: list[Entry] = field(default_factory=list)
    pace: Pace | None = None
    ended: bool = False
    ending: StoredEnding | None = None
    diagnosis: Diagnosis | None = None
    progress: StoredProgress | None = None
    arguments: tuple[str, ...] = ()
    leap_s: int = 0
    """The clock leapt ahead by this much before or among these readings."""
    results: list[Fit] = field(default_factory=list)
    origin: Origin | None = None


def write(connection: sqlite3.Connection, update: RunUpdate, writer: str, now: float) -> bool:
    """Write an update. If another writer holds the lease, add only readings and return False."""
    job = update.job
    found = connection.execute(
        f"SELECT id, last_seen, writer, ifnull(written_at, 0), {IS_VALID_ROW['runs']} FROM runs "
        f"WHERE {IS_THE_RUN} ORDER BY id DESC",
        job._asdict(),
    ).fetchone()
    if found is None and not update.readings:
        if not (update.ending and update.ending.was_training):
            return True
        # It was never sampled, as with a job that only Slurm saw.
        end = update.ending.time
        update.readings = [
            Reading(each, 1) for each in sorted({int(end - update.ending.lasted_s), int(end)})
        ]
    found = found or (_insert_run(connection, update), 0, writer, now, True)
    run, last_seen, holder, written_at, is_valid = found
    if not is_valid:
        raise InvalidRowError
    # Samples do not wait for the lease: its holder may be dead, and this writer may die too.
    readings = [reading for reading in update.readings if reading.time > last_seen]
    if readings:
        missing_s = readings[-1].time - last_seen - len(readings)
        _add_readings(connection, run, readings, min(update.leap_s, missing_s))
    # Neither do metrics, as writing the same ones twice changes nothing.
    results.add(connection, run, update.results)
    if update.origin:
        origins.add(connection, run, update.origin)
    entries = update.entries
    if holder != writer:
        # An ending does not wait either, as no later update would write it.
        if holder and abs(now - written_at) < _LEASE_S and not update.ended:
            return False
        # Earlier entries are stored already, unless the holder was killed before writing them.
        entries = [e for e in entries if e.time > written_at or not _has_entry(connection, run, e)]
    for entry in entries:
        if entry.kind in _KINDS_KEPT_ONCE:
            same = (run, entry.kind, entry.name)
            connection.execute("DELETE FROM entries WHERE run = ? AND kind = ? AND name = ?", same)
        if entry.headline or entry.kind != "comparison":  # An empty one withdraws the last.
            row = (run, *map(_storable, astuple(entry)))
            connection.execute("INSERT INTO entries VALUES (?, ?, ?, ?, ?, ?, ?, ?)", row)
    pace = update.pace or Pace()
    alerts = [entry.name for entry in entries if entry.kind == "alert"]
    connection.execute(
        "UPDATE runs SET writer = ?, written_at = ?, ended = ? OR ended AND NOT ?, part = ?, "
        "alert = coalesce(?, alert), "
        "diagnosis = coalesce(?, diagnosis), progress = coalesce(?, progress), "
        f"environment = json_patch({VALID_ENVIRONMENT}, ?), "
        "steps_per_second = coalesce(?, steps_per_second), "
        # A speed must not be paired with the batch size of an earlier loop.
        "batch_size = coalesce(?, iif(?, NULL, batch_size)) WHERE id = ?",
        (
            *(writer, now, update.ended, bool(update.readings), job.part),
            alerts[-1] if alerts else None,
            *(codec.encode(each) if each else None for each in (update.diagnosis, update.progress)),
            *(json.dumps(update.environment), pace.steps_per_second, pace.batch_size),
            *(pace.steps_per_second is not None, run),
        ),
    )
    ending = update.ending
    if ending:
        # A kernel that release 0.2 stored as one run keeps its last training cell's outcome.
        connection.execute(
            "UPDATE runs SET outcome = ?, ending = ? WHERE id = ? AND (? OR ending IS NULL)",
            (ending.outcome.value, codec.encode(ending), run, ending.was_training),
        )
    return True


def release(connection: sqlite3.Connection, writer: str) -> None:
    """Give up a writer's leases, so that another gpumon can take over at once."""
    connection.execute("UPDATE runs SET writer = NULL WHERE writer = ? AND NOT ended", (writer,))


def _insert_run(connection: sqlite3.Connection, update: RunUpdate) -> int:
    first = update.readings[0].time
    inserted = connection.execute(
        "INSERT INTO runs (host, pid, started, name, script, part, first_seen, last_seen, "
        "arguments) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
        (*update.job, first, first, json.dumps(update.arguments, ensure_ascii=False)),
    )
    return inserted.lastrowid or 0


def _storable(value: object) -> object:
    """Replace the undecodable bytes that a path in a finding can hold."""
    return value.encode(errors="replace").decode() if isinstance(value, str) else value


def _has_entry(connection: sqlite3.Connection, run: int, entry: Entry) -> bool:
    query = "SELECT 1 FROM entries WHERE run = ? AND kind = ? AND name = ?"
    return connection.execute(query, (run, entry.kind, entry.name)).fetchone() is not None


def _add_readings(
    connection: sqlite3.Connection, run: int, readings: list[Reading], skipped_s: int
) -> None:
    connection.executemany(columns.INSERT_SAMPLE, columns.sample_rows(run, readings))
    # The totals are kept with the run, so that they outlast thinning and cost nothing to list.
    connection.execute(
        """UPDATE runs SET
            last_seen = max(last_seen, :last),
            skipped_s = skipped_s + :skipped,
            gpu_seconds = gpu_seconds + new.seconds,
            worked_seconds = worked_seconds + new.worked,
            energy_wh = coalesce(energy_wh + new.energy, energy_wh, new.energy),
            peak_gpu_memory_mib = nullif(max(ifnull(peak_gpu_memory_mib, 0), new.gpu_memory), 0),
            peak_ram_mib = nullif(max(ifnull(peak_ram_mib, 0), new.ram), 0)
        FROM (
            SELECT total(seconds * (gpu IS NOT NULL)) AS seconds,
                total(seconds * gpu) / 1e4 AS worked, sum(seconds * power_w) / 3600.0 AS energy,
                ifnull(max(gpu_memory_mib), 0) AS gpu_memory, ifnull(max(ram_mib), 0) AS ram
            FROM samples WHERE run = :run AND time BETWEEN :first AND :last
        ) AS new WHERE id = :run""",
        {"run": run, "first": readings[0].time, "last": readings[-1].time, "skipped": skipped_s},
    )
