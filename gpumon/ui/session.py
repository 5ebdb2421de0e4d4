"""The session polls the monitor on the GUI thread, and turns its changes into Qt signals."""

import math
import time
from dataclasses import replace
from functools import partial

from PySide6.QtCore import QObject, Qt, Signal

from gpumon.hosts.kinds import host_named
from gpumon.model.readings.exits import SAVES_WITHIN_S
from gpumon.model.results.plans import Plan
from gpumon.model.settings import Settings
from gpumon.monitor.history.news import NewsItem, merged, news_in, news_in_history
from gpumon.monitor.monitor import Monitor
from gpumon.monitor.settings.store import SettingsFile

_AWAY_AFTER_S = 120
"""A user who has not touched the window for this long counts as away (heuristic)."""


class Session(QObject):
    changed = Signal()
    changed_in_view = Signal()
    """The window's parts use this in place of `changed`, as it is silent while they are hidden."""
    settings_changed = Signal()
    problem_arose = Signal(str)
    test_notification_wanted = Signal()
    _woken = Signal()

    def __init__(self, settings_file: SettingsFile) -> None:
        super().__init__()
        self.monitor = Monitor(settings_file, wake=self._woken.emit)
        self.monitor.allow_slow_pace()
        self.unread = 0
        """This counts the alerts since the user last looked at the window."""
        self.news: list[NewsItem] = []
        """The news is what happened while the user was away. It stays until it is dismissed."""
        self.is_viewing = False
        self._last_active_at = -math.inf
        self._asked_to_stop: dict[str, float] = {}
        self.plans = self.monitor.night.plans
        self._woken.connect(self._poll, Qt.ConnectionType.QueuedConnection)
        self.changed.connect(self._tell_the_window)

    @property
    def settings(self) -> Settings:
        return self.monitor.settings

    @property
    def in_demo(self) -> bool:
        return self.monitor.is_in_demo

    @property
    def snooze_ends(self) -> str | None:
        """Return the local time at which the snooze ends, or None if alerts are not snoozed."""
        left = self.settings.snoozed_until - time.time()
        if left <= 0:
            return None
        ends = time.localtime(time.time() + min(left, 366 * 24 * 3600))
        return time.strftime("%H:%M" if left < 12 * 3600 else "%a %H:%M", ends)

    def set_viewing(self, is_viewing: bool) -> None:
        self.is_viewing = is_viewing
        self.monitor.set_viewing(is_viewing)
        self._tell_the_window()

    def change_settings(self, settings: Settings) -> None:
        if settings != self.settings:
            self.monitor.change_settings(settings)
            self.settings_changed.emit()
            self.changed.emit()

    def snooze(self, seconds: float) -> None:
        """Snooze alerts for this many seconds, or resume them if it is 0."""
        until = time.time() + seconds if seconds else 0.0
        self.change_settings(replace(self.settings, snoozed_until=until))

    def mute(self, script: str, muted: bool = True) -> None:
        self.change_settings(self.settings.muting(script, muted))

    def set_demo(self, playing: bool) -> None:
        if playing:
            self.monitor.start_demo()
        else:
            self.monitor.end_demo()
            self.news = [item for item in self.news if host_named(item.job.host).is_real]
        self.changed.emit()

    def change_plan(self, plan: Plan) -> None:
        self.plans.change(plan)
        self.changed.emit()

    def cancel_countdown(self) -> None:
        self.monitor.night.countdown = None
        self.changed.emit()

    def note_asked_to_stop(self, key: str) -> None:
        self._asked_to_stop[key] = time.monotonic()
        self.changed.emit()

    def was_asked_to_stop(self, key: str) -> bool:
        return time.monotonic() - self._asked_to_stop.get(key, -math.inf) < SAVES_WITHIN_S

    def note_unread(self) -> None:
        self.unread += 1

    def look_for_earlier_news(self) -> None:
        finding = partial(news_in_history, self.settings.seen_until)
        self.monitor.in_background(finding, self._add_news, lambda _: None)

    def dismiss_news(self, item: NewsItem | None = None) -> None:
        """Dismiss one item of news, or all of them if none is given."""
        self.news = [each for each in self.news if item not in (None, each)]
        if not self.news:
            self._note_all_seen()
        self.changed.emit()

    def note_read(self) -> None:
        self._last_active_at = time.monotonic()
        if self.unread:
            self.unread = 0
            self.changed.emit()

    def dismiss_problem(self) -> None:
        self.monitor.problem = None
        self.changed.emit()

    def _tell_the_window(self) -> None:
        if self.is_viewing:
            self.changed_in_view.emit()

    def _add_news(self, items: list[NewsItem]) -> None:
        self.news = merged(items, self.news)
        self.changed.emit()

    def _note_all_seen(self) -> None:
        self.monitor.change_settings(replace(self.settings, seen_until=time.time()))

    def _poll(self) -> None:
        monitor = self.monitor
        problem, host_count, settings = monitor.problem, len(monitor.links), monitor.settings
        events = monitor.poll(may_pause=True)
        if monitor.settings != settings:  # The settings file was edited.
            self.settings_changed.emit()
        items = news_in(events)
        if items:
            is_present = self.is_viewing and time.monotonic() - self._last_active_at < _AWAY_AFTER_S
            if is_present and not self.news and host_named(items[0].job.host).is_real:
                self._note_all_seen()
            else:
                self._add_news(items)
        has_new_problem = monitor.problem not in (None, problem)
        if has_new_problem:
            self.problem_arose.emit(monitor.problem)
        if events or has_new_problem or host_count != len(monitor.links):
            self.changed.emit()
