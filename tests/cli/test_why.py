"""`gpumon why` on live jobs."""

import json
import os
import re
import subprocess
import sys
import threading
from pathlib import Path

import psutil
import pytest
from jupyter_client import KernelManager

from gpumon.agent.stacks.job_reader import JobReader
from gpumon.agent.system import linux_access, this_system
from gpumon.model.readings.profiles import Barrier
from gpumon.model.wire.protocol import ProfileJob
from tests.rig.doctor import run_gpumon
from tests.rig.driver import CARD
from tests.rig.miniature import write
from tests.rig.processes import JOBS, needs
from tests.rig.profiles import blamed_line, cause_of

SOONER = '{"thresholds": {"underfed_after_s": 30}}'


def why(pid, *flags, **options):
    ran = run_gpumon("why", pid, "--json", *flags, **options)
    assert ran.returncode in (0, 1), ran.stderr
    answer = json.loads(ran.stdout)
    assert ran.returncode == any(f["severity"] == "problem" for f in answer["findings"])
    return answer


def on_the_card(driver, pid, load):
    driver.set(f"{CARD} util={load}", f"proc pid={pid} mem=7000 sm={load}")


@pytest.mark.parametrize(
    "name", ["column-major__attribute.py", "python-input__workers.py", "input-wait__torch.py"]
)
def test_it_names_the_line_in_a_live_job(processes, driver, name):
    if "torch" in name:
        needs("torch")
    script = JOBS / "why" / name
    job = processes.job(script)
    on_the_card(driver, job.pid, 8)
    workers = psutil.Process(job.pid).children()
    answer = why(workers[-1].pid if workers else job.pid)
    main = answer["findings"][0]
    assert (main["id"], main["severity"]) == (cause_of(script), "problem")
    assert (main["location"]["file"], main["location"]["line"]) == (
        str(script),
        blamed_line(script),
    )
    assert (answer["steps_per_second"] > 0, answer["gpu_percent"]) == (True, 8)
    assert job.poll() is None


@pytest.mark.slow
def test_the_underfed_alert_names_the_line_and_a_busy_gpu_clears_it(processes, driver, tmp_path):
    write(tmp_path / "xdg_config_home/gpumon/settings.json", SOONER)
    script = JOBS / "why/input-wait__generator.py"
    job = processes.job(script)
    on_the_card(driver, job.pid, 0)
    alert = processes.watch().wait("alert", pid=job.pid)
    assert (alert["verdict"], alert["cause"]) == ("underfed", "input-wait")
    assert f"{script.name} line {blamed_line(script)}" in alert["reason"]
    on_the_card(driver, job.pid, 95)
    assert why(job.pid)["findings"][0]["id"] == "compute"


def test_a_slow_generator_recorded_by_watch_replays_to_the_same_alert(processes, driver, tmp_path):
    settings = write(tmp_path / "xdg_config_home/gpumon/settings.json", SOONER)
    script, recording = JOBS / "why/python-input__generator.py", tmp_path / "run.jsonl"
    job = processes.job(script)
    on_the_card(driver, job.pid, 8)
    watch = processes.watch(None, "--record", recording)
    live = watch.wait("alert", pid=job.pid)
    processes.end(watch.process)
    settings.unlink()
    lines = run_gpumon("replay", recording, "--json").stdout.splitlines()
    assert [event for event in map(json.loads, lines) if event["event"] == "alert"] == [live]
    assert live["cause"] == "python-input"
    assert f"{script.name} line {blamed_line(script)}" in live["reason"]


def test_a_notebook_s_cell_is_named_and_quoted_and_its_secrets_stay(driver, tmp_path):
    cell = (
        "import threading\ndef crunch(token='hunter2'):\n    print('go', flush=True)\n"
        "    while True: sorted(range(10**6))\ncrunch()"
    )
    notebook = tmp_path / "thesis.ipynb"
    notebook.write_text(json.dumps({"cells": [{"source": ["# Title"]}, {"source": cell}]}))
    manager = KernelManager()
    manager.start_kernel(env={**os.environ, "JPY_SESSION_NAME": str(notebook)})
    client = manager.client()
    try:
        client.start_channels()
        client.wait_for_ready(120)
        assert why(manager.provisioner.pid)["findings"][0]["id"] == "idle"
        client.execute(cell)
        while client.get_iopub_msg(timeout=120)["msg_type"] != "stream":
            pass
        answer = why(manager.provisioner.pid)
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    assert answer["findings"][0]["location"] == {
        "file": str(notebook),
        "line": 4,
        "function": "crunch",
        "source": "while True: sorted(range(10**6))",
        "cell": 2,
        "execution_count": None,
    }
    assert "hunter2" not in str(answer)


def test_another_user_s_job_is_refused_until_one_read_as_administrator(processes, as_nobody):
    script = JOBS / "why/not-training__plain.py"
    job = processes.job(script)
    main, refused = why(job.pid, **as_nobody)["findings"]
    assert (main["id"], refused["id"]) == ("cause-unknown", "attach-refused")
    assert "another user" in refused["evidence"][0]
    command = refused["fix"]["command"].removeprefix("sudo ")
    subprocess.run(command, shell=True, check=True, env={"HOME": as_nobody["env"]["HOME"]})
    assert why(job.pid, **as_nobody)["findings"][0]["location"]["line"] == blamed_line(script)
    assert not list(Path(as_nobody["env"]["HOME"]).glob(".gpumon-why*"))


def test_a_profile_counts_only_the_cores_that_the_job_may_use(processes):
    job = psutil.Process(processes.job("spin.py").pid)
    job.cpu_affinity(job.cpu_affinity()[:1])
    profile = JobReader(this_system()).profile(ProfileJob(job.pid, None, 1.0), threading.Event())
    assert profile.allowed_cores == 1


@pytest.mark.parametrize(("scope", "barrier"), [("1", Barrier.PTRACE), ("3", Barrier.FORBIDDEN)])
def test_ubuntu_s_setting_is_named(tmp_path, monkeypatch, scope, barrier):
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    refusal = linux_access.why_refused(psutil.Process(), write(tmp_path / "scope", f"{scope}\n"))
    assert (refusal.barrier, refusal.detail) == (barrier, f"kernel.yama.ptrace_scope is {scope}")


def test_bad_input_gets_one_line(processes):
    brief = processes.start([sys.executable, "-c", "import time; time.sleep(3)"])
    for pid, complaint in (
        (brief.pid, "no process|ended"),
        (2147483000, "There is no process"),
        (processes.start(["sleep", "600"]).pid, "is not Python"),
        ("train.py", "a whole number"),
    ):
        ran = run_gpumon("why", pid, "--json")
        assert (ran.returncode, ran.stdout, ran.stderr.count("\n")) == (2, "", 1)
        assert re.search(complaint, ran.stderr)
