"""These rules judge a job that pauses or gets stuck inside its training loop."""

from gpumon.analysis.live.snapshot import Snapshot
from gpumon.model import units
from gpumon.model.results.verdicts import Assessment, Verdict


def stalled(job: Snapshot) -> Assessment | None:
    check, lasted = job.stall.latest, job.stall.stuck_for
    if check is None or not lasted:
        return None
    if not job.readings.cpu_rests or job.stall.is_stepping_slowly(job.age):
        return None
    where = f" It waits at {check.place}." if check.place else ""
    reason = f"It has taken no step for {units.duration(lasted)}, with CPU and GPU idle.{where}"
    if lasted < job.thresholds.stalled_after_s:
        headline = f"{job.name} has paused inside its training loop"
        return Assessment("no-step-lately", headline, reason, verdict=Verdict.UNKNOWN)
    return Assessment(
        "no-progress",
        f"{job.name} has stalled",
        reason,
        "The usual causes are a data loader that has deadlocked, a worker that died, and a network "
        "drive that has dropped. It is unlikely to recover by itself.",
        lasted_s=lasted,
        verdict=Verdict.STALLED,
    )


def resting_in_its_loop(job: Snapshot) -> Assessment | None:
    """Keep a job that is inside its training loop from reading as idle, however little it does."""
    if not job.readings.cpu_rests or job.readings.waits_on_storage:
        return None
    if job.is_in_its_loop:
        check = job.stall.latest
        if job.stall.is_stepping_while_resting(job.readings):
            reason = f"It is inside its training loop, with little load: CPU {job.cpu_in_words}."
            headline = f"{job.name} is taking steps"
            return Assessment("stepping-at-rest", headline, reason, verdict=Verdict.UNKNOWN)
        where = f" It waits at {check.place}." if check and check.place else ""
        headline = f"{job.name} has paused inside its training loop"
        reason = f"Both CPU and GPU are idle, as they may be between epochs.{where}"
        return Assessment("no-step-lately", headline, reason, verdict=Verdict.UNKNOWN)
    cannot_read = job.stacks_unreadable or job.loop.is_refused
    quiet_for = job.age - (job.readings.gpu_work_at or 0)
    if cannot_read and job.readings.has_loaded_gpu and quiet_for < job.thresholds.stalled_after_s:
        return Assessment(
            "gone-quiet",
            f"{job.name} has gone quiet",
            "Both CPU and GPU are idle. Without its stacks, gpumon cannot tell a pause between "
            "epochs from the end of its training.",
            verdict=Verdict.UNKNOWN,
        )
    return None
