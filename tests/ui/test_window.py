from dataclasses import replace

import numpy as np
import pytest
from PySide6.QtCore import QEvent, Qt
from PySide6.QtGui import QFocusEvent
from PySide6.QtWidgets import QApplication, QLabel

from gpumon.model.readings.gpus import Throttle
from gpumon.model.readings.jobs import PythonProcess
from gpumon.model.results.series import CPU_CORES, GPU_PERCENT
from gpumon.model.wire.protocol import Outage
from gpumon.monitor.settings.store import SettingsFile
from gpumon.ui.theme import DARK, LIGHT
from gpumon.ui.window.graphs.curves import curve
from tests.rig.simulation import ABSENT, CARD, HUNG, JOB
from tests.rig.waiting import PATIENCE_S
from tests.rig.window import buttons, choose, shown_text


def test_with_no_job_it_shows_the_card_and_then_the_first_job(host, window):
    assert "Looking for GPUs" in shown_text(window)
    host.run(3, job=None, gpu=2)
    assert "No training job is using the RTX 3070" in shown_text(window)
    host.run(10, gpu=93, cores=1.1)
    for text in ("train.py is using the GPU", "GPU: 93 %", "CPU: 1.1 cores", "RAM: 2.0 GB"):
        assert text in shown_text(window)
    assert "TensorFlow 2.22.0, env “tf”" in shown_text(window)
    host.run(5, gpu=93)
    host.run(3, job=None)
    assert "train.py ended at" in shown_text(window)


def test_with_no_gpu_it_says_why_graphs_jobs_and_offers_the_demo(
    host, window, session, click, qtbot
):
    host.run(2, job=None, driver=ABSENT)
    assert "There is no NVIDIA GPU to read\nNo card." in shown_text(window)
    host.run(10, driver=ABSENT, cores=3.0)
    assert "GPU: no reading\nCPU: 3.0 cores" in shown_text(window)
    click(window, "Try the demo")
    qtbot.waitUntil(lambda: len(session.monitor.jobs) > 3, timeout=60_000)
    assert "are simulated" in shown_text(window)
    assert "(Demo)" in window.windowTitle()
    click(window, "End the demo")
    assert [view.job.name for view in session.monitor.jobs] == ["train.py"]


def test_a_failing_driver_is_explained_and_no_old_reading_stays(host, window):
    host.run(10, gpu=93, card=replace(CARD, temperature_c=71))
    assert "71 °C" in shown_text(window)
    host.run(1, driver=HUNG)
    assert "It hangs." in shown_text(window)
    assert "93" not in shown_text(window)
    assert "71 °C" not in shown_text(window)


def test_an_outage_shows_no_old_reading_even_a_moment_after_it(host, window, qapp):
    host.run(10, gpu=93)
    host.deliver(Outage(host.clock + 0.1, "The agent died."))
    qapp.processEvents()
    assert "The agent died." in shown_text(window)
    assert "93" not in shown_text(window)


def test_heat_is_pointed_out(host, window):
    host.run(10, gpu=93, card=replace(CARD, throttles=(Throttle.HEAT,), temperature_c=88))
    assert "too hot. It is slowing itself down (88 °C)" in shown_text(window)


def test_the_read_out_follows_the_mouse_and_the_arrow_keys(host, window, click, qtbot):
    host.run(45, gpu=95, cores=1.0)
    host.run(15, gpu=40, cores=2.0)
    click(window, "1 min")
    graph = window.job_page.graphs.first.graph
    qtbot.mouseMove(graph.viewport(), graph.rect().center())
    assert "GPU: 95 %\nCPU: 1.0 cores" in shown_text(window)
    graph.setFocus()
    assert "GPU: 40 %" in shown_text(window)
    for _ in range(20):
        qtbot.keyClick(graph, Qt.Key.Key_Left)
    assert "GPU: 95 %" in shown_text(window)


@pytest.mark.parametrize("span_s", [300, 900, 3600])
def test_missing_readings_and_missing_samples_are_gaps_at_every_range(host, app, session, span_s):
    host.run(40, gpu=90)
    host.run(30, driver=HUNG)
    host.run(40, gpu=90)
    host.clock += 30
    host.run(40, gpu=90)
    timeline = session.monitor.jobs[0].timeline
    for series, stretches in ((GPU_PERCENT, 3), (CPU_CORES, 2)):
        _, values = curve(timeline, series, host.clock, span_s)
        assert (
            np.count_nonzero(np.diff(np.isfinite(values), prepend=False)[np.isfinite(values)])
            == stretches
        )


def test_never_for_this_script_and_back(host, window, click):
    host.run(45, holds=False)
    click(window, "Never alert for this script")
    assert SettingsFile().load()[0].muted_scripts == (JOB.script,)
    assert "Alert for this script again" in buttons(window)
    click(window, "Settings")
    click(window, "Turn alerts back on")
    assert SettingsFile().load()[0].muted_scripts == ()


def test_snooze_and_resume(host, window, session, click):
    host.run(45, holds=False)
    buttons(window)["Snooze"].menu().actions()[0].trigger()
    assert "Alerts are snoozed until" in shown_text(window)
    click(window, "Resume alerts")
    assert session.settings.snoozed_until == 0


def test_settings_apply_and_persist(window, click, qtbot):
    click(window, "Settings")
    click(window, "A job keeps the GPU waiting")
    click(window, "Detection thresholds")
    click(window, "Look at what a job is doing before alerting")
    qtbot.keyClick(window.settings_page.numbers["underfed_below_percent"], Qt.Key.Key_Up)
    for name, colours in (("Light", LIGHT), ("Dark", DARK)):
        click(window, name)
        assert window.grab().toImage().pixelColor(window.width() - 2, 2).name() == colours.window
    stored = SettingsFile().load()[0]
    assert (stored.theme, stored.silenced_verdicts, stored.read_stacks) == (
        "dark",
        ("underfed",),
        False,
    )
    assert stored.thresholds.underfed_below_percent == 35
    click(window, "Restore defaults")
    assert SettingsFile().load()[0].thresholds.underfed_below_percent == 30


def test_watch_another_process(host, window, click, qtbot):
    host.processes = (
        PythonProcess("1-1", 1, "other.py", "python other.py", is_job=False),
        PythonProcess("2-2", 2, "prep.py", "python prep.py --fast", is_job=False),
    )
    choose(window.sidebar.more.menu(), "Watch another process…")
    qtbot.waitUntil(lambda: window.picker.table.topLevelItemCount() == 2)
    qtbot.keyClicks(window.picker.search, "FAST")
    qtbot.keyClick(window.picker.search, Qt.Key.Key_Return)
    assert host.configuration.watched == ("2-2",)
    assert not window.picker.isVisible()


def test_a_job_name_is_never_markup_and_never_widens_the_window(host, window):
    host.run(45, holds=False)
    width = window.job_page.widget().minimumSizeHint().width()
    name = "<h1>a&amp;b</h1>" + "x" * 300
    host.run(45, job=replace(JOB, name=name, script=f"<img src=x>{name}"), holds=False)
    labels = [found for found in window.findChildren(QLabel) if "<h1>" in found.text()]
    assert labels
    assert {found.textFormat() for found in labels} == {Qt.TextFormat.PlainText}
    assert "<img" not in window.subject_list.item(1).toolTip()
    assert window.job_page.widget().minimumSizeHint().width() == width


def test_while_hidden_it_draws_nothing_and_lets_the_gpu_sleep(host, window):
    host.run(10, gpu=93)
    assert host.configuration.keep_gpu_awake
    window.close()
    host.run(20, gpu=50)
    assert not host.configuration.keep_gpu_awake
    assert window.job_page.graphs.first.legends[0].text() == "GPU: 93 %"
    window.show()
    assert window.job_page.graphs.first.legends[0].text() == "GPU: 50 %"


def test_the_arrow_keys_walk_the_list(host, window, qtbot):
    host.run(10, gpu=93)
    qtbot.keyClick(window.subject_list, Qt.Key.Key_Down)
    host.run(3, gpu=93)
    assert "1 job holds the RTX 3070" in shown_text(window)


def test_coming_back_to_the_window_keeps_its_page(window, host, click):
    click(window, "Settings")
    host.run(3)
    returning = QFocusEvent(QEvent.Type.FocusIn, Qt.FocusReason.ActiveWindowFocusReason)
    QApplication.sendEvent(window.subject_list, returning)
    assert window.settings_page.isVisible()


def test_a_search_for_pythons_that_fails_is_not_taken_for_an_empty_one(window, click, see, qtbot):
    window.show_welcome()
    see(window, "The search failed. The disk did not answer.")
    click(window, "Self-test")
    chooser = window.self_test_page.targets.chooser
    qtbot.waitUntil(lambda: "Looking" not in chooser.placeholderText(), timeout=PATIENCE_S * 1000)
    assert chooser.placeholderText().startswith("The search failed")
