"""Damage to the file costs only what it has hit."""

import contextlib
import json
import random
import sqlite3
from functools import partial

import pytest

from gpumon.history import salvage
from gpumon.model.errors import UserError
from gpumon.monitor.history import actions, exports
from gpumon.monitor.history.sink import history_path
from tests.rig.doctor import run_gpumon
from tests.rig.runs import START, run_update, store

RUNS, PAGE = 120, 4096


@pytest.fixture(autouse=True)
def sound():
    store(*(run_update(n * 99, 40, f"job{n}.py", pid=n) for n in range(1, RUNS + 1)))
    return history_path().read_bytes()


def overwrite(at, content):
    with history_path().open("r+b") as file:
        file.seek(at)
        file.write(content)


def spoil_the_page_with(text, sound):
    overwrite(sound.rindex(text) // PAGE * PAGE, b"\xff" * 512)


def change(statement, *values):
    with contextlib.closing(sqlite3.connect(history_path())) as connection, connection:
        connection.execute(statement, values)


def read_everything():
    runs = actions.find_runs("py")
    return [actions.open_run(run.id) for run in runs]


def test_a_damaged_page_of_runs_costs_only_those_and_the_command_says_so(sound):
    before = {whole.run.id: whole for whole in read_everything()}
    spoil_the_page_with(b"job60.py/home", sound)
    damaged, ran = history_path().read_bytes(), run_gpumon("history", "--json")
    saved = len(json.loads(ran.stdout))
    assert (ran.returncode, RUNS - 35 < saved < RUNS) == (0, True)
    assert f"saved {saved} runs, and lost up to {RUNS - saved} runs" in ran.stderr
    assert all(whole == before[whole.run.id] for whole in read_everything())
    assert history_path().with_name("history.damaged-1.sqlite").read_bytes() == damaged
    assert run_gpumon("history").stderr == ""


def test_a_damaged_page_of_samples_leaves_a_gap_in_one_run(sound):
    store(run_update(0, 9000, pid=999))
    overwrite(history_path().stat().st_size - 20 * PAGE, b"\xff" * 512)
    told = []
    whole = actions.after_any_repair(partial(actions.open_run, RUNS + 1), told.append)
    assert f"saved {RUNS + 1} runs, and lost some samples of run {RUNS + 1}." in told[0]
    assert len(whole.stretches()) == 2
    assert 8700 < sum(each.seconds for each in whole.readings) < 9000


def test_a_file_that_was_cut_short_keeps_its_earlier_runs(sound):
    history_path().write_bytes(sound[: len(sound) * 2 // 3])
    told = []
    assert len(actions.after_any_repair(read_everything, told.append)) > RUNS / 3
    assert "lost up to" in told[0]


@pytest.mark.parametrize("spoilt", [b'{"Card":"RTX', b'{"Card":"\xff', b"[]", b""])
def test_a_bad_byte_in_an_environment_costs_only_that(spoilt):
    change("UPDATE runs SET environment = CAST(? AS TEXT) WHERE id = 5", spoilt)
    assert len(actions.find_runs("job")) == RUNS
    assert "damage" in actions.open_run(5).run.environment["Details"]
    store(run_update(5 * 99 + 40, 5, "job5.py", pid=5))
    assert actions.open_run(5).run.environment["Card"] == "RTX 3070"


def test_a_reader_that_could_not_tell_the_user_leaves_the_repair_to_one_that_can(sound):
    change("UPDATE runs SET last_seen = 'oops' WHERE id = 5")
    with pytest.raises(UserError, match="damaged"):
        actions.find_runs(repairs=False)
    with pytest.raises(UserError, match=f"saved {RUNS - 1} runs, and lost up to 1 run"):
        actions.find_runs()


def test_with_no_room_for_the_new_file_the_damaged_one_stays(sound, monkeypatch):
    def on_a_full_disk(damaged, new, real=salvage.salvage):
        new.execute("PRAGMA max_page_count = 20")
        return real(damaged, new)

    monkeypatch.setattr(salvage, "salvage", on_a_full_disk)
    spoil_the_page_with(b"job60.py/home", sound)
    damaged = history_path().read_bytes()
    with pytest.raises(UserError, match="stays: the disk is full"):
        actions.find_runs()
    assert history_path().read_bytes() == damaged
    assert not list(history_path().parent.glob("*damaged*"))


@pytest.mark.parametrize("seed", [*range(30), 47, 368])
def test_after_damage_anywhere_most_runs_can_be_read_and_new_ones_written(sound, seed):
    chance = random.Random(seed)
    overwrite(chance.randrange(PAGE, len(sound) - 512), chance.randbytes(chance.choice([1, 512])))
    wholes = actions.after_any_repair(read_everything, lambda _: None)
    assert len(wholes) > RUNS - 35
    for whole in wholes:
        assert exports.figures(whole.run)["Duration"].text
        actions.timelines_of(whole)
    store(run_update(20_000, pid=999), now=START, complaints_are_fine=True)
    assert actions.after_any_repair(actions.find_runs, lambda _: None)[0].job.pid == 999
