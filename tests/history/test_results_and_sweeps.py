"""Results, code and sweeps, through the real writer and back."""

import contextlib
import csv
import sqlite3
from dataclasses import replace

import pytest

from gpumon.history.salvage import salvage
from gpumon.history.updates import RunUpdate
from gpumon.model.readings.origins import Origin
from gpumon.model.results.endings import Outcome
from gpumon.monitor.history import actions, exports, sweeps
from gpumon.monitor.history.sink import history_path
from tests.rig.results import fit_of, trial_of
from tests.rig.runs import ended_run, run_update, store

BEFORE = 'lr = 0.1\nlogin("hunter2")  # for Quillfeather\nfit(workers=0)\n'
AFTER = BEFORE.replace("workers=0", "workers=8")


def groups():
    return sorted([run.job.pid for run in row.runs] for row in sweeps.listed_rows("", 99))


def test_a_gpumon_that_restarts_sends_all_values_again_and_none_is_doubled():
    store(run_update(results=[fit_of(epochs=4, final=False, val_loss=[0.9, 0.4])]))
    store(run_update(300, results=[fit_of(val_loss=[0.9, 0.4, None, 0.7])]), now=2e9)
    whole = actions.open_run(1)
    metric, (curve,) = whole.run.result.fit.leading, whole.curves
    assert (curve.places, curve.values) == ((1, 2, 3, 4), (0.9, 0.4, None, 0.7))
    assert (metric.best, metric.best_at, metric.last, whole.run.result.fits) == (0.4, 2, 0.7, 1)


@pytest.mark.parametrize(
    ("second", "expected"),
    [
        ({"first": 110}, [[1, 2]]),
        ({"first": 20}, [[1, 2]]),
        ({"first": 400}, [[1], [2]]),
        ({"first": 110, "name": "other.py"}, [[1], [2]]),
        ({"first": 110, "host": "lab"}, [[1], [2]]),
        ({"first": 110, "origin": Origin(AFTER)}, [[1], [2]]),
    ],
)
def test_runs_of_one_script_that_follow_each_other_or_overlap_are_a_sweep(second, expected):
    store(ended_run(1, origin=Origin(BEFORE)), ended_run(2, **second))
    assert groups() == expected


def test_a_run_that_is_stopped_by_hand_and_started_again_is_no_sweep():
    store(ended_run(1, outcome=Outcome.STOPPED), ended_run(2, first=110))
    assert groups() == [[1], [2]]


def test_each_text_of_a_script_is_a_version_and_goes_with_its_last_run():
    texts = [BEFORE, AFTER, BEFORE]
    store(*(ended_run(n, first=n * 999, origin=Origin(t)) for n, t in enumerate(texts, 1)))
    assert actions.titles_of(actions.find_runs()) == [f"train.py (version {n})" for n in (1, 2, 1)]
    actions.delete_runs([1, 2])
    assert actions.open_run(3).origin.code == BEFORE
    assert b"workers=8" not in b"".join(f.read_bytes() for f in history_path().parent.iterdir())


def test_a_report_holds_code_only_if_the_user_includes_it_and_then_without_strings():
    first = ended_run(1, "--lr", "0.1", origin=Origin(BEFORE, "a" * 40, ("numpy 1.0", "torch 2.1")))
    second = Origin(AFTER, "b" * 40, ("numpy 1.0", "peft 0.5", "torch 2.2"))
    store(first, ended_run(2, "--lr", "0.2", first=999, origin=second))
    later, earlier = actions.open_run(2), actions.open_run(1)
    plain, with_code = (exports.draft_report(later, earlier, wish).text for wish in (False, True))
    assert all(change in plain for change in ("0.1 → 0.2", "2.1 → 2.2", "none → 0.5"))
    assert ("workers" in plain, "numpy" in plain) == (False, False)
    assert "- fit(workers=0)\n+ fit(workers=8)" in with_code
    assert not any(word in with_code for word in ("hunter2", "Quillfeather"))


def test_the_table_s_cells_stay_text_and_its_numbers_stay_numbers(tmp_path):
    hostile = {"=cmd()_loss": [0.5], "val_acc": [0.7, 0.6]}
    store(
        ended_run(1, "--tag", "+SUM(A1)", "--bias", "-0.5", results=[fit_of(**hostile)]),
        ended_run(2, "--tag", "007", "--bias", "1e-3", results=[fit_of(val_acc=[0.1, 0.8])]),
    )
    exports.export_sweep(sweeps.open_sweep([1, 2]).sweep, tmp_path / "t.csv")
    rows = list(csv.DictReader((tmp_path / "t.csv").read_text("utf-8-sig").splitlines()))
    cells = [
        (r["tag"], r["bias"], r["val_acc best"], r["val_acc best_at"], r["is_best"]) for r in rows
    ]
    assert cells == [
        ("'+SUM(A1)", "-0.5", "0.7", "1", "False"),
        ("'007", "1e-3", "0.8", "2", "True"),
    ]
    assert rows[0]["'=cmd()_loss last"] == "0.5"


def test_processes_that_share_a_study_give_each_trial_once():
    trials = [trial_of(number, number / 10, lr=number) for number in range(3)]
    store(ended_run(1, results=trials[:2]), ended_run(2, results=trials))
    sweep = sweeps.open_sweep([1, 2]).sweep
    assert (sweep.columns, sweep.ranking("value")) == ({"lr": ["0", "1", "2"]}, [2, 1, 0])


def test_the_trainings_of_one_kernel_are_separate_runs():
    for part, first in ((3, 0), (7, 100)):
        update = run_update(first, 50, name="cats.ipynb", ended=True)
        store(replace(update, job=update.job._replace(part=part)))
    assert actions.titles_of(actions.find_runs()) == ["cats.ipynb [7]", "cats.ipynb [3]"]
    assert groups() == [[42], [42]]


def test_two_gpumons_agree_on_a_training_whose_cell_has_no_number():
    for began in (1000, 1001):
        update = run_update(name="cats.ipynb", ended=True)
        store(replace(update, job=update.job._replace(part=-began)))
    store(RunUpdate(update.job._replace(part=-2000), readings=run_update(900).readings))
    assert len(actions.find_runs()) == 2


def test_a_training_that_was_left_open_does_not_take_in_a_much_later_one():
    for first in (0, 900):
        update = run_update(first, 50, name="cats.ipynb")
        store(replace(update, job=update.job._replace(part=-update.readings[0].time)))
    assert len(actions.find_runs()) == 2


def test_code_that_arrives_after_the_ending_does_not_reopen_the_run():
    update = run_update(ended=True)
    store(update)
    store(RunUpdate(update.job, origin=Origin(BEFORE)))
    assert (actions.open_run(1).run.ended, actions.open_run(1).origin.code) == (True, BEFORE)


def test_a_salvage_keeps_the_curves_and_the_code(tmp_path):
    store(ended_run(1, origin=Origin(BEFORE), results=[fit_of(val_loss=[0.9, None, 0.4])]))
    before = actions.open_run(1)
    with contextlib.closing(sqlite3.connect(tmp_path / "new", isolation_level=None)) as new:
        assert salvage(history_path(), new).in_words == "gpumon saved 1 run, and lost none."
    (tmp_path / "new").replace(history_path())
    assert actions.open_run(1) == before
    assert (before.origin.code, before.curves[0].values) == (BEFORE, (0.9, None, 0.4))
