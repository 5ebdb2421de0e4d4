"""A harness holds one check's monitor and jobs, and records everything that the monitor sees."""

import contextlib
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from gpumon.hosts.kinds import LOCAL
from gpumon.model.results.why import WhyReport
from gpumon.model.settings import Settings, Thresholds
from gpumon.monitor.monitor import Monitor
from gpumon.monitor.state.views import AlertRaised, Event, JobView
from gpumon.suite.jobs import Job, Workspace
from gpumon.suite.results import Result, passed_if

_T = TypeVar("_T")
_LONGEST_START_S = 120
"""A job gets this long to import its framework and take a step (heuristic)."""


class CheckFailedError(Exception):
    """A check could not run to its end. The message goes into the table."""


@dataclass(frozen=True)
class Plan:
    workspace: Workspace
    recordings: Path
    deadline: float
    """The check must end by this time on the monotonic clock."""
    small: bool

    @property
    def thresholds(self) -> Thresholds:
        """Return thresholds that ignore the user's settings, so that tables can be compared."""
        return Thresholds(underfed_after_s=30, stalled_after_s=60) if self.small else Thresholds()

    def result_on_card(self, passed: bool) -> Result:
        """Judge a row that needs a card. On the CPU it is only noted."""
        return Result.NOTED if self.workspace.on_cpu else passed_if(passed)

    @contextlib.contextmanager
    def harness(self, name: str) -> Iterator["Harness"]:
        with contextlib.ExitStack() as stack:
            monitor = stack.enter_context(contextlib.closing(Monitor(None)))
            monitor.change_settings(Settings(thresholds=self.thresholds))
            monitor.record_to(self.recordings / f"{name}.jsonl")
            monitor.set_viewing(True)
            monitor.link(LOCAL)
            yield Harness(self, monitor, stack)


class Harness:
    def __init__(self, plan: Plan, monitor: Monitor, stack: contextlib.ExitStack) -> None:
        self._plan, self.monitor, self._stack = plan, monitor, stack
        self._jobs: list[Job] = []
        self.events: list[Event] = []

    def start(self, script: str, fixed: bool = False, hide_the_gpu: bool = False) -> Job:
        """Start a job, and return once it has taken a step and gpumon has found it."""
        job = self._plan.workspace.start(script, fixed, hide_the_gpu)
        self._jobs.append(self._stack.enter_context(contextlib.closing(job)))
        self.wait_for(lambda: job.progress, _LONGEST_START_S, "The job took no step")
        self.wait_for(lambda: self.view_of(job), 20, "gpumon did not find the job")
        return job

    def view_of(self, job: Job) -> JobView | None:
        """Find the job by any of its pids, as on Windows the first may be a venv's launcher."""
        return next((view for view in self.monitor.jobs if view.job.pid in job.pids()), None)

    def alerts_of(self, job: Job) -> list[AlertRaised]:
        raised = [event for event in self.events if isinstance(event, AlertRaised)]
        return [alert for alert in raised if alert.job.job.pid in job.pids()]

    def ask_why(self, job: Job) -> WhyReport:
        view = self.wait_for(lambda: self.view_of(job), 20, "gpumon has lost the job")
        why = self.monitor.ask_why(LOCAL, view.job.pid, view.job.started, lambda _: None)
        self.wait_for(lambda: not why.running, 60, "“Why?” gave no answer")
        if why.report is None:
            raise CheckFailedError(why.failure)
        return why.report

    def watch_for(self, seconds: float) -> None:
        until = time.monotonic() + seconds
        self.wait_for(lambda: time.monotonic() >= until, seconds + 60, "The monitor hung")

    def wait_for(self, condition: Callable[[], _T | None], limit_s: float, failure: str) -> _T:
        """Poll until the condition returns a true value, or raise CheckFailedError."""
        until = time.monotonic() + limit_s
        while not (found := condition()):
            for job in self._jobs:
                if job.failure:
                    raise CheckFailedError(job.failure)
            if time.monotonic() > self._plan.deadline:
                raise CheckFailedError("The check ran out of time.")
            if time.monotonic() > until:
                raise CheckFailedError(f"{failure} within {limit_s:.0f} s.")
            self.events += self.monitor.poll(wait_s=0.2)
        return found
