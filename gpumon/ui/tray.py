"""This module keeps the tray icon, its tooltip and its menu up to date."""

import sys
from functools import partial

from PySide6.QtCore import QObject, QTimer, Signal
from PySide6.QtWidgets import QMenu, QSystemTrayIcon

from gpumon.model import units
from gpumon.model.readings.gpus import DriverState
from gpumon.model.results.verdicts import Verdict
from gpumon.model.units import shortened
from gpumon.monitor.state.views import JobView
from gpumon.monitor.time_words import progress_in_brief
from gpumon.ui import words
from gpumon.ui.glyphs import Glyph, Symbol, app_icon, tray_icon
from gpumon.ui.night import CANCEL, clear_menu, fill_plan_menu, submenu
from gpumon.ui.session import Session

_SNOOZES_S = {"For 1 hour": 3600, "For 4 hours": 4 * 3600, "For 24 hours": 24 * 3600}
_LOOK_FOR_TRAY_MS = 2000
_PANEL = "org.kde.StatusNotifierWatcher"
_MOST_JOBS_IN_MENU = 8
_AWAKE = "Keeping this computer awake"
_MAY_SLEEP = "This desktop offers no way to stay awake"
_TOOLTIP_LENGTH = 127  # Windows cuts a tooltip at this length.


class Tray(QObject):
    open_wanted = Signal(str)
    """This signal and the next two carry a job's key, or "" for no job in particular."""
    self_test_wanted = Signal(str)
    next_run_wanted = Signal(str)
    settings_wanted = Signal()
    picker_wanted = Signal()
    quit_wanted = Signal()
    message_clicked = Signal()

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._icon: QSystemTrayIcon | None = None
        self._shown_icon: object = None
        self._shown_menu: object = None
        self._load_percent: float | None = None
        self.menu = QMenu()
        self._snoozes = QMenu("S&nooze alerts", self.menu)
        fill_snooze_menu(self._snoozes, session)
        # At login the panel may start after gpumon, and an icon made before it never appears.
        self._search = QTimer(self, interval=_LOOK_FOR_TRAY_MS)
        self._search.timeout.connect(self._appear)
        self._search.start()
        if sys.platform == "linux":
            from PySide6.QtDBus import QDBusConnection, QDBusServiceWatcher

            # Qt offers its icon to a restarted panel at once, which can be too early.
            arrivals = QDBusServiceWatcher.WatchModeFlag.WatchForRegistration
            panel = QDBusServiceWatcher(_PANEL, QDBusConnection.sessionBus(), arrivals, self)
            panel.serviceRegistered.connect(lambda _name: self._search.start())
        session.changed.connect(self.refresh)
        self._appear()

    def show_message(self, title: str, body: str) -> bool:
        if self._icon is None or not QSystemTrayIcon.supportsMessages():
            return False
        self._icon.showMessage(title, body, app_icon(), 30_000)
        return True

    def close(self) -> None:
        self._search.stop()
        if self._icon:
            self._icon.hide()
        self.menu.deleteLater()

    def refresh(self) -> None:
        """Update only what has changed, as each update is a round trip to the panel."""
        monitor = self._session.monitor
        jobs = sorted(monitor.jobs, key=lambda view: view.assessment.verdict.rank)
        loads = (card.gpu.load_percent for card in monitor.cards if card.gpu)
        self._load_percent = max((load for load in loads if load is not None), default=None)
        self._refresh_menu(jobs[:_MOST_JOBS_IN_MENU])
        if self._icon is None:
            return
        tenths = None if self._load_percent is None else round(self._load_percent / 10)
        look = (tenths, self._badge(jobs), self._session.unread > 0)
        if look != self._shown_icon:
            self._shown_icon = look
            self._icon.setIcon(tray_icon(*look))
        tooltip = self.tooltip(jobs)
        if tooltip != self._icon.toolTip():
            self._icon.setToolTip(tooltip)

    def tooltip(self, jobs: list[JobView]) -> str:
        """Return the load, the count of unread alerts, and as many jobs as fit."""
        text = f"gpumon: {self._gpu_status()}"
        if self._session.unread:
            text += f"\n{units.counted(self._session.unread, 'unread alert')}"
        if self._session.monitor.night.awake.is_active:
            text += f"\n{_AWAKE}"
        if not jobs:
            text += "\nNo training job is running"
        for view in jobs:
            line = ", ".join(
                filter(None, (words.job_summary(view), progress_in_brief(view.progress)))
            )
            if len(f"{text}\n{line}") > _TOOLTIP_LENGTH:
                break
            text += f"\n{line}"
        # Only some panels read a tooltip as markup, so escaping would look wrong on the others.
        return text.replace("<", "\u2039").replace(">", "\u203a")

    def _appear(self) -> None:
        if QSystemTrayIcon.isSystemTrayAvailable():
            self._search.stop()
            if self._icon:
                self._icon.hide()
                self._icon.deleteLater()
            self._icon, self._shown_icon = QSystemTrayIcon(self), None
            self._icon.setContextMenu(self.menu)
            self._icon.activated.connect(self._activated)
            self._icon.messageClicked.connect(self.message_clicked)
            self.refresh()
            self._icon.show()

    def _activated(self, reason: QSystemTrayIcon.ActivationReason) -> None:
        if reason is not QSystemTrayIcon.ActivationReason.Context:
            self.open_wanted.emit("")

    def _gpu_status(self) -> str:
        if self._load_percent is not None:
            return f"GPU {units.percent(self._load_percent)}"
        drivers = [state.driver for state in self._session.monitor.hosts.values() if state.driver]
        return words.DRIVER_LABELS[drivers[0].state] if drivers else "Starting"

    def _badge(self, jobs: list[JobView]) -> Glyph | None:
        """Return the worst verdict, unless this computer's failing driver matters more."""
        worst = jobs[0].assessment.verdict if jobs else None
        if worst and worst.alerts:
            return worst
        for host, state in self._session.monitor.hosts.items():
            is_failing = state.driver and state.driver.state is DriverState.FAILING
            if is_failing and (host.is_local or not host.is_real):
                return Symbol.PROBLEM
        return None if worst is Verdict.IDLE else worst

    def _refresh_menu(self, jobs: list[JobView]) -> None:
        session = self._session
        unmuted = [
            view.job
            for view in jobs
            if view.assessment.verdict.alerts
            and view.job.script not in session.settings.muted_scripts
        ]
        entries = [(view.key, words.job_summary(view)) for view in jobs]
        night = session.monitor.night
        plans = [session.plans.of(view).in_words for view in jobs]
        states = (night.awake.is_active, night.awake.has_failed, night.countdown)
        contents = (entries, unmuted, session.snooze_ends, session.in_demo, plans, states)
        if contents == self._shown_menu or self.menu.isVisible():
            return
        self._shown_menu = contents
        menu = self.menu
        clear_menu(menu)
        menu.setDefaultAction(menu.addAction("&Open gpumon", partial(self.open_wanted.emit, "")))
        menu.addSeparator()
        for key, summary in entries:
            menu.addAction(_menu_text(summary), partial(self.open_wanted.emit, key))
        self._add_the_night([view for view in jobs if view.host.can_run_programs])
        worst = next((view.key for view in jobs if view.assessment.verdict.alerts), "")
        menu.addAction("Run the self-&test", partial(self.self_test_wanted.emit, worst))
        menu.addAction("&Watch another process…", self.picker_wanted.emit)
        menu.addSeparator()
        if session.snooze_ends:
            text = f"&Resume alerts (snoozed until {session.snooze_ends})"
            menu.addAction(text, partial(session.snooze, 0))
        else:
            menu.addMenu(self._snoozes)
        for job in unmuted:
            text = f"Never alert for {_menu_text(shortened(job.name))}"
            menu.addAction(text, partial(session.mute, job.script, True))
        menu.addAction("&Settings", self.settings_wanted.emit)
        if session.in_demo:
            menu.addAction("&End the demo", partial(session.set_demo, False))
        menu.addSeparator()
        menu.addAction("&Quit", self.quit_wanted.emit)

    def _add_the_night(self, jobs: list[JobView]) -> None:
        session, night = self._session, self._session.monitor.night
        parent = submenu(self.menu, "When a job ends…") if len(jobs) > 1 else self.menu
        for view in jobs:
            title = _menu_text(shortened(view.title))
            menu = submenu(parent, title if len(jobs) > 1 else "When it ends…")
            fill_plan_menu(menu, session, view.key, self.next_run_wanted)
        if night.countdown:
            self.menu.addAction(CANCEL[night.countdown.power], session.cancel_countdown)
        if night.awake.is_active or night.awake.has_failed:
            self.menu.addAction(_AWAKE if night.awake.is_active else _MAY_SLEEP).setEnabled(False)
        if jobs or night.countdown:
            self.menu.addSeparator()


def fill_snooze_menu(menu: QMenu, session: Session) -> None:
    for text, seconds in _SNOOZES_S.items():
        menu.addAction(text, partial(session.snooze, seconds))


def _menu_text(text: str) -> str:
    return text.replace("&", "&&")
