"""The real agent on a bare Python, through the stand-in wsl.exe."""

import os
import queue
import shlex
import shutil

import psutil
import pytest

from gpumon.hosts.kinds import host_named
from gpumon.hosts.kinds.wsl import WslWatcher, distributions
from gpumon.model.hosts import REMOTE_AGENT_PROGRAM
from gpumon.model.readings.samples import Sample
from gpumon.model.wire.protocol import AgentLeft, Configure, Outage
from tests.rig.doctor import doctor
from tests.rig.miniature import write
from tests.rig.processes import busy_framework_job
from tests.rig.remote import can_unshare
from tests.rig.waiting import PATIENCE_S, wait_for


@pytest.fixture
def hear(wsl):
    wsl.run("Ubuntu")
    heard, host = queue.SimpleQueue(), host_named("wsl:Ubuntu").connect()

    def messages():
        host.start(heard.put)
        host.send(Configure())
        while True:
            yield heard.get(timeout=PATIENCE_S)

    yield messages()
    host.stop()


@pytest.mark.parametrize("utf8", ["0", "1"])
def test_the_list_in_either_encoding(wsl, monkeypatch, utf8):
    monkeypatch.setenv("WSL_UTF8", utf8)
    assert distributions(str(wsl.program), "--running") == []
    wsl.run("Ubuntu-24.04", "docker-desktop", "docker-desktop-data", "Debian")
    assert distributions(str(wsl.program), "--running") == ["wsl:Ubuntu-24.04", "wsl:Debian"]


def test_a_job_gets_its_alert_and_self_test_and_a_stopped_distribution_stays_so(
    wsl, card, miniature, processes
):
    wsl.run("Ubuntu", "docker-desktop")
    watch = processes.watch()
    job = processes.start(busy_framework_job(miniature.tensorflow(overlooks=["cusolver"]).cuda()))
    alert = watch.wait("alert", pid=job.pid, host="wsl:Ubuntu")
    assert (alert["verdict"], alert["cause"]) == ("cpu-only", "pip-cuda-libs-not-found")
    assert doctor("--host", "wsl:Ubuntu", "--pid", job.pid).root["fix"]["verified"]
    assert len(list((wsl.folder / "Ubuntu/.cache/gpumon").iterdir())) == 1

    wsl.run()
    (agent,) = [c for c in psutil.Process(watch.process.pid).children() if "python3" in c.cmdline()]
    agent.kill()
    watch.wait("ended", pid=job.pid, host="wsl:Ubuntu")
    assert set(wsl.visits) == {"Ubuntu running"}


def test_the_agent_leaves_when_the_last_user_process_has(wsl, hear):
    if not can_unshare():
        pytest.skip("needs a pid namespace")
    home = wsl.folder / "Ubuntu"
    write(home / "alone", "(setsid sh -c 'until [ -e done ]; do sleep 1; done' &) <&- >&- 2>&-")
    assert all(isinstance(next(hear), Sample) for _ in range(12))
    write(home / "done")
    wait_for(lambda: isinstance(next(hear), AgentLeft))


@pytest.mark.slow
def test_another_gpumon_s_agent_is_no_user(wsl, hear):
    if not can_unshare():
        pytest.skip("needs a pid namespace")
    other = shlex.join(["python3", "-c", "import signal; signal.pause()", REMOTE_AGENT_PROGRAM])
    write(wsl.folder / "Ubuntu/alone", f"(setsid {other} &) <&- >&- 2>&-")
    wait_for(lambda: isinstance(next(hear), AgentLeft))


def test_a_distribution_with_no_python_says_what_to_install(wsl, hear):
    write(wsl.folder / "Ubuntu/no-python")
    outage = next(hear)
    assert (type(outage), "sudo apt install python3" in outage.reason) == (Outage, True)


def test_it_does_not_return_at_once_unless_the_distribution_was_restarted(wsl):
    found, now = [], [0]
    watcher = WslWatcher(str(wsl.program), found.append, lambda: now[0])

    def visits_after(seconds, *running):
        now[0] += seconds
        wsl.run(*running)
        watcher.poll()
        return len(found)

    assert (visits_after(0), visits_after(10, "Ubuntu"), visits_after(10, "Ubuntu")) == (0, 1, 1)
    watcher.note_left("wsl:Ubuntu")
    assert (visits_after(100, "Ubuntu"), visits_after(30, "Ubuntu")) == (1, 2)
    watcher.note_left("wsl:Ubuntu")
    assert (visits_after(200, "Ubuntu"), visits_after(10), visits_after(10, "Ubuntu")) == (2, 2, 3)


@pytest.mark.parametrize("name", ["init-watcher", "snapfuse", "Relay(7)"])
@pytest.mark.slow
def test_wsl_s_own_processes_are_no_users(wsl, hear, name):
    if not can_unshare():
        pytest.skip("needs a pid namespace")
    program = shutil.copy(shutil.which("sleep"), write(wsl.folder / name))
    os.chmod(program, 0o755)
    write(wsl.folder / "Ubuntu/alone", f"(setsid {shlex.quote(str(program))} 600 &) <&- >&- 2>&-")
    wait_for(lambda: isinstance(next(hear), AgentLeft))


def test_the_self_test_has_the_variables_of_bashrc(wsl, card, miniature, tmp_path):
    wsl.run("Ubuntu")
    miniature.tensorflow().cuda(into=tmp_path / "cuda")
    flags = ("--host", "wsl:Ubuntu", "--python", miniature.python, "--quick")
    assert not doctor(*flags)["will_list_gpu"]
    write(wsl.folder / "Ubuntu/.profile", ". ~/.bashrc")
    as_on_ubuntu = "case $- in *i*) ;; *) return;; esac\necho Welcome"
    setting = f"export LD_LIBRARY_PATH=$LD_LIBRARY_PATH:{tmp_path}/cuda"
    write(wsl.folder / "Ubuntu/.bashrc", f"{as_on_ubuntu}\n{setting}")
    assert doctor(*flags)["will_list_gpu"]
