"""Each rule looks for one way to lose time, or abstains. None of them knows the GPU's load."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import takewhile

from gpumon.analysis.stacks.classifier import Activity
from gpumon.analysis.stacks.frames import roles_of
from gpumon.analysis.stacks.library import Phase, Role
from gpumon.analysis.thresholds import Cores, Disk, Profiles, Shares
from gpumon.analysis.why.breakdown import Breakdown, hottest, most_blamed
from gpumon.analysis.why.producers import Producer, find_producer
from gpumon.model import units
from gpumon.model.stacks import Frame


@dataclass(frozen=True)
class Cause:
    id: str
    share: float
    line: Frame | None
    evidence: tuple[str | None, ...] = ()
    is_exact: bool = True
    """The time is spent on `line` itself, and not somewhere in the call that it makes."""
    is_certain: bool = True
    has_a_measured_share: bool = True
    """Not so if its time is hidden among other work."""

    @property
    def weight(self) -> float:
        """A debugging mode slows the whole step, and little of that shows in the stacks."""
        return max(self.share, Shares.MAIN_WHEN_STARVED) if self.id == "debug-mode" else self.share


def find_causes(breakdown: Breakdown, least: float = Shares.WORTH_SAYING) -> list[Cause]:
    """The largest first."""
    found = [cause for rule in _RULES for cause in rule(breakdown) if cause.weight >= least]
    return sorted(found, key=lambda cause: (cause.id == "small-workload", -cause.weight))


def _has_tiny_steps(breakdown: Breakdown) -> bool:
    if breakdown.stands_still:
        return False
    rate = breakdown.profile.pace.steps_per_second
    is_much_bookkeeping = breakdown.bookkeeping >= Shares.BOOKKEEPING_OF_TINY_STEPS
    if rate is None:
        return is_much_bookkeeping
    least = Profiles.SMALL_STEPS_A_SECOND if is_much_bookkeeping else Profiles.TINY_STEPS_A_SECOND
    return rate >= least


def _waiting_for_data(breakdown: Breakdown) -> Iterator[Cause]:
    share = breakdown.wait_for_data - _wait_for_new_workers(breakdown)
    asks = most_blamed(breakdown.of(Phase.FETCH) or breakdown.of(Phase.STEP))
    producer, profile = find_producer(breakdown), breakdown.profile
    cores = None if profile.cores is None else f"The job uses {units.cores(profile.cores)}."
    if producer and not (producer.line is None and _has_tiny_steps(breakdown)):
        yield from _produced_by(producer, breakdown, share, asks, cores)
    elif _rests(breakdown):
        read = f"It reads {units.memory(profile.read_mib_s or 0)} a second from disk."
        yield Cause("input-wait", share, asks, (cores, read), is_exact=False)
    elif not _has_tiny_steps(breakdown):
        silent = "No Python code was at work meanwhile."
        if breakdown.cpu_is_crowded and (profile.cores or 0) < Cores.RESTING:
            silent = "Other programs crowd the CPU, so a tf.py_function in it could go unseen."
        yield Cause("native-input", share, asks, (silent, cores), is_exact=False)


def _rests(breakdown: Breakdown) -> bool:
    profile = breakdown.profile
    reads = (profile.read_mib_s or 0) >= Disk.QUIET
    most = Cores.IDLE if breakdown.cpu_is_crowded and not reads else Cores.RESTING
    return profile.cores is not None and profile.cores < most


def _produced_by(
    producer: Producer, breakdown: Breakdown, share: float, asks: Frame | None, cores: str | None
) -> Iterator[Cause]:
    function = producer.function
    inside = f"Beneath it runs {function.name}, in {function.file.rpartition('-packages/')[2]}."
    evidence = (None if function.is_users else inside, cores)
    name = "input-wait" if producer.waits else "python-input"
    cause = Cause(name, share, producer.line or asks, evidence, producer.line is not None)
    yield from _by_layout(cause, breakdown)


def _own_code(breakdown: Breakdown) -> Iterator[Cause]:
    own = breakdown.of(Phase.OWN)
    asleep = [activity for activity in own if breakdown.is_asleep(activity, breakdown.driver.pid)]
    awake = [
        activity for activity in own if not breakdown.is_asleep(activity, breakdown.driver.pid)
    ]
    name, most = ("input-wait", asleep) if len(asleep) > len(awake) else ("python-input", awake)
    where = "It runs between the steps, on the thread that feeds the GPU."
    yield from _by_layout(
        Cause(name, breakdown.share(Phase.OWN), most_blamed(most), (where,)), breakdown
    )


def _by_layout(cause: Cause, breakdown: Breakdown) -> Iterator[Cause]:
    """Column-major is reported only when the array was seen to be so."""
    source = breakdown.source_of(cause.line) if cause.line and cause.is_exact else None
    arrays = source.gathers if source and cause.id == "python-input" else ()
    if seen := next((array for array in arrays if array.column_major), None):
        shape = " \u00d7 ".join(map(str, seen.shape))
        said = f"{seen.name} is {shape}, and its memory holds it column by column."
        yield replace(cause, id="column-major", evidence=(said, *cause.evidence))
        return
    yield cause
    if unread := next((array for array in arrays if array.column_major is None), None):
        check = f"The layout of {unread.name} could not be read."
        yield replace(cause, id="check-array-layout", evidence=(check,), is_certain=False)


def _tracing(breakdown: Breakdown) -> Iterator[Cause]:
    activities, share = breakdown.of(Phase.TRACING), breakdown.share(Phase.TRACING)
    pace, growth = breakdown.profile.pace, breakdown.profile.ram_growth_mib
    # Keras traces several functions, one after another, before its first step is done.
    first_step = pace.counts_from_zero and not pace.step and not pace.epoch
    recurs = breakdown.recurs(lambda activity: activity.phase is Phase.TRACING) or _recompiles(
        breakdown, activities
    )
    if recurs and not first_step:
        grew = f"Its memory grew by {units.memory(growth)} meanwhile." if growth >= 1 else None
        yield Cause("retracing", share, most_blamed(activities), (grew,))
    else:
        yield Cause("warming-up", share, most_blamed(activities), is_exact=False)


def _recompiles(breakdown: Breakdown, activities: list[Activity]) -> bool:
    """Its steps are too short to be seen, but one line of a loop compiles again and again."""
    line = most_blamed(activities)
    source = breakdown.source_of(line) if line else None
    is_one_call = sum(
        activity.blamed == line for activity in activities
    ) >= Shares.NEARLY_ALL * len(breakdown.activities)
    in_a_loop = source is not None and bool(source.loop) and ".fit(" not in source.line.text
    return (
        is_one_call
        and in_a_loop
        and breakdown.recurs(lambda activity: Role.COMPILING in activity.roles)
    )


def _eager(breakdown: Breakdown) -> Iterator[Cause]:
    activities = breakdown.of(Phase.EAGER)
    # The step's own lines share the time, so the line to mend is the one that calls them all.
    callers = [[frame for frame in activity.frames if frame.is_users] for activity in activities]
    in_loop = {(source.file, source.line.number) for source in breakdown.loop}
    calls = (next((f for f in own if (f.file, f.line) in in_loop), None) for own in callers)
    in_fit = any(Role.TRAINING_LOOP in activity.roles for activity in activities)
    line = (None if in_fit else hottest(calls)) or most_blamed(activities)
    yield Cause("eager-execution", breakdown.share(Phase.EAGER), line, is_exact=not in_fit)


def _predicting(breakdown: Breakdown) -> Iterator[Cause]:
    setting_up = breakdown.of(Phase.PREDICT)
    inside = [activity for activity in breakdown.activities if Role.PREDICTING in activity.roles]
    if len(setting_up) * 2 > len(inside):
        part = f"{len(setting_up) / len(inside) * 100:.0f} % of each call only sets it up."
        share = len(inside) / len(breakdown.activities)
        yield Cause("predict-in-loop", share, most_blamed(setting_up), (part,))


def _saving(breakdown: Breakdown) -> Iterator[Cause]:
    activities, written = breakdown.of(Phase.SAVING), breakdown.profile.written_mib_s
    rate = (
        f"It writes {units.memory(written)} a second."
        if written and written >= Disk.QUIET
        else None
    )
    recurs = breakdown.recurs(lambda activity: activity.phase is Phase.SAVING)
    once = None if recurs else "Only one save was seen, so it may be a rare one."
    yield Cause(
        "checkpointing",
        breakdown.share(Phase.SAVING),
        most_blamed(activities),
        (rate, once),
        is_exact=False,
        is_certain=recurs,
    )


def _callbacks(breakdown: Breakdown) -> Iterator[Cause]:
    recurs = breakdown.recurs(lambda activity: activity.phase is Phase.CALLBACK)
    once = None if recurs else "It ran only once, as at the end of an epoch."
    line = most_blamed(breakdown.of(Phase.CALLBACK))
    yield Cause("slow-callback", breakdown.share(Phase.CALLBACK), line, (once,), is_certain=recurs)


def _between_steps(breakdown: Breakdown) -> Iterator[Cause]:
    activities = breakdown.of(Phase.BETWEEN_STEPS)
    in_a_trainer = any(Role.TRAINING_LOOP in activity.roles for activity in activities)
    recurs = breakdown.recurs(lambda activity: activity.phase is Phase.BETWEEN_STEPS)
    # In a plain loop the steps can be too short to be seen, so only a counter speaks against it.
    is_certain = recurs or not (in_a_trainer or breakdown.profile.pace.moved is False)
    once = None if is_certain else "It ran only once, as at the end of an epoch."
    share, line = breakdown.share(Phase.BETWEEN_STEPS), most_blamed(activities)
    is_exact = not any(
        activity.blamed == line and _only_calls_a_trainer(activity) for activity in activities
    )
    yield Cause(
        "work-between-steps", share, line, (once,), is_exact=is_exact, is_certain=is_certain
    )


def _only_calls_a_trainer(activity: Activity) -> bool:
    called = takewhile(lambda frame: not frame.is_users, activity.frames)
    return any(Role.TRAINING_LOOP in roles_of(frame) for frame in called)


def _clearing(breakdown: Breakdown) -> Iterator[Cause]:
    yield Cause(
        "cache-clearing", breakdown.share(Phase.CLEARING), most_blamed(breakdown.of(Phase.CLEARING))
    )


def _debugging(breakdown: Breakdown) -> Iterator[Cause]:
    share = breakdown.share(Phase.DEBUGGING)
    if share >= Shares.A_TRACE:
        word, said = "detect_anomaly", "Anomaly detection records a traceback for every operation."
    elif breakdown.profile.launch_blocking:
        word, said = "LAUNCH_BLOCKING", "CUDA_LAUNCH_BLOCKING=1 makes it wait for every operation."
    else:
        return
    switches = (source for source in breakdown.profile.debug_lines if word in source.line.text)
    line = next((Frame("", source.file, source.line.number) for source in switches), None)
    yield Cause("debug-mode", share, line, (said,), is_exact=False)


def _starting_workers(breakdown: Breakdown) -> Iterator[Cause]:
    share = breakdown.share(Phase.WORKERS) + _wait_for_new_workers(breakdown)
    recurs = breakdown.recurs(lambda activity: activity.phase is Phase.WORKERS)
    # On Windows one start can outlast the profile. After the first epoch it is no longer the first.
    is_certain = recurs or (breakdown.profile.pace.epoch or 0) > 1
    once = None if is_certain else "Only one start was seen, so it may be a rare one."
    line = most_blamed(breakdown.of(Phase.WORKERS) or breakdown.of(Phase.FETCH))
    yield Cause("worker-startup", share, line, (once,), is_exact=False, is_certain=is_certain)


def _wait_for_new_workers(breakdown: Breakdown) -> float:
    """The part of the wait for data in which the workers are still importing."""
    workers = [thread for thread in breakdown.profile.threads if thread.pid != breakdown.driver.pid]
    activities = [activity for thread in workers for activity in breakdown.activities_of(thread)]
    starting = sum(Role.STARTS_A_WORKER in activity.roles for activity in activities)
    return breakdown.share(Phase.FETCH) * starting / len(activities) if starting else 0.0


def _copying(breakdown: Breakdown) -> Iterator[Cause]:
    yield Cause(
        "host-to-device-copy", breakdown.share(Phase.COPY), most_blamed(breakdown.of(Phase.COPY))
    )


def _unknown(breakdown: Breakdown) -> Iterator[Cause]:
    activities = breakdown.of(Phase.UNKNOWN)
    packages = Counter(filter(None, (activity.unknown_package for activity in activities)))
    inside = f"It runs inside {packages.most_common(1)[0][0]}." if packages else None
    share = breakdown.share(Phase.UNKNOWN)
    yield Cause(
        "unknown-library",
        share,
        most_blamed(activities),
        (inside,),
        is_exact=False,
        is_certain=False,
    )


def _syncing(breakdown: Breakdown) -> Iterator[Cause]:
    yield Cause("host-sync", breakdown.share(Phase.SYNC), most_blamed(breakdown.of(Phase.SYNC)))


def _tiny_steps(breakdown: Breakdown) -> Iterator[Cause]:
    if _has_tiny_steps(breakdown):
        spent = (Phase.OVERHEAD, Phase.STEP, Phase.FETCH)
        rate = breakdown.profile.pace.steps_per_second
        took = f"One step takes only {units.interval(1 / rate)}." if rate else None
        yield Cause(
            "small-workload",
            breakdown.share(*spent),
            most_blamed(breakdown.of(*spent)),
            (took,),
            is_exact=False,
        )


def _importing(breakdown: Breakdown) -> Iterator[Cause]:
    phases = (Phase.IMPORTING, Phase.BUILDING)
    yield Cause(
        "warming-up", breakdown.share(*phases), most_blamed(breakdown.of(*phases)), is_exact=False
    )


_RULES: tuple[Callable[[Breakdown], Iterator[Cause]], ...] = (
    _waiting_for_data,
    _own_code,
    _tracing,
    _eager,
    _predicting,
    _saving,
    _callbacks,
    _between_steps,
    _clearing,
    _debugging,
    _starting_workers,
    _copying,
    _unknown,
    _syncing,
    _tiny_steps,
    _importing,
)
