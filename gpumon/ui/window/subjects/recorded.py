"""This module describes each job of a recording that has been opened."""

import time
from dataclasses import replace

from gpumon.model import units
from gpumon.model.results.verdicts import Assessment, Verdict
from gpumon.monitor.replay import RecordedJob
from gpumon.monitor.state.views import AlertKind, AlertRaised
from gpumon.ui.glyphs import OUTCOME_GLYPHS
from gpumon.ui.window.subjects.hardware import memory_scale_mib
from gpumon.ui.window.subjects.jobs import origin, series_names
from gpumon.ui.window.subjects.subject import RECORDING, Subject

_MOST_ALERTS_LISTED = 3


def recorded_job(job: RecordedJob) -> Subject:
    """Lead with how a recorded job ended, unless its verdict is the worse news."""
    last, ending = job.view.assessment, job.view.ending
    # The last verdict that alerted is shown, even if the job then recovered.
    verdict_alerts = [alert for alert in job.alerts if alert.kind is AlertKind.VERDICT]
    shown = verdict_alerts[-1].job.assessment if verdict_alerts else last
    subject = _by_verdict(job, shown)
    # A notebook that is at work again has left its last cell's ending behind.
    if not ending or (ending.is_of_a_cell and last.verdict is not Verdict.IDLE):
        return subject
    if shown.verdict.alerts and not ending.outcome.is_failure:
        return subject
    return replace(
        subject,
        status=ending.outcome.label,
        glyph=OUTCOME_GLYPHS[ending.outcome],
        headline=ending.headline,
        reason=ending.reason,
        advice=ending.advice or (shown.advice if shown.verdict.alerts else ""),
        code=ending.location.source if ending.location else "",
    )


def _by_verdict(job: RecordedJob, shown: Assessment) -> Subject:
    view, times = job.view, job.view.timeline.times
    last = view.assessment
    notes = [
        f"Alert at {time.strftime('%H:%M:%S', time.localtime(max(alert.time, 0)))}: "
        f"{_in_short(alert)}."
        for alert in job.alerts[-_MOST_ALERTS_LISTED:]
    ]
    ending = "" if shown.verdict is last.verdict else f" When last seen: {last.verdict.label}."
    if view.ending:
        ending += f" {view.ending.headline}. {view.ending.reason}"
    return Subject(
        key=job.key,
        section=RECORDING,
        name=view.job.name,
        status=shown.verdict.label,
        glyph=shown.verdict,
        headline=shown.headline,
        reason=shown.reason + ending,
        advice=shown.advice,
        notes=tuple(notes),
        timeline=view.timeline,
        now=times[-1],
        series_names=series_names(view.use),
        memory_scale_mib=memory_scale_mib(view.card),
        facts=(
            *([view.card.short_name] if view.card else []),
            f"{units.duration(times[-1] - times[0])} of readings",
        ),
        origin=origin(view.job.frameworks),
        detail=view.job.script,
        needs_why=job.why is not None,
    )


def _in_short(alert: AlertRaised) -> str:
    is_a_verdict = alert.kind is AlertKind.VERDICT
    return alert.job.assessment.verdict.label if is_a_verdict else alert.statement.headline
