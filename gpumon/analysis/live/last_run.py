"""This module says whether a job is faster than the last run of its script, which had a fault."""

from collections.abc import Iterator

from gpumon.analysis.live.snapshot import Snapshot
from gpumon.analysis.why.causes import cause_named
from gpumon.model.results.progress import Basis, Throughput, speed_ratio
from gpumon.model.results.runs import Run
from gpumon.model.results.verdicts import RERUN, Statement, Verdict

_SETTLED_S = 15
"""A speed is compared with another run's only after this long, which is about four reads."""
_BASES = {
    Basis.SAMPLES: "That is in samples a second, as the batch size has changed.",
    Basis.EPOCHS: "That is by the time for an epoch, as gpumon does not know both batch sizes.",
}


def against_the_last_run(job: Snapshot) -> Iterator[Statement]:
    throughput = job.loop.throughput
    if job.earlier_run and throughput and throughput.measured_s >= _SETTLED_S:
        comparison = compared(job.earlier_run, throughput, job.verdict, job.is_healthy)
        if comparison:
            yield comparison


def compared(earlier: Run, now: Throughput, verdict: Verdict, is_healthy: bool) -> Statement | None:
    diagnosis, ratio = earlier.diagnosis, speed_ratio(earlier.throughput, now)
    if ratio is None or diagnosis is None:
        return None
    headline = f"{ratio.in_words or 'No faster'} than the last run"
    if diagnosis.gain:
        headline += f" (predicted: {diagnosis.gain.in_words})"
    if not ratio.is_faster:
        outcome = f"The last run's fault was: {diagnosis.title}."
        # An epoch can have a fixed number of steps, and then holds more samples in larger batches.
        if ratio.basis is not Basis.EPOCHS:
            outcome = f"Any change has not helped. {outcome}"
    elif verdict is Verdict.UNDERFED:
        outcome = "The GPU is still kept waiting."
    elif is_healthy:
        cause = cause_named(diagnosis.id)
        what = " for data" if cause and cause.waits_for_data else ""
        outcome = f"The GPU no longer waits{what}."
    else:
        outcome = ""
    return Statement(RERUN, headline, f"{outcome} {_BASES.get(ratio.basis, '')}".strip())
