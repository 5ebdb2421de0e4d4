"""`released/` holds histories that the releases wrote, and the first one's exports of its runs.

Commit 2a64f26 wrote `history-1*.sqlite`, and bb306fd `history-2.sqlite`: see `write_files.py`.
"""

import contextlib
import shutil
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest

from gpumon.history.migrations import MIGRATIONS
from gpumon.history.salvage import salvage
from gpumon.model.errors import UserError
from gpumon.model.results.series import STORED
from gpumon.monitor.history import actions, exports
from gpumon.monitor.history.sink import history_path
from tests.rig.runs import START, run_update, store

RELEASED = Path(__file__).parent / "released"
WITH_REPEATS = pytest.mark.parametrize("name", ["history-1-repeats.sqlite", "history-2.sqlite"])
DIES_BEFORE_COMMIT = """
import os, sqlite3, sys
from gpumon.history.migrations import migrate
connection = sqlite3.connect(sys.argv[1], isolation_level=None)
has_deleted = []
def trace(statement):
    if statement.startswith("DELETE"):
        has_deleted.append(True)
    elif has_deleted and statement == "COMMIT":
        os._exit(9)
connection.execute("PRAGMA cache_size = 1")  # The unfinished changes can spill to the disk.
connection.set_trace_callback(trace)
migrate(connection)
"""


@pytest.fixture(autouse=True)
def released_history():
    history_path().parent.mkdir(parents=True)
    shutil.copy(RELEASED / "history-1.sqlite", history_path())


@pytest.fixture
def add_step():
    known = len(MIGRATIONS)
    yield lambda *statements: MIGRATIONS.append(statements)
    del MIGRATIONS[known:]


def query(sql):
    with contextlib.closing(sqlite3.connect(history_path())) as connection:
        return connection.execute(sql).fetchall()


def install(name):
    """Make a released file the history. Return each table's rows, by a query that finds them."""
    shutil.copy(RELEASED / name, history_path())
    tables = {}
    for (table,) in query("SELECT name FROM sqlite_master WHERE type = 'table'"):
        columns = ", ".join(row[1] for row in query(f"PRAGMA table_info({table})"))
        select = f"SELECT {columns} FROM {table}"
        tables[select] = query(select)
    return tables


def check_only_repeats_are_gone(tables):
    assert sum("superseded" in row for rows in tables.values() for row in rows) == 3
    for select, rows in tables.items():
        assert query(select) == [row for row in rows if "superseded" not in row]
    assert query("PRAGMA user_version") == [(len(MIGRATIONS),)]


def check_it_is_whole(folder):
    runs = {run.id: run for run in actions.find_runs()}
    assert (runs[1].alert, runs[1].steps_per_second, runs[2].job.name) == (
        "underfed",
        3.5,
        "später.py",
    )
    for number in (1, 2):
        whole = actions.open_run(number)
        assert whole.entries
        exports.export(whole, folder / "run.csv", None)
        then, now = (
            path.read_text("utf-8").splitlines()
            for path in (RELEASED / f"run-{number}.csv", folder / "run.csv")
        )
        assert [new[: len(old)] for old, new in zip(then, now, strict=True)] == then


def test_it_opens_whole_and_takes_new_runs(tmp_path):
    check_it_is_whole(tmp_path)
    store(run_update(pid=7, first=9 * 86400), now=START + 9 * 86400)
    assert len(actions.find_runs()) == 3


def test_its_first_start_with_the_clock_years_ahead_loses_nothing(tmp_path):
    store(run_update(pid=7, first=999 * 86400), now=START + 999 * 86400, limits=(180, 500))
    check_it_is_whole(tmp_path)


def test_it_is_salvaged_in_its_own_schema(tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / "new", isolation_level=None)) as new:
        assert salvage(history_path(), new) == (2, 0, [], False, False)
    (tmp_path / "new").replace(history_path())
    check_it_is_whole(tmp_path)


def test_every_stored_reading_has_its_column():
    actions.find_runs()
    columns = {row[1] for row in query("PRAGMA table_info(samples)")}
    assert columns == {"run", "time", "seconds", *(stored.column for stored in STORED.values())}


def test_a_new_step_runs_once_and_loses_nothing(tmp_path, add_step):
    add_step("ALTER TABLE samples ADD COLUMN example INTEGER")
    check_it_is_whole(tmp_path)
    assert query("PRAGMA user_version") == [(len(MIGRATIONS),)]
    assert query("SELECT DISTINCT example FROM samples") == [(None,)]


def test_a_step_that_fails_leaves_the_file_as_it_was(add_step):
    before = query("SELECT count(*) FROM samples")
    add_step("DELETE FROM samples", "ALTER TABLE nothing ADD COLUMN example")
    with pytest.raises(UserError, match="cannot be used"):
        actions.find_runs()
    assert (query("PRAGMA user_version"), query("SELECT count(*) FROM samples")) == ([(1,)], before)


@WITH_REPEATS
def test_a_repeated_finding_is_kept_once_and_nothing_else_is_lost(tmp_path, name):
    tables = install(name)
    check_it_is_whole(tmp_path)
    check_only_repeats_are_gone(tables)
    assert [entry.headline for entry in actions.open_run(1).events] == [
        *("train.py is underfed", "found only once", "the latest by time"),
        *("first notice", "second notice", "second alert"),
    ]


def test_a_run_of_the_second_release_opens_whole():
    install("history-2.sqlite")
    whole = actions.open_run(3)
    run = whole.run
    assert (run.title, run.note, run.arguments) == ("Baseline", "Keep it.", ("--lr", "1e-3"))
    assert (run.ending.exit_code, run.diagnosis.id, run.last_progress.step) == (
        1,
        "python-input",
        150,
    )
    assert (len(whole.readings), len(whole.entries)) == (60, 4)


@WITH_REPEATS
def test_a_migration_that_is_killed_loses_nothing_and_is_done_again(name):
    tables, version = install(name), query("PRAGMA user_version")
    killed = subprocess.run([sys.executable, "-c", DIES_BEFORE_COMMIT, history_path()])
    assert killed.returncode == 9
    assert {select: query(select) for select in tables} == tables
    assert query("PRAGMA user_version") == version
    actions.find_runs()
    check_only_repeats_are_gone(tables)


@WITH_REPEATS
def test_a_salvage_brings_no_repeated_finding_back(tmp_path, name):
    tables = install(name)
    with contextlib.closing(sqlite3.connect(tmp_path / "new", isolation_level=None)) as new:
        assert salvage(history_path(), new)[1:] == (0, [], False, False)
    (tmp_path / "new").replace(history_path())
    # A salvage copies the runs, and begins its bookkeeping anew.
    bookkeeping = ("clock", "sqlite_sequence")
    check_only_repeats_are_gone(
        {q: rows for q, rows in tables.items() if not q.endswith(bookkeeping)}
    )


def test_the_second_release_s_file_can_be_read_where_it_cannot_be_written(tmp_path, monkeypatch):
    def read_only(address, *arguments, connect=sqlite3.connect, **options):
        connection = connect(address, *arguments, **options)
        connection.execute(f"PRAGMA query_only = {address != ':memory:'}")
        return connection

    install("history-2.sqlite")
    monkeypatch.setattr(sqlite3, "connect", read_only)
    check_it_is_whole(tmp_path)
    with pytest.raises(UserError, match="read-only"):
        actions.delete_runs([1])
    assert query("PRAGMA user_version") == [(2,)]
