"""Whether a run is faster than the last one of its script, in which a fault had been found."""

from gpumon.model import units
from gpumon.model.results.runs import SAME_SPEED_WITHIN, Run
from gpumon.model.results.verdicts import RERUN, Statement, Verdict
from gpumon.model.results.why import WAITS_FOR_DATA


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
    if gain := diagnosis.gain:
        headline += f" (foretold: {units.factor(gain.low)} to {units.factor(gain.high)})"
    what = " for data" * (diagnosis.id in WAITS_FOR_DATA)
    if not has_helped:
        outcome = f"Any change has not helped. The last run's fault was: {diagnosis.title}."
    elif verdict is Verdict.UNDERFED:
        outcome = "The GPU is still kept waiting."
    else:
        outcome = f"The GPU no longer waits{what}." * is_healthy
    return Statement(RERUN, headline, f"{outcome} {in_samples}".strip())
