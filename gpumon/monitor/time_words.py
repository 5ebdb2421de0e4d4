"""Clock times, a run's progress and a fix's gain in words, for the window and the terminal."""

import math
import time

from gpumon.model import units
from gpumon.model.readings.progress import RunProgress
from gpumon.model.results.findings import Gain

_WORTH_A_CLOCK_TIME_S = 300
_LATEST_S = 90 * 86_400
"""A loop of a million epochs is meant to be stopped by hand."""
_WELL_BEGUN = 0.1


def clock_time(moment: float) -> str:
    """With the day, unless that is today or last night."""
    away_s = abs(time.time() - moment)
    form = "%H:%M" if away_s < 18 * 3600 else "%a %H:%M" if away_s < 6 * 86_400 else "%d %b %H:%M"
    return time.strftime(form, time.localtime(max(moment, 0)))


def progress_in_words(progress: RunProgress, in_full: bool) -> list[str]:
    share = None if progress.share_done is None else f"{_share(progress)} done"
    left = progress.seconds_left
    more = (*progress.speed_in_words[:1], left and f"{time_left(left)} left", finish(left))
    parts = (share, progress.place_in_words, *(more if in_full else ()))
    return [part for part in parts if part]


def progress_in_brief(progress: RunProgress | None) -> str | None:
    """For a row or a tooltip."""
    if progress is None or progress.share_done is None:
        rate = progress.steps_per_second if progress else None
        return f"{units.rate(rate)} steps/s" if rate else None
    left = progress.seconds_left
    return f"{_share(progress)} done" + ("" if left is None else f", {time_left(left)} left")


def gain_in_words(gain: Gain, progress: RunProgress | None) -> str:
    low, high = units.factor(gain.low), units.factor(gain.high)
    times = low if low == high else f"{low} to {high}"
    said = f"Fixing this would make it about {times} times faster"
    left = progress.seconds_left if progress else None
    if not (progress and left) or not _WORTH_A_CLOCK_TIME_S < left < _LATEST_S:
        return f"{said}."
    fixed = _in_that_time(left / math.sqrt(gain.low * gain.high))
    resumed = ", if it goes on from a checkpoint" * ((progress.share_done or 0) > _WELL_BEGUN)
    return f"{said}: done at {fixed}, not {_in_that_time(left)}{resumed}."


def _share(progress: RunProgress) -> str:
    """Rounded down, as 100 % would mean finished."""
    return units.percent(int((progress.share_done or 0) * 100))


def finish(seconds_left: float | None) -> str | None:
    if seconds_left is None or not 60 < seconds_left < _LATEST_S:
        return None
    return f"done about {_in_that_time(seconds_left)}"


def time_left(seconds: float) -> str:
    if seconds >= 2 * 86_400:
        return f"{seconds / 86_400:,.0f} days"
    return units.duration(seconds) if seconds > 90 else f"{max(1, round(seconds / 60))} min"


def _in_that_time(seconds: float) -> str:
    return clock_time(time.time() + seconds)
