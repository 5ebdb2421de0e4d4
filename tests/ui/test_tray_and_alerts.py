import itertools
from dataclasses import replace
from unittest.mock import Mock

import pytest
from PySide6.QtGui import QColor
from PySide6.QtWidgets import QApplication, QSystemTrayIcon

from gpumon.model.results.verdicts import Verdict
from gpumon.ui.desktop_sink import notification_text
from gpumon.ui.glyphs import app_icon, glyph_colour, tray_icon
from gpumon.ui.theme import DARK, LIGHT
from tests.rig.simulation import ABSENT, JOB
from tests.rig.sinks import AlertList


def menu(app):
    return {action.text(): action for action in app.tray.menu.actions()}


def test_the_menu_opens_and_mutes_a_job(host, app, session):
    host.run(45, job=replace(JOB, name="R&D.py"), holds=False)
    menu(app)["R&&D.py: On the CPU"].trigger()
    assert app.open_window().windowTitle() == "R&D.py - gpumon"
    menu(app)["Never alert for R&&D.py"].trigger()
    assert session.settings.muted_scripts == (JOB.script,)
    assert "Never alert for R&&D.py" not in menu(app)


def test_the_tooltip(host, app, session):
    host.run(2, job=None, driver=ABSENT)
    assert app.tray.tooltip([]) == "gpumon: No NVIDIA GPU\nNo training job is running"
    host.run(10, job=replace(JOB, name="<b>.py"), gpu=93)
    tooltip = app.tray.tooltip(session.monitor.jobs * 20)
    assert tooltip.startswith("gpumon: GPU 93 %\n\u2039b\u203a.py: Using the GPU")
    assert len(tooltip) <= 127


def test_steady_samples_leave_the_icon_the_tooltip_and_the_menu_alone(host, app):
    icon = app.tray._icon = Mock(wraps=QSystemTrayIcon(app.tray))  # Off screen there is no tray.
    host.run(60, gpu=93)
    actions = app.tray.menu.actions()
    icon.reset_mock()
    host.run(20, gpu=93)
    assert (icon.setIcon.call_count, icon.setToolTip.call_count) == (0, 0)
    assert app.tray.menu.actions() == actions
    host.run(1, gpu=70)
    assert (icon.setIcon.call_count, icon.setToolTip.call_count) == (1, 1)


def test_with_no_daemon_and_no_tray_an_alert_opens_the_window(host, app):
    host.run(45, holds=False)
    (shown,) = [widget for widget in QApplication.topLevelWidgets() if widget.isVisible()]
    assert shown.windowTitle() == "train.py - gpumon"


def test_a_long_name_leaves_room_for_what_is_wrong(host, app, session):
    alerts = AlertList(session.monitor)
    host.run(45, job=replace(JOB, name="experiment_" * 20 + "7.py"), holds=False)
    title, _ = notification_text(alerts[0])
    assert title.endswith("7.py is training on the CPU")
    assert len(title) <= 63


def test_icons_differ_by_load_and_by_verdict(qapp):
    icons = [tray_icon(load, None) for load in (None, 0, 5, 10)]
    icons += [tray_icon(5, verdict) for verdict in Verdict]
    images = [icon.pixmap(16).toImage() for icon in icons]
    assert all(one != other for one, other in itertools.combinations(images, 2))
    assert app_icon().pixmap(32).toImage().pixelColor(16, 8).alpha() == 255


def luminance(colour):
    parts = QColor(colour).getRgbF()[:3]
    red, green, blue = (c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in parts)
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05


@pytest.mark.parametrize("colours", [LIGHT, DARK], ids=["light", "dark"])
def test_contrast_meets_wcag_aa(colours):
    def contrast(one, other):
        return max(luminance(one), luminance(other)) / min(luminance(one), luminance(other))

    for ground in (colours.window, colours.sidebar, colours.card, colours.selected):
        assert min(contrast(text, ground) for text in (colours.text, colours.muted)) >= 4.5
        marks = (colours.gpu, colours.cpu, *(glyph_colour(each, colours) for each in Verdict))
        assert min(contrast(mark, ground) for mark in marks) >= 3


def test_the_tray_shows_an_alert_as_unread_until_the_user_has_looked(host, app, session):
    app.tray.show_message = lambda *_: True  # Off screen there is no tray.
    host.run(45, holds=False)
    host.run(60, gpu=95)
    assert "1 unread alert" in app.tray.tooltip(session.monitor.jobs)
    images = [tray_icon(9, None, has_unread).pixmap(16).toImage() for has_unread in (True, False)]
    assert images[0] != images[1]
    app.open_window()
    assert "unread" not in app.tray.tooltip(session.monitor.jobs)
