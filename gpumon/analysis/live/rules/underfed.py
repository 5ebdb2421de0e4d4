"""The job holds the GPU, which mostly waits for it."""

from itertools import groupby

from gpumon.analysis.live.gpu.window import Window
from gpumon.analysis.live.rules.fine import task_manager_hint
from gpumon.analysis.live.snapshot import Read, Snapshot
from gpumon.analysis.load import GpuLoad
from gpumon.analysis.thresholds import Seconds, Underfed
from gpumon.model import units
from gpumon.model.results.findings import Finding
from gpumon.model.results.usage import Hold
from gpumon.model.results.verdicts import Assessment, Verdict
from gpumon.model.settings import Thresholds


def underfed(job: Snapshot) -> Assessment | None:
    if job.use.hold is not Hold.HELD:
        return None
    if (lasted := _starved_for(job)) is None:
        return None
    at_work = _at_work(job, min(lasted, job.thresholds.underfed_after_s / 2))
    load = f"GPU {job.gpu_in_words(at_work)}, CPU {units.cores(at_work.cores or 0)}"
    headline = f"{job.name} is keeping the GPU waiting"
    if at_work.share(lambda point: point.cpu_bound) >= 0.5:
        rule, why = "cpu-bound", "The GPU mostly idles while the CPU works."
        advice = (
            "The usual causes are slow data loading and batches too small to fill the GPU. "
            "Load data in parallel and ahead of time, or try a larger batch."
        )
    else:
        disk = at_work.disk_mib_s or 0
        load += f", reading {units.memory(disk)} a second" if disk >= 1 else ""
        rule, why = "waits-on-storage", "The job is waiting for data from storage."
        advice = "Move the data to a local SSD, or cache it in memory, and load it ahead of time."
    if job.use.sharers > 1:
        headline = f"{job.name} is barely using the GPU"
        why = "The rest of the card's load is other programs', which can also delay its steps."
    if found := job.causes.get(Read.PROFILE):
        why = _named(found).strip()
        advice = found.fix.text if found.fix else advice
    advice += task_manager_hint(job)
    reason, cause = f"{load}, for {units.duration(lasted)}. {why}", found.id if found else None
    return Assessment(rule, headline, reason, advice, lasted, cause, verdict=Verdict.UNDERFED)


def busy_beside_an_idle_card(job: Snapshot) -> Assessment | None:
    """Where the driver lists no processes, the job is either starving the GPU or not on it."""
    after_s, threshold = (
        job.thresholds.underfed_after_s,
        job.thresholds.underfed_below_percent,
    )
    is_low = all(
        job.is_unlisted_with_cards_below(threshold, span) for span in (after_s, Seconds.LATELY)
    )
    trains = job.evidence.span >= after_s - Seconds.TO_FIND_EVIDENCE
    lasted = min(job.active_for, job.same_hold_for)
    if not (is_low and job.frameworks and lasted >= after_s):
        return None
    if not trains and not (job.is_blind and lasted >= Seconds.WITHOUT_EVIDENCE):
        return None
    load = units.percent(job.window.last(after_s).busiest_percent or 0)
    where = "WSL2" if job.sample.machine.wsl else "a container"
    found = job.causes.get(Read.PROFILE)
    return Assessment(
        "busy-beside-an-idle-card",
        f"{job.name} is busy while the GPU idles",
        f"GPU {load}, CPU {job.cpu_in_words}, for {units.duration(lasted)}. In {where} gpumon "
        f"cannot tell whether it keeps the GPU waiting, or has not opened it.{_named(found)}",
        '"Why?" shows where its time goes, and the self-test whether it can use the GPU.',
        lasted,
        found.id if found else None,
        verdict=Verdict.UNDERFED,
    )


def _named(cause: Finding | None) -> str:
    where = f": {cause.location.in_words}" if cause and cause.location else ""
    return f" {cause.title}{where}." if cause else ""


def _at_work(job: Snapshot, seconds: float) -> Window:
    """Averaging the two loads apart would take a pause, when both are idle, for starvation."""
    return job.window.last(seconds).where(lambda p: p.hard_at_work and p.fed_percent is not None)


def _starved_for(job: Snapshot) -> float | None:
    after_s = job.thresholds.underfed_after_s
    if job.verdict is Verdict.UNDERFED:
        lasted = job.assessment.lasted_s + job.window.points[-1].seconds
        return lasted if _still_starved(job) else None
    if _starved(job, after_s, job.thresholds.underfed_below_percent):
        return after_s
    if job.causes.get(Read.EARLY_PROFILE) and is_plainly_starved(job):
        return min(job.evidence.span, after_s)
    return None


def is_plainly_starved(job: Snapshot) -> bool:
    """It takes steps on a mostly idle card. A user who has asked for a longer wait gets that."""
    if not Underfed.EARLY_AFTER_S < job.thresholds.underfed_after_s <= Thresholds.underfed_after_s:
        return False
    if job.evidence.span < Underfed.EARLY_SIGNS_FOR_S:
        return False
    threshold = job.thresholds.underfed_below_percent
    if job.use.hold is not Hold.HELD or (job.window.fed_percent or 0) >= threshold:
        return False
    # A run that used the GPU well a moment ago may only be validating.
    if job.window.best_fed_percent(Seconds.NOW) >= GpuLoad.recovered(job.thresholds):
        return False
    if (progress := job.progress) and progress.step is not None:
        takes_steps = bool(progress.steps_per_second)
    else:
        gets_work = job.lately.share(lambda p: bool(p.fed_percent)) >= Underfed.STEPPING_SHARE
        takes_steps = gets_work or job.loop.has_moved_on
    return takes_steps and _starved(job, Underfed.EARLY_AFTER_S, threshold)


def _starved(job: Snapshot, after_s: float, threshold: float) -> bool:
    clearly_above = threshold + GpuLoad.CLEARLY_ABOVE
    if job.age < after_s or (job.window.last(5).fed_percent or 0) >= clearly_above:
        return False
    since = job.evidence.since
    if since is None or job.evidence.span < after_s - Seconds.TO_FIND_EVIDENCE:
        if not (job.is_blind and _is_long_busy(job)):
            return False
        since = 0.0
    counted = _after_warm_up(_at_work(job, after_s).where(lambda point: point.age >= since))
    opening = counted.where(lambda point: point.age <= job.age - after_s * 0.75)
    return (
        counted.seconds >= after_s / 2
        and (counted.fed_percent or 0) < threshold
        and counted.share(lambda p: (p.fed_percent or 0) < clearly_above) >= Underfed.LOW_SHARE
        and (opening.fed_percent or 0) < clearly_above
        and _still_starved(job)
    )


def _after_warm_up(span: Window) -> Window:
    """Drops the longest early stretch with no GPU work, provided that work then began."""
    runs = [
        (idle, list(run))
        for idle, run in groupby(span.points, lambda p: (p.fed_percent or 0) < GpuLoad.NO_WORK)
    ]
    early = [
        run
        for idle, run in runs[:-1]
        if idle and run[0].age <= span.points[0].age + Seconds.WARM_UP_BEGINS_WITHIN
    ]
    if not early:
        return span
    ended = max(early, key=len)[-1].age
    return span.where(lambda point: point.age > ended)


def _still_starved(job: Snapshot) -> bool:
    """Looser than the way in, so that a load near the threshold does not flip the verdict."""
    threshold, recent = job.thresholds.underfed_below_percent, job.lately
    whole = _at_work(job, job.thresholds.underfed_after_s)
    return (
        (job.evidence.since is not None or (job.is_blind and _is_long_busy(job)))
        and recent.share(lambda point: point.hard_at_work) >= Underfed.HARD_AT_WORK_SHARE
        and recent.fed_percent is not None
        and recent.fed_percent < threshold + GpuLoad.CLEARLY_ABOVE
        and (whole.fed_percent or 0) < threshold + GpuLoad.STILL_STARVED
    )


def _is_long_busy(job: Snapshot) -> bool:
    """Busy for so long, with no sign of what at, that it is worth a word."""
    if job.has_loaded_gpu and not job.used_gpu_lately:
        return False  # It trained well, and has gone on to something else.
    return min(job.active_for, job.same_hold_for) >= Seconds.WITHOUT_EVIDENCE
