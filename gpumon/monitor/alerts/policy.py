"""The policy picks the alerts among the events, so each is raised once and only if wanted."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator

from gpumon.model.results.endings import Ending, Outcome
from gpumon.model.results.verdicts import ALERTS, Statement
from gpumon.model.settings import Settings
from gpumon.monitor.alerts.sweeps import Sweeps
from gpumon.monitor.state.views import (
    AlertKind,
    AlertRaised,
    Event,
    JobEnded,
    JobStarted,
    JobView,
    Sampled,
)

_LASTING_RECOVERY_S = 240
"""A verdict alerts again only after this long in good health, twice the wait for `underfed`."""
_CONDITION_STAYS_AWAY_S = 3600
"""A condition alerts again only after this long away, as a laptop throttles every few minutes."""
_ALWAYS_TOLD = ("gpu-watchdog-timeout",)
"""A GPU reset ends every job on the card, and could not be reported after a snooze."""


class AlertPolicy:
    """An alert that is unwanted now, say in a snooze, is raised later if it is still true."""

    def __init__(self) -> None:
        self._told: dict[str, set[str]] = defaultdict(set)
        """This holds the verdicts and conditions that have alerted, for each job or card."""
        self._recovered_s: dict[str, dict[str, float]] = defaultdict(dict)
        self._sweeps = Sweeps()

    def alerts_for(self, event: Event, settings: Settings) -> list[AlertRaised]:
        if isinstance(event, JobEnded) and not event.ending.is_of_a_cell:
            self._told.pop(event.job.key, None)
            self._recovered_s.pop(event.job.key, None)
        elif isinstance(event, Sampled):
            self._note_recoveries(event)
        return self._wanted(self._candidates(event), settings)

    def held_back(self, settings: Settings) -> list[AlertRaised]:
        return self._wanted(self._sweeps.take_all(), settings)

    def _candidates(self, event: Event) -> Iterator[AlertRaised]:
        if isinstance(event, JobStarted):
            yield AlertRaised(event.time, event.job, AlertKind.START, event.statement)
        elif isinstance(event, JobEnded) and event.job.job.is_on_a_further_node:
            if event.ending.outcome is Outcome.CRASHED:  # The first node tells of any other end.
                yield AlertRaised(event.time, event.job, AlertKind.ENDING, event.ending)
        elif isinstance(event, JobEnded) and event.job.host.is_real:
            yield from self._sweeps.take_ending(event)
        elif isinstance(event, Sampled):
            if event.host.is_real:
                yield from self._sweeps.take_sample(event)
            for job in event.jobs:
                yield from _of_a_job(job, event)

    def _wanted(self, candidates: Iterable[AlertRaised], settings: Settings) -> list[AlertRaised]:
        return [each for each in candidates if _is_wanted(each, settings) and self._is_first(each)]

    def _is_first(self, alert: AlertRaised) -> bool:
        if alert.kind in (AlertKind.ENDING, AlertKind.START):
            return True  # A job starts and ends only once.
        key = alert.card.identity if alert.card else alert.job.key
        told = self._told[alert.job.host if ALERTS[alert.topic].is_machine_wide else key]
        is_first = alert.topic not in told
        told.add(alert.topic)
        return is_first

    def _note_recoveries(self, event: Sampled) -> None:
        """Count the time since each alert's cause went away, after which it may alert again."""
        seconds = event.sample.interval
        for job in event.jobs:
            self._count(job.key, job.is_healthy, job.conditions, seconds)
        if event.host in self._told:
            conditions = tuple(each for job in event.jobs for each in job.conditions)
            self._count(event.host, False, conditions, seconds if event.jobs else math.inf)
        for card in event.cards:
            self._count(card.identity, False, card.conditions, seconds)

    def _count(
        self, key: str, is_healthy: bool, conditions: tuple[Statement, ...], seconds: float
    ) -> None:
        for topic in list(self._told.get(key, ())):
            if ALERTS[topic].is_a_verdict:
                is_well, needed_s = is_healthy, _LASTING_RECOVERY_S
            else:
                is_well = all(condition.id != topic for condition in conditions)
                needed_s = _CONDITION_STAYS_AWAY_S
            recovered_s = self._recovered_s[key].pop(topic, 0.0) + seconds
            if is_well and recovered_s >= needed_s:
                self._told[key].remove(topic)
            elif is_well:
                self._recovered_s[key][topic] = recovered_s


def _ending_alerts(ending: Ending, settings: Settings) -> bool:
    if not ending.was_training or ending.outcome is Outcome.STOPPED:
        return False
    is_long = ending.lasted_s >= settings.long_job_minutes * 60
    may_have_failed = ending.outcome.is_failure or ending.error is not None
    return may_have_failed or (settings.notify_when_ended and is_long)


def _of_a_job(job: JobView, event: Sampled) -> Iterator[AlertRaised]:
    """Yield a job's possible alerts. A card alerts only through its jobs, so never in a game."""
    time = event.sample.time
    if job.assessment.verdict.alerts and not job.awaits_its_cause:
        yield AlertRaised(time, job, AlertKind.VERDICT, job.assessment)
    for condition in filter(_is_worth_an_alert, job.conditions):
        yield AlertRaised(time, job, AlertKind.CONDITION, condition)
    for card in event.cards:
        if card.conditions and job.is_at_work_on(card.uuid):
            for condition in filter(_is_worth_an_alert, card.conditions):
                yield AlertRaised(time, job, AlertKind.CONDITION, condition, card)


def _is_worth_an_alert(condition: Statement) -> bool:
    topic = ALERTS.get(condition.id)
    return topic is not None and condition.is_worth_an_alert and condition.lasted_s >= topic.after_s


def _is_wanted(alert: AlertRaised, settings: Settings) -> bool:
    if alert.topic in _ALWAYS_TOLD:
        return True
    if isinstance(alert.statement, Ending) and not _ending_alerts(alert.statement, settings):
        return False
    is_muted = alert.job.job.script in settings.muted_scripts
    is_snoozed = alert.time < settings.snoozed_until
    return not (is_muted or is_snoozed or alert.topic in settings.silenced_verdicts)
