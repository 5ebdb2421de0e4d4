"""This module judges the result of each stage of the live test."""

from collections.abc import Iterator

from gpumon.analysis.selftest.context import CheckContext
from gpumon.model import units
from gpumon.model.results.findings import Finding, Stops
from gpumon.model.results.self_tests import Check, Outcome, Race
from gpumon.model.selftest.live import Ending, LiveRun, Stage, StageResult

_TOLERANCE_SHARE = 1e-3
"""The GPU's result may differ this much from the CPU's. With TF32 off, rounding is under 1e-4."""
_FIT_TOLERANCE_SHARE = 2e-2
"""A short fit may differ this much, as ten optimiser steps magnify rounding (heuristic)."""
_LOAD_SEEN_PERCENT = 5
"""Back-to-back matrix products should load any card this much (heuristic)."""
_SLOW_START_S = 45
"""A first kernel that takes longer means that the driver compiles, for minutes (heuristic)."""
_CPU_ONLY = "Works on the CPU. Not tested on a GPU"
_FINDING_IDS = {
    Ending.RAISED: "stage-failed",
    Ending.CRASHED: "stage-crashed",
    Ending.TIMED_OUT: "stage-timed-out",
    Ending.FLOODED: "output-flood",
}


def stops_at(stage: Stage) -> Stops:
    return {Stage.IMPORT: Stops.IMPORT, Stage.DEVICES: Stops.LISTING}.get(stage, Stops.KERNELS)


def passed(result: StageResult | None) -> bool:
    if result is None or result.ending is not Ending.FINISHED:
        return False
    lists_none = result.stage is Stage.DEVICES and not result.devices
    return not (lists_none or result.on_gpu is False or _disagrees(result))


def failures(run: LiveRun) -> list[StageResult]:
    return [r for r in run.results if not passed(r) and r.ending is not Ending.CANCELLED]


def _disagrees(result: StageResult) -> bool:
    tolerance = _FIT_TOLERANCE_SHARE if result.stage is Stage.FIT else _TOLERANCE_SHARE
    return (result.difference or 0) > tolerance


def as_check(result: StageResult, run: LiveRun | None = None) -> Check:
    """Return a stage's result as a row of the report. `run` is None until the test has ended."""
    stage, outcome = result.stage, Outcome.PASSED if passed(result) else Outcome.FAILED
    summary = _summary(result)
    if result.ending is Ending.CANCELLED:
        outcome = Outcome.SKIPPED
    elif stage is Stage.LOAD and passed(result) and run:
        outcome, summary = _load_seen(run.load_during)
    return Check(stage.value, stage.label, outcome, summary, is_partial=summary == _CPU_ONLY)


def _load_seen(load: float | None) -> tuple[Outcome, str]:
    if load is None:
        return Outcome.UNKNOWN, "The driver gave no reading"
    outcome = Outcome.PASSED if load >= _LOAD_SEEN_PERCENT else Outcome.WARNING
    return outcome, f"It reported up to {units.percent(load)}"


def _summary(result: StageResult) -> str:
    took = units.interval(result.seconds)
    if result.ending is not Ending.FINISHED:
        return {
            Ending.RAISED: _first_line(result.error),
            Ending.CRASHED: f"Python died: {result.error}",
            Ending.TIMED_OUT: f"Timed out after {took}",
            Ending.FLOODED: "Its output would not stop",
            Ending.CANCELLED: "Cancelled",
        }[result.ending]
    if result.stage is Stage.IMPORT:
        return f"Version {result.version}, in {took}"
    if result.stage is Stage.DEVICES:
        count = len(result.devices)
        return {0: "No GPU is listed", 1: "1 GPU"}.get(count, f"{count} GPUs")
    if result.on_gpu is False:
        return f"It ran on {result.ran_on}"
    if result.stage in (Stage.FIRST_KERNEL, Stage.LOAD):
        return f"Ran after {took}"
    if result.difference is None:
        return _CPU_ONLY
    if _disagrees(result):
        return f"Ran on the GPU, but differs from the CPU by {result.difference * 100:.2g} %"
    return "Ran on the GPU, and agrees with the CPU"


def _first_line(error: str) -> str:
    return next((line.strip() for line in error.splitlines() if line.strip()), "")[:300]


def failure_finding(context: CheckContext, result: StageResult) -> Finding:
    stage = f"Stage: {result.stage.label.lower()}. {_summary(result).rstrip('.')}."
    where = f"at the stage “{result.stage.label}”"
    if result.ending is Ending.FINISHED:
        if result.stage is Stage.DEVICES:
            return context.finding("gpu-not-listed", stage, title=f"{context.label} lists no GPU")
        name = "wrong-device" if result.on_gpu is False else "results-differ"
        return context.finding(name, stage)
    verbs = {Ending.RAISED: "failed", Ending.CRASHED: "crashed", Ending.TIMED_OUT: "timed out"}
    title = f"{context.label} {verbs[result.ending]} {where}" if result.ending in verbs else None
    more = result.error.strip().splitlines()[1:][-3:]
    return context.finding(
        _FINDING_IDS[result.ending], stage, *(line[:300] for line in more), title=title
    )


def races_of(run: LiveRun) -> tuple[Race, ...]:
    """Return the smallest and the largest timed size of each stage that passed."""
    races = []
    for result in filter(passed, run.results):
        if result.timings:
            races.append(Race(result.stage, large=False, timing=result.timings[0]))
        if len(result.timings) > 1:
            races.append(Race(result.stage, large=True, timing=result.timings[-1]))
    return tuple(races)


def remarks(context: CheckContext, run: LiveRun, races: tuple[Race, ...]) -> Iterator[Finding]:
    """Yield the findings about stages that passed, such as a slow start."""
    first = run.of(Stage.FIRST_KERNEL)
    if first and first.seconds >= _SLOW_START_S and first.ending is not Ending.CANCELLED:
        took = units.duration(first.seconds)
        yield context.finding("slow-start", f"The first kernel took {took}.")
    if passed(run.of(Stage.LOAD)):
        outcome, summary = _load_seen(run.load_during)
        if outcome is Outcome.WARNING:
            yield context.finding("load-not-seen", f"{summary}.")
        elif context.windows or context.facts.computer.wsl:
            yield context.finding("task-manager-3d")
    slower = [race for race in races if (race.speed_up or 1) < 1]
    large = [race for race in races if race.large and race.speed_up]
    if large and all(race in slower for race in large):
        yield context.finding("gpu-slower", *map(_in_words, large))
    elif slower:
        yield context.finding("small-workload", *map(_in_words, slower))


def _in_words(race: Race) -> str:
    gpu, cpu = units.interval(race.timing.gpu_s or 0), units.interval(race.timing.cpu_s)
    return f"{race.stage.label}, {race.timing.size}: {gpu} on the GPU, {cpu} on the CPU."
