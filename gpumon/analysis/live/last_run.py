"""This module says whether a job is faster than the last run of its script, which had a fault."""

from collections.abc import Iterator

from gpumon.analysis.live.snapshot import Snapshot
from gpumon.analysis.why.causes import cause_named
from gpumon.model.results.runs import SAME_SPEED_WITHIN, Run
from gpumon.model.results.verdicts import RERUN, Statement, Verdict


def against_the_last_run(job: Snapshot) -> Iterator[Statement]:
    speed = job.loop.usual_steps_per_second if job.earlier_run else None
    if job.earlier_run and speed:
        size = job.loop.positions[-1].batch_size
        comparison = compared(job.earlier_run, speed, size, job.verdict, job.is_healthy)
        if comparison:
            yield comparison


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
        headline += f" (predicted: {gain.in_words})"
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
