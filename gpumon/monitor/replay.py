"""A replay puts a recording through the same monitor as a live job."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from gpumon.hosts.recordings.files import Recording, load_recording
from gpumon.model.errors import RecordingError, UserError
from gpumon.model.results.recordings import Header
from gpumon.model.results.why import WhyReport
from gpumon.model.settings import Settings, Thresholds
from gpumon.model.wire.protocol import ProfileJob, Reply, Request
from gpumon.monitor.monitor import Monitor
from gpumon.monitor.state.views import (
    AlertRaised,
    Event,
    Explained,
    JobEnded,
    JobView,
    Replayed,
    Sampled,
)

_MOST_JOBS = 50


def replay(
    path: Path, thresholds: Thresholds, gpu: int | None = None, columns: Sequence[str] = ()
) -> Iterator[Event]:
    """Yield a recording's events, and then its summary. A bad file raises UserError first."""
    try:
        recording = load_recording(path, gpu, columns)
        settings = _settings_for(recording.header, thresholds)
    except RecordingError as error:
        raise UserError(f"{path}: {error}") from error
    with contextlib.closing(Monitor(None)) as monitor:
        monitor.change_settings(settings)
        yield from _play(recording, monitor)
        times = (state.time or 0 for state in monitor.hosts.values())
        yield Replayed(max(times, default=0), recording.summary)


def _settings_for(header: Header, own: Thresholds) -> Settings:
    """Return the recording's settings, with any thresholds that this user has changed.

    A snooze or a muted script belongs to the present, so neither applies.
    """
    defaults = vars(Thresholds())
    changed = {name: value for name, value in vars(own).items() if value != defaults[name]}
    thresholds = replace(header.thresholds, **changed)
    settings = Settings(thresholds=thresholds, read_stacks=header.read_stacks)
    try:
        settings.check()
    except ValueError as error:
        raise RecordingError(f"its header is damaged ({error})") from error
    return settings


def _play(recording: Recording, monitor: Monitor) -> Iterator[Event]:
    for recorded in recording.messages:
        host, message = recorded.host, recorded.message
        if host not in monitor.links:
            monitor.add_host(recording.players[host])
        if not isinstance(message, Request | Reply):
            recording.players[host].play(message)
        elif isinstance(message, Request):
            # The monitor repeats its own questions by itself, so only the user's are played.
            question = message.question
            if isinstance(question, ProfileJob) and question.attended:
                monitor.ask_why(host, question.pid, question.started, lambda _: None)
        yield from monitor.poll()
    yield from monitor.tell_what_is_held_back()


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
