"""History as `watch` keeps it, in trouble too, and as `history` and `export` give it back."""

import json
import os
import resource
import subprocess
import sys

import pytest
from PySide6.QtGui import QImage

from gpumon.monitor.history import actions
from gpumon.monitor.history.sink import history_path
from tests.rig.doctor import run_gpumon
from tests.rig.driver import CARD
from tests.rig.miniature import write
from tests.rig.processes import Watch
from tests.rig.runs import START, let_time_pass, run_update, store
from tests.rig.waiting import wait_for


@pytest.fixture
def job(processes, driver):
    started = processes.job("obey.py")
    driver.set(f"{CARD} util=90", f"proc pid={started.pid} mem=3000 sm=90")
    return started


def runs_of(job):
    return [run for run in actions.find_runs() if run.job.pid == job.pid]


def test_two_monitors_a_kill_and_a_restart_make_one_run(job, processes):
    watches = [processes.watch(), processes.watch()]
    wait_for(lambda: runs_of(job) and runs_of(job)[0].gpu_seconds >= 6)
    for watch in watches:
        watch.process.kill()
    seen_until = max(watch.find("sample")[-1]["time"] for watch in watches)
    (run,) = runs_of(job)
    assert seen_until - run.last_seen <= 5
    again = processes.watch()
    wait_for(lambda: runs_of(job)[0].last_seen > seen_until + 3)
    processes.end(job)
    again.wait("ended", pid=job.pid)
    processes.end(again.process)
    (listed,) = [
        r for r in json.loads(run_gpumon("history", "--json").stdout) if r["pid"] == job.pid
    ]
    assert (listed["id"], listed["job"], listed["running"]) == (run.id, "obey.py", False)
    assert listed["gpu_worked_share"] == pytest.approx(0.9, abs=0.25)
    assert runs_of(job)[0].gpu_seconds <= listed["duration_s"] + 2


def test_a_kill_at_any_moment_leaves_the_database_whole(processes):
    writer = (
        "import itertools; from tests.rig.runs import *\n"
        "for n in itertools.count(): store(run_update(pid=n % 5, first=n * 400)); print(flush=True)"
    )
    for attempt in range(6):
        process = processes.start([sys.executable, "-c", writer], stdout=subprocess.PIPE)
        for _ in range(attempt * 3 + 1):
            process.stdout.readline()
        process.kill()
        process.wait()
        for run in actions.find_runs():
            readings = actions.open_run(run.id).readings
            assert sum(each.seconds for each in readings) == run.gpu_seconds
    assert not list(history_path().parent.glob("*damaged*"))


def limit_files_to_32_kb():
    resource.setrlimit(resource.RLIMIT_FSIZE, (32_768, resource.RLIM_INFINITY))


@pytest.mark.parametrize("trouble", ["full", "read-only"])
def test_trouble_with_the_disk_stops_recording_and_not_watching(job, processes, tmp_path, trouble):
    store(run_update())
    options = {"preexec_fn": limit_files_to_32_kb} if trouble == "full" else {}
    if trouble == "read-only":
        history_path().chmod(0o444)
        history_path().parent.chmod(0o555)
    # Root writes anywhere, unless it gives that up.
    drop = ["setpriv", "--bounding-set=-dac_override"] * (os.geteuid() == 0)
    command = [*drop, sys.executable, "-B", "-m", "gpumon", "watch", "--json"]
    watch = Watch(
        processes.start(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options)
    )
    try:
        message = watch.process.stderr.readline().decode()
        assert (trouble in message, "goes on watching" in message) == (True, True)
        watch.let_pass(2)
        assert "train.py" in run_gpumon("history", launcher=command[:-2]).stdout
    finally:
        history_path().parent.chmod(0o755)


def test_the_demo_replay_and_the_setting_write_nothing(job, tmp_path):
    write(tmp_path / "run.csv", "time,gpu_percent,cpu_cores\n1,2,3")
    run_gpumon("replay", tmp_path / "run.csv")
    run_gpumon("watch", "--demo", "--duration", 1)
    write(tmp_path / "xdg_config_home/gpumon/settings.json", '{"keep_history": false}')
    assert "obey.py" in run_gpumon("watch", "--duration", 4).stdout
    assert (run_gpumon("history", "--json").stdout, history_path().exists()) == ("[]\n", False)


@pytest.mark.parametrize("days_later", [0, 30])
def test_an_export_replays_to_the_same_alert(tmp_path, days_later):
    store(run_update(seconds=900, name='=cmd|"a",b.py'))
    if days_later:
        let_time_pass(START + days_later * 86400)
    assert run_gpumon("export", 1, tmp_path / "run.csv").returncode == 0
    events = map(
        json.loads, run_gpumon("replay", tmp_path / "run.csv", "--json").stdout.splitlines()
    )
    assert [event["verdict"] for event in events if event["event"] == "alert"] == ["underfed"]


def test_a_picture_needs_no_display(tmp_path, monkeypatch):
    store(run_update(gpu=90))
    monkeypatch.delenv("QT_QPA_PLATFORM")
    monkeypatch.delenv("DISPLAY", raising=False)
    ran = run_gpumon("export", 1, tmp_path / "run.PNG")
    image = QImage(str(tmp_path / "run.PNG"))
    under_the_gpu_line = image.pixelColor(image.width() // 2, image.height() // 3)
    assert (ran.returncode, ran.stderr) == (0, "")
    assert under_the_gpu_line.blue() > under_the_gpu_line.red() + 20


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ((9, "a.csv"), "no run 9"),
        ((10**30, "a.csv"), "There is no run"),
        ((1, "a.xlsx"), "has to end in"),
        ((1, "/no/such/a.csv"), "cannot be written"),
    ],
)
def test_a_bad_export_gets_one_line(arguments, complaint):
    store(run_update())
    ran = run_gpumon("export", *arguments)
    assert (ran.returncode, ran.stderr.count("\n"), complaint in ran.stderr) == (2, 1, True)
