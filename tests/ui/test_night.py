"""Staying awake, "When it ends…" and "End…", with real jobs and stand-ins for the power."""

import json
import os
import signal
import sys
import time
from dataclasses import replace

import psutil
import pytest
from PySide6.QtWidgets import QMessageBox

from gpumon.hosts.kinds import LOCAL, host_named
from gpumon.monitor.history import actions
from gpumon.monitor.night.power import COUNTDOWN_S, Phase
from gpumon.monitor.settings.store import SettingsFile
from gpumon.ui.app import TrayApp
from gpumon.ui.session import Session
from gpumon.ui.window.dialogs.next_runs import NextRunsDialog
from tests.rig.driver import CARD
from tests.rig.miniature import write
from tests.rig.power import PowerCommands, SessionManager
from tests.rig.processes import JOBS, LOAD_JAX, is_gone
from tests.rig.runs import ended_run, store
from tests.rig.scripted import ScriptedHost
from tests.rig.simulation import make_sample
from tests.rig.waiting import wait_for
from tests.rig.window import buttons, choose, pick_file

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the stand-ins are Linux's")
SCRIPT = JOBS / "saves_on_ctrl_c.py"


@pytest.fixture
def host():
    return None


@pytest.fixture(autouse=True)
def power(tmp_path, monkeypatch):
    commands = PowerCommands(tmp_path / "power")
    monkeypatch.setenv("PATH", f"{commands.folder}:{os.environ['PATH']}")
    monkeypatch.delenv("XDG_CURRENT_DESKTOP", raising=False)
    return commands


class Evening:
    """A user with a project folder, in front of the window."""

    def __init__(self, app, folder, processes, qtbot, click):
        self.folder, self._processes, self._qtbot, self.click = folder, processes, qtbot, click
        self.skipped_s = 0
        folder.mkdir()
        self.use(app)

    def use(self, app):
        self.app, self.session, self.window = app, app._session, app.open_window()
        self.monitor, self.night = self.session.monitor, self.session.monitor.night
        self.night.clock = lambda: time.monotonic() + self.skipped_s
        self.monitor.watch_everything()

    def until(self, condition):
        return wait_for(condition, pause=lambda seconds: self._qtbot.wait(int(seconds * 300)))

    def skip(self, seconds):
        for _ in range(seconds // 10):
            self.skipped_s += 10
            self.night.tick()

    def start(self, name, *arguments, **options):
        job = self._processes.job(SCRIPT, name, *arguments, cwd=self.folder, **options)
        self.open(job.pid)
        return job

    def open(self, pid):
        (view,) = self.until(lambda: [v for v in self.monitor.jobs if v.job.pid == pid])
        self.window.show_subject(view.key)

    def end(self, name, how="finish"):
        write(self.folder / "order", how).rename(self.folder / name)

    def started(self, name):
        file = self.folder / f"{name}.started"
        return json.loads(self.until(lambda: file.exists() and file.read_text()))

    def when_it_ends(self, choice):
        choose(self.window.job_page.banner.when_it_ends.menu(), choice)

    def line_up(self, *arguments, goes_on=False):
        self.when_it_ends("Start the next run…")
        dialog = self.window.findChildren(NextRunsDialog)[-1]
        self.until(dialog.script.text)
        for count, text in enumerate(arguments, 1):
            dialog.arguments.setText(text)
            self.click(dialog, "Add to the line")
            self.until(lambda count=count: dialog.waiting.count() == count)
        if goes_on:
            self.click(dialog, dialog.goes_on.text())
        return dialog

    def confirm(self, action):
        def asking():
            return [box for box in self.window.findChildren(QMessageBox) if action in buttons(box)]

        (box,) = self.until(asking)
        said = box.text()
        self.click(box, action)
        return said


@pytest.fixture
def evening(driver, app, tmp_path, processes, qtbot, click):
    user = Evening(app, tmp_path / "my project", processes, qtbot, click)
    yield user
    for file in user.folder.glob("*.started"):  # The runs that gpumon started end by themselves.
        user.end(file.stem)


@pytest.fixture
def gnome(processes, monkeypatch):
    manager = SessionManager(processes)
    monkeypatch.setenv("DBUS_SESSION_BUS_ADDRESS", manager.address)
    yield manager
    manager.close()


def test_the_computer_stays_awake_while_a_job_works_and_the_tray_says_so(gnome, evening):
    evening.until(lambda: evening.monitor.cards)
    assert gnome.inhibitors == {}
    job = evening.start("a")
    evening.until(lambda: "Keeping this computer awake" in evening.app.tray.tooltip([]))
    assert list(gnome.inhibitors.values()) == [4]  # The screen may still turn off.
    for is_wanted in (False, True):
        evening.session.change_settings(replace(evening.session.settings, stay_awake=is_wanted))
        evening.until(lambda is_wanted=is_wanted: bool(gnome.inhibitors) == is_wanted)
    evening.end("a")
    job.wait()
    evening.until(lambda: not evening.monitor.jobs)
    assert gnome.inhibitors  # A sweep's next run may follow.
    evening.skip(60)
    evening.until(lambda: not gnome.inhibitors)
    evening.start("b")
    evening.until(lambda: gnome.inhibitors)
    evening.monitor.close()
    assert gnome.inhibitors == {}


def test_on_battery_it_may_sleep(gnome, app, qtbot):
    monitor, host = app._session.monitor, ScriptedHost()
    monitor.add_host(host)
    monitor.watch_everything()
    for on_battery in (False, True):
        host.clock += 1
        sample = make_sample(host.clock, gpu=90)
        host.deliver(replace(sample, machine=replace(sample.machine, on_battery=on_battery)))
        qtbot.waitUntil(lambda on_battery=on_battery: bool(gnome.inhibitors) != on_battery)


def test_runs_start_in_turn_in_the_job_s_environment_and_a_crash_stops_the_line(evening, see):
    evening.start("a", "--lr", "0.1", variables={"API_TOKEN": "s3cret", "JPY_PARENT_PID": "7"})
    dialog = evening.line_up("b --name 'two words' $HOME", "c")
    dialog.accept()
    see(evening.window, "When it ends: start saves_on_ctrl_c.py and 1 more")
    assert not (evening.folder / "b.started").exists()
    evening.end("a")
    second = evening.started("b")
    assert second["arguments"] == ["--name", "two words", "$HOME"]
    assert (second["python"], second["variables"]["API_TOKEN"]) == (sys.executable, "s3cret")
    assert "JPY_PARENT_PID" not in second["variables"]
    evening.open(second["pid"])
    evening.end("b", "crash")
    see(evening.window, "crashed. The line has stopped, with 1 run still in it.")
    (log,) = evening.folder.glob("*.log")
    assert log.read_text().startswith("b trains\nTraceback")
    assert not (evening.folder / "c.started").exists()
    state = evening.session.plans._file.parent
    holders = [file for file in state.rglob("*.json") if "s3cret" in file.read_text()]
    assert [file.stat().st_mode & 0o77 for file in holders] == [0]
    evening.click(evening.window, "Start the next run")
    evening.started("c")
    evening.end("c")
    evening.until(lambda: not evening.session.plans.all and not list(state.glob("launches/*")))


def test_a_line_outlives_gpumon_and_so_does_a_run_that_it_started(evening, power, inbox, qtbot):
    write(evening.folder / "typo.py", "import no_such_module")
    evening.session.change_settings(replace(evening.session.settings, notify_urls=(inbox.url,)))
    evening.start("a")
    dialog = evening.line_up("b", "c", goes_on=True)
    evening.click(dialog, "Choose…")
    pick_file(dialog, evening.folder / "typo.py")
    evening.click(dialog, "Add to the line")
    evening.until(lambda: dialog.waiting.count() == 3)
    dialog.waiting.setCurrentRow(2)
    evening.click(dialog, "Move up")
    dialog.accept()
    evening.when_it_ends("Shut down after the last run")
    evening.end("a", "crash")
    second = psutil.Process(evening.started("b")["pid"])
    evening.monitor.close()
    assert not is_gone(second)
    evening.end("b")
    wait_for(lambda: is_gone(second))

    evening.window.hide()
    again = TrayApp(Session(SettingsFile()))
    evening.use(again)
    evening.started("c")
    evening.until(lambda: [m for m in inbox.messages if m["title"] == "typo.py crashed"])
    evening.end("c")
    evening.until(lambda: not evening.session.plans.all)
    assert (evening.night.countdown, power.calls) == (None, [])
    again.close()
    assert len(list(evening.folder.glob("*.log"))) == 3


def test_what_cannot_run_is_refused_at_once_and_history_offers_earlier_runs(evening, see):
    earlier = ended_run(7, "--lr", "0.5", "--token", "<hidden>")
    store(replace(earlier, job=earlier.job._replace(script=str(SCRIPT))))
    evening.start("a")
    dialog = evening.line_up()
    evening.until(dialog.history.isEnabled)
    choose(dialog.history.menu(), "train.py --lr 0.5 --token <hidden>")
    evening.click(dialog, "Add to the line")
    see(dialog, "History keeps no secret")
    for script, arguments, problem in (
        (str(SCRIPT), "--name 'open", "is not closed"),
        (str(SCRIPT), "b > out.txt", "No shell runs this"),
        ("trian.py", "", f"There is no file {evening.folder}/trian.py"),
    ):
        dialog.script.setText(script)
        dialog.arguments.setText(arguments)
        evening.click(dialog, "Add to the line")
        see(dialog, problem)
    dialog.accept()
    assert evening.session.plans.all == {}


def test_a_shutdown_waits_for_other_jobs_its_message_and_the_history(evening, power, inbox, see):
    settings = replace(evening.session.settings, notify_urls=(inbox.url,))
    evening.session.change_settings(settings)
    other, first = evening.start("other"), evening.start("a", variables={"GPUMON_RUN": "x"})
    evening.when_it_ends("Shut down")
    inbox.status = 503
    evening.end("a", "crash")
    see(evening.window, "This computer will shut down once saves_on_ctrl_c.py")
    evening.skip(600)
    assert (evening.app.countdown.box, power.calls) == (None, [])
    evening.end("other")
    box = evening.until(lambda: evening.app.countdown.box)
    assert "This computer will shut down in" in box.text()
    evening.skip(COUNTDOWN_S + 60)
    assert (evening.night.countdown.phase, power.calls) == (Phase.SAVING, [])
    inbox.status = 200
    evening.until(lambda: power.calls)
    assert power.calls == ["systemctl poweroff --check-inhibitors=yes"]
    assert [message["title"] for message in inbox.messages] == ["saves_on_ctrl_c.py crashed"]
    assert {run.job.pid for run in actions.find_runs() if run.ending} == {first.pid, other.pid}

    evening.start("b")  # The choice held for that one time.
    evening.end("b")
    evening.until(lambda: not evening.monitor.jobs)
    evening.skip(600)
    assert (evening.night.countdown, len(power.calls)) == (None, 1)


def test_a_countdown_can_be_cancelled_and_a_refusal_is_told(evening, power, see):
    evening.start("a")
    evening.when_it_ends("Sleep")
    evening.end("a")
    evening.click(evening.until(lambda: evening.app.countdown.box), "Stay awake")
    evening.skip(600)
    assert (evening.night.countdown, evening.app.countdown.box, power.calls) == (None, None, [])

    write(power.folder / "refusal", "Sleep verb not supported")
    evening.start("b")
    (menu,) = (each.menu() for each in evening.app.tray.menu.actions() if "ends" in each.text())
    choose(menu, "Sleep")
    evening.end("b")
    evening.until(lambda: evening.app.countdown.box)
    evening.skip(COUNTDOWN_S + 10)
    see(evening.window, "The computer did not sleep. systemctl refused: Sleep verb not supported")
    assert power.calls == ["systemctl suspend"]


def test_a_job_gets_ctrl_c_and_time_to_save_and_nothing_follows(evening, power, see):
    job = evening.start("a")
    evening.line_up("b").accept()
    evening.when_it_ends("Sleep after the last run")
    evening.click(evening.window.job_page, "End…")
    assert "It gets Ctrl+C" in evening.confirm("End it")
    evening.until((evening.folder / "a.saving").exists)
    see(evening.window, "It has been asked to stop")
    assert job.poll() is None
    evening.end("a")
    see(evening.window, "was stopped. The line has stopped, with 1 run still in it.")
    assert (job.wait(), evening.night.countdown) == (0, None)
    (run,) = evening.until(lambda: [run for run in actions.find_runs() if run.ending])
    assert run.ending.reason.startswith("You ended it from gpumon.")


def test_a_line_in_wsl_starts_the_distribution_again_when_told_to_go_on(wsl, evening, see):
    wsl.run("Ubuntu")
    evening.monitor.remove_host(LOCAL)  # It would see the same processes.
    evening.monitor.link("wsl:Ubuntu")
    evening.start("a")
    evening.line_up("b").accept()
    evening.end("a", "crash")
    see(evening.window, "The line has stopped")
    evening.monitor.remove_host(host_named("wsl:Ubuntu"))
    evening.click(evening.window, "Start the next run")
    evening.started("b")


def test_an_idle_holder_that_ignores_ctrl_c_is_forced_with_its_worker(evening, driver, processes):
    ignoring = "import os, signal, time; signal.signal(2, signal.SIG_IGN)"
    code = f"{LOAD_JAX}\n{ignoring}\nif os.fork(): print(flush=True)\ntime.sleep(999)"
    job = processes.job(write(evening.folder / "idle.py", code))
    (worker,) = psutil.Process(job.pid).children()
    driver.set(f"{CARD} util=0 mem_used=6100", f"proc pid={job.pid} mem=6000 sm=0")
    evening.until(lambda: [view for view in evening.monitor.jobs if view.holds_memory_idly])
    evening.window.show_subject(evening.monitor.cards[0].key)
    assert "End the idle job…" in buttons(evening.window.card_page)
    evening.window.show_overview()
    evening.click(evening.window.overview_page, "End…")
    evening.confirm("End it")
    assert "It ignores Ctrl+C" in evening.confirm("Force it to end")
    evening.until(lambda: job.poll() and is_gone(worker))
    assert job.returncode == -signal.SIGTERM
