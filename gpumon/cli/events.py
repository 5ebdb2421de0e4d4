"""Events as JSON objects for scripts, and as lines for people."""

import json
import time
from typing import Any

from gpumon.cli import findings
from gpumon.hosts.kinds import LOCAL, host_named
from gpumon.model.readings.gpus import Gpu
from gpumon.model.readings.progress import RunProgress
from gpumon.model.results.endings import Ending
from gpumon.model.results.runs import StoredEnding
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
    "index",
    "uuid",
    "name",
    "pci",
    "load_percent",
    "memory_used_mib",
    "memory_total_mib",
    "temperature_c",
    "power_w",
    "power_limit_w",
    "clock_mhz",
    "max_clock_mhz",
    "memory_clock_mhz",
    "throttles",
)


def as_json(event: Event) -> str | None:
    """None for an event that another one speaks for."""
    fields = _fields(event)
    return json.dumps(_rounded(fields)) if fields else None


def as_text(event: Event) -> str | None:
    """None for a sample, of which people need no running account."""
    match event:
        case VerdictChanged(moment, view):
            found = view.assessment
            return _line(
                moment, found.verdict.value, view.host, f"{found.headline}. {found.reason}"
            )
        case ConditionChanged(_, JobView(ended_at=float())):
            return None  # Its ending follows at once.
        case ConditionChanged(moment, subject, condition, is_raised):
            text = condition.in_full if is_raised else f"No longer true: {condition.headline}."
            return _line(moment, "condition", subject.host, text)
        case AlertRaised(moment, view, AlertKind.ENDING, notice):
            return _line(moment, "notice", view.host, f"{notice.headline}. {notice.advice}".strip())
        case AlertRaised(moment, view, _, statement):
            return _line(moment, "ALERT", view.host, f"{statement.headline}. {statement.advice}")
        case Explained(moment, view, causes):
            main = causes[0]
            where = f": {main.location.in_words}" if main.location else ""
            return _line(moment, "finding", view.host, f"{view.job.name}: {main.title}{where}.")
        case JobEnded(moment, view, ending):
            return _line(moment, "ended", view.host, f"{ending.headline}. {ending.reason}")
        case PastRunEnded(job, ending):
            return _line(ending.time, "ended", job.host, f"{ending.headline}. {ending.reason}")
        case Replayed(moment, summary):
            return _line(moment, "summary", LOCAL, summary.in_words)
        case DriverChanged(moment, host, driver):
            return _line(moment, "driver", host, f"{driver.state.value}: {driver.reason}")
    return None


def _line(moment: float, kind: str, host: str, text: str) -> str:
    text = text if host_named(host).is_local else f"[{host}] {text}"
    return f"{time.strftime('%H:%M:%S', time.localtime(max(moment, 0)))}  {kind:<9}  {text}"


def _fields(event: Event) -> dict[str, Any] | None:
    match event:
        case VerdictChanged() | AlertRaised(kind=AlertKind.VERDICT):
            found = event.job.assessment
            return {
                "event": "alert" if isinstance(event, AlertRaised) else "verdict",
                "time": event.time,
                "host": event.job.host,
                **_identity(event.job),
                "verdict": found.verdict,
                "reason": found.reason,
                "headline": found.headline,
                "advice": found.advice or None,
                "rule": found.id,
                "cause": found.cause,
            }
        case Explained(moment, view, causes):
            about = {"time": moment, "host": view.host, **_identity(view)}
            return {"event": "findings", **about, "findings": list(map(findings.as_json, causes))}
        case JobEnded(moment, view, ending):
            about = {"time": moment, "host": view.host, **_identity(view)}
            return {"event": "ended", **about, **ending_fields(ending), "cell": ending.is_of_a_cell}
        case PastRunEnded(job, ending):
            key = f"{job.host}:{job.pid}-{job.started:.2f}"
            about = {"time": ending.time, "host": job.host, "job_id": key, "pid": job.pid}
            return {
                "event": "ended",
                **about,
                "job": job.name,
                **ending_fields(ending),
                "cell": False,
            }
        case Replayed(moment, summary):
            about = {"event": "summary", "time": moment, "host": LOCAL}
            return {**about, **vars(summary), "text": summary.in_words}
        case AlertRaised(moment, view, AlertKind.ENDING, notice):
            about = {"time": moment, "host": view.host, **_identity(view)}
            words = {"id": notice.id, "headline": notice.headline, "text": notice.details}
            return {"event": "notice", **about, **words}
        case ConditionChanged():
            return _condition(event)
        case DriverChanged(moment, host, driver):
            return {
                "event": "driver",
                "time": moment,
                "host": host,
                "state": driver.state,
                "reason": driver.reason,
                "version": driver.version,
            }
        case Sampled(host, sample, jobs, _):
            read = ("cpu_count", "cpu_percent", "ram_used_mib", "ram_total_mib")
            machine = {name: getattr(sample.machine, name) for name in read}
            return {
                "event": "sample",
                "time": sample.time,
                "host": host,
                "machine": machine,
                "gpus": [_gpu(gpu) for gpu in sample.gpus],
                "jobs": [_job(view) for view in jobs],
            }
    return None


def ending_fields(ending: Ending | StoredEnding | None) -> dict[str, Any]:
    names = ("outcome", "exit_code", "signal", "cause", "error", "headline", "reason", "advice")
    values = {name: getattr(ending, name, None) for name in names}
    location = ending and ending.location and findings.location_as_json(ending.location)
    return {**values, "advice": values["advice"] or None, "location": location}


def _condition(event: ConditionChanged) -> dict[str, Any]:
    subject, condition = event.subject, event.condition
    if isinstance(subject, JobView):
        about = _identity(subject)
    else:
        about = {"index": subject.index, "uuid": subject.uuid, "name": subject.name}
    return {
        "event": "condition",
        "time": event.time,
        "host": subject.host,
        **about,
        "id": condition.id,
        "state": "raised" if event.is_raised else "cleared",
        "headline": condition.headline,
        "reason": condition.reason or None,
        "advice": condition.advice or None,
        "seconds_left": condition.seconds_left,
    }


def _identity(view: JobView) -> dict[str, Any]:
    return {"job_id": view.key, "pid": view.job.pid, "job": view.job.name}


def _gpu(gpu: Gpu) -> dict[str, Any]:
    return {name: getattr(gpu, name) for name in _GPU_FIELDS}


def _job(view: JobView) -> dict[str, Any]:
    reading, use = view.reading, view.use
    return {
        **_identity(view),
        "verdict": view.assessment.verdict,
        "frameworks": [
            {"name": found.name, "version": found.version, "environment": found.environment}
            for found in view.job.frameworks
        ],
        "pids": reading.pids,
        "cpu_cores": reading.cpu_cores,
        "ram_mib": reading.ram_mib,
        "disk_read_mib_s": reading.disk_read_mib_s,
        "hold": use.hold,
        "gpus": [gpu.index for gpu in use.held],
        "gpu_percent": use.load_percent,
        "gpu_memory_mib": use.memory_mib,
        "progress": vars(view.progress or RunProgress()),
    }


def _rounded(value: Any) -> Any:
    if isinstance(value, dict):
        return {
            key: item if key in ("time", "loss") else _rounded(item) for key, item in value.items()
        }
    if isinstance(value, list):
        return [_rounded(item) for item in value]
    return round(value, 3) if isinstance(value, float) else value
