"""This module finds whether a run's validation has been getting worse for a long time."""

from collections.abc import Sequence
from statistics import median
from typing import Optional

from gpumon.model import units
from gpumon.model.readings.results import Curve, Goal
from gpumon.model.results.metrics import FitResult
from gpumon.model.results.verdicts import Statement
from gpumon.model.training.metric_names import OBJECTIVE, is_held_out, is_loss, leading_name

WORSENING = "validation-worsening"
_FEWEST_EVALUATIONS, _LEAST_SHARE = 5, 0.2
"""A long time is this many evaluations since the best, and this share of them all (heuristic)."""
_LEAST_CHANGE = 0.03
"""A smaller change, as a share of the value, is not worth a word (heuristic)."""
_ABOVE_THE_NOISE = 3
"""The change must be this many times the usual jump of a value from its neighbours (heuristic)."""


def worsening(fit: FitResult, curves: Sequence[Curve]) -> Optional[Statement]:
    """Judge the leading metric, and then the loss, which often turns while the accuracy holds."""
    held_out = {c.name: c for c in curves if is_held_out(c.name) and c.name != OBJECTIVE}
    for name in (leading_name(held_out), leading_name(filter(is_loss, held_out))):
        metric = fit.metric(name)
        if metric and metric.best_at is not None and _has_long_worsened(held_out[metric.name]):
            best, last = units.metric(metric.best), units.metric(metric.last)
            since = fit.place_in_words(metric.best_at, with_length=False)
            return Statement(
                WORSENING,
                f"{name} has been getting worse since {since}",
                f"It was {best} then, and {last} at {fit.place_in_words(metric.last_at, False)}.",
                "The model may be overfitting. Keep the best epoch's weights, or stop earlier.",
            )
    return None


def _has_long_worsened(curve: Curve) -> bool:
    sign = 1 if curve.goal is Goal.LOW else -1
    values = [sign * value for value in curve.values if value is not None]
    since = values[values.index(min(values)) + 1 :] if values else []
    if len(since) < max(_FEWEST_EVALUATIONS, _LEAST_SHARE * len(values)):
        return False
    # The best itself may be a lucky outlier, so the time just after it stands in for it.
    part = max(2, len(since) // 3)
    early, late = median(since[:part]), median(since[-part:])
    around = values[-2 * len(since) :]
    jumps = [abs(b - (a + c) / 2) for a, b, c in zip(around, around[1:], around[2:])]
    return late - early > max(_LEAST_CHANGE * abs(early), _ABOVE_THE_NOISE * median(jumps))
