"""This module classifies a profile's stacks, finds its loop's thread, and looks up its lines."""

from dataclasses import replace
from functools import cached_property

from gpumon.analysis.load import Cores
from gpumon.analysis.stacks import Activity, calls_a_step, classify, roles_of
from gpumon.analysis.why.shares import Shares
from gpumon.model.readings.jobs import FrameworkName
from gpumon.model.readings.profiles import (
    MAIN_ENTRY_POINTS,
    Frame,
    ProcessUse,
    Profile,
    Source,
    ThreadStack,
    ThreadTrace,
    is_notebook_cell,
)
from gpumon.model.safe.code import bare_line
from gpumon.model.source_lines import Location
from gpumon.model.training.library import Phase, Role

PHASES_OF_A_STEP = (
    *(Phase.STEP, Phase.EAGER, Phase.PREDICT, Phase.OVERHEAD),
    *(Phase.CALLBACK, Phase.TRACING, Phase.DEBUGGING),
)
THREAD_ENTRY_POINTS = (*MAIN_ENTRY_POINTS, "_bootstrap")
"""A thread that Python itself has started has one of these as its outermost function."""


class ClassifiedProfile:
    """This is what a profile shows by itself, before it is set against the GPU's load."""

    def __init__(self, profile: Profile) -> None:
        self._as_written = _sources_by_line(profile)
        # The rules see no string or comment, so that a recording, which has none, is judged alike.
        profile = replace(
            profile,
            sources=tuple(map(_bare, profile.sources)),
            debug_lines=tuple(map(_bare, profile.debug_lines)),
        )
        self.profile = profile
        self.sources = _sources_by_line(profile)
        self._processes = {process.pid: process for process in profile.processes}
        # TensorFlow imports JAX if it is there, so JAX counts only on its own.
        self.is_jax = profile.frameworks == (FrameworkName.JAX,)
        self.frameworks = [
            f for f in profile.frameworks if self.is_jax or f is not FrameworkName.JAX
        ]
        self._by_stack = [
            classify(_with_comprehensions_renamed(stack), self.text_of, self.frameworks)
            for stack in profile.stacks
        ]
        self.rank_threads = {
            process.rank: max(threads, key=self._score_as_loop_thread)
            for process in profile.processes
            if process.rank is not None
            and (threads := [t for t in profile.threads if t.pid == process.pid and t.samples])
        }
        """A distributed job has a loop thread in each rank."""
        waits = {rank: self._waiting_share(thread) for rank, thread in self.rank_threads.items()}
        least, most = min(waits.values(), default=0), max(waits.values(), default=0)
        self.slow_ranks = sorted(
            rank
            for rank, share in waits.items()
            if most - share >= Shares.WORTH_SAYING and share - least < most - share
        )
        """The other ranks wait for these, so only these can show what holds the job back."""
        slowest = [self.rank_threads[r] for r in self.slow_ranks if waits[r] == least]
        candidates = slowest or self.rank_threads.values() or profile.threads
        self.loop_thread = max(
            candidates, key=self._score_as_loop_thread, default=ThreadTrace(0, ())
        )

    def process(self, pid: int) -> ProcessUse:
        return self._processes[pid]

    def is_main(self, thread: ThreadTrace) -> bool:
        bases = (self.profile.stacks[number].frames[-1:] for number in thread.samples[:1])
        return any(frame.name in (*MAIN_ENTRY_POINTS, "_shutdown") for b in bases for frame in b)

    def activities_of(self, thread: ThreadTrace) -> list[Activity]:
        return [self._by_stack[number] for number in thread.samples]

    def weight(self, pid: int) -> float:
        """Return the share of the time that one stack sample of this process stands for."""
        return 1 / max(self._processes[pid].reads, 1)

    def is_asleep(self, activity: Activity, pid: int) -> bool:
        if activity.active is not None:
            return not activity.active
        innermost = activity.frames[0]
        waits = roles_of(innermost) & {Role.WAITS_FOR_A_THREAD, Role.WAITS_FOR_IO}
        if waits or "sleep(" in self.text_of(innermost):
            return True
        cores = self._processes[pid].cores
        busy = Cores.LEAST_SHARE_WHEN_CROWDED if self.cpu_is_crowded else Cores.BUSY_THREAD
        return cores is not None and cores < busy * self._fair_share

    @property
    def cpu_is_crowded(self) -> bool:
        """Return whether a job that uses little CPU may be waiting for a core, not for storage."""
        return (self.profile.cpu_percent or 0) >= Cores.SATURATED_MACHINE_PERCENT

    def source_of(self, frame: Frame | None) -> Source | None:
        return self.sources.get((frame.file, frame.line)) if frame else None

    def text_of(self, frame: Frame | None) -> str:
        source = self.source_of(frame)
        return source.line.text if source else ""

    def locate(self, frame: Frame | None) -> Location | None:
        if frame is None:
            return None
        source = self._as_written.get((frame.file, frame.line))
        in_notebook = is_notebook_cell(frame.file)
        file = self.profile.name if in_notebook else frame.file
        if source is None:
            return Location(file, frame.line, frame.name, "", in_notebook)
        file, text = source.notebook or file, source.line.text
        return Location(
            file, frame.line, frame.name, text, in_notebook, source.cell, source.neighbours
        )

    @cached_property
    def _fair_share(self) -> float:
        """Return the part of a core that each process can get, as workers may outnumber cores."""
        sharing = sum(process.reads > 0 for process in self.profile.processes)
        return min(1.0, (self.profile.allowed_cores or sharing) / max(sharing, 1))

    def _waiting_share(self, thread: ThreadTrace) -> float:
        """Return the share of a rank's time at lines where a wait for the other ranks can land."""
        seen = self.activities_of(thread)
        waits = (each for each in seen if each.waits_for_gpu or _joins_the_ranks(each))
        return sum(1 for _ in waits) / len(seen)

    def _score_as_loop_thread(self, thread: ThreadTrace) -> tuple[float, ...]:
        """Return a key that is highest for the thread in the loop, or else for the busiest."""
        seen = self.activities_of(thread)
        if not seen or works_for_a_loader(seen[0]):
            return (-1,)
        if self._is_only_called_back(thread):
            return (-0.5,)
        trains = sum(
            each.phase in PHASES_OF_A_STEP or Role.TRAINING_LOOP in each.roles for each in seen
        )
        own = [each for each in seen if each.blamed]
        fetches = sum(each.phase in (Phase.FETCH, Phase.WORKERS) for each in own)
        busy = sum(not self.is_asleep(each, thread.pid) for each in own)
        is_main = any(frame.name in MAIN_ENTRY_POINTS for frame in seen[0].frames[-1:])
        loops = (source.loop for source in filter(None, map(self.source_of, seen[0].frames)))
        is_in_a_loop = any(calls_a_step(line.text) for loop in loops for line in loop)
        often_trains = trains > len(seen) * Shares.WORTH_A_MENTION
        return often_trains, is_in_a_loop, trains + fetches, busy, len(own), is_main

    def _is_only_called_back(self, thread: ThreadTrace) -> bool:
        """Return whether native code runs Python on it now and then, as PyTorch's autograd does."""
        base = self.profile.stacks[thread.samples[0]].frames[-1:]
        is_always_there = len(thread.samples) * self.weight(thread.pid) >= Shares.NEARLY_ALL
        return not is_always_there and not any(frame.name in THREAD_ENTRY_POINTS for frame in base)


def works_for_a_loader(activity: Activity) -> bool:
    """Return whether the activity loads data on a thread or in a process of its own."""
    is_inline = activity.roles & {Role.TRAINING_LOOP, Role.PREDICTING, Role.ASKS_FOR_A_BATCH}
    return Role.WORKS_FOR_A_LOADER in activity.roles and not is_inline


def _joins_the_ranks(activity: Activity) -> bool:
    return any(
        frame.name == "backward" or frame.file.endswith("/distributed_c10d.py")
        for frame in activity.frames
    )


def _with_comprehensions_renamed(stack: ThreadStack) -> ThreadStack:
    """Give each comprehension's frame the name of the function that contains it."""
    frames: list[Frame] = []
    for frame in reversed(stack.frames):
        is_a_comprehension = frame.name.endswith(("comp>", "<genexpr>"))
        if is_a_comprehension and frames and frames[-1].file == frame.file:
            frame = replace(frame, function=frames[-1].function)
        frames.append(frame)
    return replace(stack, frames=tuple(reversed(frames)))


def _sources_by_line(profile: Profile) -> dict[tuple[str, int], Source]:
    sources = {(s.file, s.line.number): s for s in (*profile.debug_lines, *profile.sources)}
    # A line that returns at once is never seen running, but the loop around it has its text.
    for source in profile.sources:
        for line in source.loop:
            unseen = Source(source.file, line, notebook=source.notebook, cell=source.cell)
            sources.setdefault((source.file, line.number), unseen)
    return sources


def _bare(source: Source) -> Source:
    loop, inner = (tuple(map(bare_line, lines)) for lines in (source.loop, source.inner_loop))
    return replace(source, line=bare_line(source.line), loop=loop, inner_loop=inner)
