"""What the benchmarks share."""

import contextlib
import os
import tempfile
from pathlib import Path

from tests.rig.driver import StandInDriver, build_library
from tests.rig.processes import Processes


def private_folders(folder):
    return {f"XDG_{kind}_HOME": str(folder) for kind in ("CONFIG", "DATA", "STATE")}


@contextlib.contextmanager
def bench():
    """A scratch folder with default settings, the stand-in driver, and a process keeper."""
    with tempfile.TemporaryDirectory() as name, contextlib.closing(Processes()) as processes:
        folder = Path(name)
        driver = StandInDriver(build_library(folder), folder)
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # Users' Pythons keep their bytecode.
        os.environ.update(driver.variables, **private_folders(folder))
        yield folder, driver, processes


@contextlib.contextmanager
def scripted_app():
    """The real app in this process, off screen, on readings that the benchmark makes up."""
    from PySide6.QtWidgets import QApplication

    from gpumon.monitor.settings.store import SettingsFile
    from gpumon.ui.app import TrayApp
    from gpumon.ui.session import Session
    from tests.rig.scripted import ScriptedHost

    os.environ.update(QT_QPA_PLATFORM="offscreen", DBUS_SESSION_BUS_ADDRESS="unix:path=/none")
    QApplication.instance() or QApplication([])
    with bench():
        session, host = Session(SettingsFile()), ScriptedHost()
        session.monitor.add_host(host)
        session.monitor.watch_everything()
        with contextlib.closing(TrayApp(session)) as app:
            yield app, host


def turn_event_loop():
    from PySide6.QtCore import QEvent
    from PySide6.QtWidgets import QApplication

    QApplication.processEvents()
    QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
