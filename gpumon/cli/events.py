"""This module formats events as JSON objects for scripts, and as lines for people."""

import json
import time
from typing import Any

from gpumon.cli import findings
from gpumon.cli.findings import attributes
from gpumon.hosts.kinds import LOCAL, host_named
from gpumon.model.hosts import Host
from gpumon.model.results.endings import Ending
from gpumon.model.results.metrics import FitResult, Metric, Result
from gpumon.model.results.progress import RunProgress
from gpumon.model.results.runs import StoredEnding
from gpumon.model.results.verdicts import OUTAGE, Assessment
from gpumon.monitor.state.views import (
    AlertKind,
    AlertRaised,
    ConditionChanged,
    DriverChanged,
    Event,
    Explained,
    JobEnded,
    JobView,
    PastRunEnded,
    Replayed,
    Sampled,
    VerdictChanged,
)

_GPU_FIELDS = (
    *("index", "uuid", "name", "pci", "load_percent", "memory_used_mib", "memory_total_mib"),
    *("temperature_c", "power_w", "power_limit_w"),
    *("clock_mhz", "max_clock_mhz", "memory_clock_mhz", "throttles"),
)
_MACHINE_FIELDS = ("cpu_count", "cpu_percent", "ram_used_mib", "ram_total_mib")


def as_json(event: Event) -> str | None:
    """Return the event as one line of JSON, or None if another event already reports it."""
    fields = _fields(event)
    return json.dumps(_rounded(fields)) if fields else None


def as_text(event: Event) -> str | None:
    """Return the event as one line, or None if people do not need it, as with a sample."""
    match event:
        case VerdictChanged(moment, view):
            return _line(
                moment, view.assessment.verdict.value, _place_of(view), _in_words(view.assessment)
            )
        case ConditionChanged(_, JobView() as view) if (
            view.ended_at or view.assessment.id == OUTAGE
        ):
            return None  # It has cleared only because the readings have stopped.
        case ConditionChanged(moment, subject, condition, is_raised):
            text = condition.in_full if is_raised else f"No longer true: {condition.headline}."
            return _line(moment, "condition", subject.host, text)
        case AlertRaised(moment, view, AlertKind.START, notice):
            return _line(moment, "notice", view.host, notice.in_full)
        case AlertRaised(moment, view, AlertKind.ENDING, notice):
            # A sweep's summary and a failed trial have no `ended` line of their own.
            details = notice.details if getattr(notice, "part", "") else notice.advice
            return _line(moment, "notice", view.host, f"{notice.headline}. {details}".strip())
        case AlertRaised(moment, view, _, statement):
            return _line(moment, "ALERT", view.host, f"{statement.headline}. {statement.advice}")
        case Explained(moment, view, causes):
            main = causes[0]
            where = f": {main.location.in_words}" if main.location else ""
            return _line(moment, "finding", view.host, f"{view.job.name}: {main.title}{where}.")
        case JobEnded(moment, view, ending):
            return _line(moment, "ended", _place_of(view), _in_words(ending))
        case PastRunEnded(job, ending):
            return _line(ending.time, "ended", host_named(job.host), _in_words(ending))
        case Replayed(moment, summary):
            return _line(moment, "summary", LOCAL, summary.in_words)
        case DriverChanged(moment, host, driver):
            return _line(moment, "driver", host, f"{driver.state.value}: {driver.reason}")
    return None


def _place_of(view: JobView) -> Host:
    """Return the host, with the id of a job that only Slurm knows."""
    place = view.reading.scheduler
    return Host(f"{view.host}/{place.job_id}") if place and view.host.is_a_login_node else view.host


def _in_words(statement: Assessment | Ending) -> str:
    return f"{statement.headline}. {statement.reason}"


def _line(moment: float, kind: str, host: Host, text: str) -> str:
    text = text if host.is_local else f"[{host}] {text}"
    return f"{time.strftime('%H:%M:%S', time.localtime(max(moment, 0)))}  {kind:<9}  {text}"


def _fields(event: Event) -> dict[str, Any] | None:
    match event:
        case VerdictChanged() | AlertRaised(kind=AlertKind.VERDICT):
            assessment = event.job.assessment
            kind = "alert" if isinstance(event, AlertRaised) else "verdict"
            return {
                **_job_event(kind, event.time, event.job),
                **attributes(assessment, "verdict", "reason", "headline"),
                "advice": assessment.advice or None,
                "rule": assessment.id,
                "cause": assessment.cause,
            }
        case Explained(moment, view, causes):
            found = [findings.as_json(cause) for cause in causes]
            return {**_job_event("findings", moment, view), "findings": found}
        case JobEnded(moment, view, ending):
            header, place = _job_event("ended", moment, view), view.reading.scheduler
            metrics = metrics_of(None if view.is_between_runs else view.results.result)
            return {
                **header,
                **ending_fields(ending),
                "cell": ending.is_of_a_cell,
                "metrics": metrics,
                "scheduler": {"job_id": place.job_id} if place else None,
            }
        case PastRunEnded(job, ending, result):
            key = f"{job.host}:{job.pid}-{job.started:.2f}"
            header = _event("ended", ending.time, job.host, job_id=key, pid=job.pid, job=job.name)
            return {
                **header,
                **ending_fields(ending),
                "cell": False,
                "metrics": metrics_of(result),
                "scheduler": None,
            }
        case Replayed(moment, summary):
            return _event("summary", moment, LOCAL, **vars(summary), text=summary.in_words)
        case AlertRaised(moment, view, AlertKind.ENDING | AlertKind.START, notice):
            words = {"id": notice.id, "headline": notice.headline, "text": notice.details}
            return {**_job_event("notice", moment, view), **words}
        case ConditionChanged():
            return _condition(event)
        case DriverChanged(moment, host, driver):
            fields = attributes(driver, "state", "reason", "version")
            return _event("driver", moment, host, **fields)
        case Sampled(host, sample, jobs, _):
            return {
                **_event("sample", sample.time, host),
                "machine": attributes(sample.machine, *_MACHINE_FIELDS),
                "gpus": [attributes(gpu, *_GPU_FIELDS) for gpu in sample.gpus],
                "jobs": [_job(view, sample.time) for view in jobs],
            }
    return None


def _event(kind: str, moment: float, host: str, **fields: Any) -> dict[str, Any]:
    return {"event": kind, "time": moment, "host": host_named(host).machine, **fields}


def _job_event(kind: str, moment: float, view: JobView) -> dict[str, Any]:
    return _event(kind, moment, view.host, **_identity(view))


def ending_fields(ending: Ending | StoredEnding | None) -> dict[str, Any]:
    names = ("outcome", "exit_code", "signal", "cause", "error", "headline", "reason", "advice")
    values = {name: getattr(ending, name, None) for name in names}
    location = findings.location_as_json(ending.location) if ending and ending.location else None
    return {**values, "advice": values["advice"] or None, "location": location}


def metrics_of(result: Result | None) -> dict[str, Any]:
    return fit_metrics(result.fit) if result else {}


def fit_metrics(fit: FitResult) -> dict[str, Any]:
    def fields(metric: Metric) -> dict[str, Any]:
        places = {"best": metric.best_at, "last": metric.last_at}
        unit, other = ("step", "epoch") if fit.about.is_in_steps else ("epoch", "step")
        return {
            **attributes(metric, "last", "best"),
            **{f"{name}_{unit}": _whole(at) for name, at in places.items()},
            **{f"{name}_{other}": None for name in places},
            "final": fit.is_final(metric),
            "whole": metric.is_whole,
        }

    return {metric.name: fields(metric) for metric in fit.metrics}


def _whole(place: float | None) -> float | None:
    """Write a whole epoch as an integer. A trial's value has no place, which is stored as 0."""
    return (int(place) if place == int(place) else place) if place else None


def _condition(event: ConditionChanged) -> dict[str, Any]:
    subject, condition = event.subject, event.condition
    if isinstance(subject, JobView):
        about = _identity(subject)
    else:
        about = attributes(subject, "index", "uuid", "name")
    return {
        **_event("condition", event.time, subject.host, **about),
        "id": condition.id,
        "state": "raised" if event.is_raised else "cleared",
        "headline": condition.headline,
        "reason": condition.reason or None,
        "advice": condition.advice or None,
        "seconds_left": condition.seconds_left,
    }


def _identity(view: JobView) -> dict[str, Any]:
    pid = view.job.pid if view.job.is_a_process else None
    return {"job_id": view.key, "pid": pid, "job": view.job.name}


def _scheduler(view: JobView, now: float) -> dict[str, Any] | None:
    place = view.reading.scheduler
    if place is None:
        return None
    return {
        **attributes(place, "job_id", "state"),
        "seconds_to_limit": place.seconds_to_limit(now),
        "reason": place.reason or None,
        "expected_start": place.starts_at,
        "nodes": place.nodes or None,
    }


def _job(view: JobView, now: float) -> dict[str, Any]:
    use = view.use
    return {
        **_identity(view),
        "verdict": view.assessment.verdict,
        "frameworks": [
            attributes(each, "name", "version", "environment") for each in view.job.frameworks
        ],
        **attributes(view.reading, "pids", "cpu_cores", "ram_mib", "disk_read_mib_s"),
        "hold": use.hold,
        "gpus": [gpu.index for gpu in use.held],
        "gpu_percent": use.load_percent,
        "gpu_memory_mib": use.memory_mib,
        "progress": vars(view.progress or RunProgress()),
        "metrics": metrics_of(view.results.result),
        "scheduler": _scheduler(view, now),
    }


def _rounded(value: Any) -> Any:
    """Round every float to three decimals, except times, losses and metrics."""
    if isinstance(value, dict):
        return {
            key: item if key in ("time", "loss", "metrics") else _rounded(item)
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [_rounded(item) for item in value]
    return round(value, 3) if isinstance(value, float) else value
