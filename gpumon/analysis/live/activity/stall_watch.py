"""This module classifies a job that leaves the GPU idle as stepping, paused or compiling."""

from enum import Enum, auto
from typing import NamedTuple

from gpumon.analysis.live.activity.standstill import SeenWait
from gpumon.analysis.live.readings import Readings
from gpumon.analysis.live.window import CPU_BOUND, NOW_S
from gpumon.analysis.load import Cores, GpuLoad
from gpumon.model.results.usage import Hold

CHECKS_TO_BE_SURE = 2
"""This many stall checks must agree, as one check can fall between two steps."""
_SLOWEST_STEP_S = 50
"""A job that takes a step this often is slow and not stuck. The span covers two checks."""
_ACTIVE_SAMPLES_THAT_MEAN_STEPS = 4
"""With no counter, this many active samples in `_SLOWEST_STEP_S` are progress (heuristic)."""
_LONGEST_COMPILE_S = 900
"""With no step counter, a longer call counts as CPU training, not compiling (heuristic)."""
_LONGEST_COUNTED_COMPILE_S = 3600
"""Compiling may take this long if a counter shows that the step has not ended (heuristic)."""


class StallCheck(NamedTuple):
    in_loop: bool
    waits_for_data: bool = False
    in_one_call: bool = False
    """Every stack was inside a compiler, or in one run of a graph, which may be compiling."""
    counters: tuple[int | None, int | None] | None = None
    moved: bool = False
    place: str | None = None
    fingerprints: tuple[int, ...] = ()
    runs_a_script: bool = True
    """The job is in the user's code, unlike a notebook between cells."""
    is_in_a_debugger: bool = False
    wait: SeenWait | None = None

    @property
    def is_blind(self) -> bool:
        """Return whether a step could have come and gone since the last check, unseen."""
        has_a_step = self.counters is not None and self.counters[1] is not None
        return self.in_loop and not has_a_step and not self.fingerprints


class GpuIdle(Enum):
    CPU_RESTING = auto()
    """Neither the CPU nor the GPU does much."""
    CPU_BUSY = auto()
    """The CPU works, and the GPU hardly does."""


class StallWatch(NamedTuple):
    """This follows one continuous period of GPU idleness. Times are the job's age in seconds."""

    gpu_idle: GpuIdle | None = None
    began: float = 0.0
    moved_at: float = 0.0
    checked_at: float = 0.0
    latest: StallCheck | None = None
    has_moved: bool = False
    checks_without_progress: int = 0
    empty_checks: int = 0
    """This many checks in a row failed, or found the job outside its loop or computing."""
    activity_times: tuple[float, ...] = ()
    """At these recent times the CPU or the GPU did a little work, as a step would."""

    def after(self, readings: Readings, stacks_unreadable: bool) -> "StallWatch":
        age = readings.age
        gpu_idle = None if stacks_unreadable else _gpu_idle(readings)
        stall = self if gpu_idle is self.gpu_idle else StallWatch(gpu_idle, age, age, age)
        if gpu_idle is not GpuIdle.CPU_RESTING:
            return stall
        if readings.row[CPU_BOUND] and stall.empty_checks:  # It may have entered its loop since.
            stall = stall._replace(began=age, empty_checks=0)
        times = [at for at in stall.activity_times if age - at < _SLOWEST_STEP_S]
        if readings.gpu.latest.surely_active or (readings.reading.cpu_cores or 0) >= Cores.QUIET:
            times.append(age)
        return stall._replace(activity_times=tuple(times))

    def with_check(self, age: float, check: StallCheck | None) -> "StallWatch":
        """Add the result of a check, which is None if nothing could be read."""
        if check is None:
            return self._replace(empty_checks=self.empty_checks + 1)
        last = self.latest
        if check.counters is not None:
            moved = last is not None and last.counters not in (None, check.counters)
        elif check.fingerprints:
            moved = last is not None and last.fingerprints not in ((), check.fingerprints)
        else:
            moved = self._has_a_pulse
        stall = self._replace(latest=check, checked_at=age)
        if moved or check.moved or not check.in_loop:
            stall = stall._replace(moved_at=age, checks_without_progress=0, has_moved=check.in_loop)
        else:
            stall = stall._replace(checks_without_progress=self.checks_without_progress + 1)
        is_plainly_at_work = self.gpu_idle is GpuIdle.CPU_BUSY and not stall._stays_in_one_call(age)
        is_empty = not check.in_loop or is_plainly_at_work
        return stall._replace(empty_checks=self.empty_checks + 1 if is_empty else 0)

    @property
    def is_making_progress(self) -> bool:
        return self.has_moved and not self.checks_without_progress and not self._waits_for_data

    def load_shows_steps(self, readings: Readings) -> bool:
        """Return whether the job does a little work again and again, as slow steps would."""
        is_busy = self.gpu_idle is GpuIdle.CPU_BUSY
        return self._has_a_pulse or (is_busy and (readings.now.fed_percent or 0) >= GpuLoad.NO_WORK)

    def awaits_its_first_check(self, age: float) -> bool:
        is_unchecked = self.latest is None and not self.empty_checks
        return self.gpu_idle is GpuIdle.CPU_RESTING and is_unchecked and age - self.began < NOW_S

    def is_stepping_slowly(self, age: float) -> bool:
        """Return whether the job takes steps, and waits for data between them."""
        stepped_lately = self.has_moved and age - self.moved_at < _SLOWEST_STEP_S
        return self.gpu_idle is GpuIdle.CPU_RESTING and self._waits_for_data and stepped_lately

    def is_stepping_while_resting(self, readings: Readings) -> bool:
        """Return whether the job still gives the GPU a little work, or has just moved on."""
        if readings.gpu_work_at is not None and readings.age - readings.gpu_work_at < NOW_S:
            return True
        return self.has_moved and not self.checks_without_progress

    def compiles_its_step(self, readings: Readings) -> bool:
        if not self._stays_in_one_call(readings.age):
            return False
        # Without a step counter, any GPU work suggests that the job is not compiling.
        return self._is_counted or (readings.lately.fed_percent or 0) < GpuLoad.NO_WORK

    def _stays_in_one_call(self, age: float) -> bool:
        is_busy_in_place = self.gpu_idle is GpuIdle.CPU_BUSY and self.checks_without_progress > 0
        if self.latest is None or not is_busy_in_place:
            return False
        longest_s = _LONGEST_COUNTED_COMPILE_S if self._is_counted else _LONGEST_COMPILE_S
        return self.latest.in_one_call and age - self.began < longest_s

    @property
    def _has_a_pulse(self) -> bool:
        return len(self.activity_times) >= _ACTIVE_SAMPLES_THAT_MEAN_STEPS

    @property
    def _is_counted(self) -> bool:
        return self.latest is not None and self.latest.counters is not None

    @property
    def _waits_for_data(self) -> bool:
        return self.latest is not None and self.latest.waits_for_data


def _gpu_idle(readings: Readings) -> GpuIdle | None:
    """Return how the job leaves the GPU idle, or None if the GPU is busy or cannot be judged."""
    now, load = readings.now, readings.gpu_percent
    if readings.reading.stopped or now.cores is None:
        return None
    if readings.gpu.use.hold is not Hold.HELD:
        return GpuIdle.CPU_RESTING if now.cores < Cores.ACTIVE else None
    if load is None or load >= readings.thresholds.underfed_below_percent:
        return None
    return GpuIdle.CPU_BUSY if now.share(CPU_BOUND) >= 0.5 else GpuIdle.CPU_RESTING
