"""The sampler on a machine whose clock jumps, and among containers and crowds."""

import subprocess
import sys

import psutil
import pytest

from gpumon.agent.jobs.identity import find_process
from gpumon.agent.selftest.inspection import read_cards
from gpumon.agent.stacks.py_spy import read_stacks
from gpumon.agent.system import this_system
from tests.rig.driver import CARD
from tests.rig.processes import LOAD_JAX, tell
from tests.rig.waiting import wait_for


@pytest.mark.parametrize("jump_s", [-3600, 3600])
def test_setting_the_clock_keeps_a_job_and_its_workers(processes, observer, monkeypatch, jump_s):
    job = processes.job("obey.py")
    tell(job, LOAD_JAX)
    before = observer.tick()[job.pid].job
    booted = psutil.boot_time() + jump_s  # All that a step of the clock changes in /proc.
    monkeypatch.setattr(psutil._psplatform, "boot_time", lambda: booted)
    tell(job, "import os, time; os.fork() or time.sleep(600)")
    after = observer.tick(2)[job.pid]
    assert (after.job, len(after.pids)) == (before, 2)
    assert find_process(job.pid, before.started).pid == job.pid


def test_a_card_s_holder_can_be_found_again_after_the_clock_is_set(processes, driver, monkeypatch):
    job = processes.job("obey.py")
    driver.set(CARD, f"proc pid={job.pid} mem=3000")
    booted = psutil.boot_time() + 3600
    monkeypatch.setattr(psutil._psplatform, "boot_time", lambda: booted)
    (holder,) = read_cards(this_system(), ()).holders
    assert find_process(holder.pid, holder.started).pid == job.pid


def test_a_job_in_a_container_s_pid_namespace(processes, observer, driver):
    container = ["unshare", "--pid", "--fork", "--mount-proc", "--kill-child"]
    if subprocess.run([*container, "true"], capture_output=True).returncode:
        pytest.skip("making a pid namespace needs root")
    outside = processes.job("obey.py", launcher=[*container, sys.executable])
    tell(outside, LOAD_JAX)
    assert tell(outside, "import os; assert os.getpid() == 1")
    (job,) = psutil.Process(outside.pid).children()
    driver.set(f"{CARD} util=80", f"proc pid={job.pid} mem=3000")
    found = observer.with_gpus()[job.pid]
    assert (found.job.name, found.job.frameworks[0].name.value) == ("obey.py", "JAX")
    assert observer.latest.gpu_pids_complete
    (thread,) = wait_for(lambda: read_stacks([job.pid]).threads)
    assert thread.frames[-1].file.endswith("obey.py")
    assert not thread.active


def test_hundreds_of_short_jobs_are_seen_and_leave_nothing(processes, observer, driver):
    observer.with_gpus()
    handles, seen = psutil.Process().num_fds(), set()
    for _ in range(20):
        command = [sys.executable, "-S", "-c", "print(flush=True); input()"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        batch = [processes.start(command, **pipes) for _ in range(15)]
        assert all(job.stdout.readline() for job in batch)
        driver.set(CARD, *(f"proc pid={job.pid}" for job in batch))
        seen |= observer.with_gpus().keys() & {job.pid for job in batch}
        for job in batch:
            job.kill()
        observer.tick()  # While they die, and the driver still lists them.
        for job in batch:
            job.communicate()
    assert (len(seen), observer.tick().keys() & seen) == (300, set())
    observer.tick(50)  # Their exit statuses are kept for a while.
    assert psutil.Process().num_fds() == handles
