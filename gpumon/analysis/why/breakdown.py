"""This module works out how the thread that runs the training loop spends its time."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from itertools import groupby

from gpumon.analysis.load import Cores, GpuLoad
from gpumon.analysis.stacks import Activity, calls_a_step, dialects_of, gives_the_gpu_work
from gpumon.analysis.why.classified_profile import (
    PHASES_OF_A_STEP,
    ClassifiedProfile,
    works_for_a_loader,
)
from gpumon.analysis.why.own_code import OwnCode, step_lines, users_lines
from gpumon.analysis.why.queue import GpuSide, with_idle_time
from gpumon.analysis.why.shares import TIMES_THAT_RECUR, Shares
from gpumon.model import units
from gpumon.model.readings.jobs import FrameworkName
from gpumon.model.readings.profiles import Frame, Profile, Source
from gpumon.model.source_lines import Line
from gpumon.model.training.library import Phase, Role

_LOADER_OFTEN_AT_WORK_SHARE = 0.3
"""A loader that runs for this share of the time can starve a GPU (heuristic)."""
_LOADER_NEVER_RESTS_SHARE = 0.7
"""A loader that runs for this share of the time sets the pace (heuristic)."""
_FEWEST_SAMPLES_FOR_HALVES = 30
"""With fewer samples, chance alone would often make the two halves of a profile differ."""
_UNSTEADY_SHARE = 0.35
"""The halves of a profile are unsteady if they differ by this much. Chance seldom reaches 0.25."""

_BUILDS_A_BATCH = re.compile(r"\w\[|\.((as_)?tensor|stack|cat|\w*Tensor)\(")


class Breakdown(ClassifiedProfile):
    """A breakdown answers the rules' questions about the loop thread's time.

    Each share is a part of the loop thread's time, from 0 to 1. Time with an idle GPU is "lost".
    """

    def __init__(self, profile: Profile, gpu: GpuSide) -> None:
        super().__init__(profile)
        if self.slow_ranks and self.loop_thread.pid in gpu.loads_by_pid:
            # The other ranks' cards show a full load while they wait.
            gpu = gpu._replace(load=gpu.loads_by_pid[self.loop_thread.pid], usual_load=None)
        self.gpu = gpu
        seen = self.activities_of(self.loop_thread)
        self.loop = self._lines_in_the_loop(seen)
        """These lines of the user's were seen running, inside a loop that feeds the GPU."""
        placed = list(map(OwnCode(seen, self.loop, self.text_of).placed, seen))
        self.activities = self._without_false_copies(with_idle_time(placed, gpu.busy_share))
        """Each stack sample of the loop thread is one activity, and the oldest comes first."""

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
        return self.share(*PHASES_OF_A_STEP) + waits > Shares.A_TRACE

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

        sources = filter(None, map(self.sources.get, sorted(users_lines(seen))))
        return [each for each in sources if any(feeds_the_gpu(each.file, x) for x in each.loop)]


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
