"""This module puts the tray app together, runs it, and handles its errors and signals."""

import contextlib
import ctypes
import gc
import os
import signal
import socket
import sys
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from PySide6.QtCore import (
    QCoreApplication,
    QMessageLogContext,
    QObject,
    QSocketNotifier,
    Qt,
    QTimer,
    QtMsgType,
    Signal,
    qInstallMessageHandler,
)
from PySide6.QtWidgets import QApplication, QMessageBox

from gpumon.children import release_free_memory
from gpumon.model.results.verdicts import Verdict
from gpumon.model.units import shortened
from gpumon.monitor.desktop import startup
from gpumon.monitor.error_log import note_unexpected
from gpumon.monitor.folders import config_folder
from gpumon.monitor.settings.store import SettingsFile
from gpumon.ui.desktop_sink import DesktopSink
from gpumon.ui.failure_box import show_failure
from gpumon.ui.glyphs import app_icon
from gpumon.ui.night import CountdownBox
from gpumon.ui.session import Session
from gpumon.ui.single_instance import SingleInstance
from gpumon.ui.theme import Theme
from gpumon.ui.tray import Tray
from gpumon.ui.windows_notifications import APP_ID

if TYPE_CHECKING:
    from gpumon.ui.window.main_window import MainWindow

_START_UP_MS = 10_000
"""By then start-up should be over, so the memory that it used can go back to the system."""
_MOST_ERRORS_SHOWN = 3


class TrayApp(QObject):
    """The app owns the tray icon and the alerts, and builds the window when it is first opened."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._window: MainWindow | None = None
        self._theme = Theme(session.settings.theme)
        session.settings_changed.connect(lambda: self._theme.choose(session.settings.theme))
        self.tray = Tray(session)
        self.tray.open_wanted.connect(self.open_window)
        self.tray.settings_wanted.connect(lambda: self.open_window().show_settings())
        self.tray.picker_wanted.connect(lambda: self.open_window().pick_process())
        self.tray.quit_wanted.connect(self._ask_and_quit)
        self.tray.next_run_wanted.connect(lambda key: self.open_window(key).plan_next_run(key))
        self.countdown = CountdownBox(session)
        self._alerts = DesktopSink(session, self.tray)
        session.monitor.add_sink(self._alerts)
        self._alerts.open_wanted.connect(self.open_window)
        for source in (self.tray, self._alerts):
            source.self_test_wanted.connect(lambda key: self.open_window().run_self_test(key))
        self._alerts.why_wanted.connect(lambda key: self.open_window().ask_why(key))
        self._alerts.unheard.connect(lambda key: self.open_window(key, take_focus=False))

    def open_window(self, key: str = "", take_focus: bool = True) -> "MainWindow":
        if self._window is None:
            from gpumon.ui.window.main_window import MainWindow

            QApplication.setWindowIcon(app_icon())
            gc.collect()
            gc.freeze()  # Full collections would walk every library, and make the window stutter.
            # Each call into Qt releases the GIL, and the history's thread may keep it this long.
            sys.setswitchinterval(0.0003)
            self._window = MainWindow(self._session, self._theme)
            self._window.quit_wanted.connect(self._ask_and_quit)
        self._window.present(key, take_focus)
        return self._window

    def _ask_and_quit(self) -> None:
        views = (view for view in self._session.monitor.jobs if view.host.is_real)
        names = [shortened(v.job.name) for v in views if v.assessment.verdict is not Verdict.IDLE]
        if not names:
            _quit()
            return
        from gpumon.ui.window.widgets.blocks import confirm

        jobs = names[0] if len(names) == 1 else f"{len(names)} jobs"
        detail = (
            "Training continues, but gpumon will not warn you or tell you how it ended. "
            "Closing the window leaves gpumon watching."
        )
        if self._session.plans.all:
            detail += (
                " No waiting run starts while gpumon is off, and it forgets any sleep or shutdown."
            )
        confirm(self.open_window(), f"Quit while gpumon watches {jobs}?", detail, "Quit", _quit)

    def apply_flags(self, line: str) -> None:
        """Act on space-separated flags, from this launch or handed over by a later one."""
        flags, session = line.split(), self._session
        if "demo" in flags:
            session.set_demo(True)
        if "quit" in flags:
            _quit()
        elif "self-test" in flags:
            self.open_window().run_self_test()
        elif not flags and not session.settings.welcomed:
            self.open_window().show_welcome()
            session.change_settings(replace(session.settings, welcomed=True))
        # A damaged settings file changes what gpumon does, so say so even with --hidden.
        elif "hidden" not in flags or session.monitor.problem:
            self.open_window()

    def close(self) -> None:
        self.tray.close()
        self.countdown.close()
        if self._window:
            self._window.hide()
            self._window.deleteLater()
        self._session.monitor.close()


def run(flags: Sequence[str]) -> int:
    """Run the app and return its exit code. If it is running already, hand the flags over to it."""
    application = QCoreApplication([]) if "quit" in flags else _start_qt()
    line = " ".join(flags)
    instance = SingleInstance(config_folder())
    if "quit" in flags:
        instance.end_the_other()
        return 0
    if not instance.claim_or_hand_over(line):
        return 0
    session = Session(SettingsFile())
    if session.monitor.problem:
        print(f"gpumon: {session.monitor.problem}", file=sys.stderr)
    app, error_dialog = TrayApp(session), ErrorDialog()
    try:
        signals = QuitSignals(_quit)
        error_dialog.catch_all()
        if "demo" not in flags:
            session.monitor.watch_everything()
            session.look_for_earlier_news()
        instance.asked.connect(app.apply_flags)
        app.apply_flags(line)
        with contextlib.suppress(OSError):
            startup.add_to_menu()
        QTimer.singleShot(_START_UP_MS, release_free_memory)
        with contextlib.closing(signals):
            return application.exec()
    finally:
        app.close()
        instance.release()


def _quit() -> None:
    QTimer.singleShot(0, lambda: QApplication.exit(0))  # A timer works before the loop starts too.


def _start_qt() -> QApplication:
    if sys.platform == "win32":  # Otherwise notifications and the taskbar would say "Python".
        ctypes.windll.shell32.SetCurrentProcessExplicitAppUserModelID(APP_ID)
    complaints: list[str] = []

    def note(kind: QtMsgType, _context: QMessageLogContext, text: str) -> None:
        complaints.append(text)
        if kind is QtMsgType.QtFatalMsg:  # Qt aborts as soon as this returns.
            cause = " ".join(complaints[0].split())
            print(f"gpumon: cannot open a window: {cause}", file=sys.stderr, flush=True)
            show_failure(f"gpumon cannot open a window: {cause}")
            os._exit(2)

    qInstallMessageHandler(note)
    application = QApplication(["gpumon"])
    qInstallMessageHandler(None)
    application.setApplicationName("gpumon")
    application.setDesktopFileName("gpumon")
    application.setQuitOnLastWindowClosed(False)
    return application


class ErrorDialog(QObject):
    """This logs and shows unexpected errors, while gpumon keeps running."""

    _happened = Signal(str)

    def __init__(self) -> None:
        super().__init__()
        self._seen: set[str] = set()
        self._box: QMessageBox | None = None
        self._happened.connect(self._show, Qt.ConnectionType.QueuedConnection)

    def catch_all(self) -> None:
        sys.excepthook = lambda _kind, error, _traceback: self.note(error)
        threading.excepthook = lambda caught: self.note(caught.exc_value or Exception())

    def note(self, error: BaseException) -> None:
        """Log an error from any thread. Show each type once, as it may recur with every sample."""
        message = note_unexpected(error)
        print(f"gpumon: {message}", file=sys.stderr)
        kind = type(error).__name__
        if kind not in self._seen and len(self._seen) < _MOST_ERRORS_SHOWN:
            self._seen.add(kind)
            self._happened.emit(message)

    def _show(self, message: str) -> None:
        self._box = QMessageBox(QMessageBox.Icon.Warning, "gpumon: an error", "")
        self._box.setWindowIcon(app_icon())
        self._box.setTextFormat(Qt.TextFormat.PlainText)
        self._box.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self._box.setText(f"{message}\n\ngpumon is still running.")
        self._box.show()


class QuitSignals:
    """This wakes Qt's loop on Ctrl+C or SIGTERM, as Python handles signals only while it runs."""

    def __init__(self, on_signal: Callable[[], None]) -> None:
        self._reader, self._writer = socket.socketpair()
        self._writer.setblocking(False)
        signal.set_wakeup_fd(self._writer.fileno())
        self._notifier = QSocketNotifier(self._reader.fileno(), QSocketNotifier.Type.Read)
        self._notifier.activated.connect(lambda: self._reader.recv(64))
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: on_signal())

    def close(self) -> None:
        signal.set_wakeup_fd(-1)
        self._notifier.setEnabled(False)
        self._reader.close()
        self._writer.close()
