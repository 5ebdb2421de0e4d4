"""This module chooses round numbers for the axes of graphs, in the window and in reports."""

import math

from gpumon.model import units

_STEPS_S = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200)
_MOST_TICKS = 7


def round_top(value: float) -> float:
    """Return the lowest top for an axis that fits `value` and halves into round numbers."""
    top = 2.0
    while top < value:
        if top >= 4 and top * 1.5 >= value:
            return top * 1.5
        top *= 2
    return top


def levels(top: float, unit: str) -> list[tuple[float, str]]:
    texts = (f"{top * level:g} {unit}" for level in (0.5, 1))
    half, full = ("1 core" if text == "1 cores" else text for text in texts)
    return [(0, "0"), (0.5, half), (1, full)]


def elapsed_ticks(first_s: float, last_s: float) -> list[tuple[float, str]]:
    least = (last_s - first_s) / _MOST_TICKS
    step = next((step for step in _STEPS_S if step >= least), math.ceil(least / 86400) * 86400)
    moments = range(math.ceil(first_s / step) * step, math.floor(last_s) + 1, step)
    return [(at, f"{at // 3600} h" if step >= 3600 else units.elapsed(at)) for at in moments]
