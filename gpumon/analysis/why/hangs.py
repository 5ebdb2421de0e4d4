"""This module finds out from a profile whether a job stands still, where, and what it waits for."""

import math
import re
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from itertools import dropwhile, takewhile
from typing import NamedTuple

from gpumon.analysis.load import Cores, Disk, GpuLoad
from gpumon.analysis.stacks import RUNS_THE_MODEL, Activity, package_of
from gpumon.analysis.why.breakdown import Breakdown, hottest
from gpumon.analysis.why.classified_profile import THREAD_ENTRY_POINTS, works_for_a_loader
from gpumon.analysis.why.waits import Wait, Waiting, is_in_a_debugger, waiting_in
from gpumon.model.readings.profiles import Frame, Profile, ThreadTrace
from gpumon.model.training.library import Frames, Phase, Role

_LONGEST_CALL_S = 900
"""One call that computes or saves may take this long, as a score or an upload can (heuristic)."""
_LONGEST_COMPILE_S = 1800
"""A busy compiler gets this long, as large models are reported to need 20 minutes (heuristic)."""
_LONGEST_TRANSFER_S = 1800
"""A wait on the network gets this long while the machine has traffic, which may be another's."""
_SPINNING_CORES = 1.5
"""A wait for the GPU spins one core. A process that uses more than this is computing."""
_STEPS_MISSED = 4
"""A standstill as long as this many of the job's steps is no slow batch (heuristic)."""
_WAITS_FOR_HELPERS = (Wait.LOADER, Wait.LOCK, Wait.LOGGER, Wait.UNKNOWN)
_SPANS_RANKS = Frames(file=r"^/(deepspeed|torch/(distributed/fsdp|nn/parallel/distributed))")
_PRINTS = re.compile(r"print\(|sys\.std(out|err)\.")
_NAPS = re.compile(r"\bsleep\(\d?(\.\d*)?\)")
_TICKS = re.compile(r"\bsleep\(|\.wait\([^)]")
_ENDLESS = re.compile(r"while (True|1|not .*\.wait\(.*|.*(running|stop|is_set).*):|for .*count\(")
_DELIVERS = re.compile(r"\.put\(|\b(break|return)\b")
_SERVES = Frames("serve_forever|run_forever|accept")


class Waiter(NamedTuple):
    """A waiter is a thread that runs the job's loop, and stayed at one place."""

    thread: ThreadTrace
    rank: int | None
    activity: Activity
    waiting: Waiting
    line: Frame | None
    """This is the user's line at fault, which can be in a worker that the thread waits for."""
    patience_s: float
    """Healthy work can stay at such a place for this long, beyond any usual pause."""

    @property
    def call(self) -> Frame | None:
        """Return the frame of an installed package in which the user's line waits."""
        called = takewhile(lambda f: not f.is_users, self.activity.frames[self.waiting.depth :])
        return next((frame for frame in called if package_of(frame.file)), None)

    @property
    def place(self) -> Hashable:
        return self.line, self.call


class Hang(NamedTuple):
    """A hang is a standstill during one profile. Only time can tell whether it will pass."""

    spot: Hashable
    """This is the same for two profiles if the job has not moved between them."""
    culprit: Waiter
    others: tuple[Waiter, ...]

    @property
    def patience_s(self) -> float:
        return max(each.patience_s for each in (self.culprit, *self.others))

    @property
    def may_be_downloading(self) -> bool:
        return any(each.waiting.wait in _WAITS_FOR_HELPERS for each in (self.culprit, *self.others))


def is_in_a_loop(breakdown: Breakdown) -> bool:
    return breakdown.shows_steps or breakdown.profile.pace.step is not None


def find_hang(breakdown: Breakdown, has_trained: bool) -> Hang | None:
    """Return the job's standstill, or None if it moves or has a good reason to rest."""
    if breakdown.profile.pace.moved or not breakdown.activities:
        return None
    in_loop, spots, waiters = is_in_a_loop(breakdown), [], []
    for thread in _deciding_threads(breakdown, in_loop):
        rank = breakdown.process(thread.pid).rank
        activity = _whole_stacks(breakdown, thread)[-1]
        waiting = _waiting(breakdown, thread, activity)
        helpers = list(_helpers(breakdown, thread)) if waiting.wait in _WAITS_FOR_HELPERS else []
        if waiting.wait in _WAITS_FOR_HELPERS and _is_being_served(breakdown, helpers):
            return None
        if is_in_a_debugger(activity) or breakdown.process(thread.pid).is_being_debugged:
            return None
        spots += [_spot(breakdown, each) for each in (thread, *helpers)]
        line = _line_at_fault(breakdown, activity, waiting, helpers)
        patience_s = _patience_s(breakdown, thread, activity, waiting)
        if _may_transfer(breakdown, waiting, [thread, *helpers]):
            patience_s = max(patience_s, _LONGEST_TRANSFER_S)
        waiters.append(Waiter(thread, rank, activity, waiting, line, patience_s))
    if None in spots:
        return None
    # Ranks that wait for one which asks the user, as in a chat, are as idle as that one is.
    deciding = [each for each in waiters if each.waiting == Waiting(Wait.PROMPT)] or waiters
    if not in_loop and not any(_is_unusual(breakdown, each, has_trained) for each in deciding):
        return None
    # The ranks that wait for the others are not at fault, and nor are those in the majority.
    crowds = Counter(each.place for each in waiters)
    waiters.sort(key=lambda each: (each.waiting.wait is Wait.COLLECTIVE, crowds[each.place]))
    return Hang(frozenset(spots), waiters[0], tuple(waiters[1:]))


def is_plain_in_seconds(hang: Hang, profile: Profile) -> bool:
    """Return whether one profile is enough to suspect a hang, and not only a slow step."""
    waiters = (hang.culprit, *hang.others)
    if hang.patience_s or any(each.activity.phase is Phase.OVERHEAD for each in waiters):
        return False
    steps, is_first_epoch = profile.pace.step or 0, (profile.pace.epoch or 1) == 1
    if hang.culprit.waiting.wait is not Wait.LOADER or not steps or not is_first_epoch:
        return True
    # Its batches so far cannot have taken longer than the job has run.
    return steps * profile.seconds >= _STEPS_MISSED * (profile.age_s or math.inf)


def _deciding_threads(breakdown: Breakdown, in_loop: bool) -> list[ThreadTrace]:
    """Return each rank's loop thread. Outside a loop, it is the main thread that must go on."""
    if breakdown.rank_threads or in_loop:
        return [*breakdown.rank_threads.values()] or [breakdown.loop_thread]
    for thread in filter(breakdown.is_main, breakdown.profile.threads):
        last = breakdown.activities_of(thread)[-1]
        waiting = waiting_in(last, "")
        if last.blamed or (waiting and waiting.variant in ("exit", "finish")):
            return [thread]
    return [breakdown.loop_thread]


def _waiting(breakdown: Breakdown, thread: ThreadTrace, activity: Activity) -> Waiting:
    found = waiting_in(activity, breakdown.text_of(_innermost_own(activity)))
    if found:
        return found
    if thread.polls:
        return Waiting(Wait.LOCK, "poll", may_be_at_rest=True)
    gpu, frames = breakdown.gpu, activity.frames
    is_loaded = (gpu.load or 0) >= GpuLoad.NOISE and not gpu.shared
    if (
        not is_loaded
        and breakdown.fetches_in_the_graph
        and _cores(breakdown, thread) < Cores.ACTIVE
    ):
        return Waiting(Wait.LOADER)
    is_at_work = is_loaded or _cores(breakdown, thread) >= Cores.ACTIVE
    if not is_at_work and _PRINTS.match(breakdown.text_of(frames[0])):
        return Waiting(Wait.PROMPT, "console")
    is_in_the_model = activity.phase in RUNS_THE_MODEL and activity.is_in_a_framework
    sleeps = "sleep(" in breakdown.text_of(frames[0]) or Role.WAITS_FOR_IO in activity.roles
    needs_the_gpu = is_loaded or is_in_the_model or (activity.waits_for_gpu and is_at_work)
    # While one rank saves, the load can be that of the others, which wait for it.
    saves = activity.phase is Phase.SAVING and (breakdown.rank_threads or not is_loaded)
    if sleeps or saves or not needs_the_gpu:
        return Waiting(Wait.UNKNOWN, may_be_at_rest=True)
    # A collective is queued like any kernel, so the wait for it lands wherever a result is needed.
    is_in_backward = any(frame.name == "backward" for frame in frames)
    has_ranks = breakdown.rank_threads or any(_SPANS_RANKS.match([frame]) for frame in frames)
    if (has_ranks and (is_loaded or not frames[0].is_users)) or (gpu.cards > 1 and is_in_backward):
        return Waiting(Wait.COLLECTIVE, may_be_at_rest=not (is_loaded or is_in_backward))
    if not gpu.on_gpu:
        return Waiting(Wait.UNKNOWN, may_be_at_rest=True)
    if not is_loaded and _may_compile_a_graph(breakdown, activity):
        return Waiting(Wait.COMPILE)
    return Waiting(Wait.GPU, "" if is_loaded else "idle", may_be_at_rest=not is_loaded)


def _may_compile_a_graph(breakdown: Breakdown, activity: Activity) -> bool:
    """Return whether this may be a graph's first run, in which XLA compiles it with no frame."""
    is_busy = (breakdown.profile.cores or 0) >= Cores.ACTIVE
    return is_busy and Role.RUNS_A_GRAPH in activity.roles and not breakdown.profile.pace.step


def _spot(breakdown: Breakdown, thread: ThreadTrace) -> Hashable:
    """Return a key for the thread's one place and state, or None if the thread moved."""
    places, waits = set(), set()
    for activity in _whole_stacks(breakdown, thread):
        source = breakdown.source_of(activity.frames[0] if activity.frames else None)
        naps = source is not None and _NAPS.search(source.line.text)
        if source and naps and any(line.text.startswith("yield") for line in source.inner_loop):
            return None  # A generator may have no variable to show that it delivers.
        waiting = waiting_in(activity, breakdown.text_of(_innermost_own(activity)))
        frames = activity.frames[waiting.depth if waiting else 0 :]
        # Python's own waits wake up now and then.
        frames = tuple(dropwhile(lambda f: not (f.is_users or package_of(f.file)), frames))
        if frames and (thread.polls or (waiting and waiting.depth)):
            frames = (replace(frames[0], line=0), *frames[1:])
        places.add(frames)
        waits.add(waiting.wait if waiting else None)
    states = () if Wait.COMPILE in waits else thread.fingerprints
    return (thread.pid, *places, states) if len(places) == 1 and len(states) <= 1 else None


def _whole_stacks(breakdown: Breakdown, thread: ThreadTrace) -> list[Activity]:
    """Return a thread's activities. Reads of a busy compiler are often cut off, and are dropped."""
    seen = breakdown.activities_of(thread)
    if not any(Role.COMPILING in each.roles for each in seen):
        return seen
    whole = [each for each in seen if each.frames[-1].name in THREAD_ENTRY_POINTS]
    return whole or seen


def _helpers(breakdown: Breakdown, waiter: ThreadTrace) -> Iterator[ThreadTrace]:
    """Yield the threads whose work the waiter may be waiting for."""
    has_own_workers = Role.ASKS_FOR_A_BATCH in breakdown.activities_of(waiter)[-1].roles
    for thread in breakdown.profile.threads:
        seen = breakdown.activities_of(thread)
        if thread is waiter or thread in breakdown.rank_threads.values() or not seen:
            continue
        may_help = seen[-1].blamed and not (has_own_workers or _only_ticks(breakdown, seen))
        if may_help or works_for_a_loader(seen[-1]):
            yield thread


def _only_ticks(breakdown: Breakdown, seen: Sequence[Activity]) -> bool:
    """Return whether a thread only wakes now and then, as to log. It does so during a hang too."""
    source = breakdown.source_of(hottest(each.blamed for each in seen))
    loop = [line.text for line in source.inner_loop or source.loop] if source else []
    if not source or not loop or not _ENDLESS.match(loop[0]):
        return False
    return bool(_TICKS.search(source.line.text)) and not any(map(_DELIVERS.search, loop))


def _is_being_served(breakdown: Breakdown, helpers: Sequence[ThreadTrace]) -> bool:
    """Return whether data flows, or a process whose stacks say nothing works for the job."""
    profile = breakdown.profile
    if (profile.read_mib_s or 0) + (profile.written_mib_s or 0) >= Disk.QUIET:
        return True
    judged = {each.pid for each in (breakdown.loop_thread, *breakdown.rank_threads.values())}
    judged |= {each.pid for each in helpers}
    others = (each for each in profile.processes if each.pid not in judged)
    return any((each.cores or 0) >= Cores.ACTIVE for each in others)


def _line_at_fault(
    breakdown: Breakdown, activity: Activity, waiting: Waiting, helpers: Sequence[ThreadTrace]
) -> Frame | None:
    seen = [breakdown.activities_of(each)[-1] for each in helpers]
    seen.sort(key=works_for_a_loader, reverse=True)
    if waiting.variant != "exit":
        seen = [each for each in seen if waiting.wait is Wait.LOADER and _supplies(breakdown, each)]
    return next((each.blamed for each in seen if each.blamed), activity.blamed)


def _supplies(breakdown: Breakdown, helper: Activity) -> bool:
    sources = filter(None, map(breakdown.source_of, helper.frames))
    fills_a_queue = any(".put(" in line.text for source in sources for line in source.loop)
    return fills_a_queue or works_for_a_loader(helper)


def _may_transfer(breakdown: Breakdown, waiting: Waiting, threads: Sequence[ThreadTrace]) -> bool:
    """Return whether the wait may be for an upload or a download that is getting on."""
    if waiting.wait not in _WAITS_FOR_HELPERS:
        return False
    seen = [breakdown.activities_of(each)[-1] for each in threads]
    is_native = waiting.wait is Wait.UNKNOWN and "sleep(" not in breakdown.text_of(seen[0].blamed)
    uses_a_socket = any(Role.WAITS_FOR_IO in each.roles for each in seen)
    has_traffic = (breakdown.profile.network_mib_s or 0) >= Disk.TRANSFER
    return has_traffic and (uses_a_socket or is_native or waiting.variant == "finish")


def _patience_s(
    breakdown: Breakdown, thread: ThreadTrace, activity: Activity, waiting: Waiting
) -> float:
    gpu, wait, cores = breakdown.gpu, waiting.wait, _cores(breakdown, thread)
    is_loaded = (gpu.load or 0) >= GpuLoad.NOISE
    if wait is Wait.COMPILE:
        is_busy = is_loaded or (breakdown.profile.cores or 0) >= Cores.ACTIVE
        return _LONGEST_COMPILE_S if is_busy else 0
    known_ranks = max(len(breakdown.rank_threads), breakdown.profile.ranks_started or 0)
    has_unseen_ranks = known_ranks < (breakdown.profile.ranks or 0)
    if wait is Wait.COLLECTIVE and has_unseen_ranks and waiting.variant != "start":
        return _LONGEST_CALL_S  # One of those may be validating or saving.
    if wait in (Wait.GPU, Wait.COLLECTIVE) and is_loaded:
        return _longest_kernel_s(breakdown, activity) if wait is Wait.GPU else 0
    if wait in (Wait.GPU, Wait.COLLECTIVE):
        computes = cores >= (_SPINNING_CORES if gpu.on_gpu else Cores.AT_WORK)
        return _LONGEST_CALL_S if computes and not thread.polls else 0
    if wait in (Wait.UNKNOWN, Wait.LOADER):
        computes = (breakdown.profile.cores or 0) >= Cores.AT_WORK and not breakdown.rank_threads
        spins = any(each.polls for each in breakdown.profile.threads)
        if activity.phase is Phase.SAVING or ((computes or cores >= Cores.AT_WORK) and not spins):
            return _LONGEST_CALL_S
    return 0


def _longest_kernel_s(breakdown: Breakdown, activity: Activity) -> float:
    """Return how long a loaded GPU may be at real work. A whole training can be one JAX call."""
    gpu, pace = breakdown.gpu, breakdown.profile.pace
    is_one_call = breakdown.is_jax or Role.RUNS_A_GRAPH in activity.roles
    steps = max(pace.step or 0, (pace.epoch or 1) - 1)
    if gpu.draws_little_power or (steps and not is_one_call):
        return 0
    if steps:  # Its steps so far cannot have taken longer than the job has run.
        longest_s = _STEPS_MISSED * (breakdown.profile.age_s or 0) / (steps + _STEPS_MISSED)
        return longest_s if longest_s > breakdown.profile.seconds else 0
    if gpu.power_in_words:
        return math.inf
    return _LONGEST_CALL_S if is_one_call else 0


def _is_unusual(breakdown: Breakdown, waiter: Waiter, has_trained: bool) -> bool:
    """Return whether a wait outside any training loop is one that an idle program has not."""
    waiting = waiter.waiting
    if waiting.wait is Wait.PROMPT and not waiting.variant:
        # A chat asks again and again, and a script that has finished asks before its window closes.
        sources = filter(None, map(breakdown.source_of, waiter.activity.frames))
        return not has_trained and not any(each.loop for each in sources)
    if waiting.variant == "join" and not has_trained:
        return False  # A server's main thread often only waits for the others.
    if waiting.variant in ("join", "exit"):
        stacks = breakdown.profile.stacks
        if any(_SERVES.match([frame]) for stack in stacks for frame in stack.frames):
            return False
    return not waiting.may_be_at_rest


def _cores(breakdown: Breakdown, thread: ThreadTrace) -> float:
    return breakdown.process(thread.pid).cores or 0


def _innermost_own(activity: Activity) -> Frame | None:
    return next((frame for frame in activity.frames if frame.is_users), None)
