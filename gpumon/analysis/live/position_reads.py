"""This module decides when a job's position is read next."""

from gpumon.analysis.live.progress.loop_watch import FIRST_READS_EVERY_S, IN_DOUBT_EVERY_S
from gpumon.analysis.live.snapshot import Read, Snapshot
from gpumon.analysis.live.window import NOW_S
from gpumon.analysis.load import Cores


def position_is_due(job: Snapshot) -> bool:
    loop, stretch = job.loop, job.stretch
    if not job.may_look_inside or loop.is_refused or Read.POSITION in job.unanswered:
        return False
    is_at_work = job.readings.gives_gpu_work or (job.reading.cpu_cores or 0) >= Cores.QUIET
    if not (is_at_work or loop.positions):
        return False
    jobs = len(job.sample.jobs)
    every_s = loop.seconds_between_reads(jobs, is_watched=job.sample.planned_interval <= 1)
    # Reads that find no loop become ever rarer, so they start over when training begins.
    has_just_begun = job.asked_at.get(Read.POSITION, 0) < stretch.began + 2 * NOW_S
    if not loop.positions and stretch.last_at is not None and has_just_begun:
        every_s = max(FIRST_READS_EVERY_S, jobs)  # All jobs share one read a second.
    if job.assessment.id == "no-step-lately" and job.stall.gpu_idle is None:
        every_s = min(every_s, IN_DOUBT_EVERY_S)  # No other read will see it leave its loop.
    return job.has_waited(Read.POSITION, every_s)
