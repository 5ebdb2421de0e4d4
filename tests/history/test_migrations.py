"""`released/` holds a history that commit 2a64f26 wrote, and that release's exports of its runs."""

import contextlib
import shutil
import sqlite3
from pathlib import Path

import pytest

from gpumon.history.migrations import MIGRATIONS
from gpumon.history.salvage import salvage
from gpumon.model.errors import UserError
from gpumon.model.results.series import STORED
from gpumon.monitor.history import actions
from gpumon.monitor.history.sink import history_path
from tests.rig.runs import START, run_update, store

RELEASED = Path(__file__).parent / "released"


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
        actions.export(whole, folder / "run.csv", None)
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
        assert salvage(history_path(), new) == (2, 0, [], False)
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
