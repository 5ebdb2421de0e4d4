"""The whole app under crowds, odd names and a clock that jumps."""

import gc
from dataclasses import replace

import pytest
from PySide6.QtCore import QEvent, Qt
from PySide6.QtWidgets import QApplication, QLabel

from gpumon.agent.jobs.commands import parse_command
from gpumon.agent.jobs.naming import name_job
from gpumon.history.writer import HistoryWriter
from gpumon.monitor.history import actions
from gpumon.monitor.history.sink import history_path
from gpumon.ui.desktop_sink import notification_text
from tests.rig.runs import START, run_update, store
from tests.rig.simulation import EPOCH, JOB, crowd
from tests.rig.sinks import AlertList


@pytest.mark.slow
def test_hundreds_of_short_jobs_leave_nothing_behind(app, window, host):
    def churn(first):
        for second in range(first, first + 330):
            host.deliver(crowd(EPOCH + second, range(second, second + 15)))
            QApplication.processEvents()
            QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
        host.asked.clear()
        gc.collect()
        return len(gc.get_objects())

    churn(1)  # The last ten minutes are kept, for a recording, in batches of 30.
    settled = churn(331)
    assert churn(661) - settled < 200
    assert window.subject_list.count() < 30


@pytest.mark.parametrize("jump_s", [-365 * 86400, -3600, 3600, 365 * 86400])
def test_a_jump_of_the_clock_changes_no_verdict(session, window, host, see, jump_s):
    alerts = AlertList(session.monitor)
    host.run(100, gpu=8)
    host.clock += jump_s
    host.run(10, gpu=8)
    assert not alerts
    host.run(40, gpu=8)
    see(window, "train.py is keeping the GPU waiting")
    see(window, "GPU: 8 %")
    assert len(alerts) == 1


def test_a_clock_that_leaps_ahead_expires_no_history():
    store(run_update())
    now = [START]
    writer = HistoryWriter(history_path(), lambda: (180, 500), pytest.fail, lambda: now[0])
    now[0] += 10 * 365 * 86400
    writer.write()
    writer.close()
    assert len(actions.find_runs()) == 1


@pytest.mark.parametrize(
    "notebook",
    ["<h1><img src=x>&amp;.ipynb", "two\nlines\r\x1b[2J.ipynb", "x" * 10_000, "a b " * 2500],
    ids=["markup", "controls", "one long word", "many words"],
)
def test_any_name_stays_text_and_fits(app, session, window, host, click, see, notebook):
    kernel = parse_command(["python", "-m", "ipykernel_launcher"])
    name, script = name_job(kernel, {"JPY_SESSION_NAME": notebook}, "/work")
    store(run_update(name=name))
    alerts = AlertList(session.monitor)
    host.run(150, gpu=8, job=replace(JOB, name=name, script=script))
    title, _ = notification_text(alerts[0])
    assert title.endswith("is keeping the GPU waiting")
    assert title.isprintable()
    assert max(len(action.text()) for action in app.tray.menu.actions()) < 80
    steps = ("Never alert for this script", "Why?", "Settings", "History", "Open", "Overview")
    for text in steps:
        click(window, text)
        QApplication.processEvents()
        assert window.width() <= 1040, text
        assert window.minimumSizeHint().height() <= 700, text
    assert window.job_page.widget().minimumSizeHint().width() < 780
    naming = [found for found in window.findChildren(QLabel) if name[:12] in found.text()]
    assert {found.textFormat() for found in naming} == {Qt.TextFormat.PlainText}
