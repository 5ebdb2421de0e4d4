"""`gpumon wait`, on real processes."""

import json
import shutil
import subprocess
import sys

import psutil
import pytest

from tests.rig.doctor import run_gpumon
from tests.rig.miniature import write
from tests.rig.processes import GPUMON, JOBS, busy_framework_job, tell
from tests.rig.waiting import wait_for

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it looks into /proc")


def waiting_for(processes, pid, watched, *flags):
    """Returns once the agent holds the job's pidfd, and so will see how it ends."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    waiter = processes.start([*GPUMON, "wait", pid, *flags], **pipes)

    def holds_it():
        for agent in psutil.Process(waiter.pid).children():
            found = subprocess.run(
                ["grep", "-rqs", f"^Pid:.{watched}$", f"/proc/{agent.pid}/fdinfo"]
            )
            if found.returncode == 0:
                return True
        return False

    wait_for(holds_it)
    return waiter


@pytest.mark.parametrize(
    ("how", "outcome", "code"), [("finish", "finished", 0), ("exit", "crashed", 1)]
)
def test_it_returns_the_ending_of_any_python(processes, how, outcome, code):
    job = processes.job("ends.py")
    waiter = waiting_for(processes, job.pid, job.pid, "--json")
    assert waiter.poll() is None
    tell(job, how, wait=False)
    ended = json.loads(waiter.communicate()[0])
    assert (ended["event"], ended["pid"], ended["outcome"]) == ("ended", job.pid, outcome)
    assert waiter.returncode == code


def test_a_launcher_s_pid_stands_for_the_job_and_the_log_gives_the_cause(processes, tmp_path):
    command = [shutil.which("timeout"), "999", sys.executable, JOBS / "ends.py"]
    with (tmp_path / "log").open("w") as log:
        job = processes.start(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log)
    waiter = waiting_for(processes, job.pid, int(job.stdout.readline()))
    tell(job, "gpu-oom", wait=False)
    assert "ends.py crashed: GPU memory ran out" in waiter.communicate()[0]
    assert waiter.returncode == 1


def test_an_alert_ends_the_wait_only_if_asked_and_even_in_a_snooze(
    card, miniature, processes, tmp_path
):
    write(tmp_path / "xdg_config_home/gpumon/settings.json", '{"snoozed_until": 9e9}')
    job = processes.start(busy_framework_job(miniature.tensorflow().cuda(without=["cudnn"])))
    patient = waiting_for(processes, job.pid, job.pid)
    ran = run_gpumon("wait", job.pid, "--until-alert", "--json")
    alert = json.loads(ran.stdout)
    assert (alert["event"], alert["cause"], ran.returncode) == ("alert", "cudnn-missing", 1)
    assert (patient.poll(), job.poll()) == (None, None)


def test_a_timeout_is_no_success_and_leaves_the_job_alone(processes):
    job = processes.job("ends.py")
    ran = run_gpumon("wait", job.pid, "--timeout", 0, "--json")
    assert (ran.returncode, ran.stdout, job.poll()) == (1, "", None)
    assert "has not ended within 0 s" in ran.stderr


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["99999999"], "There is no Python process 99999999"),
        (["12a"], "has to be a whole number"),
        (["1", "--host", "slurm:local"], "Slurm does not answer on this computer"),
    ],
)
def test_what_cannot_be_waited_for_is_an_error(arguments, said, tmp_path, monkeypatch):
    write(tmp_path / "bin/squeue", "#!/bin/sh\necho squeue: error: down >&2; exit 1").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=":")
    ran = run_gpumon("wait", *arguments)
    assert (ran.returncode, ran.stdout, said in ran.stderr) == (2, "", True)
