"""This module finds in a job's samples the cheap signs of a pause, or of a change in its speed."""

from typing import NamedTuple

from gpumon.analysis.live.readings import Readings
from gpumon.analysis.load import Cores, GpuLoad

_SMALLEST_CHANGES = (4.0, 0.04, 8.0, 100.0)
"""Smaller changes are noise: in GPU percent, in cores, in watts and in MHz (heuristic)."""
_SMALLEST_SHARE = 0.12
"""A load must also change by this share, as the speed would by about as much."""
_SPREADS = 4
"""It must also change by this many times its mean deviation, so a swinging load is no sign."""
_PRESENT_S, _USUAL_S = 4, 180
"""The present and the usual load are means over about this long (heuristic)."""
_SIGN_WEIGHT = 1 / 12
"""Each sign adds this share of its size to the deviation, so that regular ones fade out."""
_PAUSE_S = 10
"""A rest counts as a pause from this length on. Shorter ones are common between epochs."""
_LATE_S = 5
"""A sample that is this much later than planned shows that the machine slept (heuristic)."""


class Waits(NamedTuple):
    """These are totals since the loop was found."""

    paused_s: float = 0.0
    idle_cpu_s: float = 0.0
    breaks: int = 0
    """The job was suspended, or out of sight, in this many samples. It cannot be timed across."""


class Level(NamedTuple):
    present: float
    usual: float
    deviation: float = 0.0
    seconds: float = 0.0
    """The load has been at this level for this long."""

    def after(self, value: float, seconds: float, smallest: float) -> "Level":
        present = self.present + (value - self.present) * min(1.0, seconds / _PRESENT_S)
        off, lasted_s = abs(present - self.usual), self.seconds + seconds
        if off > max(smallest, _SMALLEST_SHARE * self.usual, _SPREADS * self.deviation):
            return Level(value, value, self.deviation + _SIGN_WEIGHT * abs(value - self.usual))
        usual = self.usual + (value - self.usual) * seconds / min(lasted_s + seconds, _USUAL_S)
        deviation = self.deviation + (off - self.deviation) * min(1.0, seconds / _USUAL_S)
        return Level(present, usual, deviation, lasted_s)


class LoadWatch(NamedTuple):
    levels: tuple[Level | None, ...] = (None,) * len(_SMALLEST_CHANGES)
    waits: Waits = Waits()
    has_worked: bool = False
    """The loop shows some load while it runs, so that a rest means something."""
    rested_s: float = 0.0
    was_stopped: bool = False
    sampled_at: float | None = None
    has_changed: bool = False
    """The latest sample shows a sign."""

    def after(self, readings: Readings, is_between_epochs: bool) -> "LoadWatch":
        """Add a sample. The load is expected to differ between epochs."""
        reading, sample, use = readings.reading, readings.sample, readings.gpu.latest
        seconds, cores, card = readings.seconds, reading.cpu_cores, use.card
        load = use.card_percent if use.load_percent is None else use.load_percent
        levels, has_changed = self.levels, False
        if not is_between_epochs:
            values = (load, cores, *((card.power_w, card.clock_mhz) if card else (None, None)))
            levels = tuple(map(_next_level, levels, values, [seconds] * 4, _SMALLEST_CHANGES))
            has_changed = any(
                new and old and not new.seconds and new is not old
                for new, old in zip(levels, self.levels, strict=True)
            )

        is_resting = cores is not None and cores < Cores.IDLE and (load or 0) < GpuLoad.NO_WORK
        rested_s = self.rested_s + seconds if is_resting and self.has_worked else 0.0
        paused_s = rested_s - self.rested_s * (self.rested_s >= _PAUSE_S)
        # Whether the agent's clock runs while the machine sleeps depends on the system.
        passed_s = max(sample.interval, sample.time - (self.sampled_at or sample.time))
        has_slept = passed_s > max(seconds, sample.planned_interval) + _LATE_S
        waits = Waits(
            self.waits.paused_s
            + (paused_s if rested_s >= _PAUSE_S else seconds if reading.stopped else 0)
            + (sample.interval - seconds if has_slept else 0),
            self.waits.idle_cpu_s + (seconds if (cores or 0) < Cores.ACTIVE else 0),
            self.waits.breaks + (has_slept or reading.stopped),
        )
        has_changed = has_changed or has_slept or reading.stopped != self.was_stopped
        has_worked = self.has_worked or not is_resting
        return LoadWatch(
            levels, waits, has_worked, rested_s, reading.stopped, sample.time, has_changed
        )


def _next_level(
    level: Level | None, value: float | None, seconds: float, smallest: float
) -> Level | None:
    if value is None:
        return level
    return level.after(value, seconds, smallest) if level else Level(value, value)
