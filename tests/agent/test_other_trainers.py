"""Studies, and trainers that gpumon has no file for, read from real jobs that hold still."""

import sys
import textwrap

import pytest

from tests.rig.held_jobs import held_positions
from tests.rig.installs import real_programs_python
from tests.rig.processes import JOBS, needs

LIBRARY = """
def fit(step, loader, epochs, validate):
    for _ in range(epochs):
        run(step, loader, training=True)
        run(validate, loader, training=False)

def run(function, loader, training):
    for item in loader:
        function(item, training)

def fit_until(step, loader, is_good):
    while not is_good():
        run(step, loader, training=True)

def predict(step, loader):
    run(step, loader, training=True)

def learn(step, count):
    from tqdm import tqdm
    for it in tqdm(range(count), disable=True):
        step(it, True)

def search(objective):
    while trial := object():
        if objective(trial):
            break

def main(command):
    while command:
        command = command()
"""
SCRIPT = """
import itertools, keen
from holds import hold
from torch.utils.data import DataLoader

def holding(at, case, **truth):
    calls = itertools.count()
    return lambda *_: hold(case, **truth) if next(calls) == at else None

def own_loop(train_step):
    for epoch in range(6):
        for batch in loader:
            train_step()
    return True

loader, place = DataLoader(range(400), 8), {"epoch": 2, "epochs": 6, "rounds": 1}
steps = {"step": 20, "steps": 50, "batch_size": 8}
validate = holding(120, "validating", step=None, is_between_steps=True, **place)
keen.fit(holding(120, "a loader", **steps, **place), loader, 6, validate)
step, answers = holding(120, "no end in sight", epochs=None, **steps), iter([0, 0, 0, 1])
keen.fit_until(step, loader, answers.__next__)
keen.predict(holding(20, "no training", loop=""), loader)
keen.learn(holding(120, "a bar", step=120, steps=300, counts_across_epochs=True), 300)
keen.search(lambda _: own_loop(holding(120, "a tuner", rounds=None, epoch=2, **steps)))
keen.main(lambda: not own_loop(holding(120, "a command line", **steps, **place)))
"""


def test_a_library_s_loop_is_found_by_its_loader_or_its_bar(processes, tmp_path):
    needs("torch")
    (tmp_path / "site-packages").mkdir()
    (tmp_path / "site-packages/keen.py").write_text(textwrap.dedent(LIBRARY))
    (tmp_path / "train.py").write_text(SCRIPT)
    paths = f"{tmp_path}/site-packages:{JOBS}/progress"
    found = held_positions(processes, sys.executable, tmp_path / "train.py", PYTHONPATH=paths)
    assert found["a loader"].loop == found["validating"].loop
    assert not found["no end in sight"].counts_across_epochs


@pytest.mark.slow
@pytest.mark.parametrize("name", ["ignite", "skorch", "skorch_in_a_search", "skorch_in_folds"])
def test_real_trainers_that_have_no_file(processes, name):
    found = held_positions(processes, real_programs_python(), "unknown_trainers.py", name)
    assert len({position.loop for position in found.values()}) == 1


@pytest.mark.parametrize("zone", [{}, pytest.param({"TZ": "<+09>-9"}, marks=pytest.mark.slow)])
def test_an_optuna_study_counts_its_trials(processes, zone):
    if not zone:
        needs("optuna")
    python = real_programs_python() if zone else sys.executable
    found = held_positions(processes, python, "studies.py", **zone)
    assert len({found[case].loop for case in ("before a fit", "fit 2", "between trials")}) == 1
    timed = found["timeout"]
    assert 0 < timed.rounds_s < 600
    assert timed.rounds_s + timed.seconds_to_limit == pytest.approx(3600)
