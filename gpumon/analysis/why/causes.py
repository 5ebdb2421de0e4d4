"""Each rule looks for one way to leave the GPU idle, or abstains."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import dropwhile, takewhile

from gpumon.analysis.load import Cores, Disk
from gpumon.analysis.stacks.classifier import Activity, calls_a_step
from gpumon.analysis.stacks.frames import roles_of
from gpumon.analysis.stacks.library import Phase, Role
from gpumon.analysis.thresholds import Shares
from gpumon.analysis.why.breakdown import Breakdown, hottest, most_blamed
from gpumon.analysis.why.inside_the_step import (
    copying_line,
    has_tiny_steps,
    is_bound_by_launches,
    line_in_an_inner_loop,
    lost_to_hidden_copies,
    lost_to_new_graphs,
    retraces,
)
from gpumon.analysis.why.producers import Producer, find_producer
from gpumon.model import units
from gpumon.model.readings.stacks import Frame


@dataclass(frozen=True)
class Cause:
    id: str
    share: float
    """Of the time. Where the GPU's load is known, only the time in which the GPU was idle."""
    line: Frame | None
    evidence: tuple[str | None, ...] = ()
    is_exact: bool = True
    """The time is spent on `line` itself, and not somewhere in the call that it makes."""
    is_certain: bool = True
    has_a_measured_share: bool = True
    """Not so if its time is hidden among other work."""
    overlap: float = 0.0
    """The further share of the time that it took while the GPU was working."""
    in_doubt: float = 0.0
    """The part of `share` that may remain after the fix."""

    @property
    def weight(self) -> float:
        """A debugging mode slows the whole step, and little of that shows in the stacks."""
        return max(self.share, Shares.MAIN_WHEN_STARVED) if self.id == "debug-mode" else self.share


def find_causes(breakdown: Breakdown, least: float = Shares.WORTH_SAYING) -> list[Cause]:
    """Return the causes that take at least that share of the time, with the main one first."""
    found = [cause for rule in _RULES for cause in rule(breakdown) if cause.weight >= least]
    found.sort(key=lambda cause: -cause.weight)
    small = next((cause for cause in found if cause.id == "small-workload"), None)
    others = [cause for cause in found if cause is not small]
    if small is None or not others:
        return found
    # Any step looks small beside a main fault, and any small cost looks large beside tiny steps.
    if others[0].weight >= min(Shares.MAIN_WHEN_STARVED, small.weight):
        return [*others, replace(small, line=None, is_certain=False)]
    return [small, *(replace(cause, is_certain=False) for cause in others)]


def _in_phase(name: str, phase: Phase, breakdown: Breakdown) -> Cause:
    """Return a cause that takes all of the time of one phase."""
    activities = breakdown.of(phase)
    working = [each for each in activities if not each.waits_for_gpu]
    overlap = len(working) / max(len(breakdown.activities), 1) - breakdown.lost_in(working)
    return Cause(name, breakdown.lost(phase), most_blamed(activities), overlap=overlap)


def _waiting_for_data(breakdown: Breakdown) -> Iterator[Cause]:
    share = breakdown.lost_to_data - _wait_for_new_workers(breakdown)
    asks = most_blamed(breakdown.of(Phase.FETCH) or breakdown.of(Phase.STEP))
    in_the_step = breakdown.lost_beside_a_loader
    overlap = breakdown.wait_for_data + in_the_step - breakdown.lost_to_data
    wait = Cause("native-input", share, asks, is_exact=False, overlap=overlap, in_doubt=in_the_step)
    producer, profile = find_producer(breakdown), breakdown.profile
    cores = None if profile.cores is None else f"The job uses {units.cores(profile.cores)}."
    if producer and not (producer.line is None and has_tiny_steps(breakdown)):
        yield from _by_layout(_produced_by(producer, wait, cores), breakdown)
    elif _rests(breakdown):
        read = f"It reads {units.memory(profile.read_mib_s or 0)} a second from disk."
        yield replace(wait, id="input-wait", evidence=(cores, read))
    elif not has_tiny_steps(breakdown):
        silent = "No Python code was at work meanwhile."
        if breakdown.cpu_is_crowded and (profile.cores or 0) < Cores.RESTING:
            silent = "Other programs crowd the CPU, so a tf.py_function in it could go unseen."
        yield replace(wait, evidence=(silent, cores))


def _rests(breakdown: Breakdown) -> bool:
    profile = breakdown.profile
    reads = (profile.read_mib_s or 0) >= Disk.QUIET
    most = Cores.IDLE if breakdown.cpu_is_crowded and not reads else Cores.RESTING
    return profile.cores is not None and profile.cores < most


def _produced_by(producer: Producer, wait: Cause, cores: str | None) -> Cause:
    function, inside = producer.function, None
    if function and not function.is_users:
        inside = f"Beneath it runs {function.name}, in {function.file.rpartition('-packages/')[2]}."
    return replace(
        wait,
        id="input-wait" if producer.waits else "python-input",
        line=producer.line or wait.line,
        evidence=(inside, cores),
        is_exact=producer.line is not None,
    )


def _own_code(breakdown: Breakdown) -> Iterator[Cause]:
    own, pid = breakdown.of(Phase.OWN), breakdown.driver.pid
    # A thread that sleeps inside a framework is waiting for the GPU, and not for storage.
    asleep = [each for each in own if breakdown.is_asleep(each, pid) and not each.waits_for_gpu]
    awake = [each for each in own if each.waits_for_gpu or not breakdown.is_asleep(each, pid)]
    waits = breakdown.lost_in(asleep) > breakdown.lost_in(awake)
    cause = _in_phase("input-wait" if waits else "python-input", Phase.OWN, breakdown)
    where = "It runs between the steps, on the thread that feeds the GPU."
    cause = replace(cause, line=most_blamed(asleep if waits else awake), evidence=(where,))
    yield from _by_layout(cause, breakdown)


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
    cause, growth = (
        _in_phase("retracing", Phase.TRACING, breakdown),
        breakdown.profile.ram_growth_mib,
    )
    if retraces(breakdown):
        grew = f"Its memory grew by {units.memory(growth)} meanwhile." if growth >= 1 else None
        yield replace(cause, share=cause.share + lost_to_new_graphs(breakdown), evidence=(grew,))
    else:
        yield replace(cause, id="warming-up", is_exact=False)


def _eager(breakdown: Breakdown) -> Iterator[Cause]:
    activities = breakdown.of(Phase.EAGER)
    # The step's own lines share the time, so the line to mend is the one that calls them all.
    callers = [[frame for frame in activity.frames if frame.is_users] for activity in activities]
    in_loop = {(source.file, source.line.number) for source in breakdown.loop}
    calls = (next((f for f in own if (f.file, f.line) in in_loop), None) for own in callers)
    in_fit = any(Role.TRAINING_LOOP in activity.roles for activity in activities)
    line = (None if in_fit else hottest(calls)) or most_blamed(activities)
    yield Cause("eager-execution", breakdown.lost(Phase.EAGER), line, is_exact=not in_fit)


def _predicting(breakdown: Breakdown) -> Iterator[Cause]:
    setting_up = breakdown.of(Phase.PREDICT)
    inside = [activity for activity in breakdown.activities if Role.PREDICTING in activity.roles]
    if len(setting_up) * 2 > len(inside):
        part = f"{len(setting_up) / len(inside) * 100:.0f} % of each call only sets it up."
        share = breakdown.lost_in(inside)
        yield Cause("predict-in-loop", share, most_blamed(setting_up), (part,))


def _saving(breakdown: Breakdown) -> Iterator[Cause]:
    written = breakdown.profile.written_mib_s
    rate = (
        f"It writes {units.memory(written)} a second."
        if written and written >= Disk.QUIET
        else None
    )
    recurs = breakdown.recurs(lambda activity: activity.phase is Phase.SAVING)
    once = None if recurs else "Only one save was seen, so it may be a rare one."
    cause = _in_phase("checkpointing", Phase.SAVING, breakdown)
    yield replace(cause, evidence=(rate, once), is_exact=False, is_certain=recurs)


def _callbacks(breakdown: Breakdown) -> Iterator[Cause]:
    recurs = breakdown.recurs(lambda activity: activity.phase is Phase.CALLBACK)
    once = None if recurs else "It ran only once, as at the end of an epoch."
    cause = _in_phase("slow-callback", Phase.CALLBACK, breakdown)
    yield replace(cause, evidence=(once,), is_certain=recurs)


def _between_steps(breakdown: Breakdown) -> Iterator[Cause]:
    activities = breakdown.of(Phase.BETWEEN_STEPS)
    in_a_trainer = any(Role.TRAINING_LOOP in activity.roles for activity in activities)
    cause = _in_phase("work-between-steps", Phase.BETWEEN_STEPS, breakdown)

    def is_in_it(activity: Activity) -> bool:
        return activity.phase is Phase.BETWEEN_STEPS

    if breakdown.gpu.was_busy or _follows_an_inner_loop(cause.line, breakdown):
        is_certain = breakdown.comes_and_goes(is_in_it)
    else:
        # A plain loop's steps can be too short to be seen, so only a counter speaks against it.
        may_be_rare = in_a_trainer or breakdown.profile.pace.moved is False
        is_certain = breakdown.recurs(is_in_it) or not may_be_rare
    once = None if is_certain else "It ran only once, as at the end of an epoch."
    is_exact = not any(
        activity.blamed == cause.line and _only_calls_a_trainer(activity) for activity in activities
    )
    yield replace(cause, evidence=(once,), is_exact=is_exact, is_certain=is_certain)


def _follows_an_inner_loop(line: Frame | None, breakdown: Breakdown) -> bool:
    """Return whether the line stands in the loop over the epochs, after the one over the steps."""
    source = breakdown.source_of(line) if line else None
    if source is None:
        return False
    above = (each.text for each in source.inner_loop[1:] if each.number < source.line.number)
    return any(map(calls_a_step, dropwhile(lambda text: not text.startswith("for "), above)))


def _only_calls_a_trainer(activity: Activity) -> bool:
    called = takewhile(lambda frame: not frame.is_users, activity.frames)
    return any(Role.TRAINING_LOOP in roles_of(frame) for frame in called)


def _clearing(breakdown: Breakdown) -> Iterator[Cause]:
    yield _in_phase("cache-clearing", Phase.CLEARING, breakdown)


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
    yield Cause("debug-mode", breakdown.lost(Phase.DEBUGGING), line, (said,), is_exact=False)


def _starting_workers(breakdown: Breakdown) -> Iterator[Cause]:
    share = breakdown.lost(Phase.WORKERS) + _wait_for_new_workers(breakdown)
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
    return breakdown.lost(Phase.FETCH) * starting / len(activities) if starting else 0.0


def _copying(breakdown: Breakdown) -> Iterator[Cause]:
    cause = _in_phase("host-to-device-copy", Phase.COPY, breakdown)
    traffic = breakdown.gpu.pcie_mib_s
    moved = f"The card's link carries {units.memory(traffic)} a second." if traffic else None
    hidden = sum(lost_to_hidden_copies(breakdown).values())
    if hidden <= cause.share:
        yield replace(cause, share=cause.share + hidden, evidence=(moved,))
        return
    line = copying_line(breakdown) or most_blamed(breakdown.of(Phase.STEP, Phase.SYNC))
    elsewhere = "The copy returns at once, so the loop waits for it on a later line."
    evidence = (moved, elsewhere if copying_line(breakdown) else "The step itself makes the copy.")
    yield Cause(cause.id, cause.share + hidden, line, evidence, is_exact=False)


def _unknown(breakdown: Breakdown) -> Iterator[Cause]:
    activities = breakdown.of(Phase.UNKNOWN)
    packages = Counter(filter(None, (activity.unknown_package for activity in activities)))
    inside = f"It runs inside {packages.most_common(1)[0][0]}." if packages else None
    share = breakdown.lost(Phase.UNKNOWN)
    yield Cause(
        "unknown-library",
        share,
        most_blamed(activities),
        (inside,),
        is_exact=False,
        is_certain=False,
    )


def _syncing(breakdown: Breakdown) -> Iterator[Cause]:
    cause = _in_phase("host-sync", Phase.SYNC, breakdown)
    yield replace(cause, share=cause.share - lost_to_hidden_copies(breakdown).get(Phase.SYNC, 0))


def _small_workload(breakdown: Breakdown) -> Iterator[Cause]:
    phases = [Phase.OVERHEAD, Phase.STEP, Phase.NEW_EPOCH]
    if has_tiny_steps(breakdown):
        phases += [Phase.FETCH]
    elif not is_bound_by_launches(breakdown):
        return
    activities, rate = breakdown.of(*phases), breakdown.profile.pace.steps_per_second
    took = f"One step takes {units.interval(1 / rate)}." if rate else None
    sets_up = breakdown.share(Phase.NEW_EPOCH) >= Shares.WORTH_SAYING
    epochs = "Its epochs are so short that setting each one up takes much of the time."
    line = line_in_an_inner_loop(breakdown) or most_blamed(activities)
    gpu = breakdown.gpu
    drawn = gpu.power_in_words if gpu.draws_little_power else None
    evidence = (took, epochs if sets_up else None, drawn)
    yield Cause("small-workload", breakdown.lost_in(activities), line, evidence, is_exact=False)


def _importing(breakdown: Breakdown) -> Iterator[Cause]:
    phases = (Phase.IMPORTING, Phase.BUILDING)
    yield Cause(
        "warming-up", breakdown.lost(*phases), most_blamed(breakdown.of(*phases)), is_exact=False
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
    _small_workload,
    _importing,
)
