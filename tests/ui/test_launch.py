import os
import subprocess
import sys

import psutil
import pytest
from jeepney import DBusAddress, new_signal
from PySide6.QtCore import QSysInfo

from gpumon.monitor.folders import config_folder
from gpumon.ui.linux_notifications import LinuxNotifications
from gpumon.ui.single_instance import SingleInstance
from tests.rig.processes import GPUMON
from tests.rig.waiting import PATIENCE_S, wait_for


def launch(**variables):
    environment = {**os.environ, "QT_QPA_PLATFORM": "xcb", **variables}
    result = subprocess.run(GPUMON, env=environment, capture_output=True, text=True)
    assert result.returncode == 2
    (line,) = result.stderr.splitlines()
    return line


def test_missing_libraries_are_named_by_package(tmp_path):
    for library in ("libxcb-cursor.so.0", "libEGL.so.1"):
        (tmp_path / library).write_text("Found first, and cannot be loaded.")
    line = launch(LD_LIBRARY_PATH=str(tmp_path), DISPLAY=":0")
    assert line.endswith("sudo apt-get install libegl1 libxcb-cursor0")


@pytest.mark.parametrize(
    ("display", "cause"), [("", "use: gpumon watch"), (":59000", "could not connect to display")]
)
def test_no_display(display, cause):
    assert cause in launch(DISPLAY=display)


def test_a_lock_from_another_machine_does_not_stop_this_one(qapp, tmp_path, monkeypatch):
    """A home folder can be shared."""
    monkeypatch.setattr(QSysInfo, "machineHostName", lambda: "another")
    there = SingleInstance(tmp_path)
    assert there._claim()
    monkeypatch.undo()
    here = SingleInstance(tmp_path)
    assert here.claim_or_hand_over("")
    here.release()
    there.release()


def test_with_no_room_for_any_file_there_is_one_app_and_it_can_be_quit(tmp_path, processes, driver):
    """A size limit of 0 stops the lock file, and the missing folder any socket file."""
    variables = {"QT_QPA_PLATFORM": "offscreen", "TMPDIR": str(tmp_path / "missing")}
    full = ["prlimit", "--fsize=0", *GPUMON]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    both = [processes.start([*full, "--hidden", "--demo"], variables, **quiet) for _ in range(2)]
    wait_for(lambda: any(each.poll() == 0 for each in both), "one to hand over to the other")
    (running,) = (each for each in both if each.poll() is None)
    assert processes.start([*full, "--quit"], variables, **quiet).wait(PATIENCE_S) == 0
    assert running.wait(PATIENCE_S) == 0


def test_a_launch_by_another_user_is_ignored(qapp, qtbot, tmp_path, monkeypatch):
    first, heard = SingleInstance(tmp_path), []
    assert first.claim_or_hand_over("")
    first.asked.connect(heard.append)
    assert SingleInstance(tmp_path)._hand_over("quit")
    monkeypatch.setattr(os, "geteuid", lambda: 4242)
    with qtbot.waitSignal(first._server.newConnection, timeout=PATIENCE_S * 1000):
        assert not SingleInstance(tmp_path)._hand_over("quit")
    qapp.processEvents()
    first.release()
    assert heard == []


def test_a_second_launch_hands_over_the_wayland_token(
    qapp, qtbot, tmp_path, processes, monkeypatch
):
    monkeypatch.setenv("XDG_ACTIVATION_TOKEN", "")
    first = SingleInstance(config_folder())
    assert first.claim_or_hand_over("")
    with qtbot.waitSignal(first.asked, timeout=PATIENCE_S * 1000) as asked:
        processes.start([*GPUMON, "--demo"], {"XDG_ACTIVATION_TOKEN": "abc"})
    first.release()
    assert (asked.args, os.environ["XDG_ACTIVATION_TOKEN"]) == (["demo"], "abc")


def test_a_click_on_a_notification_brings_its_token(session, monkeypatch):
    monkeypatch.setenv("XDG_ACTIVATION_TOKEN", "")
    notifications = LinuxNotifications(session)
    notifications._keys[7] = "job"
    daemon = DBusAddress("/", interface="org.freedesktop.Notifications")
    for number, token in ((7, "ours"), (8, "another program's")):
        notifications._handle(new_signal(daemon, "ActivationToken", "us", (number, token)))
    assert os.environ["XDG_ACTIVATION_TOKEN"] == "ours"


def test_a_signal_ends_a_loop_that_nothing_else_would_wake(processes):
    code = (
        "from PySide6.QtCore import QCoreApplication, QTimer\n"
        "from gpumon.ui.app import QuitSignals\n"
        "app = QCoreApplication([])\n"
        "signals = QuitSignals(lambda: app.exit(7))\n"
        "QTimer.singleShot(0, lambda: print(flush=True))\n"
        "raise SystemExit(app.exec())"
    )
    app = processes.start([sys.executable, "-c", code], stdout=subprocess.PIPE)
    app.stdout.readline()
    wait_for(lambda: psutil.Process(app.pid).status() == psutil.STATUS_SLEEPING)
    app.terminate()
    assert app.wait(PATIENCE_S) == 7
