"""This sink turns alerts into messages for a phone, a chat or a mailbox."""

import math
import re
import time
from collections.abc import Callable, Sequence

from gpumon.model.results.endings import Ending, Outcome
from gpumon.model.results.verdicts import ALERTS
from gpumon.model.services import Message
from gpumon.model.settings import Settings
from gpumon.monitor.alerts.outbox import Outbox
from gpumon.monitor.state.views import AlertKind, AlertRaised, Event, Sampled

_LONGEST_TITLE_CHARS, _LONGEST_BODY_CHARS = 200, 1200
_SAME_ALERT_WITHIN_S, _SAME_CELL_WITHIN_S = 3600, 30
"""Repeats are dropped for this long. A restart reports a fault again, but not a cell's end."""
# Chats interpret mentions, links and markup even in plain text, so look-alikes take their place.
_INERT = str.maketrans({"@": "\uff20", "<": "\u2039", ">": "\u203a", "`": "'", "*": "\u2217"})


class MessageSink:
    def __init__(self, settings: Callable[[], Settings], outbox: Outbox) -> None:
        self._settings, self._outbox = settings, outbox
        self._users: dict[str, str] = {}

    def send(self, events: Sequence[Event]) -> None:
        settings = self._settings()
        for event in events if settings.notify_urls else ():
            if isinstance(event, Sampled):
                if event.sample.machine.user:
                    self._users[event.host] = event.sample.machine.user
            elif isinstance(event, AlertRaised) and _is_wanted(event, settings):
                self._outbox.add(message_for(event, self._users.get(event.job.host, "")))
        self._outbox.start_sending()

    def close(self) -> None:
        """Do nothing, as the monitor closes the outbox."""


def message_for(alert: AlertRaised, user: str) -> Message:
    from gpumon.monitor.sharing.drafts import ending_to_share, names_on_this_computer
    from gpumon.reports.redaction import redacted

    view, statement = alert.job, alert.statement
    if isinstance(statement, Ending):
        statement = ending_to_share(statement)
    private = [*names_on_this_computer(), *view.host.private_words, user]

    def plain(text: str, most: int) -> str:
        text = re.sub(r"[\x00-\x1f\x7f\ud800-\udfff]+", " ", redacted(text, private))
        return re.sub(r"\](?=\()", "] ", text).translate(_INERT)[:most]

    name, headline = view.job.name, statement.headline
    title = headline if name in headline else f"{name}: {headline}"
    # The time is stated, as a message can arrive late after a network outage.
    when = time.strftime("%a %H:%M", time.localtime(max(alert.time, 0)))
    where = "" if view.host.is_on_this_computer else ", on another machine"
    body = f"{statement.details} ({when}{where})"
    title, body = plain(title, _LONGEST_TITLE_CHARS), plain(body, _LONGEST_BODY_CHARS)
    return Message(title, body, _kind(alert), *_subject(alert))


def _subject(alert: AlertRaised) -> tuple[str, float, float]:
    """Return the fields by which another gpumon recognises a `Message` as the same one."""
    view, statement = alert.job, alert.statement
    job = f"{view.host.machine} {view.job.pid}"
    if isinstance(statement, Ending) and statement.is_of_a_cell:
        return f"{job} cell {max(view.identity.part, 0)}", view.job.started, _SAME_CELL_WITHIN_S
    if isinstance(statement, Ending):
        return f"{job} {statement.part or 'ending'}", view.job.started, math.inf
    if alert.card or ALERTS[alert.topic].is_machine_wide:
        where = alert.card.identity if alert.card else view.host
        return f"{where} {alert.topic}", 0.0, _SAME_ALERT_WITHIN_S
    return f"{job} {alert.topic}", view.job.started, _SAME_ALERT_WITHIN_S


def _kind(alert: AlertRaised) -> str:
    if not isinstance(alert.statement, Ending):
        return "info" if alert.kind is AlertKind.START else "warning"
    outcome = alert.statement.outcome
    if outcome.is_failure:
        return "failure"
    return "success" if outcome is Outcome.FINISHED else "info"


def _is_wanted(alert: AlertRaised, settings: Settings) -> bool:
    if alert.kind is AlertKind.START:
        return settings.send_alerts
    wanted = {"warning": settings.send_alerts, "failure": settings.send_failures}
    return alert.job.host.is_real and wanted.get(_kind(alert), settings.send_finishes)
