"""This module finds out why a job trains on the CPU, in time for its alert."""

from collections.abc import Callable, Sequence

from gpumon.model.results.findings import Finding, Stops
from gpumon.model.selftest.changes import Output
from gpumon.model.selftest.facts import Facts
from gpumon.model.wire.protocol import Answer, Inspect, ReadJobLog
from gpumon.monitor.connections.link import Link
from gpumon.monitor.log_reader import LOG_READER
from gpumon.monitor.state.views import JobView


def find_cause(link: Link, view: JobView, done: Callable[[Finding | None], None]) -> None:
    def inspected(answer: Answer) -> None:
        # These are imported late, as most runs of the tray app never need them.
        from gpumon.analysis.selftest.report import quick_report
        from gpumon.monitor.knowledge import knowledge

        findings = quick_report(answer, knowledge()).findings if isinstance(answer, Facts) else ()
        cause = _root_cause(findings)
        if cause or not view.job.has_log:
            done(cause)
        else:  # A script that changes its own environment variables shows that only in its log.
            link.ask(ReadJobLog(view.job.pid, view.job.started), log_read)

    def log_read(answer: Answer) -> None:
        done(cause_in_log(answer) if isinstance(answer, Output) else None)

    link.ask(Inspect(view.target), inspected)


def cause_in_log(log: Output) -> Finding | None:
    if log.summary:
        return LOG_READER.catalogue().finding_in(log.summary)
    report = LOG_READER.read(log.text)
    return None if report.undecided else _root_cause(report.findings)


def _root_cause(findings: Sequence[Finding]) -> Finding | None:
    """Return the first fault that hides the GPU. The job has imported its framework already."""
    return next(
        (f for f in findings if f.blocks and f.stops is Stops.LISTING and not f.is_symptom), None
    )
