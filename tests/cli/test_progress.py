"""A real job with a slow loader, and then the same script with that fixed."""

import json
import subprocess

import pytest

from tests.rig.driver import CARD
from tests.rig.processes import GPUMON, LOAD_JAX
from tests.rig.waiting import wait_for

SCRIPT = f"""{LOAD_JAX}
import sys, time

def load(seconds):
    time.sleep(seconds)

def train_step():
    time.sleep(0.02)
    return 0.5

print(flush=True)
for epoch in range(100):
    for step in range(400):
        load(float(sys.argv[1]))
        loss = train_step()
"""


@pytest.mark.slow
def test_progress_and_the_rerun_s_comparison_reach_events_history_and_the_report(
    driver, processes, tmp_path
):
    (tmp_path / "train.py").write_text(SCRIPT)
    (tmp_path / "xdg_config_home/gpumon").mkdir(parents=True)
    settings = {"thresholds": {"underfed_after_s": 30}}
    (tmp_path / "xdg_config_home/gpumon/settings.json").write_text(json.dumps(settings))
    watch = processes.watch()

    def run(pause_s, load):
        job = processes.job(tmp_path / "train.py", pause_s)
        driver.set(f"{CARD} util={load} mem_used=7000", f"proc pid={job.pid} mem=7000 sm={load}")
        return job

    def runs():
        return json.loads(subprocess.check_output([*GPUMON, "history", "--json"]))

    slow = run(0.2, 9)
    assert watch.wait("findings", pid=slow.pid)["findings"][0]["gain"]["low"] > 2
    (progress,) = (job["progress"] for job in watch.let_pass(1)["jobs"])
    assert (progress["epoch"], progress["epochs"], progress["loss"]) == (1, 100, 0.5)
    assert 0 < progress["share_done"] < 0.01 < progress["steps_per_second"] < 5
    processes.end(slow)
    wait_for(lambda: runs()[0]["outcome"])

    fixed = run(0, 90)
    said = watch.wait("condition", pid=fixed.pid, id="compared-with-last-run")
    assert "times faster than the last run (predicted: " in said["headline"]
    processes.end(fixed)
    wait_for(lambda: runs()[0]["outcome"] and len(runs()) == 2)
    report = tmp_path / "both.html"
    subprocess.run([*GPUMON, "export", "1", report, "--with", "2"], check=True)
    assert "The later run was " in report.read_text()
    assert "times faster than the last run" in report.read_text()
