"""Finds out why a job trains on the CPU, in time for its alert."""

from collections.abc import Callable, Sequence
from functools import partial

from gpumon.model.results.findings import Finding, Stops
from gpumon.model.selftest.changes import Output
from gpumon.model.selftest.facts import Facts
from gpumon.model.wire.protocol import Answer, Inspect, ReadJobLog
from gpumon.monitor.connections.link import Link
from gpumon.monitor.log_reader import LOG_READER
from gpumon.monitor.state.views import JobView

_Done = Callable[[Finding | None], None]


def find_cause(link: Link, view: JobView, done: _Done) -> None:
    link.ask(Inspect(view.target), partial(_inspected, link, view, done))


def _inspected(link: Link, view: JobView, done: _Done, answer: Answer) -> None:
    # Imported only now, as most runs of the tray never need them.
    from gpumon.analysis.selftest.report import quick_report
    from gpumon.monitor.knowledge import knowledge

    cause = _root(quick_report(answer, knowledge()).findings) if isinstance(answer, Facts) else None
    if cause or not view.job.has_log:
        done(cause)
    else:  # What the script does to its own variables shows only in its log.
        link.ask(ReadJobLog(view.job.pid, view.job.started), partial(_log_read, done))


def _log_read(done: _Done, answer: Answer) -> None:
    done(cause_in_log(answer) if isinstance(answer, Output) else None)


def cause_in_log(log: Output) -> Finding | None:
    if log.summary:
        return LOG_READER.catalogue().finding_in(log.summary)
    report = LOG_READER.read(log.text)
    return None if report.undecided else _root(report.findings)


def _root(findings: Sequence[Finding]) -> Finding | None:
    """The job has imported its framework, so whatever would stop that is not the cause."""
    return next(
        (f for f in findings if f.blocks and f.stops is Stops.LISTING and not f.is_symptom), None
    )
