"""This module finds the code that makes the data while the loop waits for it."""

from collections.abc import Iterable
from typing import NamedTuple

from gpumon.analysis.load import Cores
from gpumon.analysis.stacks import Activity, roles_of
from gpumon.analysis.why.breakdown import Breakdown, hottest
from gpumon.analysis.why.classified_profile import works_for_a_loader
from gpumon.analysis.why.shares import TIMES_THAT_RECUR, Shares
from gpumon.model.readings.profiles import Frame
from gpumon.model.training.library import Phase, Role

_ENOUGH_SHARE_OF_THE_WAIT = 0.3
"""Python code that runs for this much of the wait for data is blamed (heuristic)."""


class _Sample(NamedTuple):
    """This is one stack sample of any thread, with the share of the time that it stands for."""

    activity: Activity
    pid: int
    weight: float
    asleep: bool

    @property
    def own(self) -> Frame | None:
        """Return the user's line that makes the data, and not the one that asks for it."""
        for frame in self.activity.frames:
            if frame.is_users:
                return frame
            if frame.name == "__next__" or Role.ASKS_FOR_A_BATCH in roles_of(frame):
                break
        return None

    @property
    def hands_over(self) -> bool:
        """Return whether the thread only waits for another thread or process."""
        for roles in map(roles_of, self.activity.frames):
            if Role.WAITS_FOR_A_THREAD not in roles:
                return Role.HANDS_OVER in roles
        return False


class Producer(NamedTuple):
    line: Frame | None
    """This is the user's line, or None if only a library's Python code is at work."""
    function: Frame | None
    """This is the innermost function at work, or None if none was seen often enough to name."""
    waits: bool
    part: float
    """The producer spent this part of its time at `line`."""


def find_producer(breakdown: Breakdown) -> Producer | None:
    """Return the Python code that accounts for the wait for data, or None if none does."""
    pid = breakdown.loop_thread.pid
    itself = [
        _Sample(each, pid, 1 / len(breakdown.activities), breakdown.is_asleep(each, pid))
        for each in breakdown.of(Phase.FETCH)
    ]
    others = [
        _Sample(
            each, thread.pid, breakdown.weight(thread.pid), breakdown.is_asleep(each, thread.pid)
        )
        for thread in breakdown.profile.threads
        if thread is not breakdown.loop_thread
        for each in breakdown.activities_of(thread)
    ]
    in_loader = [seen for seen in others if works_for_a_loader(seen.activity)]
    is_handed_over = any(seen.hands_over for seen in (*itself, *in_loader))
    inline = [seen for seen in itself if not _is_native(seen.activity)]
    at_work = [seen for seen in (*inline, *in_loader) if not seen.hands_over]
    # A thread of the user's may have nothing to do with the data, unless one is waited for.
    unrelated = [seen for seen in others if is_handed_over and seen.own and not seen.hands_over]
    for candidates in (
        [seen for seen in at_work if seen.own],
        [seen for seen in unrelated if not seen.asleep],
        at_work,
        unrelated,
    ):
        if _total(candidates) >= _ENOUGH_SHARE_OF_THE_WAIT * breakdown.wait_for_data > 0:
            return _describe(candidates, breakdown)
    # On a crowded CPU most of the wait is for a core, so go by the CPU time that the job did get.
    # A read also fails more often while Python comes and goes, so a smaller part is enough.
    own = [seen for seen in at_work if seen.own and not seen.asleep]
    got = min(breakdown.profile.cores or 1, breakdown.wait_for_data)
    if breakdown.cpu_is_crowded and _total(own) >= Shares.WORTH_A_MENTION * got > 0:
        return _describe(own, breakdown)
    return None


def _is_native(fetch: Activity) -> bool:
    """Return whether the thread is inside tf.data, or at the loop's head with no loader running."""
    innermost = fetch.frames[0]
    is_at_the_head = innermost.is_users and not fetch.is_in_a_framework
    return is_at_the_head or Role.FETCHES_NATIVELY in roles_of(innermost)


def _describe(candidates: list[_Sample], breakdown: Breakdown) -> Producer:
    # Threads that take turns at the GIL each seem asleep, so it is their sum that counts.
    awake = [seen for seen in candidates if not seen.asleep]
    working = _time_at_work(awake, breakdown)
    waits = working < _ENOUGH_SHARE_OF_THE_WAIT * min(breakdown.wait_for_data, _total(candidates))
    evidence = candidates if waits else awake
    line = hottest(seen.own for seen in evidence)
    innermost = [seen.activity.frames[0] for seen in evidence]
    function = hottest(innermost)
    if function and sum(f.name == function.name for f in innermost) < TIMES_THAT_RECUR:
        function = None
    at_line = _total(seen for seen in candidates if seen.own == line)
    return Producer(line, function, waits, at_line / _total(candidates))


def _time_at_work(awake: list[_Sample], breakdown: Breakdown) -> float:
    """Return the time awake, limited by the CPU used, as a thread that queues also looks awake."""
    pids = {seen.pid for seen in awake}
    cores = [process.cores for process in breakdown.profile.processes if process.pid in pids]
    if None in cores:
        return _total(awake)
    return min(_total(awake), sum(filter(None, cores)) / Cores.LEAST_SHARE_WHEN_CROWDED)


def _total(seen: Iterable[_Sample]) -> float:
    return sum(each.weight for each in seen)
