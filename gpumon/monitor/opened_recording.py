"""What the window shows of a recording: each job as it was last seen, and what was said of it."""

from dataclasses import dataclass, field
from pathlib import Path

from gpumon.model.errors import UserError
from gpumon.model.results.why import WhyReport
from gpumon.model.settings import Thresholds
from gpumon.monitor.replay import replay
from gpumon.monitor.state.views import AlertRaised, Explained, JobEnded, JobView, Replayed, Sampled

MOST_JOBS = 50


@dataclass
class RecordedJob:
    view: JobView
    alerts: list[AlertRaised] = field(default_factory=list)
    why: WhyReport | None = None
    """The latest."""

    @property
    def key(self) -> str:
        """The same job may still be running, under its own key."""
        return f"recording:{self.view.key}"


@dataclass(frozen=True)
class OpenedRecording:
    name: str
    jobs: list[RecordedJob]
    """Those that alerted come first."""
    summary: str


def open_recording(path: Path, thresholds: Thresholds) -> OpenedRecording:
    """Takes seconds for a long one, on any thread. Raises UserError."""
    jobs: dict[str, RecordedJob] = {}
    summary = ""

    def of(view: JobView) -> RecordedJob:
        return jobs.setdefault(view.key, RecordedJob(view))

    for event in replay(path, thresholds):
        if isinstance(event, Sampled):
            for view in event.jobs:
                of(view).view = view
        elif isinstance(event, JobEnded):
            of(event.job).view = event.job
        elif isinstance(event, AlertRaised):
            of(event.job).alerts.append(event)
        elif isinstance(event, Explained) and event.report:
            of(event.job).why = event.report
        elif isinstance(event, Replayed):
            summary = event.summary.in_words
    if not jobs:
        raise UserError(f"No job was running while {path.name} was recorded.")
    ordered = sorted(jobs.values(), key=lambda job: not job.alerts)
    return OpenedRecording(path.name, ordered[:MOST_JOBS], summary)
