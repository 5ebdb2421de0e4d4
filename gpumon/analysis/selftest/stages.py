"""What each stage of the live test showed."""

from collections.abc import Iterator

from gpumon.analysis.selftest.context import CheckContext
from gpumon.analysis.thresholds import SelfTests
from gpumon.model import units
from gpumon.model.results.findings import Finding, Stops
from gpumon.model.results.self_tests import Check, Outcome, Race
from gpumon.model.selftest.live import Ending, LiveRun, Stage, StageResult

_TOLERANCES = {Stage.FIT: SelfTests.FIT_TOLERANCE}
_CPU_HALF = "Works on the CPU. Not tested on a GPU"
_IDS = {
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


def first_failure(run: LiveRun) -> StageResult | None:
    return next(
        (r for r in run.results if not passed(r) and r.ending is not Ending.CANCELLED), None
    )


def _disagrees(result: StageResult) -> bool:
    return (result.difference or 0) > _TOLERANCES.get(result.stage, SelfTests.TOLERANCE)


def as_check(result: StageResult, run: LiveRun | None = None) -> Check:
    """`run` is None while the test is under way."""
    stage, outcome = result.stage, Outcome.PASSED if passed(result) else Outcome.FAILED
    summary = _summary(result)
    if result.ending is Ending.CANCELLED:
        outcome = Outcome.SKIPPED
    elif stage is Stage.LOAD and passed(result) and run:
        outcome, summary = _load_seen(run.load_during)
    return Check(stage.value, stage.label, outcome, summary, is_partial=summary == _CPU_HALF)


def _load_seen(load: float | None) -> tuple[Outcome, str]:
    if load is None:
        return Outcome.UNKNOWN, "The driver gave no reading"
    outcome = Outcome.PASSED if load >= SelfTests.LOAD_SEEN_PERCENT else Outcome.WARNING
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
        return f"{count} GPU{'s' * (count > 1)}" if count else "No GPU is listed"
    if result.on_gpu is False:
        return f"It ran on {result.ran_on}"
    if result.stage in (Stage.FIRST_KERNEL, Stage.LOAD):
        return f"Ran after {took}"
    if result.difference is None:
        return _CPU_HALF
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
        return context.finding(
            "wrong-device" if result.on_gpu is False else "results-differ", stage
        )
    title = {
        Ending.RAISED: f"{context.label} failed {where}",
        Ending.CRASHED: f"{context.label} crashed {where}",
        Ending.TIMED_OUT: f"{context.label} timed out {where}",
    }.get(result.ending)
    more = result.error.strip().splitlines()[1:][-3:]
    return context.finding(_IDS[result.ending], stage, *(line[:300] for line in more), title=title)


def races_of(run: LiveRun) -> tuple[Race, ...]:
    return tuple(
        Race(result.stage, bool(index), result.timings[index])
        for result in run.results
        if passed(result)
        for index in (0, -1)[: len(result.timings)]
    )


def remarks(context: CheckContext, run: LiveRun, races: tuple[Race, ...]) -> Iterator[Finding]:
    """What is worth saying about stages that passed."""
    first = run.of(Stage.FIRST_KERNEL)
    if first and first.seconds >= SelfTests.SLOW_START_S and first.ending is not Ending.CANCELLED:
        yield context.finding(
            "slow-start", f"The first kernel took {units.duration(first.seconds)}."
        )
    if passed(run.of(Stage.LOAD)):
        if _load_seen(run.load_during)[0] is Outcome.WARNING:
            yield context.finding("load-not-seen", f"{_load_seen(run.load_during)[1]}.")
        elif context.windows or context.facts.computer.wsl:
            yield context.finding("task-manager-3d")
    lost = [race for race in races if (race.speed_up or 1) < 1]
    large = [race for race in races if race.large and race.speed_up]
    if large and all(race in lost for race in large):
        yield context.finding("gpu-slower", *map(_in_words, large))
    elif lost:
        yield context.finding("small-workload", *map(_in_words, lost))


def _in_words(race: Race) -> str:
    timing = race.timing
    times = (
        f"{units.interval(timing.gpu_s or 0)} on the GPU, {units.interval(timing.cpu_s)} on the CPU"
    )
    return f"{race.stage.label}, {timing.size}: {times}."
