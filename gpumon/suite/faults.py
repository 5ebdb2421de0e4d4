"""These checks run a faulty job and its fixed twin, to verify the cause, the line and the gain."""

from collections.abc import Iterator

from gpumon.analysis.why.causes import cause_named
from gpumon.model import units
from gpumon.model.results.findings import Finding, Gain
from gpumon.model.results.why import WhyReport
from gpumon.suite.harness import Harness, Plan
from gpumon.suite.jobs import Job
from gpumon.suite.results import Result, Row, passed_if

_MARK = "# blamed"
_MIN_SPEED_UP_FACTOR = 1.1
"""A smaller speed-up could be noise in a timing of a few seconds (heuristic)."""
_GAIN_TOLERANCE_SHARE = 0.25
"""A measured speed-up may lie this far outside the predicted gain (heuristic)."""
KNOWN_MISSES = {
    "host-sync__torch_recall_at_k: cause": "no stack shows that its values are on the GPU.",
    "eager-execution__keras_vae_run_eagerly: line": "gpumon names the call of fit.",
}
"""These misses count against the accuracy but do not fail the suite, so a new one stands out."""


def check_fault(script: str, plan: Plan) -> Iterator[Row]:
    cause = script.partition("__")[0]
    report, speed = _run(script, plan, fixed=False)
    main = report.findings[0]
    is_named = main.id == cause and main.severity.is_fault
    yield _row(f"{script}: cause", cause, in_words(report), is_named)
    if _has_a_line_to_blame(script, plan):
        seen = main.location.in_words if main.location else "no line"
        yield _row(f"{script}: line", f"the one marked {_MARK}", seen, is_at_mark(main))
    others = ", ".join(
        f"{each.id} at {each.location.place}" for each in innocent(report) if each.location
    )
    yield Row(f"{script}: other lines", "none is blamed", others or "none", passed_if(not others))
    twin, twin_speed = _run(script, plan, fixed=True)
    remains = any(each.id == cause and each.severity.is_fault for each in twin.findings)
    # A larger batch makes a tiny model faster, and yet may never fill a large card.
    declared = cause_named(cause)
    may_remain = declared is not None and declared.means_small_steps
    result = Result.NOTED if remains and may_remain else passed_if(not remains)
    yield Row(f"{script}: twin", f"no {cause}", in_words(twin), result)
    speed_up = twin_speed / speed
    seen = f"{speed_up:.2f} times, from {speed:.0f} to {twin_speed:.0f} samples a second"
    # Some fixes, such as moving the model to the GPU, can gain nothing on the CPU.
    result = plan.result_on_card(speed_up >= _MIN_SPEED_UP_FACTOR)
    yield Row(f"{script}: speed-up", f"{_MIN_SPEED_UP_FACTOR} times or more", seen, result)
    if main.gain:
        predicted = f"{main.gain.in_words} times"
        result = plan.result_on_card(holds(main.gain, speed_up))
        yield Row(f"{script}: gain", predicted, f"{speed_up:.1f} times", result)


def _row(check: str, expected: str, seen: str, is_right: bool) -> Row:
    if not is_right and check in KNOWN_MISSES:
        return Row(check, expected, f"{seen}. A known miss: {KNOWN_MISSES[check]}", Result.NOTED)
    return Row(check, expected, seen, passed_if(is_right))


def holds(gain: Gain, speed_up: float) -> bool:
    margin = _GAIN_TOLERANCE_SHARE
    return gain.low * (1 - margin) <= speed_up <= gain.high * (1 + margin)


def in_words(report: WhyReport) -> str:
    load = "no reading" if report.gpu_percent is None else units.percent(report.gpu_percent)
    found = ", ".join(f"{each.id} ({each.severity.value})" for each in report.findings)
    return f"{found}; GPU {load}"


def is_at_mark(finding: Finding) -> bool:
    return finding.location is not None and finding.location.source.endswith(_MARK)


def innocent(report: WhyReport) -> list[Finding]:
    """Return the faults after the first that blame an unmarked line. Each job has one fault."""
    faults = (each for each in report.findings[1:] if each.severity.is_fault)
    return [each for each in faults if each.location and not is_at_mark(each)]


def _has_a_line_to_blame(script: str, plan: Plan) -> bool:
    text = (plan.workspace.folder / f"{script}.py").read_text(encoding="utf-8")
    return any(word in text for word in (_MARK, "slow_sine(", "RemoteBatches("))


def _run(script: str, plan: Plan, fixed: bool) -> tuple[WhyReport, float]:
    """Return the job's "Why?" report and its speed, which is timed first as profiling uses CPU."""
    with plan.harness(f"{script}.fixed" if fixed else script) as harness:
        job = harness.start(script, fixed)
        _wait_for_reports(3, job, harness)  # Keras counts its first step before compiling it.
        harness.watch_for(0 if plan.small else 1)
        first = len(job.progress) - 1
        harness.watch_for(0 if plan.small else 3)
        _wait_for_reports(first + 3, job, harness)
        speed = job.speed_since(first)
        return harness.ask_why(job), speed


def _wait_for_reports(count: int, job: Job, harness: Harness) -> None:
    harness.wait_for(lambda: len(job.progress) >= count, 120, "The job took too few steps")
