"""From one snapshot to the next: with a sample, or with the answer to a read."""

from collections.abc import Sequence

from gpumon.analysis.live import rules
from gpumon.analysis.live.activity.quiet_check import QuietCheck
from gpumon.analysis.live.activity.stack_summary import Work, summarise
from gpumon.analysis.live.activity.stall_check import check_for_stall
from gpumon.analysis.live.activity.stall_watch import GpuIdle, StallWatch
from gpumon.analysis.live.activity.training import Evidence
from gpumon.analysis.live.gpu.card_shares import Listing
from gpumon.analysis.live.gpu.window import Point, Window
from gpumon.analysis.live.progress.loop_watch import LoopWatch
from gpumon.analysis.live.progress.slowdown import Surroundings
from gpumon.analysis.live.snapshot import PROFILES, Read, Snapshot
from gpumon.analysis.load import Cores, Disk, GpuLoad
from gpumon.analysis.thresholds import Endings, Forecasts, Seconds, Training
from gpumon.model.readings.jobs import FrameworkName, JobReading
from gpumon.model.readings.profiles import Barrier, Profile
from gpumon.model.readings.progress import Position
from gpumon.model.readings.samples import Sample
from gpumon.model.readings.stacks import StackRead
from gpumon.model.results.findings import Finding
from gpumon.model.results.usage import Hold
from gpumon.model.results.verdicts import Verdict
from gpumon.model.results.why import FILLING_CACHE
from gpumon.model.settings import Settings

ReadResult = StackRead | Profile | Position | Finding | None


def with_sample(
    before: Snapshot | None,
    reading: JobReading,
    sample: Sample,
    listings: Sequence[Listing],
    settings: Settings,
) -> Snapshot:
    """`before` is None for a job that is new."""
    thresholds, may_read = settings.thresholds, settings.read_stacks
    before = before or Snapshot(
        reading, sample, thresholds, may_read, first_ram_mib=reading.ram_mib
    )
    if before.ran_for_s is None:
        ran_for_s = sample.time + sample.clock_ahead_s - reading.job.started
    else:
        ran_for_s = before.ran_for_s + sample.interval
    snapshot = before._replace(
        reading=reading,
        sample=sample,
        thresholds=thresholds,
        may_read_stacks=may_read,
        ran_for_s=ran_for_s,
    )
    if reading.is_read_as_administrator and not before.reading.is_read_as_administrator:
        snapshot = _with_refusals_forgotten(snapshot)
    snapshot = _with_outlook(_with_readings(snapshot, listings))
    if snapshot.is_plainly_well and _time_slot(snapshot) == _time_slot(before):
        return snapshot  # Most jobs are well most of the time, and need not be judged each second.
    snapshot = _with_activity(snapshot)
    snapshot = snapshot._replace(evidence=_evidence_from_readings(snapshot))
    return _with_verdict(snapshot)


def with_result(snapshot: Snapshot, read: Read, result: ReadResult) -> Snapshot:
    """`result` is None if the read failed, or found no cause."""
    snapshot = snapshot._replace(unanswered=snapshot.unanswered - {read})
    if read is Read.STACKS:
        stacks = result if isinstance(result, StackRead) else StackRead()
        return snapshot._replace(evidence=_evidence_from_stacks(snapshot, stacks))
    if read is Read.POSITION:
        return _with_position(snapshot, result if isinstance(result, Position) else None)
    if read is Read.STALL_CHECK:
        refusal = result.refusal if isinstance(result, Profile) else None
        if refusal and refusal.barrier is not Barrier.UNREADABLE:
            snapshot = snapshot._replace(
                evidence=snapshot.evidence.with_failed_read(is_refused=True)
            )
        check = check_for_stall(result) if isinstance(result, Profile) else None
        return snapshot._replace(stall=snapshot.stall.with_check(snapshot.age, check))
    return _with_cause(snapshot, read, result if isinstance(result, Finding) else None)


def _with_cause(snapshot: Snapshot, read: Read, cause: Finding | None) -> Snapshot:
    if cause and cause.id == FILLING_CACHE:
        epoch, causes = snapshot.epoch, _without_profiles(snapshot)
        return snapshot._replace(fills_a_cache=True, cache_epoch=epoch, causes=causes)
    if snapshot.fills_a_cache:  # The slow first epoch must not count against the later ones.
        return snapshot._replace(fills_a_cache=False, evidence=snapshot.evidence.started_over())
    if read is Read.QUIET_CHECK:
        return snapshot._replace(
            quiet_check=snapshot.quiet_check.with_answer(cause, snapshot.window)
        )
    causes = {**snapshot.causes, read: cause}
    if cause and read is Read.EARLY_PROFILE:  # The verdict then needs no profile of its own.
        causes[Read.PROFILE] = cause
    return snapshot._replace(causes=causes)


def _without_profiles(snapshot: Snapshot) -> dict[Read, Finding | None]:
    return {read: cause for read, cause in snapshot.causes.items() if read not in PROFILES}


def _with_position(snapshot: Snapshot, position: Position | None) -> Snapshot:
    # A bar over the files to load is no progress of the run.
    is_in_doubt = position is not None and not position.is_surely_training
    if is_in_doubt and not (snapshot.used_gpu_lately or snapshot.sample.has_no_card):
        position = Position()
    now = Surroundings.of(snapshot.reading, snapshot.gpu.latest, snapshot.sample)
    loop, evidence = snapshot.loop.with_position(snapshot.age, position, now), snapshot.evidence
    # Behind a very slow loader, the steps are too short to show in the stacks or in the load.
    if loop.read_at == snapshot.age and loop.has_moved_on:
        evidence = evidence._replace(stepped_at=snapshot.age)
    fills_a_cache = snapshot.fills_a_cache and loop.began == snapshot.loop.began
    return snapshot._replace(loop=loop, evidence=evidence, fills_a_cache=fills_a_cache)


def _with_refusals_forgotten(snapshot: Snapshot) -> Snapshot:
    return snapshot._replace(
        evidence=snapshot.evidence._replace(is_refused=False, failed_reads=0),
        stall=StallWatch(),
        loop=LoopWatch(),
        quiet_check=QuietCheck(),
        causes={read: cause for read, cause in snapshot.causes.items() if cause},
    )


def _time_slot(snapshot: Snapshot) -> float:
    """The pid spreads the judging of many jobs over the seconds."""
    return (snapshot.age + snapshot.reading.job.pid) // Seconds.HEALTHY_JUDGED_EVERY


def _with_readings(snapshot: Snapshot, listings: Sequence[Listing]) -> Snapshot:
    reading, sample, before = snapshot.reading, snapshot.sample, snapshot.gpu
    usual = snapshot.usual_interval or min(sample.interval, Seconds.LONGEST_GAP / 2)
    seconds = min(sample.interval, 3 * usual) if snapshot.age else 1.0
    age = snapshot.age + seconds
    if sample.interval > max(Seconds.LONGEST_GAP, seconds):  # The machine slept, say.
        snapshot = snapshot._replace(window=Window(), active_since=None)

    rests = reading.cpu_cores is not None and reading.cpu_cores < Cores.QUIET
    is_asleep = rests and not before.use.surely_active and snapshot.is_quiet
    shares = before.shares_in(listings, reading, is_asleep)
    gpu = before.after(age, reading, sample, shares, snapshot.causes.get(Read.SET_UP) is not None)
    if (before.use.hold, gpu.use.hold) == (Hold.HELD, Hold.NOT_HELD):  # That was on the GPU.
        snapshot = snapshot._replace(evidence=snapshot.evidence.started_over())

    loads = [card.load_percent for card in sample.gpus if card.load_percent is not None]
    point = Point(
        age=age,
        seconds=seconds,
        cores=reading.cpu_cores,
        cpu_bound=_is_cpu_bound(snapshot),
        waits_for_data=_waits_for_data(snapshot),
        fed_percent=gpu.use.fed_percent,
        own_percent=gpu.use.load_percent,
        busiest_percent=max(loads, default=None),
        disk_mib_s=reading.disk_read_mib_s,
        cache_mib=reading.compile_cache_mib,
    )
    keep_s = max(snapshot.thresholds.underfed_after_s, Seconds.KEPT)
    return snapshot._replace(
        age=age,
        usual_interval=max(1.0, seconds) if snapshot.age else None,
        gpu=gpu,
        window=snapshot.window.with_point(point, keep_s),
    )


def _with_outlook(snapshot: Snapshot) -> Snapshot:
    age, sample, use, outlook = snapshot.age, snapshot.sample, snapshot.gpu.latest, snapshot.outlook
    if outlook.is_due(age, sample) and _takes_steps(snapshot):
        outlook = outlook.after(age, snapshot.reading, use, sample)
    began, trained_at = snapshot.training_began, snapshot.trained_at
    if _may_be_training(snapshot):
        has_lapsed = trained_at is None or age - trained_at > Training.FETCH_FOLLOWS_STEP_S
        began, trained_at = age if has_lapsed else began, age
    # A notebook's next cell may be another training, so each loop gets its own check.
    loop = snapshot.loop
    stretch = began, loop.began, bool(loop.positions), snapshot.fills_a_cache
    quiet_check = snapshot.quiet_check.after(stretch, snapshot.window)
    return snapshot._replace(
        outlook=outlook, trained_at=trained_at, training_began=began, quiet_check=quiet_check
    )


def _takes_steps(snapshot: Snapshot) -> bool:
    evidence = snapshot.evidence
    if snapshot.is_healthy or (evidence.since is not None and evidence.rests_on_stacks):
        return (snapshot.gpu.latest.fed_percent or 0) > 0 or not snapshot.is_healthy
    own = snapshot.now.own_percent
    if own is not None:
        return own >= Forecasts.TRAINING_PERCENT
    return (snapshot.now.fed_percent or 0) >= GpuLoad.NOISE


def _may_be_training(snapshot: Snapshot) -> bool:
    use = snapshot.gpu.latest
    if use.surely_active or (use.load_percent or 0) >= GpuLoad.NOISE:
        return True
    if (snapshot.reading.cpu_cores or 0) < Cores.ACTIVE:
        return False
    is_unseen = snapshot.is_blind or snapshot.sample.has_no_card
    busy_s = Endings.BUSY_UNSEEN_S if is_unseen else Endings.BUSY_LONG_S
    is_on_a_loaded_card = use.load_is_the_card_s and (use.fed_percent or 0) >= GpuLoad.NOISE
    return (
        snapshot.evidence.signs is not None or is_on_a_loaded_card or snapshot.active_for >= busy_s
    )


def _is_cpu_bound(snapshot: Snapshot) -> bool:
    enough = snapshot.thresholds.busy_cores
    if (snapshot.sample.machine.cpu_percent or 0) >= Cores.SATURATED_MACHINE_PERCENT:
        enough *= 0.4
    return (snapshot.reading.cpu_cores or 0) >= enough


def _waits_for_data(snapshot: Snapshot) -> bool:
    reading = snapshot.reading
    if reading.waiting_on_disk or (reading.disk_read_mib_s or 0) >= Disk.STORAGE_BOUND:
        return True
    is_seen_waiting = snapshot.evidence.shows_waiting_for_input and not snapshot.stall.stuck_for
    return is_seen_waiting or snapshot.steps_slowly


def _with_activity(snapshot: Snapshot) -> Snapshot:
    age, use, point = snapshot.age, snapshot.gpu.latest, snapshot.window.points[-1]
    shows_activity = use.surely_active or (point.cores or 0) >= Cores.QUIET
    is_loaded = (use.load_percent or 0) >= GpuLoad.NOISE
    active_since = age - 1 if snapshot.active_since is None else snapshot.active_since
    return snapshot._replace(
        stall=snapshot.stall.after(age, _gpu_idle(snapshot), shows_activity, point.cpu_bound),
        has_trained=snapshot.has_trained or snapshot.evidence.since is not None,
        active_since=active_since if (snapshot.now.cores or 0) >= Cores.ACTIVE else None,
        gpu_work_at=age if use.surely_active or is_loaded else snapshot.gpu_work_at,
        gpu_loaded_s=snapshot.gpu_loaded_s + (point.seconds if is_loaded else 0),
    )


def _gpu_idle(snapshot: Snapshot) -> GpuIdle | None:
    """None too if its progress cannot be checked."""
    now = snapshot.now
    is_out_of_reach = snapshot.is_blind or snapshot.sample.has_no_card or snapshot.reading.stopped
    if is_out_of_reach or now.cores is None:
        return None
    if snapshot.use.hold is not Hold.HELD:
        return GpuIdle.RESTING if snapshot.has_trained and now.cores < Cores.ACTIVE else None
    load = now.fed_percent if now.own_percent is None else now.own_percent
    if load is None or load >= snapshot.thresholds.underfed_below_percent:
        return None
    return GpuIdle.BUSY if now.share(lambda point: point.cpu_bound) >= 0.5 else GpuIdle.RESTING


def _evidence_from_readings(snapshot: Snapshot) -> Evidence:
    evidence, age = snapshot.evidence, snapshot.age
    if snapshot.is_quiet and not snapshot.steps_slowly:
        evidence = evidence.without_summaries()
    if snapshot.gpu_work_at == age:
        evidence = evidence._replace(stepped_at=age)
    if snapshot.compiles_its_step:
        return evidence.started_over()
    if _readings_show_training(snapshot):
        return evidence.with_sign(age)
    # Compiling and preparing data also touch the GPU now and then.
    is_outside_a_loop = evidence.shows_only(Work.OTHER_WORK, Work.PREPARING)
    if snapshot.gpu.latest.surely_active and not is_outside_a_loop:
        return evidence.with_sign(age, rests_on_stacks=not snapshot.is_blind)
    # The stacks are left alone once a verdict stands, so the lack of new signs means nothing.
    if snapshot.verdict.alerts and evidence.rests_on_stacks and not snapshot.has_changed_pace:
        return evidence
    return evidence.without_old_signs(age)


def _readings_show_training(snapshot: Snapshot) -> bool:
    use = snapshot.gpu.latest
    computes_in_xla = (
        use.hold is not Hold.HELD and (snapshot.reading.xla_cores or 0) >= Cores.ACTIVE
    )
    is_known_to = snapshot.reading.job.known_to_train and snapshot.window.points[-1].hard_at_work
    loads_the_gpu = snapshot.is_blind and (use.load_percent or 0) >= GpuLoad.NOISE
    if computes_in_xla or is_known_to or loads_the_gpu or snapshot.steps_slowly:
        return True
    with_work = snapshot.window.last(Seconds.A_WHILE).where(lambda point: bool(point.own_percent))
    return use.surely_active and with_work.seconds >= Training.STEADY_SECONDS_A_MINUTE


def _evidence_from_stacks(snapshot: Snapshot, stacks: StackRead) -> Evidence:
    reading = snapshot.reading
    has_only_jax = [each.name for each in reading.job.frameworks] == [FrameworkName.JAX]
    # With a whole core busy, a Python that is asleep is not merely resting between tasks.
    summary = summarise(stacks, has_only_jax and (reading.cpu_cores or 0) >= Cores.WHOLE)
    if summary is None:
        return snapshot.evidence.with_failed_read(stacks.refused)
    return snapshot.evidence.with_summary(snapshot.age, summary, snapshot.now.cores or 0)


def _with_verdict(snapshot: Snapshot) -> Snapshot:
    assessment = rules.assess(snapshot)
    load = snapshot.window.last(Seconds.A_WHILE).fed_percent or 0
    is_working = assessment.verdict is Verdict.WORKING
    is_healthy = is_working and load >= GpuLoad.recovered(snapshot.thresholds)
    causes = snapshot.causes
    if is_healthy:  # If it starves again, that may be for another reason.
        causes = _without_profiles(snapshot)
    is_unchanged = assessment.verdict is snapshot.verdict
    return snapshot._replace(
        assessment=assessment,
        verdict_since=snapshot.verdict_since if is_unchanged else snapshot.age,
        is_healthy=is_healthy,
        causes=causes,
        fills_a_cache=snapshot.fills_a_cache and not is_healthy,
    )
