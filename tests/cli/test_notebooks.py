"""Each training in a real kernel is a run, with or without the companion."""

import contextlib
import json
import signal
import sys
from dataclasses import replace

import pytest

from gpumon.model.settings import Settings
from gpumon.monitor.history import actions
from gpumon.monitor.settings.store import SettingsFile
from tests.rig.doctor import run_gpumon
from tests.rig.driver import CARD
from tests.rig.kernels import Kernel
from tests.rig.processes import LOAD_JAX
from tests.rig.waiting import wait_for

SET_UP = f"""{LOAD_JAX}
import time
batch_size = 8
def train_step(seconds, fails=False):
    until = time.monotonic() + seconds
    while time.monotonic() < until: pass
    return 1 / (not fails)
"""
TRAINS = """val_accs = []
for epoch in range({epochs}):
    for step in range({steps}):
        train_step({step_s}, fails=epoch == {fails_in})
    val_accs.append({best} - abs(epoch - 2) / 16)
"""
SLOW = TRAINS.format(epochs=40, steps=4, step_s=0.5, fails_in=7, best=0.5)
FAST = TRAINS.format(epochs=60, steps=4, step_s=0.05, fails_in=None, best=0.75)


@pytest.fixture(params=["with the companion", "without it"])
def kernel(request, processes, tmp_path):
    has_it = request.param == "with the companion"
    python = request.getfixturevalue("with_companion") if has_it else sys.executable
    with contextlib.closing(Kernel(processes, python, tmp_path)) as started:
        yield started


def endings(watch, count):
    return wait_for(lambda: watch.find("ended")[count - 1 :] and watch.find("ended"))


def test_a_crashed_fit_and_a_finished_one_are_two_runs(processes, kernel, tmp_path):
    watch = processes.watch(None, "--record", tmp_path / "recording.jsonl")
    kernel.run(SET_UP)
    watch.wait("verdict", pid=kernel.pid)
    kernel.run(SLOW)
    kernel.run("typo")
    watch.let_pass(2)
    kernel.run(FAST)
    kernel.run("total = sum(range(30_000_000))")
    watch.let_pass(3)
    kernel.process.send_signal(signal.SIGINT)  # Jupyter interrupts a kernel before it ends it.
    kernel.process.kill()
    crashed, finished, shut_down = endings(watch, 3)
    processes.end(watch.process)

    assert [e["outcome"] for e in (crashed, finished)] == ["crashed", "finished"]
    assert "At train_step, cats.ipynb, cell [1], line 7: ZeroDivisionError" in crashed["reason"]
    assert "It stopped short, after epoch 7 of 40." in crashed["reason"]
    assert finished["reason"].startswith("Best val_accs 0.750, at epoch 3 of 60.")
    assert shut_down["headline"] == "The kernel of cats.ipynb was shut down"
    assert (shut_down["outcome"], shut_down["cell"], shut_down["metrics"]) == (
        "finished",
        False,
        {},
    )
    assert [each["headline"] for each in watch.find("notice")] == ["Cell [2] of cats.ipynb crashed"]
    faster = watch.find("condition", id="compared-with-last-run", state="raised")
    assert float(faster[-1]["headline"].split()[0]) == pytest.approx(10, rel=0.4)

    second, first = json.loads(run_gpumon("history", "--json").stdout)
    assert [(r["execution_count"], r["outcome"]) for r in (first, second)] == [
        (2, "crashed"),
        (4, "finished"),
    ]
    assert [run["metrics"] for run in (first, second)] == [crashed["metrics"], finished["metrics"]]
    assert (first["metrics"]["val_accs"]["last"], first["metrics"]["val_accs"]["final"]) == (
        0.25,
        True,
    )
    assert [actions.open_run(run["id"]).origin.code for run in (first, second)] == [
        SLOW.strip(),
        FAST.strip(),
    ]
    replayed = map(
        json.loads, run_gpumon("replay", tmp_path / "recording.jsonl", "--json").stdout.splitlines()
    )
    assert [e["outcome"] for e in replayed if e["event"] == "ended"] == [
        "crashed",
        "finished",
        "finished",
    ]
    assert "val_accs" not in (tmp_path / "recording.jsonl").read_text()


def test_a_timed_cell_has_its_results_too(processes, tmp_path):
    with contextlib.closing(Kernel(processes, sys.executable, tmp_path)) as kernel:
        watch = processes.watch()
        kernel.run(SET_UP)
        watch.wait("verdict", pid=kernel.pid)
        kernel.run(f"%%time\n{FAST}")
        (finished,) = endings(watch, 1)
    assert finished["reason"].startswith("Best val_accs 0.750, at epoch 3 of 60.")


def test_with_no_look_into_the_kernel_the_companion_still_tells_each_ending(
    processes, driver, with_companion, tmp_path
):
    SettingsFile().save(replace(Settings(), read_stacks=False))
    with contextlib.closing(Kernel(processes, with_companion, tmp_path)) as kernel:
        driver.set(f"{CARD} util=96", f"proc pid={kernel.pid} mem=500 sm=90")
        watch = processes.watch()
        watch.wait("verdict", pid=kernel.pid)
        for last_line in ("1 / 0", "pass"):
            kernel.run(f"import time\ntime.sleep(7)\n{last_line}")
        crashed, finished = endings(watch, 2)
        driver.set(CARD, f"proc pid={kernel.pid} mem=500 sm=0")
        watch.let_pass(4)
        kernel.run("time.sleep(1); typo")
        watch.let_pass(2)
    processes.end(watch.process)
    assert (crashed["outcome"], crashed["cell"], finished["outcome"]) == (
        "crashed",
        True,
        "finished",
    )
    at = crashed["location"]
    assert (at["file"], at["execution_count"], at["line"], at["source"]) == (
        str(tmp_path / "cats.ipynb"),
        1,
        3,
        "1 / 0",
    )
    runs = json.loads(run_gpumon("history", "--json").stdout)
    assert ([run["outcome"] for run in runs], len(watch.find("ended"))) == (
        ["finished", "crashed"],
        2,
    )
