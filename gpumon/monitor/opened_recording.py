"""This module replays a recording for the window, which shows each job as it was last seen."""

from dataclasses import dataclass, field
from pathlib import Path

from gpumon.model.errors import UserError
from gpumon.model.results.why import WhyReport
from gpumon.model.settings import Thresholds
from gpumon.monitor.replay import replay
from gpumon.monitor.state.views import AlertRaised, Explained, JobEnded, JobView, Replayed, Sampled

_MOST_JOBS = 50


@dataclass
class RecordedJob:
    view: JobView
    alerts: list[AlertRaised] = field(default_factory=list)
    why: WhyReport | None = None
    """This is the latest report."""

    @property
    def key(self) -> str:
        """Return a key that differs from the live job's, as that job may still be running."""
        return f"recording:{self.view.key}"


@dataclass(frozen=True)
class OpenedRecording:
    name: str
    jobs: list[RecordedJob]
    """Jobs that raised an alert come first."""
    summary: str


def open_recording(path: Path, thresholds: Thresholds) -> OpenedRecording:
    """Replay a whole recording, or raise UserError. This takes seconds, on any thread."""
    jobs: dict[str, RecordedJob] = {}
    summary = ""

    def job_of(view: JobView) -> RecordedJob:
        return jobs.setdefault(view.key, RecordedJob(view))

    for event in replay(path, thresholds):
        if isinstance(event, Sampled):
            for view in event.jobs:
                job_of(view).view = view
        elif isinstance(event, JobEnded):
            job_of(event.job).view = event.job
        elif isinstance(event, AlertRaised):
            job_of(event.job).alerts.append(event)
        elif isinstance(event, Explained) and event.report:
            job_of(event.job).why = event.report
        elif isinstance(event, Replayed):
            summary = event.summary.in_words
    if not jobs:
        raise UserError(f"No job was running while {path.name} was recorded.")
    ordered = sorted(jobs.values(), key=lambda job: not job.alerts)
    return OpenedRecording(path.name, ordered[:_MOST_JOBS], summary)
