"""This module sums up a run in a few figures, and compares two runs in a sentence."""

from collections.abc import Callable
from typing import NamedTuple

from gpumon.model import units
from gpumon.model.results.runs import SAME_SPEED_WITHIN, Run


class Figure(NamedTuple):
    text: str | None
    """The text is None if the figure was never read."""
    value: float | None
    more_is_better: bool | None = None


def figures(run: Run) -> dict[str, Figure]:
    def figure(value: float | None, words: Callable[[float], str], good: bool | None) -> Figure:
        return Figure(None if value is None else words(value), value, good)

    worked_percent = None if run.worked_share is None else run.worked_share * 100
    idle_s = None if run.idle_gpu_hours is None else run.idle_gpu_hours * 3600
    return {
        "Steps a second": figure(run.steps_per_second or None, units.rate, True),
        "Duration": figure(run.ran_for_s, units.duration, None),
        "GPU worked": figure(worked_percent, units.percent, True),
        "GPU idle": figure(idle_s, units.duration, False),
        "Card's energy": figure(run.energy_wh, _energy, None),
        "Peak GPU memory": figure(run.peak_gpu_memory_mib or None, units.memory, None),
        "Peak RAM": figure(run.peak_ram_mib or None, units.memory, None),
    }


def difference(before: Run, after: Run) -> str:
    """Compare two runs in one sentence. Speed comes first, as a fix aims to improve it."""
    clauses = []
    if before.steps_per_second and after.steps_per_second:
        # A larger batch takes fewer steps, and gets more done.
        ratio, what = after.steps_per_second / before.steps_per_second, ""
        has_other_batch = before.batch_size != after.batch_size
        if has_other_batch and before.items_per_second and after.items_per_second:
            ratio, what = after.items_per_second / before.items_per_second, ", in samples a second"
        clauses.append(f"was {_faster(ratio)}{what}")
    if before.worked_share is not None and after.worked_share is not None:
        then = units.percent(before.worked_share * 100)
        now = units.percent(after.worked_share * 100)
        clauses.append(f"kept the GPU working {now} of the time, against {then}")
    lasted = (units.duration(run.ran_for_s) for run in (after, before))
    so_far = "lasted {}, against {}" if after.ended else "had run for {} when last seen, against {}"
    clauses.append(so_far.format(*lasted))
    return f"The later run {'; it '.join(clauses)}."


def _faster(ratio: float) -> str:
    if abs(ratio - 1) <= SAME_SPEED_WITHIN:
        return "about as fast"
    return f"{ratio:.1f} times faster" if ratio > 1 else f"{1 / ratio:.1f} times slower"


def _energy(watt_hours: float) -> str:
    if watt_hours >= 1000:
        return f"{watt_hours / 1000:.1f} kWh"
    return f"{watt_hours:.1f} Wh" if watt_hours < 10 else f"{watt_hours:.0f} Wh"
