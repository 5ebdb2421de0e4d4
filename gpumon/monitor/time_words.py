"""The window and the terminal use these words for times, progress and the gain from a fix."""

import time

from gpumon.model import units
from gpumon.model.results.findings import Gain
from gpumon.model.results.progress import RunProgress

_DAY_S = 86_400
_WORTH_RESTARTING_S = 300
"""With less time left, a fix's finish time is not worth stating (heuristic)."""
_LONGEST_FORECAST_S = 90 * _DAY_S
"""A loop that would take longer, such as a million epochs, is meant to be stopped by hand."""
_NEEDS_CHECKPOINT_SHARE = 0.1
"""Past this share of a run, starting again would lose noticeable time (heuristic)."""


def clock_time(moment: float) -> str:
    """Format a time of day, with the day too if it is 18 hours or more from now."""
    away_s = abs(time.time() - moment)
    form = "%H:%M"
    if away_s >= 18 * 3600:
        form = "%a %H:%M" if away_s < 6 * _DAY_S else "%d %b %H:%M"
    return time.strftime(form, time.localtime(max(moment, 0)))


def progress_in_words(progress: RunProgress, in_full: bool) -> list[str]:
    """Return phrases for how far a run is. `in_full` adds its speed and when it will end."""
    share = None if progress.share_done is None else f"{_share(progress)} done"
    parts, left = [share, progress.place_in_words], progress.seconds_left
    if in_full:
        parts += progress.speed_in_words[:1]
    if in_full and left:
        parts += [f"{time_left(left)} left", finish_time(left)]
    return [part for part in parts if part]


def progress_in_brief(progress: RunProgress | None) -> str | None:
    """Return a run's progress in a few words for a row or a tooltip, or None if it is unknown."""
    if progress is None or progress.share_done is None:
        rate = progress.steps_per_second if progress else None
        return f"{units.rate(rate)} steps/s" if rate else None
    left = progress.seconds_left
    return f"{_share(progress)} done" + ("" if left is None else f", {time_left(left)} left")


def gain_in_words(gain: Gain, progress: RunProgress | None) -> str:
    times = gain.in_words if gain.is_wide else f"about {gain.in_words}"
    said = f"Fixing this would make it {times} times faster"
    left = progress.seconds_left if progress else None
    if not (progress and left) or not _WORTH_RESTARTING_S < left < _LONGEST_FORECAST_S:
        return f"{said}."
    fixed = clock_time(time.time() + left / gain.to_plan_by)
    said += f": done {'by' if gain.is_wide else 'at'} {fixed}, not {clock_time(time.time() + left)}"
    if (progress.share_done or 0) > _NEEDS_CHECKPOINT_SHARE:
        said += ", if it goes on from a checkpoint"
    return f"{said}."


def _share(progress: RunProgress) -> str:
    """Format the share that is done, rounded down so that 100 % always means finished."""
    return units.percent(int((progress.share_done or 0) * 100))


def finish_time(seconds_left: float | None) -> str | None:
    if seconds_left is None or not 60 < seconds_left < _LONGEST_FORECAST_S:
        return None
    return f"done about {clock_time(time.time() + seconds_left)}"


def time_left(seconds: float) -> str:
    if seconds >= 2 * _DAY_S:
        return f"{seconds / _DAY_S:,.0f} days"
    return units.duration(seconds) if seconds > 90 else f"{max(1, round(seconds / 60))} min"
