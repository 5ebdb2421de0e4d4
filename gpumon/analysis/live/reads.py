"""The one place that decides what to ask the agent about a job next."""

from gpumon.analysis.live.activity.stall_watch import GpuIdle
from gpumon.analysis.live.rules.cpu_only import is_off_the_gpu
from gpumon.analysis.live.rules.underfed import is_plainly_starved
from gpumon.analysis.live.snapshot import PROFILES, Read, Snapshot
from gpumon.analysis.load import Cores, GpuLoad
from gpumon.analysis.thresholds import QuietChecks, Reads, Seconds, Speeds, Stalls
from gpumon.model.results.usage import Hold
from gpumon.model.results.verdicts import Verdict

PROFILE_TAKES_S = 4.0
"""This is shorter than a profile for "Why?", as an alert waits for it."""
ALERT_WAITS_FOR_SET_UP_S = 5
"""An alert waits at most this long for the quick checks. It is a judgement."""
ALERT_WAITS_FOR_PROFILE_S = PROFILE_TAKES_S + ALERT_WAITS_FOR_SET_UP_S
"""A profile gets the same allowance on top of its own length."""

_CAUSE_READS = {
    Verdict.CPU_ONLY: (Read.SET_UP, ALERT_WAITS_FOR_SET_UP_S),
    Verdict.UNDERFED: (Read.PROFILE, ALERT_WAITS_FOR_PROFILE_S),
}


def next_reads(snapshot: Snapshot) -> list[Read]:
    wants_position = _position_is_due(snapshot)
    if _quiet_check_is_due(snapshot):
        return [Read.QUIET_CHECK]
    if snapshot.is_plainly_well:
        return [Read.POSITION] * wants_position
    is_wanted = {
        Read.STACKS: _stacks_are_due(snapshot) and _stacks_could_decide_an_alert(snapshot),
        Read.STALL_CHECK: _stall_check_is_due(snapshot),
        Read.POSITION: wants_position,
        Read.SET_UP: _set_up_is_in_question(snapshot),
        Read.PROFILE: snapshot.verdict is Verdict.UNDERFED and _may_seek_a_cause(snapshot),
        Read.EARLY_PROFILE: _early_profile_is_due(snapshot),
    }
    settled = {*snapshot.unanswered, *snapshot.causes}
    reads = [read for read, wanted in is_wanted.items() if wanted and read not in settled]
    if PROFILES.intersection((*reads, *snapshot.unanswered)):  # An alert waits for those.
        return [read for read in reads if read is not Read.POSITION]
    return reads


def with_reads_asked(snapshot: Snapshot, reads: list[Read]) -> Snapshot:
    if not reads:
        return snapshot
    asked_at = {**snapshot.asked_at, **dict.fromkeys(reads, snapshot.age)}
    return snapshot._replace(asked_at=asked_at, unanswered=snapshot.unanswered.union(reads))


def awaits_its_cause(snapshot: Snapshot) -> bool:
    """An alert waits a few seconds, so that it can name the cause."""
    if snapshot.verdict not in _CAUSE_READS:
        return False
    read, longest_s = _CAUSE_READS[snapshot.verdict]
    if read not in snapshot.unanswered:
        return False
    return snapshot.age - snapshot.asked_at[read] < longest_s - Seconds.JITTER


def _position_is_due(snapshot: Snapshot) -> bool:
    loop, reading = snapshot.loop, snapshot.reading
    if not snapshot.may_read_stacks or loop.is_refused or reading.job.known_to_train:
        return False
    is_at_work = snapshot.trained_at == snapshot.age or (reading.cpu_cores or 0) >= Cores.QUIET
    if Read.POSITION in snapshot.unanswered or not (is_at_work or loop.positions):
        return False
    asked_at = snapshot.asked_at.get(Read.POSITION)
    if asked_at is None:
        return True
    # Reads that find no loop come ever more seldom, so one comes as soon as the GPU gets work.
    has_begun = not loop.positions and asked_at < snapshot.training_began + 2 * Seconds.NOW
    every = loop.seconds_between_reads(len(snapshot.sample.jobs))
    if has_begun and snapshot.trained_at is not None:
        every = max(Speeds.FIRST_READS_EVERY_S, Speeds.SECONDS_A_JOB[0] * len(snapshot.sample.jobs))
    if snapshot.assessment.id == "no-step-lately" and snapshot.stall.gpu_idle is None:
        every = min(every, Speeds.IN_DOUBT_EVERY_S)  # No other read will see it leave its loop.
    return snapshot.age - asked_at >= every - Seconds.JITTER


def _stacks_are_due(snapshot: Snapshot) -> bool:
    if not snapshot.may_read_stacks or snapshot.evidence.is_refused:
        return False
    if (snapshot.verdict.alerts or snapshot.fills_a_cache) and not snapshot.has_changed_pace:
        return False
    is_early = snapshot.evidence.reads_without_training < Reads.QUICK_STACK_READS
    every = Reads.QUICK_STACKS_EVERY_S if is_early else Reads.STACKS_EVERY_S
    asked_at = snapshot.asked_at.get(Read.STACKS)
    return asked_at is None or snapshot.age - asked_at >= every - Seconds.JITTER


def _stacks_could_decide_an_alert(snapshot: Snapshot) -> bool:
    threshold = snapshot.thresholds.underfed_below_percent
    if snapshot.sample.has_no_card or snapshot.reading.stopped:
        return False
    if snapshot.other_gpu_route or not snapshot.frameworks:
        return False
    if is_off_the_gpu(snapshot) or snapshot.is_unlisted_with_cards_below(threshold):
        return snapshot.active_for >= Reads.OFF_THE_GPU_FOR_S
    if snapshot.use.hold is not Hold.HELD or snapshot.age < Reads.LOW_LOAD_FOR_S:
        return False
    recent = snapshot.window.last(Reads.LOW_LOAD_FOR_S)
    if recent.fed_percent is None or recent.fed_percent >= threshold:
        return False
    if recent.share(lambda point: point.cpu_bound) >= Reads.CPU_BOUND_SHARE:
        return snapshot.evidence.since is None or snapshot.evidence.rests_on_stacks
    # Little CPU and little GPU: only the stacks tell waiting for data from light work.
    waits = recent.share(lambda point: point.waits_for_data) > 0.5
    return not snapshot.is_quiet and (recent.fed_percent > 0 or waits)


def _stall_check_is_due(snapshot: Snapshot) -> bool:
    stall, asked_at = snapshot.stall, snapshot.asked_at.get(Read.STALL_CHECK)
    if stall.gpu_idle is None or stall.empty_checks >= Stalls.CHECKS_TO_BE_SURE:
        return False
    if asked_at is None or asked_at < stall.began:
        if stall.gpu_idle is GpuIdle.BUSY:
            return snapshot.age >= stall.began + Reads.FIRST_CHECK_WHEN_BUSY_S
        # A job that has trained must not read as idle before it is known to have left its loop.
        return (
            snapshot.trained_at is not None
            or snapshot.age >= stall.began + Reads.FIRST_CHECK_WHEN_RESTING_S
        )
    if stall.is_well and stall.checked_at >= asked_at and not snapshot.is_quiet:
        return snapshot.age >= stall.checked_at + Reads.CHECK_WHILE_WELL_EVERY_S
    return snapshot.age >= asked_at + Reads.CHECK_EVERY_S


def _set_up_is_in_question(snapshot: Snapshot) -> bool:
    if snapshot.verdict is Verdict.CPU_ONLY:
        return not snapshot.reading.job.known_to_train
    # Where the driver lists no processes, only the quick checks can tell that it is shut out.
    is_long_busy = snapshot.is_blind and snapshot.active_for >= 2 * Reads.LOW_LOAD_FOR_S
    seems_to_train = snapshot.evidence.since is not None or is_long_busy
    is_unlisted = snapshot.is_unlisted_with_cards_below(GpuLoad.NOISE)
    # In WSL2, the load that is put down to it may be that of a Windows program.
    sample = snapshot.sample
    is_a_guess = (
        sample.machine.wsl and not sample.gpu_pids_complete and snapshot.use.hold is Hold.HELD
    )
    if is_a_guess and snapshot.active_for >= Reads.LOW_LOAD_FOR_S:
        return bool(snapshot.frameworks)
    return bool(snapshot.frameworks) and seems_to_train and is_unlisted


def _quiet_check_is_due(snapshot: Snapshot) -> bool:
    if not snapshot.quiet_check.is_due(snapshot.window) or snapshot.verdict is not Verdict.WORKING:
        return False
    if snapshot.is_blind or snapshot.loop.is_refused or not _may_seek_a_cause(snapshot):
        return False
    if snapshot.trained_at != snapshot.age or PROFILES.intersection(snapshot.unanswered):
        return False
    if snapshot.fills_a_cache:
        return _cache_may_be_full(snapshot)
    asked_at = snapshot.asked_at.get(Read.QUIET_CHECK)
    return asked_at is None or snapshot.age - asked_at >= QuietChecks.AGAIN_AFTER_S


def _cache_may_be_full(snapshot: Snapshot) -> bool:
    if snapshot.epoch is not None:
        return snapshot.epoch != snapshot.cache_epoch
    asked_at = max(snapshot.asked_at.get(read, 0) for read in PROFILES)
    return snapshot.age - asked_at >= Reads.CACHE_CHECK_EVERY_S


def _early_profile_is_due(snapshot: Snapshot) -> bool:
    if snapshot.fills_a_cache:
        return snapshot.verdict is Verdict.STARTING and _cache_may_be_full(snapshot)
    if snapshot.verdict.alerts or Read.EARLY_PROFILE in snapshot.causes or snapshot.is_blind:
        return False
    return _may_seek_a_cause(snapshot) and is_plainly_starved(snapshot)


def _may_seek_a_cause(snapshot: Snapshot) -> bool:
    return snapshot.may_read_stacks and not snapshot.reading.job.known_to_train
