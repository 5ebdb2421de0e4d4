"""This module decides what to ask the agent about a job next, and keeps the causes it finds."""

from gpumon.analysis.live.activity.quiet_check import TRY_AGAIN_AFTER_S
from gpumon.analysis.live.activity.stall_watch import CHECKS_TO_BE_SURE, GpuIdle
from gpumon.analysis.live.activity.training import Training
from gpumon.analysis.live.position_reads import position_is_due
from gpumon.analysis.live.progress.loop_watch import FIRST_READS_EVERY_S, SLOWEST_READS_EVERY_S
from gpumon.analysis.live.rules.cpu_only import IMPORT_TAKES_S, is_off_the_gpu
from gpumon.analysis.live.rules.underfed import is_plainly_starved
from gpumon.analysis.live.snapshot import PROFILES, Read, Snapshot
from gpumon.analysis.live.window import CPU_BOUND, WAITS_FOR_DATA
from gpumon.analysis.load import GpuLoad
from gpumon.analysis.why.causes import cause_named
from gpumon.model.results.findings import Finding
from gpumon.model.results.usage import Hold
from gpumon.model.results.verdicts import Verdict

STALL_CHECK_S = 0.6
"""A stall check is a profile of this length, enough for a few stacks (heuristic)."""
ALERT_PROFILE_S = 4.0
"""An alert waits for a profile of this length, so it is shorter than that of "Why?"."""
ALERT_WAITS_FOR_SET_UP_S = 5
"""An alert waits at most this long for the quick checks (heuristic)."""
ALERT_WAITS_FOR_PROFILE_S = ALERT_PROFILE_S + ALERT_WAITS_FOR_SET_UP_S
"""A profile gets the same allowance on top of its own length."""
_LOW_LOAD_FOR_S = 12
"""Stacks are read only after this long at a low load, as most runs idle for their first 10 s."""
_OFF_THE_GPU_FOR_S = 4
"""Stacks are read only after this much CPU work without the GPU (heuristic)."""
_QUICK_STACK_READS = 20
"""This many reads come at twice the usual rate, to cover a job's imports and its first steps."""
_STALL_CHECK_EVERY_S = 20
"""Stall checks come this often, so three fit into the shortest wait that a user can set."""
_SLOW_CHECKS_AFTER_S = 600
"""An older standstill is checked less often, and a long rest only this often (heuristic)."""
_CACHE_CHECK_EVERY_S = 120
"""With no epoch counter, a job that fills a cache is profiled this often (heuristic)."""

_CAUSE_READS = {
    Verdict.CPU_ONLY: (Read.SET_UP, ALERT_WAITS_FOR_SET_UP_S),
    Verdict.UNDERFED: (Read.PROFILE, ALERT_WAITS_FOR_PROFILE_S),
}


def next_reads(job: Snapshot) -> list[Read]:
    if _quiet_check_is_due(job) and not job.loop.is_checking:  # It would hold back those reads.
        return [Read.QUIET_CHECK]
    is_wanted = {
        Read.STALL_CHECK: _standstill_is_in_question(job),
        Read.POSITION: position_is_due(job),
        Read.SET_UP: _set_up_is_in_question(job),
    }
    if not job.is_still_healthy:
        is_wanted = {
            Read.STACKS: _stacks_are_due(job) and _stacks_could_decide_an_alert(job),
            **is_wanted,
            Read.STALL_CHECK: is_wanted[Read.STALL_CHECK] or _stall_check_is_due(job),
            Read.PROFILE: job.verdict is Verdict.UNDERFED and job.may_look_inside,
            Read.EARLY_PROFILE: _early_profile_is_due(job),
        }
    settled = {*job.unanswered, *job.causes}
    reads = [read for read, wanted in is_wanted.items() if wanted and read not in settled]
    if PROFILES.intersection((*reads, *job.unanswered)):  # An alert waits for a profile.
        return [read for read in reads if read is not Read.POSITION]
    return reads


def with_reads_asked(job: Snapshot, reads: list[Read]) -> Snapshot:
    if not reads:
        return job
    asked_at = {**job.asked_at, **dict.fromkeys(reads, job.age)}
    return job._replace(asked_at=asked_at, unanswered=job.unanswered.union(reads))


def with_cause(job: Snapshot, read: Read, cause: Finding | None) -> Snapshot:
    """Keep the cause that a profile or the quick checks found, or the fact that they found none."""
    declared = cause_named(cause.id) if cause and read in PROFILES else None
    if declared and declared.ends_with_the_first_epoch:
        causes = {each: found for each, found in job.causes.items() if each not in PROFILES}
        return job._replace(fills_a_cache=True, cache_epoch=job.loop.last_epoch, causes=causes)
    if job.fills_a_cache and read in PROFILES:  # Its slow first epoch must not count against it.
        return job._replace(fills_a_cache=False, evidence=job.evidence.started_over())
    if read is Read.QUIET_CHECK:
        return job._replace(quiet_check=job.quiet_check.with_answer(cause, job.readings.window))
    causes = {**job.causes, read: cause}
    if cause and read is Read.EARLY_PROFILE:  # The verdict then needs no profile of its own.
        causes[Read.PROFILE] = cause
    return job._replace(causes=causes)


def awaits_its_cause(job: Snapshot) -> bool:
    """Return whether the job's alert should wait a little longer, so that it can name the cause."""
    if job.verdict not in _CAUSE_READS:
        return False
    read, longest_s = _CAUSE_READS[job.verdict]
    return read in job.unanswered and not job.has_waited(read, longest_s)


def _stacks_are_due(job: Snapshot) -> bool:
    evidence = job.evidence
    if not job.readings.may_read_stacks or evidence.is_refused:
        return False
    is_decided = job.verdict.alerts or job.fills_a_cache
    if is_decided and not (evidence.is_outdated(job.readings) or _is_between_bursts(job)):
        return False
    is_early = evidence.reads_without_training < _QUICK_STACK_READS
    return job.has_waited(Read.STACKS, FIRST_READS_EVERY_S / (2 if is_early else 1))


def _is_between_bursts(job: Snapshot) -> bool:
    """Return whether a starved job's GPU work has paused, so only the stacks can show training."""
    if not job.evidence.span or job.evidence.rests_on_stacks or job.use.hold is not Hold.HELD:
        return False
    window = job.readings.window
    # A healthy run's pause, such as a long save, must not be joined to the training before it.
    is_starved = (window.fed_percent or 0) < job.thresholds.underfed_below_percent
    return is_starved and window.last(_LOW_LOAD_FOR_S).own_percent == 0


def _stacks_could_decide_an_alert(job: Snapshot) -> bool:
    readings, threshold = job.readings, job.thresholds.underfed_below_percent
    if job.sample.has_no_card or job.reading.stopped:
        return False
    if job.reading.job.other_gpu_route or not job.frameworks:
        return False
    if is_off_the_gpu(job) or readings.is_unlisted_with_gpu_load_below(threshold):
        return readings.active_for >= _OFF_THE_GPU_FOR_S
    if job.use.hold is not Hold.HELD or job.age < _LOW_LOAD_FOR_S:
        return False
    recent = readings.window.last(_LOW_LOAD_FOR_S)
    if recent.fed_percent is None or recent.fed_percent >= threshold:
        return False
    if recent.share(CPU_BOUND) >= 0.5:
        return not job.evidence.span or job.evidence.rests_on_stacks or _is_between_bursts(job)
    # With little CPU and GPU load, only the stacks tell waiting for data from light work.
    waits = recent.share(WAITS_FOR_DATA) > 0.5
    return not readings.is_quiet and (recent.fed_percent > 0 or waits)


def _standstill_is_in_question(job: Snapshot) -> bool:
    still = job.standstill
    if still.wait is None and still.suspected_since is None:
        return False
    if job.stacks_unreadable or job.reading.stopped:
        return False
    if still.wait is None:
        return job.has_waited(Read.STALL_CHECK, _STALL_CHECK_EVERY_S)
    asked_at, allowed_s = job.asked_at[Read.STALL_CHECK], still.allowed_s(job.thresholds)
    # A check comes at once if the load has changed, or if it would now bring the alert.
    if asked_at < job.stall.began or asked_at < still.since + allowed_s <= job.age:
        return True
    is_old = still.lasted_s >= _SLOW_CHECKS_AFTER_S
    return job.has_waited(
        Read.STALL_CHECK, SLOWEST_READS_EVERY_S if is_old else _STALL_CHECK_EVERY_S
    )


def _stall_check_is_due(job: Snapshot) -> bool:
    """Return whether a job that leaves the GPU idle is to be checked, before any sign of a hang."""
    stall, asked_at = job.stall, job.asked_at.get(Read.STALL_CHECK)
    if stall.gpu_idle is None or job.standstill.wait:
        return False
    if stall.empty_checks >= CHECKS_TO_BE_SURE:
        # A script can go from a sleep to a lock with too little work to show.
        is_resting = stall.gpu_idle is GpuIdle.CPU_RESTING
        may_move = is_resting and stall.latest is not None and stall.latest.runs_a_script
        every_s = min(max(_STALL_CHECK_EVERY_S, (job.age - stall.began) / 3), _SLOW_CHECKS_AFTER_S)
        return may_move and job.has_waited(Read.STALL_CHECK, every_s)
    if asked_at is None or asked_at < stall.began:
        # A resting job must not read as idle before it is known to have left its loop.
        return (
            stall.gpu_idle is GpuIdle.CPU_RESTING or job.age >= stall.began + _STALL_CHECK_EVERY_S
        )
    if stall.is_making_progress and stall.checked_at >= asked_at and not job.readings.is_quiet:
        return job.age >= stall.checked_at + SLOWEST_READS_EVERY_S
    return job.age >= asked_at + _STALL_CHECK_EVERY_S


def _set_up_is_in_question(job: Snapshot) -> bool:
    readings, sample = job.readings, job.sample
    if job.verdict is Verdict.CPU_ONLY:
        return not job.reading.job.known_to_train
    if not job.frameworks:
        return False
    # In WSL2, a job that was found too late to see it take memory is only presumed to cause the
    # load, which may be a Windows program's.
    if sample.machine.wsl and not sample.gpu_pids_complete and job.use.hold is Hold.HELD:
        return not readings.gpu.baseline.predates_the_job and readings.active_for >= _LOW_LOAD_FOR_S
    # Where the driver lists no processes, only the quick checks can show that it is shut out.
    if not readings.is_unlisted_with_gpu_load_below(GpuLoad.NOISE):
        return False
    has_imported = readings.active_for >= IMPORT_TAKES_S
    return job.training >= (Training.PERHAPS if has_imported else Training.LIKELY)


def _quiet_check_is_due(job: Snapshot) -> bool:
    if not job.quiet_check.is_due(job.readings.window) or job.verdict is not Verdict.WORKING:
        return False
    if job.stacks_unreadable or job.loop.is_refused or not job.may_look_inside:
        return False
    if job.training is Training.NO or PROFILES.intersection(job.unanswered):
        return False
    if job.fills_a_cache:
        return _cache_may_be_full(job)
    return job.has_waited(Read.QUIET_CHECK, TRY_AGAIN_AFTER_S)


def _early_profile_is_due(job: Snapshot) -> bool:
    if job.fills_a_cache:
        return job.verdict is Verdict.STARTING and _cache_may_be_full(job)
    if job.verdict.alerts or Read.EARLY_PROFILE in job.causes or job.stacks_unreadable:
        return False
    return job.may_look_inside and is_plainly_starved(job)


def _cache_may_be_full(job: Snapshot) -> bool:
    if job.loop.last_epoch is not None:
        return job.loop.last_epoch != job.cache_epoch
    return all(job.has_waited(read, _CACHE_CHECK_EVERY_S) for read in PROFILES)
