"""Quitting in the middle of something, with the real agent."""

import contextlib
import time

import psutil
import pytest

from gpumon.monitor.history.actions import find_runs
from gpumon.monitor.monitor import Monitor
from gpumon.monitor.settings.store import SettingsFile
from gpumon.monitor.state.views import Sampled
from tests.rig.driver import CARD
from tests.rig.miniature import lists_gpu, write
from tests.rig.processes import LOAD_JAX, is_gone, tell
from tests.rig.waiting import PATIENCE_S, wait_for


@pytest.fixture
def host():
    return None


@pytest.fixture(autouse=True)
def surroundings(card, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("TMPDIR", str(tmp_path))


def quit_and_see_all_go(app, sparing=()):
    family = [p for p in psutil.Process().children(recursive=True) if p.pid not in sparing]
    assert family
    app.close()
    wait_for(lambda: all(map(is_gone, family)))


def test_during_a_self_test(app, window, miniature, tmp_path, click, qtbot):
    began = tmp_path / "began"
    miniature.tensorflow().cuda()
    hang = f"import time; open({str(began)!r}, 'w'); time.sleep(600)"
    write(miniature.packages / "tensorflow/__init__.py", hang)
    click(window, "Self-test")
    window.self_test_page.targets.add_python(str(miniature.python))
    click(window, "Run the self-test")
    qtbot.waitUntil(began.exists, timeout=PATIENCE_S * 1000)
    quit_and_see_all_go(app)


def test_during_a_why(app, session, window, processes, see, qtbot):
    job = processes.job("obey.py")
    tell(job, LOAD_JAX)
    session.monitor.link("local")
    see(window, "obey.py")
    window.ask_why(next(view.key for view in session.monitor.jobs if view.job.pid == job.pid))
    qtbot.wait(500)
    quit_and_see_all_go(app, sparing=[job.pid])
    assert tell(job, "pass") == b"done\n"


def test_during_an_apply_it_is_whole_or_not_begun(app, window, miniature, click, see):
    click(window, "Self-test")
    page = window.self_test_page
    miniature.tensorflow(overlooks=["cusolver", "cufft", "cusparse"]).cuda()
    page.targets.add_python(str(miniature.python))
    click(page, "Run the self-test")
    see(page, "and passed with it")
    click(page, "Apply…")
    click(page.results.dialog, "Apply")
    quit_and_see_all_go(app)
    links = [file for file in miniature.pip_folder("cublas").iterdir() if file.is_symlink()]
    can_be_undone = (miniature.prefix / "gpumon-changes.json").exists()
    state = (len(links), can_be_undone, lists_gpu(miniature.python))
    assert state in ((0, False, False), (3, True, True))


def test_the_seconds_since_a_slow_sample_reach_the_history(processes, driver):
    job = processes.job("ends.py")
    driver.set(f"{CARD} util=90", f"proc pid={job.pid} mem=500 sm=90")
    with contextlib.closing(Monitor(SettingsFile())) as monitor:
        monitor.allow_slow_pace()
        monitor.watch_everything()

        def has_just_had_a_slow_sample():
            samples = [e.sample for e in monitor.poll(1) if isinstance(e, Sampled)]
            return next((each.time for each in samples if each.seconds_covered == 5), None)

        last_sent = wait_for(has_just_had_a_slow_sample)
        time.sleep(2.6)
    (run,) = (each for each in find_runs() if each.job.pid == job.pid)
    assert run.last_seen >= int(last_sent) + 2


def test_a_job_that_ends_just_before_quitting_gets_its_ending(processes, driver):
    job = processes.job("ends.py")
    driver.set(f"{CARD} util=90", f"proc pid={job.pid} mem=500 sm=90")
    with contextlib.closing(Monitor(SettingsFile())) as monitor:
        monitor.allow_slow_pace()
        monitor.watch_everything()
        wait_for(lambda: any(e.sample.seconds_covered == 5 for e in samples_in(monitor.poll(1))))
        processes.end(job)
        time.sleep(1.2)  # A sample each second would have missed an end that is more recent.
    (run,) = (each for each in find_runs() if each.job.pid == job.pid)
    assert run.ending is not None


def samples_in(events):
    return [event for event in events if isinstance(event, Sampled)]
