"""`gpumon wait` returns when a job ends, and says how it ended."""

import contextlib
import math
import signal
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Annotated

import typer

from gpumon.cli.clusters import find_on_cluster
from gpumon.cli.events import as_json, as_text
from gpumon.cli.options import HostOption, JobArgument, JsonFlag, VersionFlag, pid_in
from gpumon.cli.terminal import show, warn
from gpumon.hosts.kinds import LOCAL
from gpumon.model.errors import UserError
from gpumon.model.hosts import Host
from gpumon.model.readings.jobs import PythonProcess
from gpumon.model.results.endings import Outcome
from gpumon.monitor.monitor import Monitor
from gpumon.monitor.settings.store import SettingsFile
from gpumon.monitor.state.views import (
    AlertKind,
    AlertRaised,
    ConditionChanged,
    DriverChanged,
    Event,
    JobEnded,
    JobView,
    Sampled,
)

_BECOMES_PYTHON_WITHIN_S = 3
"""A process that has just been started may still be a shell's or pyenv's (heuristic)."""
_SHOWS_WITHIN_SAMPLES = 3
_COMPANION_WOULD_TELL = "With `gpumon companion add`, later jobs would say how they ended."


class _Waiter:
    def __init__(self, monitor: Monitor, timeout: float | None, until_alert: bool) -> None:
        self._monitor, self._until_alert = monitor, until_alert
        self._deadline = math.inf if timeout is None else time.monotonic() + timeout
        self._events: list[Event] = []
        self._seen: set[str] = set()
        self._may_time_out = False

    def outcome(self, host: Host, job: str) -> list[Event]:
        """Return the job's endings, or its alert. Raise TimeoutError or UserError otherwise."""
        if host.is_scheduled:
            self._may_time_out = True  # Slurm's answer can take longer than the timeout.
            view = find_on_cluster(self._monitor, host, job, self._poll, needs_a_process=False)
            if view is None:
                return self._of_a_slurm_job(host, job)
            key = view.key
        else:
            key = self._follow(host, self._process(host, pid_in(job)))
        self._may_time_out = True
        while True:
            found = self._news_of(lambda view: view.key == key)
            if found:
                return found[:1]
            self._poll()

    def _follow(self, host: Host, process: PythonProcess) -> str:
        """Return the job's key once a sample has it. From then on, it is sure to get an ending."""
        state = self._monitor.link(host).state
        key = self._monitor.watch_process(host, replace(process, is_job=False))
        give_up_at = state.sample_number + _SHOWS_WITHIN_SAMPLES
        while key not in self._seen:
            if state.sample_number > give_up_at:
                warn(f"{process.name} ended before gpumon could begin to watch it.")
                raise typer.Exit(1)
            self._poll()
        return key

    def _of_a_slurm_job(self, host: Host, name: str) -> list[Event]:
        """Return the first crash or else the last ending, in the job or in each of its tasks."""
        cluster = self._monitor.clusters.of(host)
        assert cluster
        last: dict[str, JobEnded] = {}
        while True:
            for event in self._news_of(lambda view: view.host.machine == host):
                if not isinstance(event, JobEnded):
                    return [event]
                place = event.job.reading.scheduler
                if place and place.answers_to(name) and not event.job.job.is_on_a_further_node:
                    before = last.get(place.job_id)
                    if before is None or before.ending.outcome is not Outcome.CRASHED:
                        last[place.job_id] = event
            jobs = (each for each in cluster.known.values() if each.job.place.answers_to(name))
            if all(each.is_told for each in jobs):
                return list(last.values())
            self._poll()

    def _news_of(self, is_it: Callable[[JobView], bool]) -> list[Event]:
        events, self._events = self._events, []
        wanted = (AlertKind.VERDICT, AlertKind.CONDITION) if self._until_alert else ()
        alerts = (each for each in events if isinstance(each, AlertRaised) and each.kind in wanted)
        endings = (each for each in events if isinstance(each, JobEnded) and is_it(each.job))
        return [*endings, *(each for each in alerts if is_it(each.job))]

    def _process(self, host: Host, pid: int) -> PythonProcess:
        """Return the process, or the one Python that it has only passed its command on to."""
        answers: list[tuple[PythonProcess, ...] | str] = []
        give_up_at = math.inf
        while time.monotonic() < give_up_at:
            self._monitor.list_processes(host, answers.append)
            while not answers:
                self._poll()
            listed = answers.pop()
            if isinstance(listed, str):
                raise UserError(listed)
            found = [each for each in listed if pid in (each.pid, *each.started_by, *each.workers)]
            if found:
                return max(found, key=lambda each: (each.is_job, len(each.started_by)))
            jobs = ", ".join(f"{each.pid} ({each.name})" for each in listed if each.is_job)
            give_up_at = min(give_up_at, time.monotonic() + _BECOMES_PYTHON_WITHIN_S)
            self._poll()
        raise UserError(
            f"There is no Python process {pid}. It has ended, or is another program such as a "
            f"shell or tee. {f'These jobs are running: {jobs}.' if jobs else 'No job is running.'}"
        )

    def _poll(self) -> None:
        left_s = self._deadline - time.monotonic()
        if left_s <= 0 and self._may_time_out:
            raise TimeoutError
        events = self._monitor.poll(wait_s=min(max(left_s, 0.05), 1.0))
        for event in (each for each in events if isinstance(each, DriverChanged)):
            state = self._monitor.hosts.get(event.host)
            if self._seen and state and state.is_unreachable:
                warn(event.driver.reason)
        self._events += events
        self._seen.update(
            view.key for each in events if isinstance(each, Sampled) for view in each.jobs
        )


def wait(
    job: JobArgument,
    as_json_line: JsonFlag = False,
    until_alert: Annotated[
        bool, typer.Option("--until-alert", help="Return at the job's first alert too.")
    ] = False,
    timeout: Annotated[
        float | None, typer.Option(metavar="SECONDS", min=0, help="Give up after this long.")
    ] = None,
    host: HostOption = LOCAL,
    _version: VersionFlag = False,
) -> None:
    """Wait until a job ends, and say how. Exit with 0 only if it finished."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    settings, problem = SettingsFile().load()
    warn(problem)
    with contextlib.closing(Monitor(None)) as monitor:
        # A snooze or a muted script spares a person, and a script has asked to be told.
        monitor.change_settings(replace(settings, snoozed_until=0.0, muted_scripts=()))
        try:
            events = _Waiter(monitor, timeout, until_alert).outcome(host, job)
        except TimeoutError:
            warn(f"Job {job} has not ended within {timeout:g} s.")
            raise typer.Exit(1) from None
    lines = (as_json(_as_in_watch(each)) if as_json_line else as_text(each) for each in events)
    show(filter(None, lines))
    endings = [each.ending for each in events if isinstance(each, JobEnded)]
    if any(each.outcome is Outcome.UNKNOWN and each.companion_would_tell for each in endings):
        warn(_COMPANION_WOULD_TELL)
    raise typer.Exit(0 if {each.outcome for each in endings} == {Outcome.FINISHED} else 1)


def _as_in_watch(event: Event) -> Event:
    """Return a condition for the alert about it, which has no JSON of its own."""
    if isinstance(event, AlertRaised) and event.kind is AlertKind.CONDITION:
        return ConditionChanged(event.time, event.card or event.job, event.statement, True)
    return event
