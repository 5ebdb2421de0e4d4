"""This module says what Slurm alone knows of a job: why it waits, or that it runs."""

import zlib
from collections.abc import Sequence

from gpumon.model import units
from gpumon.model.hosts import Host
from gpumon.model.readings.jobs import ABOVE_ANY_PID, Job, JobReading
from gpumon.model.readings.slurm import PENDING, RUNNING, SlurmJob
from gpumon.model.results.verdicts import JOB_STARTED, Assessment, Statement, Verdict
from gpumon.monitor.state.views import JobView, view_without_readings
from gpumon.monitor.time_words import clock_time

_REASONS = {
    "Priority": "Other jobs are ahead of it",
    "Resources": "It waits for nodes to come free",
    "Dependency": "It waits for another job",
    "DependencyNeverSatisfied": "A job that it depends on has failed, so it will never start",
    "JobHeldUser": "You have put it on hold",
    "JobHeldAdmin": "An administrator has put it on hold",
    "BeginTime": "It may not start yet",
    "JobArrayTaskLimit": "As many of its tasks run as its array allows at once",
    "PartitionTimeLimit": "It asks for more time than its partition allows",
    "PartitionNodeLimit": "Its partition cannot give it that many nodes at present",
    "ReqNodeNotAvail": "A node that it needs is down or reserved",
}
_LIMITS = ("QOS", "Assoc", "Max")


def reading_of(job: SlurmJob) -> JobReading:
    number = ABOVE_ANY_PID + zlib.crc32(job.key.encode())
    name = units.shortened(job.name, 255) or f"Job {job.id}"
    task = (f"task={job.id.partition('_')[2]}",) if job.place.array else ()
    described = Job(job.key, number, job.submitted, name, job.script or name, arguments=task)
    return JobReading(described, (), scheduler=job.place)


def listed_view(host: Host, jobs: Sequence[SlurmJob], why_unseen: str) -> JobView:
    """Return the view of one job, or of all the waiting tasks of one array."""
    job, reading = jobs[0], reading_of(jobs[0])
    name, state = reading.job.name, job.place.state
    if state == PENDING:
        what = f"{len(jobs):,} tasks of {name} are" if len(jobs) > 1 else f"{name} is"
        reason = f"{_reason_in_words(job.place.reason)} {_start_in_words(job)}"
        said = Assessment("in-the-queue", f"{what} waiting", reason, verdict=Verdict.STARTING)
    elif state == RUNNING:
        reason = why_unseen or "gpumon sees no TensorFlow, PyTorch or JAX in it so far."
        said = Assessment("only-slurm-knows", f"{name} is running", reason)
    else:
        words = state.lower().replace("_", " ")
        said = Assessment("slurm-state", f"Slurm lists {name} as {words}", "")
    return view_without_readings(host, reading, said)


def has_started(job: SlurmJob) -> Statement:
    name, limit = reading_of(job).job.name, job.place.limit_at
    what = f"The first task of {name}" if job.place.array else name
    reason = f"It is job {job.place.array or job.id} in Slurm."
    if limit and job.started_at:
        reason += f" Its time limit is {units.duration(limit - job.started_at)}."
    return Statement(JOB_STARTED, f"{what} has started", reason)


def _reason_in_words(reason: str) -> str:
    words = _REASONS.get(reason.partition(",")[0])
    if words is None and reason.startswith(_LIMITS):
        words = "It would go over one of your limits on this cluster"
    if not reason:
        return "Slurm has given no reason yet."
    return f"{words} ({reason})." if words else f"Slurm's reason is “{reason}”."


def _start_in_words(job: SlurmJob) -> str:
    start = job.place.starts_at
    return (
        f"Slurm expects it to start at {clock_time(start)}."
        if start
        else "There is no estimate of its start."
    )
