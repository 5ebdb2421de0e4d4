"""What the user is told when a job ends."""

import time
from dataclasses import replace

import pytest
from PySide6.QtWidgets import QMessageBox

from gpumon.model.readings.exits import ExitReport, ProcessExit, Status
from gpumon.model.readings.samples import Machine
from gpumon.model.wire.protocol import GpuResets
from gpumon.monitor.history.news import news_in_history
from gpumon.monitor.history.sink import HistorySink
from tests.rig.simulation import JOB, PID
from tests.rig.sinks import AlertList
from tests.rig.waiting import PATIENCE_S
from tests.rig.window import buttons, choose, shown_text

BUG = """Traceback (most recent call last):
  File "/project/train.py", line 7, in step
    history[name]
KeyError: '<b>acc'
"""


@pytest.fixture
def notices(session):
    return AlertList(session.monitor)


@pytest.mark.parametrize("times", [("2026-03-01 10:15 UTC",), ()])
def test_a_reset_of_the_display_driver_is_named_as_the_cause(window, host, notices, see, times):
    host.resets, on_windows = GpuResets(times), Machine(8, 9.0, windows=True)
    host.run(30, gpu=99, machine=on_windows)
    host.run(3, job=None, machine=on_windows)
    see(window, "train.py ended when Windows reset the GPU" if times else "train.py ended at")
    assert len(notices) == len(times)


@pytest.mark.parametrize(
    ("error", "is_the_cause"),
    [
        ("RuntimeError: CUDA error: unspecified launch failure", True),
        ("tensorflow.python.framework.errors_impl.InternalError: Graph execution error", True),
        ("RuntimeError: cuDNN error: CUDNN_STATUS_EXECUTION_FAILED", True),
        ("KeyError: 'gpu'", False),
        ("RuntimeError: mat1 and mat2 shapes cannot be multiplied (3x4 and 5x6)", False),
        ("AssertionError: Torch not compiled with CUDA enabled", False),
        ("torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB", False),
    ],
)
def test_a_reset_explains_only_an_error_that_it_can_cause(
    session, host, qtbot, error, is_the_cause
):
    host.resets, on_windows = GpuResets(("2026-03-01 10:15 UTC",)), Machine(8, 9.0, windows=True)
    log = f'Traceback (most recent call last):\n  File "train.py", line 7, in step\n{error}\n'
    host.exit_report = ExitReport(ProcessExit(PID, Status(1)), log_end=log)
    host.run(30, gpu=99, machine=on_windows)
    host.run(3, job=None, machine=on_windows)
    qtbot.waitUntil(lambda: bool(session.monitor.ended_jobs), timeout=PATIENCE_S * 1000)
    ending = session.monitor.ended_jobs[0].ending
    assert (ending.cause == "gpu-watchdog-timeout") is is_the_cause
    assert "reset the display driver" in ending.reason


def crash(host, job=JOB, log=BUG):
    host.exit_report = ExitReport(ProcessExit(job.pid, Status(1)), log_end=log)
    host.run(12, gpu=90, job=job)
    host.run(3, job=None)


def test_a_crash_shows_its_error_and_line_and_is_marked_on_the_graph(window, host, see):
    crash(host)
    see(window, "train.py crashed at")
    see(window, "At step, train.py line 7: KeyError: '<b>acc'.")
    see(window, "history[name]")
    assert [outcome for _, outcome in window.job_page.graphs.first.graph._backdrop.endings] == [
        "crashed"
    ]
    assert "Let gpumon see why, next time…" not in buttons(window)


def test_a_crash_with_no_log_offers_the_companion(window, host, click):
    crash(host, log="")
    click(window, "Let gpumon see why, next time…")
    assert window.companion_dialog.isVisible()
    window.companion_dialog.close()


def test_what_happened_while_the_window_was_closed_comes_first(app, host, click, see):
    crash(host)
    host.run(12, gpu=90, job=replace(JOB, id="5-1", pid=5, name="next.py"))
    app.open_window().close()  # With no way to notify, the alert opened it.
    window = app.open_window()
    see(window.overview_page.news, "train.py crashed")
    click(window.overview_page.news, "Show")
    see(window.job_page, "KeyError")
    assert not window.overview_page.news.isVisible()


def test_on_another_page_the_sidebar_counts_the_news(app, host, session, see):
    crash(host)
    window = app.open_window("local:4242-1")
    see(window.sidebar, "1 new")
    session.dismiss_news()
    assert "new" not in shown_text(window.sidebar)


def test_nothing_is_news_to_someone_who_is_looking(window, host, session):
    session.note_read()
    crash(host)
    assert (session.news, session.settings.seen_until > 0) == ([], True)


def test_news_outlasts_a_restart_and_opens_in_the_history(app, session, host, click, see, qtbot):
    sink = HistorySink(lambda: session.settings, print)
    session.monitor.add_sink(sink)
    host.clock = time.time() - 100
    crash(host, replace(JOB, started=host.clock))
    sink.close()
    session.news = []
    session.look_for_earlier_news()
    qtbot.waitUntil(lambda: bool(session.news))
    app.open_window().close()
    window = app.open_window()
    see(window.overview_page.news, "train.py crashed")
    click(window.overview_page.news, "Show")
    see(window.history_page, "train.py crashed at")
    assert news_in_history(session.settings.seen_until) == []


@pytest.mark.parametrize(("readings", "asks"), [({"gpu": 90}, True), ({"job": None}, False)])
def test_quitting_asks_first_while_a_job_is_watched(
    window, host, click, monkeypatch, readings, asks
):
    quits = []
    monkeypatch.setattr("gpumon.ui.app._quit", lambda: quits.append(1))
    host.run(12, **readings)
    choose(window.sidebar.more.menu(), "Quit gpumon")
    if asks:
        assert quits == []
        click(window.findChild(QMessageBox), "Quit")
    assert quits == [1]


def test_a_way_to_be_reached_is_tried_added_and_removed(window, session, inbox, click, see):
    click(window, "Settings")
    services = window.settings_page.services
    click(services, "Add a way to reach me…")
    dialog = services.dialog
    assert dialog.fields[0].text().startswith("gpumon-")
    dialog.service.setCurrentText("A webhook")
    click(dialog, "Add")
    see(dialog, "Fill in “Address” first.")
    dialog.fields[0].setText(f"http://{inbox.address}/hook?key=1")
    click(dialog, "Send a test")
    see(dialog, "Sent.")
    click(dialog, "Add")
    assert [message["path"] for message in inbox.messages] == ["/hook?key=1"]
    inbox.status = 404
    click(services, "Send a test")
    see(services, "Not sent: it does not know that address.")
    click(services, "Remove…")
    click(services.findChild(QMessageBox), "Remove")
    assert session.settings.notify_urls == ()
