"""This module serves the monitor's state to Prometheus. A missing reading has no series."""

import re
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from prometheus_client import CollectorRegistry, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, InfoMetricFamily, Metric

from gpumon import __version__
from gpumon.hosts.kinds import host_named
from gpumon.model.errors import UserError
from gpumon.model.readings.gpus import Driver, DriverState, Gpu, Throttle
from gpumon.model.results import series as table
from gpumon.model.results.endings import Outcome
from gpumon.model.results.verdicts import Verdict
from gpumon.monitor.monitor import Monitor
from gpumon.monitor.state.views import AlertKind, AlertRaised, Event, JobEnded, JobView

_STARTED = table.Metric("start_time_seconds", "When it started, by its machine's clock.")
_ENDED = table.Metric("time_seconds", "When it ended.")
_SECONDS_LEFT = table.Metric("full_in_seconds", "The forecast until the resource is full.")
_ENDINGS_KEPT = 20
"""This many endings are served, as each one is a series of its own (heuristic)."""
_STALE_AFTER_S = 10
"""Readings older than this are left out, as something must block the monitor (heuristic)."""
# Prometheus reserves the label `job`.
_GPU_LABELS, _JOB_LABELS = ("host", "gpu", "uuid", "model"), ("host", "pid", "name")


class _State(NamedTuple):
    drivers: dict[str, Driver]
    gpus: list[tuple[str, Gpu]]
    jobs: list[JobView]
    alerts: Counter[tuple[str, Verdict]]
    endings: Counter[tuple[str, Outcome]]
    ended: list[JobEnded]


class PrometheusSink:
    def __init__(
        self, monitor: Monitor, address: str, clock: Callable[[], float] = time.monotonic
    ) -> None:
        found = re.fullmatch(r"(?:\[([^\]]+)\]:|([^:]*):)?(\d{1,5})", address, re.ASCII)
        if found is None or not 0 < int(found[3]) < 65536:
            raise UserError(f"--prometheus takes PORT or HOST:PORT, and not “{address}”.")
        self._monitor, self._clock, self._updated_at = monitor, clock, clock()
        self._state = _State({}, [], [], Counter(), Counter(), [])
        registry = CollectorRegistry()
        registry.register(self)
        host = found[1] or found[2] or "127.0.0.1"
        try:
            self._server, _ = start_http_server(int(found[3]), host, registry)
        except (OSError, UnicodeError) as error:
            why = getattr(error, "strerror", None) or error
            raise UserError(f"Metrics cannot be served on {host}:{found[3]}: {why}.") from error

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()

    def send(self, events: Sequence[Event]) -> None:
        """Replace the state as a whole, as scrapes read it from other threads."""
        monitor = self._monitor
        alerts = (event for event in events if isinstance(event, AlertRaised))
        raised = (alert.job for alert in alerts if alert.kind is AlertKind.VERDICT)
        ended = [event for event in events if isinstance(event, JobEnded)]
        self._state = _State(
            {name: state.driver for name, state in monitor.hosts.items() if state.driver},
            [(card.host, card.gpu) for card in monitor.cards if card.gpu],
            list({(v.host, v.job.pid): v for v in monitor.jobs if v.job.is_a_process}.values()),
            self._state.alerts
            + Counter((view.host.machine, view.assessment.verdict) for view in raised),
            self._state.endings
            + Counter((each.job.host.machine, each.ending.outcome) for each in ended),
            [*self._state.ended, *ended][-_ENDINGS_KEPT:],
        )
        self._updated_at = self._clock()

    def collect(self) -> Iterator[Metric]:
        drivers, cards, views, alerts, endings, ended = self._state
        hosts = list(dict.fromkeys(host_named(name).machine for name in drivers))
        if self._clock() - self._updated_at > _STALE_AFTER_S:
            drivers, cards, views = {}, [], []
        gpus = [((host, str(gpu.index), gpu.uuid, gpu.name), gpu) for host, gpu in cards]
        jobs = [((view.host, str(view.job.pid), view.job.name[:200]), view) for view in views]
        yield InfoMetricFamily("gpumon_build", "gpumon's version.", {"version": __version__})
        for series in table.SERIES:
            if series.card_metric:
                values = [(key, series.of_card(gpu)) for key, gpu in gpus]
                yield _gauge("gpu", series.card_metric, _GPU_LABELS, values)
            if series.job_metric:
                job_values = [
                    (key, series.of_a_job(view.reading, view.use, view.progress))
                    for key, view in jobs
                ]
                yield _gauge("job", series.job_metric, _JOB_LABELS, job_values)
        yield _gauge("job", _STARTED, _JOB_LABELS, [(key, view.job.started) for key, view in jobs])
        states = [((host,), DriverState, [driver.state]) for host, driver in drivers.items()]
        yield _flags("driver_state", ("host", "state"), states)
        throttles = [
            (key, Throttle, gpu.throttles) for key, gpu in gpus if gpu.throttles is not None
        ]
        yield _flags("gpu_throttled", (*_GPU_LABELS, "reason"), throttles)
        verdicts = [(key, Verdict, [view.assessment.verdict]) for key, view in jobs]
        yield _flags("job_verdict", (*_JOB_LABELS, "verdict"), verdicts)
        raised = CounterMetricFamily("gpumon_alerts", "Alerts raised.", labels=("host", "verdict"))
        for host in hosts:
            for verdict in (verdict for verdict in Verdict if verdict.alerts):
                raised.add_metric((host, verdict.value), alerts[host, verdict])
        yield raised
        yield from _endings(hosts, endings, ended)
        left = [((*key, c.id), c.seconds_left) for key, view in jobs for c in view.conditions]
        yield _gauge("job", _SECONDS_LEFT, (*_JOB_LABELS, "condition"), left)


def _endings(
    hosts: Iterable[str], counts: Counter[tuple[str, Outcome]], ended: list[JobEnded]
) -> Iterator[Metric]:
    total = CounterMetricFamily("gpumon_jobs_ended", "Endings.", labels=("host", "outcome"))
    for host in hosts:
        for outcome in Outcome:
            total.add_metric((host, outcome.value), counts[host, outcome])
    yield total
    times = {}
    for each in ended:
        view, ending = each.job, each.ending
        # The labels differ from a job's, as all series with those must end with the job.
        how = (ending.outcome.value, ending.cause or "", str(ending.was_training).lower())
        times[view.host.machine, view.job.name[:200], *how] = ending.time
    labels = ("host", "script", "outcome", "cause", "was_training")
    yield _gauge("ending", _ENDED, labels, times.items())


def _gauge(
    kind: str,
    metric: table.Metric,
    labels: Sequence[str],
    values: Iterable[tuple[Sequence[str], float | None]],
) -> Metric:
    family = GaugeMetricFamily(f"gpumon_{kind}_{metric.name}", metric.meaning, labels=labels)
    for label_values, value in values:
        if value is not None:
            family.add_metric(label_values, value * metric.factor)
    return family


def _flags(
    name: str,
    labels: Sequence[str],
    rows: Iterable[tuple[Sequence[str], Iterable[DriverState | Throttle | Verdict], Sequence[str]]],
) -> Metric:
    meaning = f"1 for each {labels[-1]} that holds, and 0 for the others."
    family = GaugeMetricFamily(f"gpumon_{name}", meaning, labels=labels)
    for values, members, active in rows:
        for each in members:
            family.add_metric((*values, each.value), float(each in active))
    return family
