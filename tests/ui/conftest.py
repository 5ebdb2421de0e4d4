import pytest
from PySide6.QtCore import QEvent, QPoint, Qt
from PySide6.QtWidgets import QApplication

from gpumon.monitor.inbox import Inbox
from gpumon.monitor.settings.store import SettingsFile
from gpumon.ui.app import TrayApp
from gpumon.ui.session import Session
from tests.rig.scripted import ScriptedHost
from tests.rig.waiting import PATIENCE_S
from tests.rig.window import buttons, follow_the_jobs, shown_text


@pytest.fixture
def host():
    return ScriptedHost()


@pytest.fixture
def session(qapp, host):
    """A test module with a `host` of None gets the real agent, once it asks for it."""
    started = Session(SettingsFile())
    if host:
        started.monitor.add_host(host)
    return started


@pytest.fixture
def app(session, qtbot):
    running = TrayApp(session)
    yield running
    running.close()
    running.deleteLater()
    session.deleteLater()
    QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    assert not [widget for widget in QApplication.topLevelWidgets() if widget.isVisible()]


@pytest.fixture
def overview(app):
    """The window, on its first page."""
    return app.open_window()


@pytest.fixture
def window(overview, session):
    follow_the_jobs(overview, session)
    return overview


@pytest.fixture
def finish_later(session, monkeypatch):
    """Background results wait in this list, so that a test chooses the order they arrive in."""
    waiting = []

    def hold(*call):
        inbox = Inbox(wake=None)
        inbox.in_background(*call)
        waiting.append(lambda: list(inbox.run_tasks(wait_s=60, may_pause=False)))

    monkeypatch.setattr(session.monitor, "in_background", hold)
    return waiting


@pytest.fixture
def click(qtbot):
    def click(widget, text):
        qtbot.waitUntil(lambda: text in buttons(widget), timeout=PATIENCE_S * 1000)
        target = buttons(widget)[text]
        qtbot.waitUntil(target.isEnabled, timeout=PATIENCE_S * 1000)
        QApplication.processEvents()  # Lays out what has only just appeared.
        qtbot.mouseClick(target, Qt.MouseButton.LeftButton, pos=QPoint(8, target.height() // 2))

    return click


@pytest.fixture
def see(qtbot):
    def see(widget, text):
        def check():
            assert text in shown_text(widget)

        qtbot.waitUntil(check, timeout=PATIENCE_S * 1000)

    return see
