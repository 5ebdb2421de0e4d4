"""`gpumon why` profiles a running job."""

import contextlib
import json
import signal
from collections.abc import Iterator
from typing import Annotated, Any

import typer

from gpumon.cli import findings
from gpumon.cli.clusters import find_on_cluster
from gpumon.cli.options import HostOption, JobArgument, JsonFlag, VersionFlag, pid_in
from gpumon.cli.terminal import show, warn
from gpumon.hosts.kinds import LOCAL
from gpumon.model.errors import UserError
from gpumon.model.results.why import WhyReport
from gpumon.monitor.monitor import Monitor
from gpumon.monitor.settings.store import SettingsFile


def why(
    job: JobArgument,
    as_json: JsonFlag = False,
    elevate: Annotated[
        bool, typer.Option("--elevate", help="Read the job as administrator if access is refused.")
    ] = False,
    host: HostOption = LOCAL,
    _version: VersionFlag = False,
) -> None:
    """Say where a running job's time goes, and which of its lines is to blame."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.closing(Monitor(SettingsFile())) as monitor:
        warn(monitor.problem)
        monitor.set_viewing(True)
        if host.is_scheduled:
            view = find_on_cluster(monitor, host, job, lambda: monitor.poll(wait_s=0.2), True)
            assert view
            host, pid = view.host, view.job.pid
        else:
            pid = pid_in(job)
        request = monitor.ask_why(host, pid, None, lambda _: None)
        while request.running:
            monitor.poll(wait_s=0.2)
            if elevate and request.report and request.report.refusal:
                elevate = False
                request.elevate()
    if request.failure or request.report is None:
        raise UserError(request.failure)
    report = request.report
    show([json.dumps(_fields(report))] if as_json else _lines(report))
    raise typer.Exit(findings.exit_code(report.findings))


def _fields(report: WhyReport) -> dict[str, Any]:
    pace = report.pace
    return {
        "gpu": "usable" if report.on_gpu and report.gpu_percent else "unknown",
        **findings.report_as_json(report),
        "job": report.job,
        "gpu_percent": report.gpu_percent,
        "steps_per_second": pace.steps_per_second,
        "epoch": pace.epoch_from_one,
        "batch_size": pace.batch_size,
        "samples": report.samples,
        "steady": report.is_steady,
        "time": [{"name": part.name, "share": part.share} for part in report.parts],
        "hot_lines": [
            {**findings.location_as_json(each.location), "share": each.share}
            for each in report.hot_lines
        ],
    }


def _lines(report: WhyReport) -> Iterator[str]:
    yield from (f"{report.headline}.", *findings.wrapped(report.summary))
    yield from findings.wrapped(", ".join(report.pace_in_words), "Pace: ")
    yield from findings.as_text(report.findings, report.progress)
    if report.parts:
        yield from ("", "Where the time goes")
        yield from (f"  {part.share:4.0%}  {part.name}" for part in report.parts)
    if report.hot_lines:
        yield from ("", "Your hottest lines")
    for each in report.hot_lines:
        yield f"  {each.share:4.0%}  {each.location.in_words}: {each.location.source}"
