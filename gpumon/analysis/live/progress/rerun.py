"""This module compares a run's speed with that of the script's last run, which had a fault."""

from gpumon.analysis.why.causes import cause_named
from gpumon.model import units
from gpumon.model.results.runs import SAME_SPEED_WITHIN, Run
from gpumon.model.results.verdicts import RERUN, Statement, Verdict


def compared(
    earlier: Run,
    steps_per_second: float,
    batch_size: int | None,
    verdict: Verdict,
    is_healthy: bool,
) -> Statement | None:
    diagnosis = earlier.diagnosis
    if not earlier.steps_per_second or diagnosis is None:
        return None
    ratio, in_samples = steps_per_second / earlier.steps_per_second, ""
    if batch_size and earlier.batch_size and batch_size != earlier.batch_size:
        ratio *= batch_size / earlier.batch_size
        in_samples = "That is in samples a second, as the batch size has changed."
    has_helped = ratio > 1 + SAME_SPEED_WITHIN
    if has_helped:
        headline = f"{ratio:.1f} times faster than the last run"
    elif ratio < 1 - SAME_SPEED_WITHIN:
        headline = f"{1 / ratio:.1f} times slower than the last run"
    else:
        headline = "No faster than the last run"
    gain = diagnosis.gain
    if gain:
        headline += f" (predicted: {units.factor(gain.low)} to {units.factor(gain.high)})"
    if not has_helped:
        outcome = f"Any change has not helped. The last run's fault was: {diagnosis.title}."
    elif verdict is Verdict.UNDERFED:
        outcome = "The GPU is still kept waiting."
    elif is_healthy:
        cause = cause_named(diagnosis.id)
        what = " for data" if cause and cause.waits_for_data else ""
        outcome = f"The GPU no longer waits{what}."
    else:
        outcome = ""
    return Statement(RERUN, headline, f"{outcome} {in_samples}".strip())
