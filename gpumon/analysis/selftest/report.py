"""Joins the quick checks and the live test. Where they differ, the framework is right."""

from collections.abc import Sequence
from dataclasses import replace

from gpumon.analysis.knowledge import Knowledge
from gpumon.analysis.ordering import root_cause_first
from gpumon.analysis.selftest import stages
from gpumon.analysis.selftest.context import CheckContext
from gpumon.analysis.selftest.quick import run_checks, will_list_gpu
from gpumon.analysis.thresholds import SelfTests
from gpumon.model.readings.gpus import Gpu
from gpumon.model.results.findings import Finding, GpuState, Severity, Stops
from gpumon.model.results.self_tests import SelfTestReport
from gpumon.model.selftest.environments import environment_name
from gpumon.model.selftest.facts import Facts, Holder
from gpumon.model.selftest.live import Ending, LiveRun, Stage, StageResult

_NO_MORE_THAN_THE_STAGE_SAYS = ("script-error", "native-crash", "killed")


def quick_report(facts: Facts, knowledge: Knowledge) -> SelfTestReport:
    context = CheckContext(facts, knowledge)
    checks, findings = run_checks(context)
    lists_gpu = will_list_gpu(context, checks, findings)
    gpu = GpuState.UNUSABLE if any(each.blocks for each in findings) else GpuState.UNKNOWN
    report = SelfTestReport(
        gpu, "", "", root_cause_first(findings), tuple(checks), facts, lists_gpu
    )
    return _worded(report, context)


def card_under_test(facts: Facts, knowledge: Knowledge) -> tuple[Gpu | None, list[Holder]]:
    """The card that the framework will take, and the jobs that are on it."""
    card = CheckContext(facts, knowledge).card
    gpu = card.gpu if card else None
    return gpu, [h for h in facts.nvml.holders if gpu and h.gpu_uuid == gpu.uuid and h.computes]


def is_busy(load_percent: float | None) -> bool:
    return (load_percent or 0) >= SelfTests.CARD_BUSY_PERCENT


def live_report(
    quick: SelfTestReport,
    run: LiveRun,
    in_output: Sequence[Finding],
    knowledge: Knowledge,
    shared: bool,
) -> SelfTestReport:
    """`in_output`: the faults that the log reader sees in what the framework printed."""
    context = CheckContext(quick.facts, knowledge)
    findings = [_unless_disproved(finding, run) for finding in quick.findings]
    failures = [r for r in run.results if not stages.passed(r) and r.ending is not Ending.CANCELLED]
    for failure in failures:
        findings = _explained(context, failure, findings, in_output)
    listed = stages.passed(run.of(Stage.DEVICES))
    busy = listed and (shared or is_busy(run.load_before))
    races = () if busy else stages.races_of(run)
    for remark in stages.remarks(context, run, races):
        findings.append(
            replace(remark, caused_by="gpu-too-new") if remark.id == "slow-start" else remark
        )
    if busy:
        asked = run.of(Stage.FIRST_KERNEL) is None and not failures
        title = "No work was sent to the GPU, as a job is on it" if asked else None
        findings.append(context.finding("gpu-busy", title=title))
    report = replace(
        quick,
        gpu=GpuState.UNKNOWN
        if shared and _ran_short(findings)
        else _state(run, failures, findings),
        findings=root_cause_first(findings),
        stages=tuple(stages.as_check(result, run) for result in run.results),
        races=races,
        output=run.output,
    )
    return _worded(report, context)


def _unless_disproved(finding: Finding, run: LiveRun) -> Finding:
    proofs = {Stops.IMPORT: Stage.IMPORT, Stops.LISTING: Stage.DEVICES, Stops.KERNELS: Stage.LOAD}
    stage = proofs[finding.stops] if finding.blocks and finding.stops else None
    if stage is None or not stages.passed(run.of(stage)):
        return finding
    if stage is Stage.LOAD and stages.first_failure(run):
        return finding
    if finding.id == "clashing-packages" and stages.first_failure(run):
        return finding  # They may import, and still be why there is no GPU.
    evidence = (*finding.evidence, "The live test got past it all the same.")
    return replace(finding, severity=Severity.WARNING, evidence=evidence)


def _explained(
    context: CheckContext,
    failure: StageResult,
    findings: list[Finding],
    in_output: Sequence[Finding],
) -> list[Finding]:
    """Adds the failure, folded under its cause if there is a known one."""
    stops = stages.stops_at(failure.stage)
    symptom = replace(stages.failure_finding(context, failure), stops=stops)
    if failure.ending is Ending.TIMED_OUT or failure.ending is Ending.FLOODED:
        return [*findings, symptom]
    cause = next((f for f in findings if f.blocks and f.stops is stops and not f.is_symptom), None)
    said = [
        f for f in in_output if f.stops in (stops, None) and not f.is_symptom and not f.caused_by
    ]
    said = [f for f in said if f.id not in _NO_MORE_THAN_THE_STAGE_SAYS]
    if cause is None and "Illegal instruction" in failure.error:
        said = [context.finding("cpu-no-avx", f"Python died: {failure.error}.")]
    if cause is None and said:
        # A quick check's suspicion has the exact fix, and the output has the proof.
        suspicion = next((each for each in findings if each.id == said[0].id), said[0])
        evidence = tuple(dict.fromkeys((*suspicion.evidence, *said[0].evidence)))
        cause = replace(suspicion, severity=Severity.PROBLEM, stops=stops, evidence=evidence)
        findings = [*(each for each in findings if each is not suspicion), cause]
    if cause is None:
        return [*findings, symptom]
    severity = symptom.severity if failure.ending is Ending.CRASHED else Severity.INFO
    return [*findings, replace(symptom, caused_by=cause.id, severity=severity, fix=None)]


def _ran_short(findings: list[Finding]) -> bool:
    """A card that a job has filled may work very well."""
    causes = {each.caused_by for each in findings if each.is_symptom and each.caused_by}
    return bool(causes) and causes <= {"gpu-oom", "gpu-memory-held", "cudnn-init-no-memory"}


def _state(run: LiveRun, failures: list[StageResult], findings: list[Finding]) -> GpuState:
    if any(failure.ending not in (Ending.TIMED_OUT, Ending.FLOODED) for failure in failures):
        return GpuState.UNUSABLE
    if not failures and stages.passed(run.of(Stage.FIRST_KERNEL)):
        cancelled = run.results[-1].ending is Ending.CANCELLED
        return GpuState.UNKNOWN if cancelled else GpuState.USABLE
    blocked = any(each.blocks and not each.is_symptom for each in findings)
    return GpuState.UNUSABLE if blocked else GpuState.UNKNOWN


def with_trial(
    report: SelfTestReport, finding: Finding, stage: Stage, run: LiveRun
) -> SelfTestReport:
    """`run` had the finding's fix, and `stage` is the one that failed without it."""
    if finding.fix is None or any(result.ending is Ending.CANCELLED for result in run.results):
        return report
    verified = stages.passed(run.of(stage)) and stages.first_failure(run) is None
    fix = replace(finding.fix, verified=verified, tried_stage=stage.label)
    findings = tuple(
        replace(each, fix=fix) if each == finding else each for each in report.findings
    )
    return replace(report, findings=findings)


def worth_trying(report: SelfTestReport, failed: Stage) -> list[Finding]:
    """Those whose fix is a variable, and which could be why this stage failed."""
    return [
        finding
        for finding in report.findings
        if finding.fix and finding.fix.trial and finding.severity.is_fault
        if finding.stops is stages.stops_at(failed)
    ]


def _worded(report: SelfTestReport, context: CheckContext) -> SelfTestReport:
    place = f"“{environment_name(report.facts.interpreter.prefix)}”"
    subject = f"{context.label} in {place}" if context.framework else f"Python in {place}"
    problems = [each for each in report.findings if each.severity is Severity.PROBLEM]
    warnings = sum(
        each.severity is Severity.WARNING and not each.caused_by for each in report.findings
    )
    to_read = (
        f" There {'is 1 warning' if warnings == 1 else f'are {warnings} warnings'} below."
        * bool(warnings)
    )
    if report.gpu is GpuState.USABLE:
        card = f"the {context.card.name}" if context.card else "the GPU"
        best = max((race.speed_up or 0 for race in report.races if race.large), default=0)
        speed = f" On large work it is up to {best:.0f} times as fast as the CPU." * (best >= 1.5)
        headline, summary = (
            "The GPU works",
            f"{subject} ran on {card}, with the right results.{speed}{to_read}",
        )
    elif report.gpu is GpuState.UNUSABLE:
        headline, summary = "The GPU cannot be used yet", f"{subject} cannot use it."
        if not context.cards:
            headline, summary = "There is no GPU to use", f"{subject} cannot reach one."
    elif problems:
        headline, summary = "There is a problem", f"{subject} may not be able to use the GPU."
    else:
        headline = "No problem found so far"
        summary = (
            f"Only work on the card can show that {subject} can use it, and none has run.{to_read}"
        )
    if problems and report.gpu is not GpuState.USABLE:
        summary += f" {problems[0].title}."
    return replace(report, headline=headline, summary=summary)
