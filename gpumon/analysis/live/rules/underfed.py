"""These rules find a job that holds the GPU, but keeps it waiting most of the time."""

import math
from itertools import groupby

from gpumon.analysis.live.activity.training import Training
from gpumon.analysis.live.rules.fine import task_manager_hint
from gpumon.analysis.live.snapshot import Read, Snapshot
from gpumon.analysis.live.window import (
    BUSIEST_PERCENT,
    CPU_BOUND,
    FED_PERCENT,
    HARD_AT_WORK,
    LATELY_S,
    NOW_S,
    Window,
)
from gpumon.analysis.load import Disk, GpuLoad
from gpumon.model import units
from gpumon.model.results.findings import Finding
from gpumon.model.results.timeline import AGE
from gpumon.model.results.usage import Hold
from gpumon.model.results.verdicts import Assessment, Verdict
from gpumon.model.settings import Thresholds

_LOW_SHARE = 0.7
"""The load must be low for this share of the time, so long evaluations alone raise no alert."""
_HARD_AT_WORK_SHARE = 1 / 3
"""A job that works for less of the time than this is pausing, and not starved (heuristic)."""
_STEPPING_SHARE = 0.3
"""With no step counter, GPU work in this share of the seconds counts as steps (heuristic)."""
_EARLY_AFTER_S = 36
"""An early alert needs this much low load. With up to 9 s for its profile, that makes 45 s."""
_EARLY_TRAINING_FOR_S = 24
"""An early alert needs this much training, as the seconds before may have been spent on imports."""
_FINDING_SIGNS_TAKES_S = 20
"""Signs of training may begin this late, as the stacks are first read after 12 s."""
_WARM_UP_BEGINS_WITHIN_S = 20
"""An idle period is a warm-up only if it begins this early, as in most recorded runs."""


def underfed(job: Snapshot) -> Assessment | None:
    lasted = _starved_for(job) if job.use.hold is Hold.HELD else None
    if lasted is None:
        return None
    at_work = _at_work(job, min(lasted, job.thresholds.underfed_after_s / 2))
    load = f"GPU {job.gpu_in_words(at_work)}, CPU {units.cores(at_work.cores or 0)}"
    headline = f"{job.name} is keeping the GPU waiting"
    if at_work.share(CPU_BOUND) >= 0.5:
        rule, why = "cpu-bound", "The GPU mostly idles while the CPU works."
        advice = (
            "The usual causes are slow data loading and batches too small to fill the GPU. "
            "Load data in parallel and ahead of time, or try a larger batch."
        )
    else:
        disk = at_work.disk_mib_s or 0
        if disk >= Disk.QUIET:
            load += f", reading {units.memory(disk)} a second"
        rule, why = "waits-on-storage", "The job is waiting for data from storage."
        advice = "Move the data to a local SSD, or cache it in memory, and load it ahead of time."
    if job.use.sharers > 1:
        headline = f"{job.name} is barely using the GPU"
        why = "Other programs cause the rest of the card's load, and can also delay its steps."
    found = job.causes.get(Read.PROFILE)
    if found:
        why = _named(found).strip()
        advice = found.fix.text if found.fix else advice
    advice += task_manager_hint(job)
    reason, cause = f"{load}, for {units.duration(lasted)}. {why}", found.id if found else None
    return Assessment(rule, headline, reason, advice, lasted, cause, verdict=Verdict.UNDERFED)


def busy_beside_an_idle_card(job: Snapshot) -> Assessment | None:
    """Find a job that starves the GPU or is not on it, where the driver lists no processes."""
    after_s, threshold = job.thresholds.underfed_after_s, job.thresholds.underfed_below_percent
    is_low = all(
        job.readings.is_unlisted_with_gpu_load_below(threshold, span)
        for span in (after_s, LATELY_S)
    )
    lasted = min(job.readings.active_for, job.readings.same_hold_for)
    if not (is_low and job.frameworks and lasted >= after_s):
        return None
    if job.training_for < after_s - _FINDING_SIGNS_TAKES_S:
        return None
    load = units.percent(job.readings.window.last(after_s).mean(BUSIEST_PERCENT) or 0)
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
    if cause and cause.rank is not None:
        where += f", in rank {cause.rank}"
    return f" {cause.title}{where}." if cause else ""


def _at_work(job: Snapshot, seconds: float) -> Window:
    """Return the recent samples in which the job worked, so a pause is not taken for starving."""
    return job.readings.window.last(seconds).where(HARD_AT_WORK).where(FED_PERCENT, math.isfinite)


def _starved_for(job: Snapshot) -> float | None:
    after_s = job.thresholds.underfed_after_s
    if job.verdict is Verdict.UNDERFED:
        lasted = job.assessment.lasted_s + job.readings.seconds
        return lasted if _still_starved(job) else None
    if job.standstill.is_between_steps(job.age, job.age - job.stretch.began):
        return None
    if _starved(job, after_s, job.thresholds.underfed_below_percent):
        return after_s
    if job.causes.get(Read.EARLY_PROFILE) and is_plainly_starved(job):
        return min(job.training_for, after_s)
    return None


def is_plainly_starved(job: Snapshot) -> bool:
    """Return whether the job steps on a mostly idle card, so that it may alert early.

    A user who has asked for a longer wait than the default gets no early alert.
    """
    if not _EARLY_AFTER_S < job.thresholds.underfed_after_s <= Thresholds.underfed_after_s:
        return False
    if job.training_for < _EARLY_TRAINING_FOR_S:
        return False
    threshold = job.thresholds.underfed_below_percent
    if job.use.hold is not Hold.HELD or (job.readings.window.fed_percent or 0) >= threshold:
        return False
    # A run that used the GPU well a moment ago may only be validating.
    if job.readings.window.best_fed_percent(NOW_S) >= GpuLoad.recovered(job.thresholds):
        return False
    progress = job.progress
    if progress and progress.step is not None:
        takes_steps = bool(progress.steps_per_second)
    else:
        gets_work = job.readings.lately.share(FED_PERCENT) >= _STEPPING_SHARE
        takes_steps = gets_work or job.loop.has_moved_on
    return takes_steps and _starved(job, _EARLY_AFTER_S, threshold)


def _starved(job: Snapshot, after_s: float, threshold: float) -> bool:
    clearly_above = threshold + GpuLoad.CLEARLY_ABOVE
    if job.age < after_s or (job.readings.window.last(NOW_S / 2).fed_percent or 0) >= clearly_above:
        return False
    if job.training_for < after_s - _FINDING_SIGNS_TAKES_S:
        return False
    signs = job.evidence.signs
    since = min(signs.first if signs else 0, job.age - job.training_for)
    counted = _after_warm_up(_at_work(job, after_s).where(AGE, lambda age: age >= since))
    opening = counted.where(AGE, lambda age: age <= job.age - after_s * 0.75)
    return (
        counted.seconds >= after_s / 2
        and (counted.fed_percent or 0) < threshold
        and counted.share(FED_PERCENT, lambda load: load < clearly_above) >= _LOW_SHARE
        and (opening.fed_percent or 0) < clearly_above
        and _still_starved(job)
    )


def _after_warm_up(span: Window) -> Window:
    """Drop the longest early stretch with no GPU work, provided that work then began."""
    loads = span.by_age(FED_PERCENT)
    runs = [
        (is_idle, [age for age, _ in run])
        for is_idle, run in groupby(loads, lambda each: each[1] < GpuLoad.NO_WORK)
    ]
    early = [
        ages
        for is_idle, ages in runs[:-1]
        if is_idle and ages[0] <= loads[0][0] + _WARM_UP_BEGINS_WITHIN_S
    ]
    if not early:
        return span
    ended = max(early, key=len)[-1]
    return span.where(AGE, lambda age: age > ended)


def _still_starved(job: Snapshot) -> bool:
    """Apply a looser test than at first, so a load near the threshold cannot flip the verdict."""
    threshold, recent = job.thresholds.underfed_below_percent, job.readings.lately
    whole = _at_work(job, job.thresholds.underfed_after_s)
    return (
        job.training >= Training.LIKELY
        and recent.share(HARD_AT_WORK) >= _HARD_AT_WORK_SHARE
        and recent.fed_percent is not None
        and recent.fed_percent < threshold + GpuLoad.CLEARLY_ABOVE
        and (whole.fed_percent or 0) < threshold + GpuLoad.STILL_STARVED
    )
