"""Real jobs: one with a slow loader and then that fixed, and one that hangs and crashes."""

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


@pytest.mark.slow
def test_a_crashed_job_is_stored_where_it_stood_and_without_a_speed(driver, processes, tmp_path):
    hangs = "        if (epoch, step) == (1, 200):\n            input() + 1\n"
    (tmp_path / "train.py").write_text(SCRIPT + hangs)
    watch = processes.watch()
    job = processes.job(tmp_path / "train.py", 0)
    driver.set(f"{CARD} util=90 mem_used=7000", f"proc pid={job.pid} mem=7000 sm=90")

    def shown():
        return [each["progress"] for sample in watch.find("sample") for each in sample["jobs"]]

    wait_for(lambda: any(each["step"] == 600 and not each["seconds_left"] for each in shown()))
    assert max(each["step"] or 0 for each in shown()) == 600
    job.stdin.close()
    watch.wait("ended", pid=job.pid)
    processes.end(watch.process)
    (run,) = json.loads(subprocess.check_output([*GPUMON, "history", "--json"]))
    stored = [
        run["progress"][name] for name in ("step", "epoch", "steps_per_second", "seconds_left")
    ]
    assert stored == [600, 2, None, None]
