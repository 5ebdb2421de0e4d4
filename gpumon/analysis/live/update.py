"""This module makes a job's next snapshot, from a sample or from the answer to a read."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from gpumon.analysis.knowledge import Knowledge
from gpumon.analysis.live.activity.quiet_check import QuietCheck
from gpumon.analysis.live.activity.stall_watch import StallWatch
from gpumon.analysis.live.activity.training import Training
from gpumon.analysis.live.gpu.card_shares import Listing
from gpumon.analysis.live.last_run import diagnosis_of
from gpumon.analysis.live.progress.loop_watch import LoopWatch
from gpumon.analysis.live.readings import Readings
from gpumon.analysis.live.reads import with_cause
from gpumon.analysis.live.rules import with_verdict
from gpumon.analysis.live.snapshot import Read, Snapshot
from gpumon.analysis.live.window import FOR_THE_RULES, Window
from gpumon.model.readings.jobs import JobReading
from gpumon.model.readings.profiles import Barrier, Profile, StackRead
from gpumon.model.readings.progress import Position
from gpumon.model.readings.samples import Sample
from gpumon.model.results.findings import Finding
from gpumon.model.results.runs import EarlierRun
from gpumon.model.results.timeline import Timeline
from gpumon.model.results.usage import Hold
from gpumon.model.settings import Settings


class ShortProfile(NamedTuple):
    """A stall check's profile comes with a way to load the texts, which only a hang needs."""

    profile: Profile
    knowledge: Callable[[], Knowledge]


ReadResult = StackRead | ShortProfile | Position | Finding | None

_HEALTHY_JUDGED_EVERY_S = 5
"""A healthy job goes through the rules this often, to save CPU time. A dip does so at once."""
_UNWATCHED_JUDGED_EVERY_S = 20
"""At the slow pace it does so this often, well within the 45 s in which its signs expire."""


def with_sample(
    before: Snapshot | None,
    reading: JobReading,
    sample: Sample,
    listings: Sequence[Listing],
    settings: Settings,
) -> Snapshot:
    """Return the job's snapshot after a sample. A new job has no snapshot `before`."""
    if before is None:
        empty = Window(Timeline(recent=FOR_THE_RULES), 0, 0)
        readings = Readings(reading, sample, settings.thresholds, settings.read_stacks, empty)
        before = Snapshot(readings, first_ram_mib=reading.ram_mib)
    if reading.is_read_as_administrator and not before.reading.is_read_as_administrator:
        before = _with_refusals_forgotten(before)
    evidence, stall = before.evidence, before.stall
    stacks_show_a_wait = evidence.shows_waiting_for_input and not before.standstill.lasted_s
    readings = before.readings.after(
        reading,
        sample,
        listings,
        settings,
        is_seen_waiting=stacks_show_a_wait or stall.is_stepping_slowly(before.age),
        fails_a_check=before.causes.get(Read.SET_UP) is not None,
    )
    job = _with_training_followed(_with_readings(before, readings))
    if any(curve.is_final for fit in reading.results if not fit.trial for curve in fit.curves):
        job = job._replace(loop=job.loop._replace(checks_wanted=2))  # Another fit may follow.
    if not job.is_still_healthy or _is_due(before.age, job.readings):
        job = with_verdict(_with_activity(job))
    if reading.scheduler and not reading.job.is_on_a_further_node:
        progress, left = job.progress, reading.scheduler.seconds_to_limit(sample.time)
        needed = progress.seconds_left if progress else None
        job = job._replace(time_limit=job.time_limit.after(job.age, needed, left))
    return job


def with_result(job: Snapshot, read: Read, result: ReadResult) -> Snapshot:
    """Return the job's snapshot after a read. A failed read, or no cause found, gives None."""
    job = job._replace(unanswered=job.unanswered - {read})
    if read is Read.STACKS:
        stacks = result if isinstance(result, StackRead) else StackRead()
        return job._replace(evidence=job.evidence.with_stacks(job.readings, stacks))
    if read is Read.POSITION:
        return _with_position(job, result if isinstance(result, Position) else None)
    if read is Read.STALL_CHECK:
        return _with_stall_check(job, result if isinstance(result, ShortProfile) else None)
    return with_cause(job, read, result if isinstance(result, Finding) else None)


def with_a_new_cell(job: Snapshot) -> Snapshot:
    """Look for a loop at once and often, as in a job that has just started."""
    asked_at = {**job.asked_at, Read.POSITION: -math.inf}
    return job._replace(loop=LoopWatch(is_refused=job.loop.is_refused), asked_at=asked_at)


def with_a_training_over(job: Snapshot, fault: Finding | None) -> Snapshot:
    """Forget a notebook's training, apart from what the next one is compared with."""
    earlier, throughput = job.earlier_run, job.loop.throughput
    if throughput:
        earlier = EarlierRun(throughput, diagnosis_of(fault))
    loop = LoopWatch(is_refused=job.loop.is_refused)
    return job._replace(loop=loop, evidence=job.evidence.started_over(), earlier_run=earlier)


def _with_refusals_forgotten(job: Snapshot) -> Snapshot:
    return job._replace(
        evidence=job.evidence._replace(is_refused=False, failed_reads=0),
        stall=StallWatch(),
        loop=LoopWatch(),
        quiet_check=QuietCheck(),
        causes={read: cause for read, cause in job.causes.items() if cause},
    )


def _with_readings(job: Snapshot, readings: Readings) -> Snapshot:
    evidence, sample = job.evidence, readings.sample
    if readings.gpu.use.hold is Hold.NOT_HELD and job.use.hold is Hold.HELD:
        evidence = evidence.started_over()  # Those signs were of training on the GPU.
    if job.ran_for_s is None:
        ran_for_s = sample.time + sample.clock_ahead_s - readings.reading.job.started
    else:
        ran_for_s = job.ran_for_s + sample.interval
    loop = job.loop.with_sample(readings, job.assessment)
    return job._replace(readings=readings, evidence=evidence, loop=loop, ran_for_s=ran_for_s)


def _with_training_followed(job: Snapshot) -> Snapshot:
    readings, training, forecaster = job.readings, job.training, job.forecaster
    age, sample = readings.age, readings.sample
    if training is Training.YES and forecaster.is_due(age, sample):
        forecaster = forecaster.after(age, readings.reading, readings.gpu.latest, sample)
    stretch = job.stretch.after(readings, training)
    # A notebook's next cell may be another training, so each loop gets its own quiet check.
    loop_key = stretch.began, job.loop.began, bool(job.loop.positions), job.fills_a_cache
    quiet_check = job.quiet_check.after(loop_key, readings)
    return job._replace(forecaster=forecaster, stretch=stretch, quiet_check=quiet_check)


def _is_due(last_age: float, readings: Readings) -> bool:
    every_s = _UNWATCHED_JUDGED_EVERY_S if readings.row_count > 1 else _HEALTHY_JUDGED_EVERY_S
    offset = readings.reading.job.pid  # This spreads the judging of many jobs over the samples.
    return (readings.age + offset) // every_s != (last_age + offset) // every_s


def _with_activity(job: Snapshot) -> Snapshot:
    readings = job.readings.with_activity_noted()
    stall = job.stall.after(readings, job.stacks_unreadable)
    evidence = job.evidence.after(readings, stall, job.verdict.alerts)
    is_out_of_sight = job.stacks_unreadable or readings.reading.stopped
    still = job.standstill.forgotten() if is_out_of_sight else job.standstill
    return job._replace(readings=readings, stall=stall, standstill=still, evidence=evidence)


def _with_position(job: Snapshot, position: Position | None) -> Snapshot:
    loop, evidence = job.loop.with_read(job.readings, position), job.evidence
    # Behind a very slow loader, the steps are too short to show in the stacks or in the load.
    if loop.read_at == job.age and loop.has_moved_on:
        evidence = evidence._replace(stepped_at=job.age)
    fills_a_cache = job.fills_a_cache and loop.began == job.loop.began
    still = job.standstill.with_position(job.age, position)
    return job._replace(loop=loop, evidence=evidence, standstill=still, fills_a_cache=fills_a_cache)


def _with_stall_check(job: Snapshot, read: ShortProfile | None) -> Snapshot:
    # This needs all of "Why?", which the tray does not load for a healthy job.
    from gpumon.analysis.live.activity.stall_check import check_for_stall

    evidence, stall, still, check = job.evidence, job.stall, job.standstill, None
    if read:
        check = check_for_stall(read.profile, job.readings, evidence.has_trained, read.knowledge)
        if read.profile.refusal and read.profile.refusal.barrier is not Barrier.UNREADABLE:
            evidence = evidence.with_failed_read(is_refused=True)
    if check:
        may_have_stepped = check.is_blind and stall.load_shows_steps(job.readings)
        still = still.with_check(job.age, None if may_have_stepped else check.wait)
    elif still.wait is None or still.seen_at < stall.began:  # The load has changed since.
        still = still.forgotten()
    return job._replace(evidence=evidence, stall=stall.with_check(job.age, check), standstill=still)
