"""The desktop sink shows each alert as a notification, or else in the tray or the window."""

import sys
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, Signal

from gpumon.model.results.verdicts import COULD_BE_FASTER, SWEEP_ENDED, Verdict
from gpumon.model.units import shortened
from gpumon.monitor.state.views import AlertKind, AlertRaised, Event, JobView, VerdictChanged
from gpumon.ui.session import Session
from gpumon.ui.tray import Tray
from gpumon.ui.windows_notifications import WindowsNotifications

if TYPE_CHECKING:
    from gpumon.ui.linux_notifications import LinuxNotifications

SWEEP_OF = "sweep of "
"""With this before a job's key, a notification opens that job's sweep."""
_SILENCING_ACTIONS = {"snooze": "Snooze for 1 hour", "mute": "Never alert for this script"}
# Windows cuts a notification's title and body at these lengths.
_TITLE_LENGTH = 63
_BODY_LENGTH = 255
_MOST_ALERTS_REMEMBERED = 100


class DesktopSink(QObject):
    open_wanted = Signal(str)
    self_test_wanted = Signal(str)
    why_wanted = Signal(str)
    unheard = Signal(str)
    """There is no notification service and no tray, so the window must show the alert."""

    def __init__(self, session: Session, tray: Tray) -> None:
        super().__init__()
        self._session = session
        self._tray = tray
        self._scripts: dict[str, str] = {}
        self._verdict_keys: set[str] = set()
        self._balloon_key = ""
        session.problem_arose.connect(self._show_problem)
        session.test_notification_wanted.connect(self.show_test)
        tray.message_clicked.connect(lambda: self.open_wanted.emit(self._balloon_key))
        self._desktop: LinuxNotifications | WindowsNotifications | None = None

    def send(self, events: Sequence[Event]) -> None:
        for event in events:
            if isinstance(event, AlertRaised):
                self._raise(event)
            elif isinstance(event, VerdictChanged):
                self._withdraw_if_recovered(event.job)

    def show_test(self) -> None:
        self._show("", "This is a test", "gpumon's alerts will look like this.", {})

    def close(self) -> None:
        if self._desktop:
            self._desktop.close()

    def _raise(self, alert: AlertRaised) -> None:
        view, key = alert.job, (alert.card or alert.job).key
        if alert.topic == SWEEP_ENDED:
            key = SWEEP_OF + key
        scripts = [*self._scripts.items(), (key, view.job.script)]
        self._scripts = dict(scripts[-_MOST_ALERTS_REMEMBERED:])
        is_an_event = alert.kind in (AlertKind.ENDING, AlertKind.START)
        actions = {} if is_an_event else _SILENCING_ACTIONS
        self._verdict_keys = (self._verdict_keys & self._scripts.keys()) - {key}
        if alert.kind is AlertKind.VERDICT:
            self._verdict_keys.add(key)
        if alert.kind is AlertKind.VERDICT or alert.topic == COULD_BE_FASTER:
            next_step = {"why": "Why?"} if view.needs_why else {"self-test": "Run the self-test"}
            is_offered = view.needs_why or not view.host.is_scheduled
            actions = {**next_step, **actions} if is_offered else actions
        self._session.note_unread()
        self._show(key, *notification_text(alert), actions)

    def _withdraw_if_recovered(self, view: JobView) -> None:
        if view.assessment.verdict is Verdict.WORKING and view.key in self._verdict_keys:
            self._verdict_keys.remove(view.key)
            self._notifications().withdraw(view.key)

    def _show_problem(self, problem: str) -> None:
        self._show("", "gpumon needs your attention", shortened(problem, _BODY_LENGTH), {})

    def _show(self, key: str, title: str, body: str, actions: dict[str, str]) -> None:
        through_tray = partial(self._through_tray, key, title, body)
        self._notifications().show(key, title, body, {"default": "Open", **actions}, through_tray)

    def _notifications(self) -> "LinuxNotifications | WindowsNotifications":
        if self._desktop is None:
            if sys.platform == "linux":  # The import is late, as an alert may never come.
                from gpumon.ui.linux_notifications import LinuxNotifications

                self._desktop = LinuxNotifications(self)
            else:
                self._desktop = WindowsNotifications(self)
            self._desktop.chosen.connect(self._act)
        return self._desktop

    def _through_tray(self, key: str, title: str, body: str) -> None:
        self._balloon_key = key
        if not self._tray.show_message(title, body):
            self.unheard.emit(key)

    def _act(self, key: str, action: str) -> None:
        self._session.note_read()
        if action == "snooze":
            self._session.snooze(3600)
        elif action == "self-test":
            self.self_test_wanted.emit(key)
        elif action == "why":
            self.why_wanted.emit(key)
        elif action == "mute" and key in self._scripts:
            self._session.mute(self._scripts[key])
        else:
            self.open_wanted.emit(key)


def notification_text(alert: AlertRaised) -> tuple[str, str]:
    """Return a notification's title and body. A long job name is shortened, never the problem."""
    view, statement = alert.job, alert.statement
    prefix = "" if view.host.is_local else f"{shortened(view.host.machine.label, 16)}: "
    name, headline = view.job.name, statement.headline
    room = _TITLE_LENGTH - len(prefix) - (len(headline) - len(name))
    title = prefix + headline.replace(name, shortened(name, room), 1)
    # Long advice is left to the page that a click opens. A verdict's is always long.
    is_long = alert.kind is AlertKind.VERDICT or len(statement.details) > _BODY_LENGTH
    body = statement.reason if is_long else statement.details
    if alert.topic == COULD_BE_FASTER:  # This headline has no room for the job's name.
        title, body = shortened(title, _TITLE_LENGTH), f"{shortened(name)}: {statement.reason}"
    return title, shortened(body, _BODY_LENGTH)
