"""This module says whether a job is faster than the run before it."""

from collections.abc import Iterator

from gpumon.analysis.live.snapshot import Snapshot
from gpumon.analysis.why.causes import cause_named
from gpumon.model.results.findings import Finding
from gpumon.model.results.progress import Basis, SpeedRatio, speed_ratio
from gpumon.model.results.runs import Diagnosis, EarlierRun
from gpumon.model.results.verdicts import RERUN, Statement, Verdict

_SETTLED_S = 15
"""A speed is compared with another run's only after this long, which is about four reads."""
_PLAINLY_FASTER_FACTOR = 2
"""Warming up only slows a run down, so a gain this large is no matter of chance (heuristic)."""
_BASES = {
    Basis.SAMPLES: "That is in samples a second, as the batch size has changed.",
    Basis.EPOCHS: "That is by the time for an epoch, as gpumon does not know both batch sizes.",
}


def diagnosis_of(finding: Finding | None) -> Diagnosis | None:
    """Return a finding as a run's main fault. A hang is none, as its fix shows in no speed."""
    if finding and finding.severity.is_fault and cause_named(finding.id):
        return Diagnosis(finding.id, finding.title, finding.gain)
    return None


def against_the_last_run(job: Snapshot, is_over: bool = False) -> Iterator[Statement]:
    throughput, earlier = job.loop.throughput, job.earlier_run
    ratio = speed_ratio(earlier.throughput, throughput) if earlier and throughput else None
    if earlier and throughput and ratio:
        # A fix can make a whole training shorter than a speed takes to settle.
        is_plain = is_over and ratio.factor >= _PLAINLY_FASTER_FACTOR
        if is_plain or throughput.measured_s >= _SETTLED_S:
            yield _compared(earlier, ratio, job.verdict, job.is_healthy)


def _compared(
    earlier: EarlierRun, ratio: SpeedRatio, verdict: Verdict, is_healthy: bool
) -> Statement:
    diagnosis = earlier.diagnosis
    headline = f"{ratio.in_words or 'No faster'} than the last run"
    if diagnosis is None:
        headline = headline if ratio.in_words else "About as fast as the last run"
        return Statement(RERUN, headline, _BASES.get(ratio.basis, ""))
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
