"""This module works out how the thread that runs the training loop spends its time."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from itertools import groupby

from gpumon.analysis.load import Cores, GpuLoad
from gpumon.analysis.stacks import (
    Activity,
    calls_a_step,
    classify,
    dialects_of,
    gives_the_gpu_work,
    roles_of,
)
from gpumon.analysis.why.own_code import OwnCode, step_lines, users_lines
from gpumon.analysis.why.queue import GpuSide, with_idle_time
from gpumon.model import units
from gpumon.model.readings.jobs import FrameworkName
from gpumon.model.readings.profiles import (
    Frame,
    Profile,
    Source,
    ThreadStack,
    ThreadTrace,
    is_notebook_cell,
)
from gpumon.model.safe.code import bare_line
from gpumon.model.source_lines import Line, Location
from gpumon.model.training.library import Phase, Role

TIMES_THAT_RECUR = 3
"""Something seen this often is a habit of the loop. Twice could still be the ends of two epochs."""
_LOADER_OFTEN_AT_WORK_SHARE = 0.3
"""A loader that runs for this share of the time can starve a GPU (heuristic)."""
_LOADER_NEVER_RESTS_SHARE = 0.7
"""A loader that runs for this share of the time sets the pace (heuristic)."""
_FEWEST_SAMPLES_FOR_HALVES = 30
"""With fewer samples, chance alone would often make the two halves of a profile differ."""
_UNSTEADY_SHARE = 0.35
"""The halves of a profile are unsteady if they differ by this much. Chance seldom reaches 0.25."""

_PHASES_OF_A_STEP = (
    *(Phase.STEP, Phase.EAGER, Phase.PREDICT, Phase.OVERHEAD),
    *(Phase.CALLBACK, Phase.TRACING, Phase.DEBUGGING),
)
_BUILDS_A_BATCH = re.compile(r"\w\[|\.((as_)?tensor|stack|cat|\w*Tensor)\(")
_THREAD_ENTRY_POINTS = ("<module>", "_run_module_as_main", "_bootstrap")
"""A thread that Python itself has started has one of these as its outermost function."""


class Shares:
    """Each is a share of a profile's time, from 0 to 1."""

    A_TRACE = 0.02
    """This is two of a profile's 100 or so samples, so that one stray stack decides nothing."""
    WORTH_A_MENTION = 0.1
    """A profile of about 100 samples measures a share only to within this much."""
    WORTH_SAYING = 0.2
    """Winning this much back makes a job a quarter faster."""
    MAIN_WHEN_STARVED = 0.3
    """On a starved GPU, a cause this large is the main one, and not a load (heuristic)."""
    MAIN = 0.5
    """A cause that takes half of the time outweighs all others together."""
    NEARLY_ALL = 0.9
    """This is all of the time, less the error of a profile's shares."""


class Breakdown:
    """A breakdown classifies a profile's stacks, and answers the rules' questions about them.

    Each share is a part of the loop thread's time, from 0 to 1. Time with an idle GPU is "lost".
    """

    def __init__(self, profile: Profile, gpu: GpuSide) -> None:
        self._as_written = _sources_by_line(profile)
        # The rules see no string or comment, so that a recording, which has none, is judged alike.
        profile = replace(
            profile,
            sources=tuple(map(_bare, profile.sources)),
            debug_lines=tuple(map(_bare, profile.debug_lines)),
        )
        self.profile, self.gpu = profile, gpu
        self._sources = _sources_by_line(profile)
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
        self.loop_thread = max(
            profile.threads, key=self._rank_as_loop_thread, default=ThreadTrace(0, ())
        )
        seen = self.activities_of(self.loop_thread)
        self.loop = self._lines_in_the_loop(seen)
        """These lines of the user's were seen running, inside a loop that feeds the GPU."""
        placed = list(map(OwnCode(seen, self.loop, self.text_of).placed, seen))
        self.activities = self._without_false_copies(with_idle_time(placed, gpu.busy_share))
        """Each stack sample of the loop thread is one activity, and the oldest comes first."""

    def activities_of(self, thread: ThreadTrace) -> list[Activity]:
        return [self._by_stack[number] for number in thread.samples]

    def of(self, *phases: Phase) -> list[Activity]:
        return [each for each in self.activities if each.phase in phases]

    def share(self, *phases: Phase) -> float:
        return len(self.of(*phases)) / max(len(self.activities), 1)

    def lost(self, *phases: Phase) -> float:
        """Return the share of the time that went into these phases while the GPU was idle."""
        return self.lost_in(self.of(*phases))

    def lost_in(self, activities: Iterable[Activity]) -> float:
        return sum(each.idle for each in activities) / max(len(self.activities), 1)

    @cached_property
    def waiting_for_the_gpu(self) -> float:
        """Return the share of the time in which the loop only waited for the GPU's work."""
        waits = [each for each in self.activities if each.waits_for_gpu]
        return sum(1 - each.idle for each in waits) / max(len(self.activities), 1)

    def weight(self, pid: int) -> float:
        """Return the share of the time that one stack sample of this process stands for."""
        return 1 / max(self._processes[pid].reads, 1)

    def ever_shows(self, role: Role) -> bool:
        return any(self._shows(role))

    def recurs(self, what: Phase | Role) -> bool:
        """Return whether it happens again and again, unlike the save at the end of an epoch."""
        steps = (self.profile.pace.steps_per_second or 0) * self.profile.seconds
        fills_the_time = sum(self._shows(what)) >= Shares.NEARLY_ALL * len(self.activities)
        return self.comes_and_goes(what) or (steps >= TIMES_THAT_RECUR and fills_the_time)

    def comes_and_goes(self, what: Phase | Role) -> bool:
        return sum(is_shown for is_shown, _ in groupby(self._shows(what))) >= TIMES_THAT_RECUR

    def _shows(self, what: Phase | Role) -> list[bool]:
        return [each.phase is what or what in each.roles for each in self.activities]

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

    @property
    def cores_in_words(self) -> str | None:
        cores = self.profile.cores
        return None if cores is None else f"The job uses {units.cores(cores)}."

    @property
    def stands_still(self) -> bool:
        cores = self.profile.cores
        return self.profile.pace.moved is False and cores is not None and cores < Cores.QUIET

    @cached_property
    def shows_steps(self) -> bool:
        """Return whether the profile shows steps of training, inference or other GPU work."""
        if self.loop or self.ever_shows(Role.TRAINING_LOOP):
            return True
        pace = self.profile.pace
        if pace.moved and pace.counts_from_zero:  # A trainer's own counter has moved.
            return True
        # A jitted step leaves no frame, so that only the wait for its result shows.
        waits = self.share(Phase.SYNC) if self.is_jax else 0
        return self.share(*_PHASES_OF_A_STEP) + waits > Shares.A_TRACE

    @cached_property
    def fetches_in_the_graph(self) -> bool:
        """Return whether the step fetches its own batch, which hides the wait for data.

        Keras 2 always does this, and Keras 3 does with steps_per_execution above 1.
        """
        in_a_graph = sum(
            each.roles >= {Role.TRAINING_LOOP, Role.RUNS_A_GRAPH}
            for each in self.of(Phase.STEP)
            if Role.HAS_ITS_BATCH not in each.roles
        )
        return in_a_graph * 2 > len(self.activities) and not self.of(Phase.FETCH)

    @cached_property
    def wait_for_data(self) -> float:
        """Return the share spent waiting for data. In a graph, only a busy loader shows it."""
        if not self.fetches_in_the_graph:
            return self.share(Phase.FETCH, Phase.OVERHEAD) - self.bookkeeping
        loading = sum(
            self.weight(thread.pid)
            for thread in self.profile.threads
            for each in self.activities_of(thread)
            if Role.PYTHON_IN_A_GRAPH in each.roles
        )
        enough = _LOADER_OFTEN_AT_WORK_SHARE if self.gpu.is_starved else _LOADER_NEVER_RESTS_SHARE
        return min(loading, self.share(Phase.STEP)) if loading >= enough else 0.0

    @cached_property
    def lost_to_data(self) -> float:
        """Return the part of `wait_for_data` in which the GPU was idle."""
        if self.fetches_in_the_graph:
            return min(self.wait_for_data, self.lost(Phase.STEP))
        for_the_gil = 0 if self.bookkeeping else self.lost(Phase.OVERHEAD)
        return self.lost(Phase.FETCH) + for_the_gil + self.lost_beside_a_loader

    @cached_property
    def lost_beside_a_loader(self) -> float:
        """Return the idle time inside the step, if a loader that never rests sets the pace."""
        never_rests = self._loading_beside_the_loop >= _LOADER_NEVER_RESTS_SHARE
        return self.lost(Phase.STEP) if never_rests and self.gpu.load is not None else 0.0

    @cached_property
    def bookkeeping(self) -> float:
        """Return the framework's overhead, or 0 if that is only a wait for a loader's GIL."""
        overhead = self.share(Phase.OVERHEAD)
        enough = min(max(overhead, Shares.WORTH_SAYING), _LOADER_NEVER_RESTS_SHARE)
        return 0.0 if self._loading_beside_the_loop >= enough else overhead

    @cached_property
    def _loading_beside_the_loop(self) -> float:
        """Return the share in which the user's loader holds the GIL on another thread."""
        if self.fetches_in_the_graph:
            return 0.0
        return sum(
            self.weight(thread.pid)
            for thread in self.profile.threads
            if thread.pid == self.loop_thread.pid and thread is not self.loop_thread
            for each in self.activities_of(thread)
            if works_for_a_loader(each) and each.blamed
            if not self.is_asleep(each, thread.pid)
        )

    @cached_property
    def unsteady_part(self) -> tuple[Phase, float, float] | None:
        """Return a phase whose share differs much between the profile's halves, and both shares."""
        if len(self.activities) < _FEWEST_SAMPLES_FOR_HALVES:
            return None
        counts_as = {} if self.bookkeeping else {Phase.OVERHEAD: Phase.FETCH}
        phases = [counts_as.get(each.phase, each.phase) for each in self.activities]
        half = len(phases) // 2
        shares = [
            (phase, phases[:half].count(phase) / half, phases[-half:].count(phase) / half)
            for phase in Phase
        ]
        most = max(shares, key=lambda each: abs(each[1] - each[2]))
        return most if abs(most[1] - most[2]) >= _UNSTEADY_SHARE else None

    @cached_property
    def dialects(self) -> list[str]:
        """Return the dialects in which the job can be shown example code, the most exact first."""
        seen = dialects_of(frame for activity in self.activities for frame in activity.frames)
        loaded = [name.name.lower() for name in FrameworkName if name in self.frameworks]
        return [*(seen or loaded), "any"]

    def source_of(self, frame: Frame | None) -> Source | None:
        return self._sources.get((frame.file, frame.line)) if frame else None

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

    def _without_false_copies(self, activities: list[Activity]) -> list[Activity]:
        """Count a line that builds and copies a batch as making data, if little crosses PCIe."""
        idle = sum(each.idle for each in activities if each.phase is Phase.COPY)
        copying = idle / max(len(activities), 1)
        by_the_traffic = self.gpu.copying_share(is_pinned=False)
        if by_the_traffic is None or by_the_traffic >= copying / 2:
            return activities
        return [
            each._replace(phase=Phase.OWN)
            if each.phase is Phase.COPY and _BUILDS_A_BATCH.search(self.text_of(each.frames[0]))
            else each
            for each in activities
        ]

    def _lines_in_the_loop(self, seen: list[Activity]) -> list[Source]:
        if not self.profile.frameworks:
            return []
        # Only a framework's own frames count, as a bare line of tensors may be preparing data.
        seen_at_work = step_lines([each for each in seen if each.is_in_a_framework])
        if not self.gpu.shared and (self.gpu.load or 0) >= GpuLoad.NO_WORK:
            seen_at_work |= users_lines(each for each in seen if each.waits_for_gpu)

        def feeds_the_gpu(file: str, line: Line) -> bool:
            # A loop may also give the GPU plain arithmetic, with no model and so no step.
            computes = self.gpu.on_gpu and gives_the_gpu_work(line.text)
            return calls_a_step(line.text) or computes or (file, line.number) in seen_at_work

        sources = filter(None, map(self._sources.get, sorted(users_lines(seen))))
        return [each for each in sources if any(feeds_the_gpu(each.file, x) for x in each.loop)]

    def _rank_as_loop_thread(self, thread: ThreadTrace) -> tuple[float, ...]:
        """Return a key that is highest for the thread in the loop, or else for the busiest."""
        seen = self.activities_of(thread)
        if not seen or works_for_a_loader(seen[0]):
            return (-1,)
        if self._is_only_called_back(thread):
            return (-0.5,)
        trains = sum(
            each.phase in _PHASES_OF_A_STEP or Role.TRAINING_LOOP in each.roles for each in seen
        )
        own = [each for each in seen if each.blamed]
        fetches = sum(each.phase in (Phase.FETCH, Phase.WORKERS) for each in own)
        busy = sum(not self.is_asleep(each, thread.pid) for each in own)
        is_main = any(f.name in ("<module>", "_run_module_as_main") for f in seen[0].frames[-1:])
        often_trains = trains > len(seen) * Shares.WORTH_A_MENTION
        return often_trains, trains + fetches, busy, len(own), is_main

    def _is_only_called_back(self, thread: ThreadTrace) -> bool:
        """Return whether native code runs Python on it now and then, as PyTorch's autograd does."""
        base = self.profile.stacks[thread.samples[0]].frames[-1:]
        is_always_there = len(thread.samples) * self.weight(thread.pid) >= Shares.NEARLY_ALL
        return not is_always_there and not any(frame.name in _THREAD_ENTRY_POINTS for frame in base)


def works_for_a_loader(activity: Activity) -> bool:
    """Return whether the activity loads data on a thread or in a process of its own."""
    is_inline = activity.roles & {Role.TRAINING_LOOP, Role.PREDICTING, Role.ASKS_FOR_A_BATCH}
    return Role.WORKS_FOR_A_LOADER in activity.roles and not is_inline


def most_blamed(activities: Iterable[Activity]) -> Frame | None:
    """Return the line at which the GPU idled most, and among equals the one seen most often."""
    return _heaviest((each.blamed, each.idle + 1e-6) for each in activities)


def hottest(frames: Iterable[Frame | None]) -> Frame | None:
    """Return the line that was seen most often, in the function that was seen most often."""
    return _heaviest((frame, 1) for frame in frames)


def _heaviest(weighted: Iterable[tuple[Frame | None, float]]) -> Frame | None:
    """Return the top line of the top function, as a helper's lines may split its time."""
    functions: dict[tuple[str, str], float] = defaultdict(float)
    lines: dict[Frame, float] = defaultdict(float)
    for frame, weight in weighted:
        if frame:
            functions[frame.file, frame.function] += weight
            lines[frame] += weight
    return max(lines, key=lambda f: (functions[f.file, f.function], lines[f]), default=None)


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
