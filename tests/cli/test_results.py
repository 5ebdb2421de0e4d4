"""Real trainers write down their own metrics, and `watch` and the history have to agree."""

import csv
import json
import subprocess
import sys
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import pytest

from gpumon.model.settings import Settings
from gpumon.monitor.history import actions
from gpumon.monitor.settings.store import SettingsFile
from tests.rig.doctor import run_gpumon
from tests.rig.installs import make_environment, real_programs_python
from tests.rig.miniature import write
from tests.rig.processes import JOBS, LOAD_JAX, needs

QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
slow = pytest.mark.slow


def run_and_watch(processes, python, script, folder, **variables):
    """Returns the `ended` event, and the run as the history has it."""
    watch = processes.watch()
    watch.let_pass(1)
    job = processes.start([python, JOBS / script], variables, cwd=folder, **QUIET)
    assert job.wait() == 0
    ended = watch.wait("ended", pid=job.pid)
    processes.end(watch.process)
    (run,) = json.loads(run_gpumon("history", "--json").stdout)
    assert run["metrics"] == ended["metrics"]
    return ended, actions.open_run(run["id"])


def truth_in(folder):
    truth = defaultdict(dict)
    for epoch, values in map(json.loads, (folder / "truth.jsonl").read_text().splitlines()):
        for name, value in values.items():
            truth[name][epoch] = value
    return truth


def check_against(truth, ended, whole):
    curves = {each.name: dict(zip(each.places, each.values, strict=True)) for each in whole.curves}
    assert truth
    for name, values in truth.items():
        told = ended["metrics"][name]
        assert (told["last"], told["final"]) == (pytest.approx(values[max(values)]), True)
        assert told["last_epoch"] == max(values)
        assert curves[name] == pytest.approx({place: values[place] for place in curves[name]})
        assert told["whole"] == (len(curves[name]) == len(values))
        best = (min if "loss" in name else max)(curves[name], key=values.get)
        assert (told["best"], told["best_epoch"]) == (pytest.approx(values[best]), best)


@pytest.mark.parametrize(
    ("script", "case", "package"),
    [
        ("keras_fit", "early stopping", "keras"),
        ("hugging_face", "", "transformers"),
        ("lightning_fit", "validates afterwards", "lightning"),
        ("plain_loop", "", "torch"),
        ("returned_history", "", "torch"),
        pytest.param("keras_fit", "", "keras", marks=slow),
        pytest.param("keras_fit", "every fifth epoch", "keras", marks=slow),
        pytest.param("keras_fit", "fine-tuning", "keras", marks=slow),
        pytest.param("lightning_fit", "no logger", "lightning", marks=slow),
    ],
)
def test_a_script_that_exits_at_once_gets_its_exact_values(
    processes, with_companion, tmp_path, script, case, package
):
    needs(package)
    found = run_and_watch(processes, with_companion, f"results/{script}.py", tmp_path, CASE=case)
    check_against(truth_in(tmp_path), *found)
    assert found[0]["reason"].startswith("Best ")


def test_a_thousand_epochs_of_milliseconds_are_all_kept(processes, with_companion, tmp_path):
    needs("keras")
    variables = {"EPOCHS": "1000", "EPOCH_S": "0", "KERAS_BACKEND": "jax"}
    found = run_and_watch(processes, with_companion, "results/keras_fit.py", tmp_path, **variables)
    check_against(truth_in(tmp_path), *found)
    assert {len(curve.values) for curve in found[1].curves} == {1000}


def test_without_the_companion_a_last_value_is_exact_or_marked(processes, tmp_path):
    needs("keras")
    variables = {"CASE": "early stopping", "KERAS_BACKEND": "jax"}
    ended, _ = run_and_watch(
        processes, sys.executable, "results/keras_fit.py", tmp_path, **variables
    )
    truth, told = truth_in(tmp_path)["val_loss"], ended["metrics"]["val_loss"]
    assert told["last"] == truth[told["last_epoch"]]
    assert told["last_epoch"] == max(truth) if told["final"] else "last seen at" in ended["reason"]


@slow
def test_keras_2_in_the_last_tensorflow_that_has_a_gpu_on_windows(processes, tmp_path):
    python = make_environment(tmp_path / "env", "3.10", "tensorflow==2.10.1", "numpy<2")
    assert run_gpumon("companion", "add", "--python", python, "--yes").returncode == 0
    found = run_and_watch(processes, python, "results/keras_fit.py", tmp_path, CASE="fine-tuning")
    check_against(truth_in(tmp_path), *found)


@slow
def test_lightning_s_default_logger_where_tensorboard_is_installed(processes, tmp_path):
    python, script = real_programs_python(), "results/lightning_fit.py"
    found = run_and_watch(processes, python, script, tmp_path, CASE="tensorboard")
    check_against(truth_in(tmp_path), *found)


@slow
def test_ultralytics_has_the_values_of_its_own_table(processes, tmp_path):
    ended, whole = run_and_watch(processes, real_programs_python(), "results/yolo.py", tmp_path)
    rows = list(csv.DictReader(next(tmp_path.glob("*/results.csv")).read_text().splitlines()))
    names = ("train/box_loss", "val/box_loss", "metrics/mAP50-95(B)")
    check_against({n: {int(r["epoch"]): float(r[n]) for r in rows} for n in names}, ended, whole)
    assert ended["reason"].startswith("Best metrics/mAP50-95(B) ")


@pytest.mark.parametrize("case", ["", "database", pytest.param("threads", marks=slow)])
def test_a_study_s_trials_are_a_table(processes, with_companion, tmp_path, case):
    needs("optuna")
    ended, whole = run_and_watch(processes, with_companion, "results/study.py", tmp_path, CASE=case)
    assert run_gpumon("export", whole.run.id, tmp_path / "t.csv", "--sweep").returncode == 0
    rows = list(csv.DictReader((tmp_path / "t.csv").read_text("utf-8-sig").splitlines()))
    truth, outcomes = truth_in(tmp_path), {3: "pruned", 9: "failed"}
    assert [row["outcome"] for row in rows] == [outcomes.get(n, "finished") for n in range(12)]
    for name, column in (("value", "value best"), ("lr", "lr")):
        listed = {n: float(row[column]) for n, row in enumerate(rows) if n not in outcomes}
        assert listed == pytest.approx(truth[name], rel=1e-5)
    best = max(truth["value"], key=truth["value"].get)
    assert [row["name"] for row in rows if row["is_best"] == "True"] == [f"trial {best}"]
    assert f"in trial {best}, of 12 trials" in ended["reason"]


SWEPT = f"""{LOAD_JAX}
import sys, time
rate = float(sys.argv[2])
def train_step():
    until = time.monotonic() + 0.3
    while time.monotonic() < until: pass
val_losses = []
for epoch in range(12):
    for step in range(2):
        train_step()
    val_losses.append(abs(rate - 0.02) + 1 / (1 + epoch))
    assert rate < 1 or epoch < 10
"""


def test_a_shell_loop_sends_its_crash_and_one_summary(processes, with_companion, tmp_path):
    SettingsFile().save(replace(Settings(), long_job_minutes=0))
    script = write(tmp_path / "train.py", SWEPT)
    watch = processes.watch()
    watch.let_pass(1)
    for rate in ("0.1", "3", "0.01"):
        command = [with_companion, script, "--lr", rate, "--data", "cats"]
        processes.start(command, cwd=tmp_path, **QUIET).wait()
    summary = watch.wait("notice", id="sweep-ended")
    processes.end(watch.process)
    crash, _ = watch.find("notice")
    assert (crash["headline"], crash["text"][:14]) == ("train.py crashed", "It had --lr 3.")
    assert summary["headline"] == "The sweep of train.py has ended: 2 finished, 1 crashed"
    assert summary["text"].startswith("Best val_losses 0.0933, with --lr 0.01, at epoch 12 of 12.")
    runs = json.loads(run_gpumon("history", "--json").stdout)
    assert [run["sweep"] for run in runs] == [runs[-1]["id"]] * 3
    assert {actions.open_run(run["id"]).origin.code for run in runs} == {SWEPT}


def test_the_companion_notes_no_text_no_data_and_no_database_s_address(with_companion, tmp_path):
    needs("optuna")
    code = """import glob, os, optuna
study = optuna.create_study(storage="sqlite:///quillfeather.db")
results = [{"val_loss": 0.125, "sample": "marmalade"}, [[0.375, 0.625]]]
(note,) = glob.glob(os.path.join(os.environ["XDG_STATE_HOME"], f"gpumon/endings/{os.getpid()}-*"))
open(note, "w").write("watched\\nvariables\\tresults\\n")
print(note)"""
    job = subprocess.run([with_companion, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    noted = Path(job.stdout.strip()).read_text()
    assert "0.125" in noted
    assert [each for each in ("quillfeather", "marmalade", "0.375") if each in noted] == []
