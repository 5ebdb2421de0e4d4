"""Starting a run and interrupting it, on Linux and on Windows."""

import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from gpumon.agent.control.ending import end_process
from gpumon.agent.control.runs import Runs, _run_in
from gpumon.agent.jobs.identity import start_time
from gpumon.agent.system import this_system
from gpumon.children import detached
from gpumon.model.errors import UserError
from gpumon.model.readings.exits import Status
from gpumon.model.readings.launches import NextRun
from gpumon.model.wire.protocol import DropLaunch, KeepLaunch, ReadRunExit, StartRun
from gpumon.monitor.night.awake import StayAwake
from gpumon.monitor.state.views import Sampled
from tests.rig.miniature import write
from tests.rig.waiting import wait_for

SCRIPT = """import os, sys, time
try:
    print(os.getpid(), os.environ["DATA"], ascii(sys.argv[1:]), flush=True)
    for _ in range(2400): time.sleep(0.05)
except KeyboardInterrupt:
    print("saved")
    sys.exit(7)
"""
LAUNCH = "0123456789abcdef"


def test_a_run_starts_once_in_an_ended_job_s_launch_and_saves_on_ctrl_c(
    processes, tmp_path, monkeypatch
):
    monkeypatch.setenv("LOCALAPPDATA", str(tmp_path))
    script, system = write(tmp_path / "my проект/train.py", SCRIPT), this_system()
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    job = processes.start(
        [sys.executable, script.name], {"DATA": "cats"}, cwd=script.parent, **pipes
    )
    pid = int(job.stdout.readline().split()[0])
    Runs(system).answer(KeepLaunch(LAUNCH, pid, start_time(psutil.Process(pid)), "train.py"))
    processes.end(job)

    runs, question = Runs(system), StartRun(LAUNCH, NextRun("train.py", ("a é",), id=f"{LAUNCH}-1"))
    run = runs.answer(question)
    assert runs.answer(question) == run
    log = Path(run.log)
    pid, said = wait_for(lambda: log.read_text().endswith("\n") and log.read_text()).split(" ", 1)
    assert (log.parent, said) == (script.parent, "cats ['a \\xe9']\n")
    assert runs.answer(ReadRunExit(run)).is_alive
    end_process(int(pid), start_time(psutil.Process(int(pid))), True, system)
    wait_for(lambda: not runs.answer(ReadRunExit(run)).is_alive)
    report = runs.answer(ReadRunExit(run))
    assert (report.main.status, report.log_end.split()[-1]) == (Status(7), "saved")
    runs.answer(DropLaunch(LAUNCH))
    assert not list(tmp_path.rglob(f"{LAUNCH}*"))


@pytest.mark.skipif(sys.platform != "win32", reason="only Windows sends Ctrl+C to a whole console")
def test_ctrl_c_is_not_sent_to_a_console_that_an_editor_shares(processes, tmp_path):
    script = write(tmp_path / "train.py", SCRIPT)
    editor = f"import subprocess, sys; subprocess.run([sys.executable, {str(script)!r}], stdout=1)"
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    parent = processes.start([sys.executable, "-c", editor], {"DATA": "x"}, **pipes, **detached())
    job = psutil.Process(int(parent.stdout.readline().split()[0]))
    with pytest.raises(UserError, match="would also reach other programs"):
        end_process(job.pid, start_time(job), True, this_system())
    assert (job.is_running(), parent.poll()) == (True, None)


@pytest.mark.skipif(sys.platform != "win32", reason="tests/ui/test_night.py has Linux's")
def test_windows_agrees_to_stay_awake():
    awake = StayAwake(lambda: True)
    awake.send([Sampled(None, None, (), ())])
    wait_for(lambda: awake.is_active or awake.has_failed)
    assert awake.is_active
    awake.close()
    assert not awake.is_active


@pytest.mark.parametrize(
    ("command", "again"),
    [
        ("python -u train.py --lr 1", "train.py --lr 1"),
        ("python -m cats.train a.yaml", "-m cats.train a.yaml"),
        ("python /e/torchrun --nproc 2 train.py -x", "/e/torchrun --nproc 2 train.py -x"),
        ("python -m torch.distributed.run train.py", "-m torch.distributed.run train.py"),
        ("python /e/debugpy --connect 5 train.py -x", "train.py -x"),
        ("python -m ipykernel_launcher -f k.json", ""),
    ],
)
def test_a_job_would_run_again_with_its_launcher_but_not_its_debugger(command, again):
    assert " ".join(_run_in(command.split()).words) == again
