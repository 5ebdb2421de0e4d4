"""A plan holds what the user chose under "When it ends…" for one job."""

from dataclasses import dataclass
from enum import Enum
from typing import Optional

from gpumon.model import units
from gpumon.model.readings.jobs import Job
from gpumon.model.readings.launches import JobLaunch, NextRun, StartedRun


class Power(str, Enum):
    SLEEP = "sleep"
    SHUT_DOWN = "shut down"


@dataclass(frozen=True)
class Plan:
    id: str
    """The job's machine keeps the launch for the runs under this name."""
    host: str
    job: Job
    """The plan waits for this job."""
    runs: tuple[NextRun, ...] = ()
    goes_on_after_a_crash: bool = False
    power: Optional[Power] = None
    """This follows the last run. It is never stored, so that it cannot strike at a later login."""
    launch: Optional[JobLaunch] = None
    started: Optional[StartedRun] = None
    """This is set if gpumon started the job that the plan waits for."""
    is_due: bool = False
    """The job has ended, and the first of the runs has yet to start."""
    stopped_because: str = ""
    """The line has stopped, and its runs wait for the user."""

    def waits_for(self, host: str, job: Job) -> bool:
        is_it = job.started_as == self.started.id if self.started else job.is_the_same_as(self.job)
        return is_it and host == self.host and not self.stopped_because

    @property
    def in_words(self) -> str:
        steps = [f"start {units.shortened(run.name)}" for run in self.runs[:1]]
        if len(self.runs) > 1:
            steps[0] += f" and {len(self.runs) - 1} more"
        if self.power:
            steps.append(self.power.value)
        return f"When it ends: {', then '.join(steps)}" if steps else ""


@dataclass(frozen=True)
class StoredPlans:
    plans: tuple[Plan, ...]
    version: int = 1
