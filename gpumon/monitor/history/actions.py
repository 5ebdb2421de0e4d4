"""These are the user's actions on past runs. Each may take a while, and may raise UserError."""

import contextlib
import math
import sqlite3
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from gpumon.history import queries
from gpumon.history.database import DamagedError, Database
from gpumon.history.migrations import migrate
from gpumon.history.queries import MOST_READINGS
from gpumon.history.sweeps import sweeps_in
from gpumon.model.errors import UserError
from gpumon.model.results.arguments import differing_arguments
from gpumon.model.results.runs import (
    Identity,
    Reading,
    Run,
    StoredEnding,
    WholeRun,
)
from gpumon.model.results.series import PEAKS, RUN_GRAPHED
from gpumon.model.results.timeline import Timeline
from gpumon.monitor.history.sink import history_path

__all__ = ["MOST_READINGS"]

_SILENT_AFTER_S = 20
"""A run with no sample for this long is unwatched, as it has missed about four writes."""
_T = TypeVar("_T")


def after_any_repair(work: Callable[[], _T], tell: Callable[[str], None]) -> _T:
    """Run `work`. If it meets damage, report the losses and run it again on the repaired file."""
    try:
        return work()
    except DamagedError as error:
        if error.should_report:
            tell(str(error))
        return work()


def find_runs(search: str = "", most: int = -1, repairs: bool = True) -> list[Run]:
    with opened(repairs) as connection:
        return queries.find_runs(connection, search, most)


def open_runs(host: str) -> list[Run]:
    """Return a host's runs that have not ended, and that no gpumon is watching."""
    with opened(repairs=False) as connection:
        return queries.unfinished_runs(connection, host, time.time() - _SILENT_AFTER_S)


def earlier_runs_and_titles(jobs: Sequence[Identity]) -> list[tuple[Run | None, str]]:
    """Return each job's previous run if that had a fault, and the user's name for the job."""
    with opened(repairs=False) as connection:
        found = [(queries.run_before(connection, j), queries.label_of(connection, j)) for j in jobs]
    return [(run if run and run.diagnosis else None, label[0]) for run, label in found]


def label_of(job: Identity) -> tuple[str, str]:
    """Return the name and the note that the user gave a job's run."""
    with opened(repairs=False) as connection:
        return queries.label_of(connection, job)


def set_label(job: Identity, title: str, note: str) -> None:
    run = run_of(job)
    with opened(to_write=True) as connection:
        queries.set_label(connection, run, title, note)


def titles_of(runs: Sequence[Run]) -> list[str]:
    """Name each run by what sets it apart: its cell, its arguments and its script's version."""
    differing = differing_arguments([(run.job.name, run.arguments) for run in runs])
    versions = defaultdict(set)
    for run in runs:
        versions[run.job.host, run.job.script].add(run.version)
    titles = []
    for run, arguments in zip(runs, differing, strict=True):
        is_edited = len(versions[run.job.host, run.job.script] - {0}) > 1 and not run.job.part
        version = f"(version {run.version})" if is_edited and run.version else ""
        words = filter(None, (run.job.name_with_its_cell, arguments, version))
        titles.append(run.title or " ".join(words))
    return titles


def sweeps() -> dict[int, list[int]]:
    with opened() as connection:
        return sweeps_in(connection)


def run_of(job: Identity) -> int:
    with opened() as connection:
        run = queries.run_of(connection, job)
    if run is None:
        raise UserError(f"{job.name} is not in the history.")
    return run


def open_run(run: int, part: tuple[int, int] | None = None) -> WholeRun:
    """Load enough of a run to draw it. `part` is a range of seconds from its start."""
    with opened() as connection:
        whole = queries.open_run(connection, run, part)
    if whole is None:
        raise UserError(f"There is no run {run} in the history.")
    return whole


def every_reading(run: Run) -> Iterator[Reading]:
    with opened() as connection:
        yield from queries.readings_of(connection, run.id, run.first_seen, run.last_seen)


def delete_runs(runs: Sequence[int]) -> None:
    with contextlib.closing(Database(history_path(), repairs=True)) as database:
        with database.use(to_write=True) as connection:
            queries.delete_runs(connection, runs)
        database.shrink()


def is_running(run: Run) -> bool:
    return not run.ended and time.time() - run.last_seen < _SILENT_AFTER_S


def ending_of(run: Run) -> StoredEnding | None:
    """Return how a run ended, or None if it is still running."""
    return None if is_running(run) else run.last_ending


def timelines_of(whole: WholeRun) -> tuple[Timeline, Timeline]:
    """Return a timeline of a run's means, and one of the peaks of its loads."""
    means, peaks = Timeline(), Timeline()
    means.bands, peaks.times = whole.bands, means.times
    means.endings = whole.endings
    means.reach_s += max((each.seconds for each in whole.readings), default=0) / 2
    columns = [(means.values[series], series) for series in RUN_GRAPHED]
    columns += [(peaks.values[series], PEAKS[series]) for series in RUN_GRAPHED if series in PEAKS]
    for stretch in whole.stretches():
        means.times.fromlist([*(each.time for each in stretch), stretch[-1].time + 1])
        for column, series in columns:
            values = (reading.of(series) for reading in stretch)
            column.fromlist([math.nan if value is None else value for value in values])
            column.append(math.nan)
    return means, peaks


@contextlib.contextmanager
def opened(repairs: bool = True, to_write: bool = False) -> Iterator[sqlite3.Connection]:
    """Open the history for one transaction. A missing file reads as empty, and stays missing."""
    if to_write or history_path().exists():
        database = Database(history_path(), repairs)
        with contextlib.closing(database), database.use(to_write) as connection:
            yield connection
    else:
        with contextlib.closing(sqlite3.connect(":memory:", isolation_level=None)) as empty:
            migrate(empty)
            yield empty
