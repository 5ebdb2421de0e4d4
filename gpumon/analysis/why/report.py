"""This module puts the causes into words, with the split of time and a fix that suits the job."""

from dataclasses import replace

from gpumon.analysis.knowledge import Knowledge
from gpumon.analysis.why.breakdown import Breakdown
from gpumon.analysis.why.cause import Examples, Observation, example_for
from gpumon.analysis.why.causes import fallbacks, find_suggestions
from gpumon.analysis.why.grading import Graded, gain_of, grade_stacks
from gpumon.analysis.why.hangs.hang import find_hang, is_plain_in_seconds
from gpumon.analysis.why.hangs.words import describe_hang
from gpumon.analysis.why.queue import GpuSide
from gpumon.analysis.why.time_split import hot_lines, time_split
from gpumon.model import units
from gpumon.model.readings.profiles import Barrier, Profile, Refusal
from gpumon.model.results.findings import Finding, Fix, Gain, Severity
from gpumon.model.results.why import WhyReport

_FEWEST_SAMPLES = 8
"""A report needs this many stacks, as one or two stray ones could make a cause (heuristic)."""
_COMPUTE_ON_AN_IDLE_GPU = "Yet the GPU is mostly idle, so a faster card would not help."
_BARRIERS = {
    Barrier.OTHER_USER: "The job belongs to another user, or runs as administrator",
    Barrier.PTRACE: "This system lets only an administrator look into a running program",
    Barrier.FORBIDDEN: "This system lets nobody look into a running program",
    Barrier.UNREADABLE: "The job's Python could not be read",
}


def explain_time(profile: Profile, gpu: GpuSide, knowledge: Knowledge) -> WhyReport:
    breakdown, refusal = Breakdown(profile, gpu), profile.refusal
    gpu = breakdown.gpu
    if refusal is None and len(breakdown.activities) < _FEWEST_SAMPLES:
        refusal = Refusal(Barrier.UNREADABLE, "too few of its reads succeeded")
    graded = [_grade_readings(breakdown)] if refusal else grade_stacks(breakdown)
    if breakdown.shows_steps or refusal:
        graded += [(seen, Severity.INFO) for seen in find_suggestions(breakdown)]
    findings = [_finding(seen, severity, breakdown, knowledge) for seen, severity in graded]
    if refusal:
        findings.append(_refused(refusal, knowledge))
    if gpu.on_gpu is False and gpu.has_card and breakdown.shows_steps:
        findings.append(knowledge.catalogue.finding(fallbacks.NOT_ON_THE_GPU.id))
    main, _ = graded[0]
    headline, summary = _in_words(main, findings[0], profile.name, gpu)
    if breakdown.slow_ranks:
        findings[0] = replace(findings[0], rank=breakdown.process(breakdown.loop_thread.pid).rank)
        slow = f"rank{'s' if breakdown.slow_ranks[1:] else ''}"
        numbers = units.listed(list(map(str, breakdown.slow_ranks)))
        summary = f"The other ranks wait for {slow} {numbers}. {summary}"
    if refusal:
        summary += f" {_BARRIERS[refusal.barrier]}, so gpumon cannot name the line."
    doubt = None if refusal or _is_healthy(main, gpu) else _doubt(breakdown)
    return WhyReport(
        profile.name,
        headline,
        f"{summary} {doubt}" if doubt else summary,
        tuple(findings),
        gpu.load,
        gpu.on_gpu,
        profile.pace,
        () if refusal else time_split(breakdown, main),
        () if refusal else hot_lines(breakdown, main),
        len(breakdown.activities),
        refusal,
        is_steady=doubt is None,
    )


def explain_hang(
    profile: Profile, gpu: GpuSide, knowledge: Knowledge, stalled_for_s: float = 0.0
) -> WhyReport | None:
    """Explain where a job stands still, or return None if it moves or may only be slow.

    `stalled_for_s` is how long it has been stalled, if its verdict says so.
    """
    breakdown = Breakdown(profile, gpu)
    # One profile cannot tell whether a wait outside the loop comes before the training or after.
    hang = find_hang(breakdown, has_trained=False) or find_hang(breakdown, has_trained=True)
    if hang is None or not (stalled_for_s or is_plain_in_seconds(hang, profile)):
        return None
    finding, where = describe_hang(hang, breakdown, knowledge)
    summary = f"{finding.title}. {where}".strip()
    headline = f"{profile.name} has stalled"
    if stalled_for_s:
        summary = f"It has not moved for {units.duration(stalled_for_s)}. {summary}"
    else:
        headline = f"{profile.name} has stood still for {units.duration(profile.seconds)}"
        summary += " If it is still there in a few minutes, it has hung."
        finding = replace(finding, severity=Severity.WARNING)
    samples = len(breakdown.activities)
    return WhyReport(
        profile.name,
        headline,
        summary,
        (finding,),
        gpu.load,
        gpu.on_gpu,
        profile.pace,
        (),
        (),
        samples,
    )


def _grade_readings(breakdown: Breakdown) -> Graded:
    seen = fallbacks.without_stacks(breakdown)
    return seen, Severity.WARNING if seen.is_fault and breakdown.gpu.is_starved else Severity.INFO


def _is_healthy(main: Observation, gpu: GpuSide) -> bool:
    return gpu.is_busy and main.cause is fallbacks.COMPUTE


def _doubt(breakdown: Breakdown) -> str | None:
    if breakdown.unsteady_part is None:
        return None
    phase, first, second = breakdown.unsteady_part
    shares = f"{_percent(first)} of the time at first, and {_percent(second)} later"
    return f"These shares are not steady: “{phase.value}” took {shares}."


def _finding(
    seen: Observation, severity: Severity, breakdown: Breakdown, knowledge: Knowledge
) -> Finding:
    gpu = breakdown.gpu
    subject = "The GPU is" if gpu.sharers == 1 else "This job keeps the shared GPU"
    load = None if gpu.load is None else f"{subject} {units.percent(gpu.load)} busy."
    evidence = (*seen.evidence, _share_in_words(seen, breakdown), load)
    finding = knowledge.catalogue.finding(seen.cause.id, *evidence, severity=severity)
    if seen.cause is fallbacks.COMPUTE and gpu.is_starved:
        finding = replace(finding, explanation=_COMPUTE_ON_AN_IDLE_GPU)
    examples = knowledge.examples.get(seen.cause.id, {})
    has_a_gain = severity.is_fault and breakdown.unsteady_part is None
    return replace(
        finding,
        fix=_adapted(finding.fix, seen, breakdown, examples) if finding.fix else None,
        location=breakdown.locate(seen.line),
        share=seen.share or None,
        gain=_gain(seen, breakdown) if has_a_gain else None,
    )


def _share_in_words(seen: Observation, breakdown: Breakdown) -> str | None:
    if not seen.share:
        return None
    share, samples = _percent(seen.share), len(breakdown.activities)
    if breakdown.gpu.load is None:
        return f"Seen in {share} of {samples} samples."
    if not seen.cause.share_is_idle_time:
        return None
    return f"The GPU idles there for {share} of the time, going by {samples} samples."


def _adapted(fix: Fix, seen: Observation, breakdown: Breakdown, examples: Examples) -> Fix:
    """Return the fix with an example in the job's dialect, or else the cause's own advice."""
    general = replace(fix, example=example_for(breakdown, examples))
    return seen.cause.advice(seen, breakdown, general, examples) if seen.cause.advice else general


def _gain(fault: Observation, breakdown: Breakdown) -> Gain | None:
    gpu, samples = breakdown.gpu, len(breakdown.activities)
    if gpu.shared:  # The load is only an upper limit on the job's own work.
        return gain_of(fault, samples, 0, 0)
    return gain_of(fault, samples, gpu.busy_share, breakdown.waiting_for_the_gpu)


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
    return knowledge.catalogue.finding(fallbacks.ATTACH_REFUSED.id, why, fix=fix)


def _in_words(main: Observation, finding: Finding, job: str, gpu: GpuSide) -> tuple[str, str]:
    """Return the report's headline and summary."""
    if _is_healthy(main, gpu):
        summary = f"It is {units.percent(gpu.load or 0)} busy while {job} runs."
        if gpu.shared:
            summary += " Other programs use the card too, so that may not be this job's work."
        return "The GPU is not kept waiting", summary
    waits = "The GPU waits" if gpu.on_gpu else f"{job} waits"
    template = main.cause.headline
    if not main.share:
        template = template.replace(" {share} of the time", "")
    headline = template.format(waits=waits, job=job, share=_percent(main.share))
    if finding.location is None:
        return headline, f"{finding.title}."
    lead = "Most of that is" if main.is_exact and "{share}" in template else "It is at"
    return headline, f"{lead} {finding.location.in_words}. {finding.title}."


def _percent(share: float) -> str:
    return units.percent(share * 100)
