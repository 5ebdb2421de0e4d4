"""These tests drive the real app on a real desktop, by mouse and keyboard."""

import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from PySide6.QtGui import QImage

from gpumon.monitor.folders import config_folder
from gpumon.monitor.settings.store import SettingsFile
from gpumon.ui.theme import LIGHT
from tests.rig.processes import GPUMON, is_gone
from tests.rig.waiting import wait_for


@pytest.fixture
def start_app(desktop, processes, driver, tmp_path):
    errors = tmp_path / "stderr"

    def start(*flags, command=GPUMON, **options):
        with errors.open("a") as log:
            return processes.start([*command, *flags], desktop.variables, stderr=log, **options)

    yield start
    processes.close()
    assert "Traceback" not in errors.read_text()


def agents_of(app):
    return wait_for(lambda: psutil.Process(app.pid).children(recursive=True))


def cpu_line(desktop, window, path):
    """Return the columns of the window in which the CPU's line is drawn."""
    desktop.screenshot(path, window)
    image = QImage(str(path))
    red = int(LIGHT.cpu[1:3], 16)
    return {
        x
        for x in range(image.width() // 4, image.width() // 2)
        for y in range(image.height() * 3 // 5, image.height())
        if (c := image.pixelColor(x, y)).red() >= red - 20 and c.red() - c.blue() > 80
    }


def test_from_an_unchanged_keras_script_to_its_live_graphs(desktop, processes, start_app, tmp_path):
    desktop.start_tray()
    desktop.start_notifications()
    app = start_app("--hidden")
    wait_for(desktop.tray_icons, "the tray icon")
    processes.job("train_keras.py")

    wait_for(lambda: "train_keras.py is training on the CPU" in desktop.notifications, "the alert")
    assert "CPU-only build" in desktop.notifications
    assert desktop.app_windows() == {}
    desktop.click_notification()
    wait_for(lambda: "train_keras.py - gpumon" in desktop.app_windows().values(), "the window")
    (window,) = desktop.app_windows()
    wait_for(lambda: len(cpu_line(desktop, window, tmp_path / "a.png")) > 100, "the graph")

    agents = agents_of(app)
    desktop.press(window, "ctrl+q")
    (question,) = wait_for(lambda: desktop.app_windows().keys() - {window}, "the question")
    for key in ("Tab", "space"):
        desktop.press(question, key)
    assert app.wait(60) == 0
    wait_for(lambda: all(map(is_gone, agents)))
    assert desktop.notifications.count("summary:") == 1


@pytest.mark.parametrize("kind", ["xembed", "status-notifier"])
def test_a_tray_that_appears_late_gets_the_icon(desktop, start_app, kind):
    agents_of(start_app("--hidden"))
    desktop.start_tray(kind)
    icons = wait_for(desktop.tray_icons, "the tray icon")
    if kind == "xembed":
        desktop.click(int(icons[0], 16), 10, 10)
        wait_for(desktop.app_windows, "the window")


@pytest.mark.parametrize("kind", ["xembed", "status-notifier"])
def test_a_tray_that_restarts_gets_the_icon_again(desktop, start_app, kind):
    desktop.start_tray(kind)
    app = start_app("--hidden")
    for _ in range(2):
        wait_for(desktop.tray_icons, "the tray icon")
        desktop.stop_tray()
        desktop.start_tray(kind)
    assert len(wait_for(desktop.tray_icons, "the tray icon")) == 1
    assert (app.poll(), desktop.app_windows()) == (None, {})


def test_with_no_tray_closing_leaves_it_running_and_a_second_launch_shows_it(desktop, start_app):
    app = start_app()
    (window,) = wait_for(desktop.app_windows)
    desktop.press(window, "alt+F4")

    def has_closed():
        desktop.run("xdotool", "key", "alt+F4")  # A window that has only just opened can miss it.
        return not desktop.app_windows()

    wait_for(has_closed)
    assert start_app("--demo").wait() == 0
    wait_for(desktop.app_windows, "the first instance's window")
    assert app.poll() is None

    agents = agents_of(app)
    app.kill()
    app.wait()
    wait_for(lambda: all(map(is_gone, agents)) and not desktop.app_windows())
    start_app()
    wait_for(desktop.app_windows, "a new instance, in spite of the old lock")


@pytest.mark.parametrize("action", ["snooze", "mute"])
def test_the_buttons_of_a_notification(desktop, start_app, action):
    desktop.start_notifications(choosing=action)
    start_app("--hidden", "--demo")
    wait_for(lambda: "Demo: " in desktop.notifications)
    desktop.run("dunstctl", "context")
    stored = wait_for(lambda: SettingsFile().path.exists() and SettingsFile().load()[0])
    assert (bool(stored.snoozed_until), len(stored.muted_scripts)) == (
        action == "snooze",
        action == "mute",
    )


def test_a_damaged_settings_file_is_said_even_when_starting_hidden(desktop, start_app, tmp_path):
    config_folder().mkdir(parents=True)
    SettingsFile().path.write_text("{oops")
    start_app("--hidden")
    wait_for(desktop.app_windows)
    assert "has a mistake in line 1" in (tmp_path / "stderr").read_text()
    assert SettingsFile().path.read_text() == "{oops"


def test_it_runs_from_a_wheel_away_from_the_checkout(desktop, start_app, tmp_path):
    checkout, target = Path(__file__).parents[2], tmp_path / "installed"
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", tmp_path, checkout]
    subprocess.run(build, check=True, capture_output=True)
    install = [
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-index",
        "--target",
        target,
    ]
    subprocess.run([*install, *tmp_path.glob("*.whl")], check=True, capture_output=True)
    # -S keeps the checkout's editable install out of sight.
    path = f"PYTHONPATH={target}:{Path(psutil.__file__).parents[1]}"
    app = start_app(command=["env", path, sys.executable, "-S", target / "bin/gpumon"], cwd="/")
    wait_for(desktop.app_windows)
    assert str(target) in agents_of(app)[0].cmdline()
