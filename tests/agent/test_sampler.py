"""Real processes, found and measured by the real sampler, one tick at a time."""

import os
import signal
import subprocess
import sys
import time
import venv
from pathlib import Path

import psutil
import pytest

from gpumon.agent.stacks.py_spy import read_stacks
from gpumon.model.wire.protocol import Configure
from tests.rig.driver import CARD
from tests.rig.processes import JOBS, LOAD_JAX, tell
from tests.rig.waiting import wait_for


def test_a_job_that_started_first_is_found_at_once(processes, observer):
    job = processes.job("obey.py", variables={"CUDA_VISIBLE_DEVICES": "1", "TOKEN": "hush"})
    tell(job, LOAD_JAX)
    found = observer.tick()[job.pid]
    (framework,) = found.job.frameworks
    assert (found.job.name, found.job.script) == ("obey.py", str(JOBS / "obey.py"))
    assert (framework.name.value, framework.environment) == ("JAX", sys.prefix)
    assert framework.version
    assert (found.job.visible_devices, found.cpu_cores) == ("1", None)
    assert "hush" not in repr(found)


def test_a_late_import_is_found_within_5_ticks(processes, observer):
    observer.tick()
    job = processes.job("obey.py")
    assert job.pid not in observer.tick(30)
    tell(job, LOAD_JAX)
    assert job.pid in observer.tick(4)


def test_a_shell_that_becomes_python_is_found(processes, observer):
    script = f'read go; exec "{sys.executable}" -m obey'
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    job = processes.start(["sh", "-c", script], cwd=JOBS, **pipes)
    observer.tick(30)
    tell(job, "go")
    tell(job, LOAD_JAX)
    assert observer.tick(4)[job.pid].job.name == "obey"


def test_a_shim_that_becomes_python_under_the_same_name_is_found(processes, observer, tmp_path):
    shim = tmp_path / Path(sys.executable).name
    shim.write_text(f'#!/bin/sh\nread go; exec "{sys.executable}" -m obey\n')
    shim.chmod(0o755)
    job = processes.start([shim], cwd=JOBS, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    observer.tick(30)
    tell(job, "go")
    tell(job, LOAD_JAX)
    assert job.pid in observer.tick(4)


def test_one_look_of_a_slow_agent_finds_a_late_import(processes, observer, clock):
    def look():
        clock.now += 5
        return observer.sampler.finds_a_job(Configure())

    job = processes.job("obey.py")
    observer.with_gpus()
    assert not any(look() for _ in range(10))
    tell(job, LOAD_JAX)
    assert look()


def test_the_environment_is_the_framework_s_even_behind_a_launcher(processes, observer, tmp_path):
    venv.create(tmp_path / "bare", symlinks=True)
    packages = next(Path(sys.prefix).glob("lib/*/site-packages"))
    run_it = "import subprocess, sys; subprocess.run(sys.argv[1:])"
    launcher = (sys.executable, "-c", run_it, tmp_path / "bare/bin/python")
    outer = processes.job("obey.py", launcher=launcher, variables={"PYTHONPATH": str(packages)})
    tell(outer, LOAD_JAX)
    (inner,) = psutil.Process(outer.pid).children()
    jobs = observer.tick()
    assert outer.pid not in jobs
    assert jobs[inner.pid].job.frameworks[0].environment == sys.prefix


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_workers_are_grouped_and_their_cpu_counts(processes, observer, method, tmp_path):
    script = tmp_path / "loader.py"
    script.write_text(
        f"import multiprocessing, time\n{LOAD_JAX}\n"
        "def spin():\n    print(flush=True)\n    while True: pass\n"
        "if __name__ == '__main__':\n"
        f"    multiprocessing.get_context('{method}').Process(target=spin).start()\n"
        "    time.sleep(999)\n"
    )
    job = processes.job(script)
    family = psutil.Process(job.pid).children(recursive=True)
    observer.tick()
    before = sum(sum(member.cpu_times()[:2]) for member in family)
    wait_for(lambda: sum(sum(member.cpu_times()[:2]) for member in family) - before >= 0.5)
    jobs = observer.tick()
    assert set(jobs[job.pid].pids) == {job.pid, *(member.pid for member in family)}
    assert not jobs.keys() & {member.pid for member in family}
    assert jobs[job.pid].cpu_cores >= 0.49  # Half a CPU second, in one tick of the test's clock.
    assert len(observer.sampler.stack_targets(jobs[job.pid].job.id)) == 2


def test_a_script_that_a_job_starts_is_a_job_of_its_own(processes, observer):
    job = processes.job("obey.py")
    tell(job, LOAD_JAX)
    code = f"{LOAD_JAX}; import time; print(flush=True); time.sleep(999)"
    tell(job, f"import subprocess; subprocess.Popen([sys.executable, '-c', {code!r}])")
    job.stdout.readline()
    (child,) = psutil.Process(job.pid).children()
    jobs = observer.tick()
    assert (jobs[job.pid].pids, jobs[child.pid].pids) == ((job.pid,), (child.pid,))


@pytest.mark.parametrize(
    ("card", "kind", "is_job"),
    [(CARD, "C", True), (CARD, "G", False), (f"{CARD} model=wddm", "CG", False)],
)
def test_without_a_framework_only_computing_makes_a_job(
    processes, observer, driver, card, kind, is_job
):
    job, other = processes.job("obey.py"), processes.start(["sleep", "999"])
    driver.set(card, f"proc pid={job.pid} type={kind}", f"proc pid={other.pid}")
    jobs = observer.with_gpus()
    assert (job.pid in jobs, other.pid in jobs) == (is_job, False)
    assert observer.latest.gpu_pids_complete


def test_a_pid_from_another_namespace_makes_the_list_untrusted(observer, driver):
    driver.set(CARD, "proc pid=2000000000")
    observer.with_gpus()
    assert not observer.latest.gpu_pids_complete


def test_any_python_can_be_watched_by_hand(processes, observer):
    job = processes.job("obey.py")
    assert job.pid not in observer.tick()
    (listed,) = [found for found in observer.sampler.python_processes() if found.pid == job.pid]
    observer.configuration = Configure(watched=(listed.id,))
    job.send_signal(signal.SIGSTOP)
    assert wait_for(lambda: observer.tick()[job.pid].stopped)
    job.kill()  # Left unreaped, so that it is still in the pid list.
    wait_for(lambda: job.pid not in observer.tick())


def test_a_reused_pid_is_another_process(processes, observer):
    last_pid = Path("/proc/sys/kernel/ns_last_pid")
    job = processes.job("obey.py")
    tell(job, LOAD_JAX)
    assert job.pid in observer.tick()
    processes.end(job)
    time.sleep(0.05)  # Start times are counted in hundredths of a second.
    try:
        last_pid.write_text(str(job.pid - 1))
    except OSError:
        pytest.skip("choosing a pid needs root")
    if processes.job("spin.py").pid != job.pid:
        pytest.skip("another process took the pid first")
    assert job.pid not in observer.tick()
    observer.tick()
    assert [p.name for p in observer.sampler.python_processes() if p.pid == job.pid] == ["spin.py"]


def test_processes_that_come_and_go_do_not_disturb_it(processes, observer):
    job = processes.job("obey.py")
    tell(job, LOAD_JAX)
    tell(job, "import os")
    tell(job, "while True: os.wait() if os.fork() else os._exit(0)", wait=False)
    assert all(job.pid in observer.tick() for _ in range(150))


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to act as another user")
def test_another_user_s_job_gives_what_it_can(processes, observer, driver):
    job = processes.job("spin.py")
    observer.with_gpus()  # The driver reader starts while this user can still read its files.
    driver.set(CARD, f"proc pid={job.pid}")
    os.seteuid(65534)
    try:
        found = wait_for(lambda: (r := observer.tick().get(job.pid)) and r.cpu_cores and r)
    finally:
        os.seteuid(0)
    assert (found.job.name, found.disk_read_mib_s) == ("spin.py", None)


def test_the_compile_cache_is_measured_for_a_busy_job(processes, observer, driver, tmp_path):
    (tmp_path / "cache/a").mkdir(parents=True)
    (tmp_path / "cache/a/kernel").write_bytes(bytes(3 * 1024 * 1024))
    job = processes.job("spin.py", variables={"CUDA_CACHE_PATH": "cache"}, cwd=tmp_path)
    driver.set(CARD, f"proc pid={job.pid}")
    observer.with_gpus()
    slowly = lambda _: time.sleep(0.4)  # noqa: E731
    assert wait_for(lambda: observer.tick()[job.pid].compile_cache_mib, pause=slowly) == 3
    assert observer.tick()[job.pid].gpu_device_open is False


def driver_readers():
    return [c for c in psutil.Process().children() if "gpumon.agent.gpu.reader" in c.cmdline()]


def test_a_card_that_can_sleep_is_left_alone_until_needed(processes, observer, bus):
    bus.plug_in("suspended", slept_ms=5000)
    observer.tick(200)
    assert (observer.latest.driver.state.value, driver_readers()) == ("asleep", [])

    observer.configuration = Configure(keep_gpu_awake=True)
    bus.plug_in("active", slept_ms=5000)
    observer.with_gpus()
    observer.configuration = Configure()
    observer.tick(20)
    assert (observer.latest.driver.state.value, driver_readers()) == ("asleep", [])

    bus.plug_in("suspended", slept_ms=5000)
    job = processes.job("obey.py")
    tell(job, LOAD_JAX)
    tell(job, "while True: pass", wait=False)
    assert wait_for(lambda: time.sleep(0.3) or (observer.tick() and observer.latest.gpus))


def test_a_desktop_card_is_always_read(observer, bus):
    bus.plug_in("active", slept_ms=0)
    observer.with_gpus()
    observer.tick(100)
    assert observer.latest.driver.state.value == "ok"


def test_stacks_hold_frames_and_no_variables(processes):
    job = processes.job("obey.py")
    tell(job, "secret = 'hunter2'")
    read = wait_for(
        lambda: (read := read_stacks([job.pid])) and (read.threads or read.refused) and read
    )
    if read.refused:
        pytest.skip("this system does not allow reading another process")
    assert read.threads[0].frames[0].file == str(JOBS / "obey.py")
    assert "hunter2" not in repr(read)
