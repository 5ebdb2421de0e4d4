"""This module finds out from a profile whether a job stands still, where, and what it waits for."""

import math
from collections import Counter
from collections.abc import Hashable, Sequence
from itertools import takewhile
from typing import NamedTuple

from gpumon.analysis.stacks import Activity, package_of
from gpumon.analysis.why.breakdown import Breakdown
from gpumon.analysis.why.classified_profile import works_for_a_loader
from gpumon.analysis.why.hangs.movement import helpers_of, is_being_served, spot_of, whole_stacks
from gpumon.analysis.why.hangs.patience import STEPS_MISSED, patience_s
from gpumon.analysis.why.hangs.waits import (
    WAITS_FOR_HELPERS,
    Wait,
    Waiting,
    is_in_a_debugger,
    is_in_a_loop,
    waiting_in,
    waiting_of,
)
from gpumon.model.readings.profiles import Frame, Profile, ThreadTrace
from gpumon.model.training.library import Frames, Phase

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
        return any(each.waiting.wait in WAITS_FOR_HELPERS for each in (self.culprit, *self.others))


def find_hang(breakdown: Breakdown, has_trained: bool) -> Hang | None:
    """Return the job's standstill, or None if it moves or has a good reason to rest."""
    if breakdown.profile.pace.moved or not breakdown.activities:
        return None
    in_loop, spots, waiters = is_in_a_loop(breakdown), [], []
    for thread in _deciding_threads(breakdown, in_loop):
        rank = breakdown.process(thread.pid).rank
        activity = whole_stacks(breakdown, thread)[-1]
        if not activity.frames:  # A forked process has only just begun.
            return None
        waiting = waiting_of(breakdown, thread, activity)
        helpers = list(helpers_of(breakdown, thread)) if waiting.wait in WAITS_FOR_HELPERS else []
        if waiting.wait in WAITS_FOR_HELPERS and is_being_served(breakdown, helpers):
            return None
        if is_in_a_debugger(activity) or breakdown.process(thread.pid).is_being_debugged:
            return None
        spots += [spot_of(breakdown, each) for each in (thread, *helpers)]
        line = _line_at_fault(breakdown, activity, waiting, helpers)
        allowed_s = patience_s(breakdown, thread, activity, waiting, helpers)
        waiters.append(Waiter(thread, rank, activity, waiting, line, allowed_s))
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
    if profile.pace.moved is None and not hang.culprit.thread.fingerprints:
        return False  # With neither a counter nor variables, quick steps can look the same.
    steps, is_first_epoch = profile.pace.step or 0, (profile.pace.epoch or 1) == 1
    if hang.culprit.waiting.wait is not Wait.LOADER or not steps or not is_first_epoch:
        return True
    # Its batches so far cannot have taken longer than the job has run.
    return steps * profile.seconds >= STEPS_MISSED * (profile.age_s or math.inf)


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
