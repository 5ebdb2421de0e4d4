"""Real processes end in each way, and `watch`, the history and a replay say how."""

import json
import signal
import subprocess
import sys

import pytest

from tests.rig.doctor import run_gpumon
from tests.rig.driver import CARD
from tests.rig.miniature import write
from tests.rig.processes import JOBS, needs, tell

SCRIPT = JOBS / "ends.py"


def line_of(mark):
    return next(n for n, text in enumerate(SCRIPT.read_text().splitlines(), 1) if mark in text)


@pytest.fixture
def notes(tmp_path):
    return tmp_path / "xdg_state_home/gpumon/endings"


def start(processes, python, *words, stderr=subprocess.DEVNULL):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": stderr}
    job = processes.start([python, SCRIPT, *words], **pipes)
    job.on_the_card = int(job.stdout.readline())
    return job


def watch_training(processes, driver, jobs, *flags):
    listed = (f"proc pid={getattr(job, 'on_the_card', job.pid)} mem=500 sm=12" for job in jobs)
    driver.set(f"{CARD} util=96", *listed)
    watch = processes.watch(None, *flags)
    for job in jobs:
        watch.wait("verdict", pid=job.pid)
    watch.let_pass(3)
    return watch


def end(job, how):
    job.send_signal(how) if isinstance(how, signal.Signals) else tell(job, how, wait=False)


def summary(event):
    line = event["location"] and event["location"]["line"]
    return event["outcome"], event["exit_code"], event["signal"], event["cause"], line


def test_with_no_set_up(processes, driver, tmp_path):
    expected = {
        "finish": ("finished", 0, None, None, None),
        "outlive": ("finished", 0, None, None, None),
        "raise": ("crashed", 1, None, "script-error", line_of("# raises")),
        "gpu-oom": ("crashed", 1, None, "gpu-oom", line_of("raise OutOf")),
        "exit": ("crashed", 3, None, "script-error", None),
        "segfault": ("crashed", None, "SIGSEGV", "native-crash", None),
        signal.SIGKILL: ("killed", None, "SIGKILL", "killed", None),
        signal.SIGINT: ("stopped", None, "SIGINT", None, None),
    }
    jobs = {}
    for number, how in enumerate(expected):
        log = write(
            tmp_path / f"{number}.log", "Traceback (most recent call last):\nOSError: old\n"
        )
        with log.open("ab") as file:
            jobs[how] = start(processes, sys.executable, stderr=file)
    watch = watch_training(processes, driver, jobs.values(), "--record", tmp_path / "r.jsonl")
    for how, job in jobs.items():
        end(job, how)
    ended = {how: watch.wait("ended", pid=job.pid) for how, job in jobs.items()}
    processes.end(watch.process)

    assert {how: summary(event) for how, event in ended.items()} == expected
    assert ended["raise"]["error"] == "KeyError: 'accuracy'"
    failed = {jobs[how].pid for how in jobs if expected[how][0] in ("crashed", "killed")}
    assert {event["pid"] for event in watch.find("notice", id="job-failed")} == failed
    assert len(watch.find("notice")) == len(failed)
    wanted = {jobs[how].pid: expected[how] for how in jobs}
    assert {
        r["pid"]: summary(r) for r in json.loads(run_gpumon("history", "--json").stdout)
    } == wanted
    replayed = map(
        json.loads, run_gpumon("replay", tmp_path / "r.jsonl", "--json").stdout.splitlines()
    )
    assert {e["pid"]: summary(e) for e in replayed if e["event"] == "ended"} == wanted


def test_with_the_companion_and_no_log(processes, driver, with_companion, notes):
    expected = {
        ("raise", "own-hook"): ("crashed", 1, None, "script-error", line_of("# raises")),
        ("gpu-oom",): ("crashed", 1, None, "gpu-oom", line_of("raise OutOf")),
        ("segfault",): ("crashed", None, "SIGSEGV", "native-crash", None),
        ("segfault", "worker"): ("crashed", 0, None, "native-crash", None),
        ("finish", "worker"): ("finished", 0, None, None, None),
        ("save and raise",): ("crashed", 1, None, "script-error", line_of("# saves")),
        ("save and exit",): ("crashed", 1, None, "script-error", None),
        (signal.SIGINT,): ("stopped", None, "SIGINT", None, None),
    }
    jobs = {case: start(processes, with_companion, *case[1:]) for case in expected}
    watch = watch_training(processes, driver, jobs.values())
    modes = {path.stat().st_mode & 0o777 for path in (notes, *notes.iterdir())}
    for case, job in jobs.items():
        end(job, case[0])
    assert {case: summary(watch.wait("ended", pid=j.pid)) for case, j in jobs.items()} == expected
    assert "hunter2" not in json.dumps(watch.events)
    assert modes == {0o700, 0o600}
    assert [note for note in notes.iterdir() if note.stat().st_size] == []


LIGHTNING_JOB = """
import os, sys, lightning, torch
class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(2, 1)
    def training_step(self, batch):
        if self.global_step == 1: print(flush=True)
        assert not os.path.exists("fail")
        return self.layer(batch).sum()
    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.0)
def main():
    trainer = lightning.Trainer(accelerator="cpu", max_epochs=-1, barebones=True)
    trainer.fit(Model(), torch.utils.data.DataLoader(torch.zeros(999, 2)))
try:
    main()
except Exception:  # As Hydra does.
    sys.exit(1)
"""


def test_lightning_s_exit_after_ctrl_c_is_told_from_one_after_an_error(
    processes, driver, with_companion, tmp_path
):
    needs("lightning")
    command = [with_companion, write(tmp_path / "fit.py", LIGHTNING_JOB)]
    quiet = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "cwd": tmp_path}
    stopped, failed = jobs = [processes.start(command, **quiet) for _ in range(2)]
    assert all(job.stdout.readline() for job in jobs)
    watch = watch_training(processes, driver, jobs)
    stopped.send_signal(signal.SIGINT)
    assert summary(watch.wait("ended", pid=stopped.pid)) == ("stopped", 1, None, None, None)
    write(tmp_path / "fail")
    assert summary(watch.wait("ended", pid=failed.pid))[:2] == ("crashed", 1)


def test_a_run_that_ends_unwatched_is_unknown_unless_it_left_a_note(
    processes, driver, with_companion
):
    expected = {
        (sys.executable, "finish"): ("unknown", None, None, None, None),
        (with_companion, signal.SIGKILL): ("unknown", None, None, None, None),
        (with_companion, "finish"): ("finished", 0, None, None, None),
        (with_companion, "exit"): ("crashed", 3, None, "script-error", None),
        (with_companion, "raise"): ("crashed", 1, None, "script-error", line_of("# raises")),
    }
    jobs = {case: start(processes, case[0]) for case in expected}
    lives_on = start(processes, with_companion)
    processes.end(watch_training(processes, driver, [*jobs.values(), lives_on]).process)
    for case, job in jobs.items():
        end(job, case[1])
        job.wait()
    watch = processes.watch()
    assert {case: summary(watch.wait("ended", pid=j.pid)) for case, j in jobs.items()} == expected
    processes.end(watch.process)
    runs = {run["pid"]: run for run in json.loads(run_gpumon("history", "--json").stdout)}
    assert {case: summary(runs[job.pid]) for case, job in jobs.items()} == expected
    assert (runs[lives_on.pid]["outcome"], watch.find("notice")) == (None, [])


def test_a_fault_of_the_card_explains_a_silent_crash(processes, driver):
    job = start(processes, sys.executable)
    watch = watch_training(processes, driver, [job])
    driver.set(f"{CARD} util=96 xid=31", f"proc pid={job.pid} mem=500 sm=90")
    watch.let_pass(2)
    end(job, "raise")
    ended = watch.wait("ended", pid=job.pid)
    assert (ended["cause"], "Xid 31" in ended["reason"]) == ("illegal-memory-access", True)


def test_a_card_that_falls_off_the_bus_explains_a_crash_and_a_replay_agrees(
    processes, driver, tmp_path
):
    job = start(processes, sys.executable)
    watch = watch_training(processes, driver, [job], "--record", tmp_path / "lost.jsonl")
    driver.set(f"{CARD} xid=79", "fault gpu=0 error=15")
    watch.wait("driver", state="failing")
    watch.let_pass(2)
    end(job, "raise")
    ended = watch.wait("ended", pid=job.pid)
    assert (ended["cause"], "Xid 79" in ended["reason"]) == ("driver-failing", True)
    processes.end(watch.process)
    assert "Xid 79" in run_gpumon("replay", tmp_path / "lost.jsonl").stdout
