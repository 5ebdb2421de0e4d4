"""These rules judge a job that pauses or gets stuck."""

from gpumon.analysis.live.rules.undecided import compiling_its_model
from gpumon.analysis.live.snapshot import Snapshot
from gpumon.analysis.load import GpuLoad
from gpumon.model import units
from gpumon.model.results.usage import Hold
from gpumon.model.results.verdicts import Assessment, Verdict


def stalled(job: Snapshot) -> Assessment | None:
    still = job.standstill
    if still.wait is None or still.lasted_s < still.allowed_s(job.thresholds):
        return None
    finding = still.wait.finding
    return Assessment(
        "no-progress",
        f"{job.name} has stalled",
        _how_long(job, f"{finding.title}. {still.wait.where}"),
        finding.fix.text if finding.fix else "",
        lasted_s=still.lasted_s,
        cause=finding.id,
        verdict=Verdict.STALLED,
    )


def standing_still(job: Snapshot) -> Assessment | None:
    """Keep a job that may be about to stall from reading as working, starved or idle."""
    still, readings = job.standstill, job.readings
    if still.wait is None or job.stall.is_stepping_slowly(job.age):
        return None
    is_loaded = (readings.gpu_percent or 0) >= GpuLoad.NOISE
    if readings.cpu_rests and not is_loaded:
        is_plain = bool(still.lasted_s) or not job.is_in_its_loop
    else:  # One long call that loads the GPU, or that trains on the CPU, is not a pause.
        is_a_long_call = still.wait.patience_s > 0 and (is_loaded or job.use.hold is not Hold.HELD)
        is_plain = still.lasted_s > still.usual_pause_s and not is_a_long_call
    if not is_plain:
        return None
    if still.wait.is_compiling:
        return compiling_its_model(job)
    state = "has paused inside its training loop" if job.is_in_its_loop else "is waiting"
    reason = _how_long(job, still.wait.where) if still.lasted_s else still.wait.where
    return Assessment("no-step-lately", f"{job.name} {state}", reason, verdict=Verdict.UNKNOWN)


def _how_long(job: Snapshot, details: str) -> str:
    what = "taken no step" if job.is_in_its_loop else "not moved"
    return f"It has {what} for {units.duration(job.standstill.lasted_s)}. {details}".strip()


def resting_in_its_loop(job: Snapshot) -> Assessment | None:
    """Keep a job that is inside its training loop from reading as idle, however little it does."""
    if not job.readings.cpu_rests or job.readings.waits_on_storage:
        return None
    awaits_a_check = job.stall.awaits_its_first_check(job.age)
    if job.is_in_its_loop:
        check = job.stall.latest
        # Where no stall check is made, the last two positions decide.
        has_stepped = job.stall.gpu_idle is None and job.loop.has_moved_on
        if has_stepped or job.stall.is_stepping_while_resting(job.readings) or awaits_a_check:
            reason = f"It is inside its training loop, with CPU {job.cpu_in_words}."
            headline = f"{job.name} is running with little load"
            return Assessment("stepping-at-rest", headline, reason, verdict=Verdict.UNKNOWN)
        where = f" It waits at {check.place}." if check and check.place else ""
        headline = f"{job.name} has paused inside its training loop"
        reason = f"Both CPU and GPU are idle, as they may be between epochs.{where}"
        return Assessment("no-step-lately", headline, reason, verdict=Verdict.UNKNOWN)
    if awaits_a_check and job.verdict is Verdict.STARTING:
        return job.assessment  # It may be taking light steps.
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
