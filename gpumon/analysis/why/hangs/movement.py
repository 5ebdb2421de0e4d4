"""This module tells whether a thread moved during a profile, and which others it depends on."""

import re
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from itertools import dropwhile

from gpumon.analysis.load import Cores, Disk
from gpumon.analysis.stacks import Activity, package_of
from gpumon.analysis.why.breakdown import Breakdown, hottest
from gpumon.analysis.why.classified_profile import THREAD_ENTRY_POINTS, works_for_a_loader
from gpumon.analysis.why.hangs.waits import Wait, own_line, waiting_in
from gpumon.model.readings.profiles import ThreadTrace
from gpumon.model.training.library import Role

_NAPS = re.compile(r"\bsleep\(\d?(\.\d*)?\)")
_TICKS = re.compile(r"\bsleep\(|\.wait\([^)]")
_ENDLESS = re.compile(r"while (True|1|not .*\.wait\(.*|.*(running|stop|is_set).*):|for .*count\(")
_DELIVERS = re.compile(r"\.put\(|\b(break|return)\b")


def spot_of(breakdown: Breakdown, thread: ThreadTrace) -> Hashable:
    """Return a key for the thread's one place and state, or None if the thread moved."""
    places, waits = set(), set()
    for activity in whole_stacks(breakdown, thread):
        source = breakdown.source_of(activity.frames[0] if activity.frames else None)
        naps = source is not None and _NAPS.search(source.line.text)
        if source and naps and any(line.text.startswith("yield") for line in source.inner_loop):
            return None  # A generator may have no variable to show that it delivers.
        waiting = waiting_in(activity, own_line(breakdown, activity))
        frames = activity.frames[waiting.depth if waiting else 0 :]
        # Python's own waits wake up now and then.
        frames = tuple(dropwhile(lambda f: not (f.is_users or package_of(f.file)), frames))
        if frames and (thread.polls or (waiting and waiting.depth)):
            frames = (replace(frames[0], line=0), *frames[1:])
        places.add(frames)
        waits.add(waiting.wait if waiting else None)
    states = () if Wait.COMPILE in waits else thread.fingerprints
    return (thread.pid, *places, states) if len(places) == 1 and len(states) <= 1 else None


def whole_stacks(breakdown: Breakdown, thread: ThreadTrace) -> list[Activity]:
    """Return a thread's activities. Reads of a busy compiler are often cut off, and are dropped."""
    seen = breakdown.activities_of(thread)
    if not any(Role.COMPILING in each.roles for each in seen):
        return seen
    whole = [each for each in seen if any(f.name in THREAD_ENTRY_POINTS for f in each.frames[-1:])]
    return whole or seen


def helpers_of(breakdown: Breakdown, waiter: ThreadTrace) -> Iterator[ThreadTrace]:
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


def is_being_served(breakdown: Breakdown, helpers: Sequence[ThreadTrace]) -> bool:
    """Return whether data flows, or a process whose stacks say nothing works for the job."""
    profile = breakdown.profile
    if (profile.read_mib_s or 0) + (profile.written_mib_s or 0) >= Disk.QUIET:
        return True
    judged = {each.pid for each in (breakdown.loop_thread, *breakdown.rank_threads.values())}
    judged |= {each.pid for each in helpers}
    others = (each for each in profile.processes if each.pid not in judged)
    return any((each.cores or 0) >= Cores.ACTIVE for each in others)
