"""What each job of a machine is called in a list."""

from collections.abc import Sequence

from gpumon.model.readings.jobs import Job
from gpumon.model.results.arguments import differing_arguments


class Titles:
    def __init__(self) -> None:
        self.given: dict[str, str] = {}
        """By the user, for each job's id."""
        self._arguments: dict[str, str] = {}

    def tell_apart(self, jobs: Sequence[Job]) -> None:
        """It forgets all others."""
        differing = differing_arguments([(job.name, job.arguments) for job in jobs])
        self._arguments = {job.id: text for job, text in zip(jobs, differing, strict=True) if text}
        self.given = {job.id: self.given[job.id] for job in jobs if job.id in self.given}

    def of(self, job: Job) -> str:
        """Empty if its name is enough."""
        arguments = self._arguments.get(job.id)
        return self.given.get(job.id) or (f"{job.name} {arguments}" if arguments else "")
