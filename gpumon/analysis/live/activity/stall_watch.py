"""Whether a job still takes steps while the GPU idles. It may be slow, stuck or compiling."""

from enum import Enum, auto
from typing import NamedTuple

from gpumon.analysis.live.activity.stall_check import StallCheck
from gpumon.analysis.thresholds import Stalls


class GpuIdle(Enum):
    """The ways in which a job leaves the GPU idle."""

    RESTING = auto()
    """Neither the CPU nor the GPU does much."""
    BUSY = auto()
    """The CPU works, and the GPU hardly does."""


class StallWatch(NamedTuple):
    """One for each unbroken stretch of one kind of idleness. Its times are the job's age."""

    gpu_idle: GpuIdle | None = None
    began: float = 0.0
    moved_at: float = 0.0
    checked_at: float = 0.0
    latest: StallCheck | None = None
    has_moved: bool = False
    checks_in_place: int = 0
    empty_checks: int = 0
    """In a row. They found it outside its loop, or left nothing to watch for."""
    activity_times: tuple[float, ...] = ()
    """When the CPU or the GPU lately did a little, as a step would."""

    def after(
        self, age: float, gpu_idle: GpuIdle | None, shows_activity: bool, cpu_bound: bool
    ) -> "StallWatch":
        stall = self if gpu_idle is self.gpu_idle else StallWatch(gpu_idle, age, age, age)
        if gpu_idle is not GpuIdle.RESTING:
            return stall
        if cpu_bound and stall.empty_checks:  # It may have entered its loop since.
            stall = stall._replace(began=age, empty_checks=0)
        activity_times = tuple(
            at for at in stall.activity_times if age - at < Stalls.SLOWEST_STEP_S
        )
        return stall._replace(
            activity_times=(*activity_times, age) if shows_activity else activity_times
        )

    def with_check(self, age: float, check: StallCheck | None) -> "StallWatch":
        """`check` is None if nothing could be read."""
        if check is None:
            return self._replace(empty_checks=self.empty_checks + 1)
        if check.counters is None:
            moved = len(self.activity_times) >= Stalls.ACTIVE_SAMPLES_THAT_MEAN_STEPS
        else:
            moved = self.latest is not None and self.latest.counters not in (None, check.counters)
        stall = self._replace(latest=check, checked_at=age)
        if moved or check.moved or not check.in_loop:
            stall = stall._replace(moved_at=age, checks_in_place=0, has_moved=check.in_loop)
        else:
            stall = stall._replace(checks_in_place=self.checks_in_place + 1)
        is_empty = not check.in_loop or (self.gpu_idle is GpuIdle.BUSY and not stall.compiles(age))
        return stall._replace(empty_checks=self.empty_checks + 1 if is_empty else 0)

    @property
    def is_well(self) -> bool:
        waits = self.latest is not None and self.latest.waits_for_data
        return self.has_moved and not self.checks_in_place and not waits

    @property
    def stuck_for(self) -> float:
        """How long it is known to have rested at one place inside its training loop."""
        is_stuck = (
            self.gpu_idle is GpuIdle.RESTING and self.checks_in_place >= Stalls.CHECKS_TO_BE_SURE
        )
        return self.checked_at - self.moved_at if is_stuck else 0.0

    def steps_slowly(self, age: float) -> bool:
        """It takes steps, and between them waits for data."""
        if (
            self.gpu_idle is not GpuIdle.RESTING
            or self.latest is None
            or not self.latest.waits_for_data
        ):
            return False
        return self.has_moved and age - self.moved_at < Stalls.SLOWEST_STEP_S

    def compiles(self, age: float) -> bool:
        if self.gpu_idle is not GpuIdle.BUSY or self.latest is None or not self.checks_in_place:
            return False
        is_counted = self.latest.counters is not None
        longest = Stalls.LONGEST_COUNTED_COMPILE_S if is_counted else Stalls.LONGEST_COMPILE_S
        return self.latest.in_one_call and age - self.began < longest
