"""This module sums up a run in a few figures, and compares two runs in a sentence."""

from collections.abc import Callable
from typing import NamedTuple

from gpumon.model import units
from gpumon.model.readings.results import Goal
from gpumon.model.results.metrics import Metric
from gpumon.model.results.progress import Basis, has_same_steps, speed_ratio
from gpumon.model.results.runs import Run
from gpumon.model.training.metric_names import leading_name

_BASES = {Basis.SAMPLES: ", in samples a second", Basis.EPOCHS: ", by the time for an epoch"}


class Figure(NamedTuple):
    text: str | None
    """The text is None if the figure was never read."""
    value: float | None
    more_is_better: bool | None = None
    is_a_result: bool = False


def figures(run: Run, other: Run | None = None) -> dict[str, Figure]:
    """Return a run's figures. Beside another run, a speed is better only in a unit they share."""

    def figure(value: float | None, words: Callable[[float], str], good: bool | None) -> Figure:
        return Figure(None if value is None else words(value), value, good)

    own, others = run.throughput, (other or run).throughput
    ratio = speed_ratio(others, own)
    steps_are_better = True if other is None or has_same_steps(others, own) else None
    speeds = {"Steps a second": figure(run.steps_per_second or None, units.rate, steps_are_better)}
    if ratio and ratio.basis is Basis.EPOCHS:
        speeds["Time for an epoch"] = figure(own.epoch_s, _epoch_time, False)
    elif ratio:
        speeds["Samples a second"] = figure(own.items_per_second, units.rate, True)
    worked_percent = None if run.worked_share is None else run.worked_share * 100
    idle_s = None if run.idle_gpu_hours is None else run.idle_gpu_hours * 3600
    return {
        **_results(run, other),
        **speeds,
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
    ratio = speed_ratio(before.throughput, after.throughput)
    if ratio:
        clauses.append(f"was {ratio.in_words or 'about as fast'}{_BASES.get(ratio.basis, '')}")
    name = _shared_metric(after, before)
    old, new = (run.result and run.result.fit.metric(name) for run in (before, after))
    if old and new:
        values = f"{units.metric(new.result)}, against {units.metric(old.result)}"
        clauses.append(f"had a {_heading(new).lower().partition(' ')[0]} {name} of {values}")
    if before.worked_share is not None and after.worked_share is not None:
        then = units.percent(before.worked_share * 100)
        now = units.percent(after.worked_share * 100)
        clauses.append(f"kept the GPU working {now} of the time, against {then}")
    lasted = (units.duration(run.ran_for_s) for run in (after, before))
    so_far = "lasted {}, against {}" if after.ended else "had run for {} when last seen, against {}"
    clauses.append(so_far.format(*lasted))
    return f"The later run {'; it '.join(clauses)}."


def _shared_metric(run: Run, other: Run | None) -> str | None:
    own, others = (
        {m.name for m in r.result.fit.metrics} if r.result else set() for r in (run, other or run)
    )
    return leading_name(sorted(own & others or own))


def _heading(metric: Metric) -> str:
    return f"{'Best' if metric.goes_by_its_best else 'Last'} {metric.name}"


def _results(run: Run, other: Run | None) -> dict[str, Figure]:
    metric = run.result.fit.metric(_shared_metric(run, other)) if run.result else None
    if metric is None:
        return {}
    text = units.metric(metric.result) + ("" if metric.is_exact else " (seen)")
    return {
        _heading(metric): Figure(text, metric.result, metric.goal is Goal.HIGH, is_a_result=True)
    }


def _epoch_time(seconds: float) -> str:
    if seconds >= 600:
        return units.duration(seconds)
    return f"{seconds:.0f} s" if seconds >= 10 else f"{seconds:.2g} s"


def _energy(watt_hours: float) -> str:
    if watt_hours >= 1000:
        return f"{watt_hours / 1000:.1f} kWh"
    return f"{watt_hours:.1f} Wh" if watt_hours < 10 else f"{watt_hours:.0f} Wh"
