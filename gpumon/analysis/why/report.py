"""Puts the causes into words, with the split of time and a fix in the job's own dialect."""

from dataclasses import replace

from gpumon.analysis.knowledge import Knowledge
from gpumon.analysis.thresholds import Profiles
from gpumon.analysis.why.advice import fitted
from gpumon.analysis.why.breakdown import Breakdown
from gpumon.analysis.why.causes import Cause
from gpumon.analysis.why.gain import gain_of
from gpumon.analysis.why.grading import grade_readings, grade_stacks
from gpumon.analysis.why.queue import GpuSide
from gpumon.analysis.why.suggestions import suggestions
from gpumon.analysis.why.time_split import hot_lines, time_split
from gpumon.model import units
from gpumon.model.readings.profiles import Barrier, Profile, Refusal
from gpumon.model.results.findings import Finding, Fix, Gain, Severity
from gpumon.model.results.why import WhyReport

_HEADLINES = {
    "python-input": "{waits} for data {share} of the time",
    "native-input": "{waits} for data {share} of the time",
    "column-major": "{waits} for data {share} of the time",
    "input-wait": "{waits} for storage {share} of the time",
    "retracing": "{waits} for tracing {share} of the time",
    "checkpointing": "{waits} for saving {share} of the time",
    "slow-callback": "{waits} for a callback {share} of the time",
    "work-between-steps": "{waits} for work between steps {share} of the time",
    "cache-clearing": "{waits} for caches to be cleared {share} of the time",
    "worker-startup": "{waits} for workers to start {share} of the time",
    "host-to-device-copy": "{waits} for copies to the card {share} of the time",
    "debug-mode": "{job} runs with a debugging mode left on",
    "model-on-cpu": "{job} holds the GPU, but runs its model on the CPU",
    "unknown-library": "Cannot tell what {job} is doing {share} of the time",
    "predict-in-loop": "{job} spends {share} of its time in small calls to predict",
    "eager-execution": "{job} runs one operation at a time, {share} of the time",
    "host-sync": "{job} stops to fetch results {share} of the time",
    "small-workload": "The steps of {job} are too small to fill a GPU",
    "compute": "{job} spends its time running the model",
    "not-training": "{job} is not training",
    "idle": "{job} is idle",
    "paused": "{job} has paused inside its training loop",
    "filling-cache": "{job} is filling its cache",
    "warming-up": "{job} is still warming up",
    "cause-unknown": "The readings alone do not show what holds {job} back",
}
_COMPUTE_ON_AN_IDLE_GPU = "Yet the GPU is mostly idle, so a faster card would not help."
_BARRIERS = {
    Barrier.OTHER_USER: "The job belongs to another user, or runs as administrator",
    Barrier.PTRACE: "This system lets only an administrator look into a running program",
    Barrier.FORBIDDEN: "This system lets nobody look into a running program",
    Barrier.UNREADABLE: "The job's Python could not be read",
}


def explain_time(profile: Profile, gpu: GpuSide, knowledge: Knowledge) -> WhyReport:
    breakdown, refusal = Breakdown(profile, gpu), profile.refusal
    if refusal is None and len(breakdown.activities) < Profiles.FEWEST_SAMPLES:
        refusal = Refusal(Barrier.UNREADABLE, "too few of its reads succeeded")
    graded = [grade_readings(profile, gpu)] if refusal else grade_stacks(breakdown)
    if breakdown.is_training or refusal:
        graded += [(cause, Severity.INFO) for cause in suggestions(profile, gpu)]
    findings = [_finding(cause, severity, breakdown, gpu, knowledge) for cause, severity in graded]
    if refusal:
        findings.append(_refused(refusal, knowledge))
    if gpu.on_gpu is False and gpu.has_card and breakdown.is_training:
        findings.append(knowledge.catalogue.finding("not-on-the-gpu"))
    headline, summary = _in_words(graded[0][0], findings[0], profile.name, gpu)
    if refusal:
        summary += f" {_BARRIERS[refusal.barrier]}, so gpumon cannot name the line."
    doubt = None if refusal or _is_well(findings[0], gpu) else _doubt(breakdown)
    return WhyReport(
        profile.name,
        headline,
        f"{summary} {doubt}" if doubt else summary,
        tuple(findings),
        gpu.load,
        gpu.on_gpu,
        profile.pace,
        () if refusal else time_split(breakdown, graded[0][0]),
        () if refusal else hot_lines(breakdown, graded[0][0]),
        len(breakdown.activities),
        refusal,
        is_steady=doubt is None,
    )


def _is_well(main: Finding, gpu: GpuSide) -> bool:
    return gpu.is_busy and main.id == "compute"


def _doubt(breakdown: Breakdown) -> str | None:
    if breakdown.unsteady_part is None:
        return None
    phase, first, second = breakdown.unsteady_part
    shares = f"{_percent(first)} of the time at first, and {_percent(second)} later"
    return f"These shares are not steady: “{phase.value}” took {shares}."


def _finding(
    cause: Cause, severity: Severity, breakdown: Breakdown, gpu: GpuSide, knowledge: Knowledge
) -> Finding:
    seen = _how_it_was_seen(cause, len(breakdown.activities), gpu) if cause.share else None
    subject = "The GPU is" if gpu.sharers == 1 else "This job keeps the shared GPU"
    load = None if gpu.load is None else f"{subject} {units.percent(gpu.load)} busy."
    found = knowledge.catalogue.finding(cause.id, *cause.evidence, seen, load, severity=severity)
    if cause.id == "compute" and gpu.is_starved:
        found = replace(found, explanation=_COMPUTE_ON_AN_IDLE_GPU)
    has_a_gain = severity.is_fault and breakdown.unsteady_part is None
    return replace(
        found,
        fix=found.fix and fitted(found.fix, cause, breakdown, knowledge.examples.get(cause.id, {})),
        location=breakdown.locate(cause.line),
        share=cause.share or None,
        gain=_gain(cause, breakdown) if has_a_gain else None,
    )


def _how_it_was_seen(cause: Cause, looks: int, gpu: GpuSide) -> str | None:
    if gpu.load is None:
        return f"Seen in {_percent(cause.share)} of {looks} looks."
    if cause.id in ("compute", "model-on-cpu", "idle", "not-training"):
        return None
    return f"The GPU idles there for {_percent(cause.share)} of the time, going by {looks} looks."


def _gain(cause: Cause, breakdown: Breakdown) -> Gain | None:
    gpu, looks = breakdown.gpu, len(breakdown.activities)
    if gpu.shared:  # The load is only the most that the job's own work can be.
        return gain_of(cause, looks, 0, 0)
    return gain_of(cause, looks, gpu.busy_share, breakdown.waiting_for_the_gpu)


def _refused(refusal: Refusal, knowledge: Knowledge) -> Finding:
    ways = []
    if refusal.can_prompt or refusal.command:
        ways.append(
            "Let gpumon read this job as administrator, until it ends. That changes no setting."
        )
    if refusal.command and not refusal.can_prompt:
        ways.append("Run this on the job's machine, and then ask again.")
    if refusal.companion_helps:
        ways.append(
            "For later jobs, add the companion to their environment, which needs no password."
        )
    fix = Fix(" ".join(ways), refusal.command) if ways else None
    detail = f" ({refusal.detail})" if refusal.detail else ""
    why = f"{_BARRIERS[refusal.barrier]}{detail}."
    return knowledge.catalogue.finding("attach-refused", why, fix=fix)


def _in_words(cause: Cause, finding: Finding, job: str, gpu: GpuSide) -> tuple[str, str]:
    if _is_well(finding, gpu):
        whose = " Other programs use the card too, so that may not be this job's work." * gpu.shared
        load = units.percent(gpu.load or 0)
        return "The GPU is not kept waiting", f"It is {load} busy while {job} runs.{whose}"
    waits = "The GPU waits" if gpu.on_gpu else f"{job} waits"
    template = _HEADLINES[cause.id]
    if not cause.share:
        template = template.replace(" {share} of the time", "")
    headline = template.format(waits=waits, job=job, share=_percent(cause.share))
    if finding.location is None:
        return headline, f"{finding.title}."
    lead = "Most of that is" if cause.is_exact and "share" in template else "It is at"
    return headline, f"{lead} {finding.location.in_words}. {finding.title}."


def _percent(share: float) -> str:
    return units.percent(share * 100)
