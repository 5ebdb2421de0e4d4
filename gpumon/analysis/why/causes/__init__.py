"""Each module here declares the causes of one subject, which are found without being listed.

The modules are imported at the first call, so that importing this package costs the tray little.
"""

from __future__ import annotations

import importlib
import pkgutil
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING

from gpumon.analysis.why.shares import Shares

if TYPE_CHECKING:
    from gpumon.analysis.why.breakdown import Breakdown
    from gpumon.analysis.why.cause import Cause, Observation


@cache
def all_causes() -> tuple[Cause, ...]:
    from gpumon.analysis.why.cause import Cause

    modules = (
        importlib.import_module(f"{__name__}.{m.name}") for m in pkgutil.iter_modules(__path__)
    )
    values = (value for module in modules for value in vars(module).values())
    return tuple(dict.fromkeys(value for value in values if isinstance(value, Cause)))


def cause_named(name: str) -> Cause | None:
    """Return the cause with this id, or None if "Why?" has no such cause."""
    return next((cause for cause in all_causes() if cause.id == name), None)


def find_causes(breakdown: Breakdown, least: float = Shares.WORTH_SAYING) -> list[Observation]:
    """Return the causes that take at least that share of the time, with the main one first."""
    found = [seen for seen in _run_rules(breakdown, suggestions=False) if seen.weight >= least]
    found.sort(key=lambda seen: (-seen.weight, not seen.is_certain))
    small = next((seen for seen in found if seen.cause.means_small_steps), None)
    others = [seen for seen in found if seen is not small]
    if small is None or not others:
        return found
    # Any step looks small beside a main fault, and any small cost looks large beside tiny steps.
    if others[0].weight >= min(Shares.MAIN_WHEN_STARVED, small.weight):
        return [*others, replace(small, line=None, is_certain=False)]
    return [small, *(replace(seen, is_certain=False) for seen in others)]


def find_suggestions(breakdown: Breakdown) -> list[Observation]:
    """Return what might speed up a job that is known to keep the GPU busy."""
    if not breakdown.gpu.is_busy or breakdown.gpu.shared:
        return []
    return list(_run_rules(breakdown, suggestions=True))


def _run_rules(breakdown: Breakdown, suggestions: bool) -> Iterator[Observation]:
    rules = (cause.rule for cause in all_causes() if cause.is_suggestion == suggestions)
    for rule in dict.fromkeys(filter(None, rules)):
        yield from rule(breakdown)
