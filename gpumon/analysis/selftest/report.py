"""This module joins the quick checks and the live test, which prevails where they disagree."""

from collections.abc import Sequence
from dataclasses import replace

from gpumon.analysis.knowledge import Knowledge
from gpumon.analysis.load import GpuLoad
from gpumon.analysis.ordering import root_cause_first
from gpumon.analysis.selftest import stages
from gpumon.analysis.selftest.context import CheckContext
from gpumon.analysis.selftest.quick import run_checks, will_list_gpu
from gpumon.model.readings.gpus import Gpu
from gpumon.model.results.findings import Finding, GpuState, Severity, Stops
from gpumon.model.results.self_tests import ComparedRow, SelfTestReport
from gpumon.model.selftest.environments import environment_name
from gpumon.model.selftest.facts import Facts, Holder
from gpumon.model.selftest.live import Ending, LiveRun, Stage, StageResult

_GENERIC_FINDINGS = ("script-error", "native-crash", "killed")
"""These findings from the output say no more than the failed stage itself does."""
_NOTABLE_SPEED_UP = 1.5
"""A smaller factor would be rounded to "1 times as fast", so it is left out."""
_NONE = "none"


def quick_report(facts: Facts, knowledge: Knowledge) -> SelfTestReport:
    context = CheckContext(facts, knowledge)
    checks, findings = run_checks(context)
    lists_gpu = will_list_gpu(context, checks, findings)
    gpu = GpuState.UNUSABLE if any(each.blocks for each in findings) else GpuState.UNKNOWN
    report = SelfTestReport(
        gpu, "", "", root_cause_first(findings), tuple(checks), facts, lists_gpu
    )
    return _with_summary(report, context)


def card_under_test(facts: Facts, knowledge: Knowledge) -> tuple[Gpu | None, list[Holder]]:
    """Return the card that the framework will use, and the jobs that are on it."""
    card = CheckContext(facts, knowledge).card
    gpu = card.gpu if card else None
    return gpu, [h for h in facts.nvml.holders if gpu and h.gpu_uuid == gpu.uuid and h.computes]


def is_busy(load_percent: float | None) -> bool:
    return (load_percent or 0) >= GpuLoad.OTHERS_AT_WORK


def live_report(
    quick: SelfTestReport,
    run: LiveRun,
    in_output: Sequence[Finding],
    knowledge: Knowledge,
    shared: bool,
) -> SelfTestReport:
    """Return the quick report with the live test's results added.

    `in_output` holds the faults that the log reader found in the framework's output, and `shared`
    says whether the card was already in use.
    """
    context = CheckContext(quick.facts, knowledge)
    findings = [_unless_disproved(finding, run) for finding in quick.findings]
    failures = stages.failures(run)
    for failure in failures:
        findings = _explained(context, failure, findings, in_output)
    listed = stages.passed(run.of(Stage.DEVICES))
    busy = listed and (shared or is_busy(run.load_before))
    races = () if busy else stages.races_of(run)
    for remark in stages.remarks(context, run, races):
        is_slow_start = remark.id == "slow-start"
        findings.append(replace(remark, caused_by="gpu-too-new") if is_slow_start else remark)
    if busy:
        was_spared = run.of(Stage.FIRST_KERNEL) is None and not failures
        title = "No work was sent to the GPU, as a job is on it" if was_spared else None
        findings.append(context.finding("gpu-busy", title=title))
    # A card whose memory a job has filled may be in perfect order.
    is_inconclusive = shared and _ran_out_of_memory(findings)
    report = replace(
        quick,
        gpu=GpuState.UNKNOWN if is_inconclusive else _state(run, failures, findings),
        findings=root_cause_first(findings),
        stages=tuple(stages.as_check(result, run) for result in run.results),
        races=races,
        output=run.output,
    )
    return _with_summary(report, context)


def _unless_disproved(finding: Finding, run: LiveRun) -> Finding:
    """Return the finding, lowered to a warning if a stage that it should stop has passed."""
    proofs = {Stops.IMPORT: Stage.IMPORT, Stops.LISTING: Stage.DEVICES, Stops.KERNELS: Stage.LOAD}
    stage = proofs[finding.stops] if finding.blocks and finding.stops else None
    if stage is None or not stages.passed(run.of(stage)):
        return finding
    # Clashing packages may import and still be the reason for a failure.
    if (stage is Stage.LOAD or finding.id == "clashing-packages") and stages.failures(run):
        return finding
    evidence = (*finding.evidence, "This did not stop the live test.")
    return replace(finding, severity=Severity.WARNING, evidence=evidence)


def _explained(
    context: CheckContext,
    failure: StageResult,
    findings: list[Finding],
    in_output: Sequence[Finding],
) -> list[Finding]:
    """Return the findings with the failure added, under its cause if that is known."""
    stops = stages.stops_at(failure.stage)
    symptom = replace(stages.failure_finding(context, failure), stops=stops)
    if failure.ending in (Ending.TIMED_OUT, Ending.FLOODED):
        return [*findings, symptom]
    cause = next((f for f in findings if f.blocks and f.stops is stops and not f.is_symptom), None)
    logged = [f for f in in_output if f.stops in (stops, None) and f.id not in _GENERIC_FINDINGS]
    logged = [f for f in logged if not f.is_symptom and not f.caused_by]
    if cause is None and "Illegal instruction" in failure.error:
        logged = [context.finding("cpu-no-avx", f"Python died: {failure.error}.")]
    if cause is None and logged:
        # The quick check's finding has the exact fix, and the output has the proof.
        suspected = next((each for each in findings if each.id == logged[0].id), logged[0])
        evidence = tuple(dict.fromkeys((*suspected.evidence, *logged[0].evidence)))
        cause = replace(suspected, severity=Severity.PROBLEM, stops=stops, evidence=evidence)
        findings = [*(each for each in findings if each is not suspected), cause]
    if cause is None:
        return [*findings, symptom]
    severity = symptom.severity if failure.ending is Ending.CRASHED else Severity.INFO
    return [*findings, replace(symptom, caused_by=cause.id, severity=severity, fix=None)]


def _ran_out_of_memory(findings: list[Finding]) -> bool:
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
    """Record whether a finding's fix works. `run` had the fix, and `stage` failed without it."""
    if finding.fix is None or any(result.ending is Ending.CANCELLED for result in run.results):
        return report
    verified = stages.passed(run.of(stage)) and not stages.failures(run)
    fix = replace(finding.fix, verified=verified, tried_stage=stage.label)
    findings = tuple(
        replace(each, fix=fix) if each == finding else each for each in report.findings
    )
    return replace(report, findings=findings)


def worth_trying(report: SelfTestReport, failed: Stage) -> list[Finding]:
    """Return the findings that could explain the failed stage, and whose fix is a variable."""
    return [
        finding
        for finding in report.findings
        if finding.fix and finding.fix.trial and finding.severity.is_fault
        if finding.stops is stages.stops_at(failed)
    ]


def _with_summary(report: SelfTestReport, context: CheckContext) -> SelfTestReport:
    place = f"“{environment_name(report.facts.interpreter.prefix)}”"
    subject = f"{context.label} in {place}" if context.framework else f"Python in {place}"
    problems = [each for each in report.findings if each.severity is Severity.PROBLEM]
    warnings = sum(
        each.severity is Severity.WARNING and not each.caused_by for each in report.findings
    )
    counts = {0: "", 1: " There is 1 warning below."}
    to_read = counts.get(warnings, f" There are {warnings} warnings below.")
    if report.gpu is GpuState.USABLE:
        card = f"the {context.card.name}" if context.card else "the GPU"
        headline, summary = "The GPU works", f"{subject} ran on {card}, with the right results."
        best = max((race.speed_up or 0 for race in report.races if race.large), default=0)
        if best >= _NOTABLE_SPEED_UP:
            summary += f" On large work it is up to {best:.0f} times as fast as the CPU."
        summary += to_read
    elif report.gpu is GpuState.UNUSABLE:
        headline, summary = "The GPU cannot be used yet", f"{subject} cannot use it."
        if not context.cards:
            headline, summary = "There is no GPU to use", f"{subject} cannot reach one."
    elif problems:
        headline, summary = "There is a problem", f"{subject} may not be able to use the GPU."
    else:
        headline = "No problem found so far"
        summary = f"Only work on the card can show that {subject} can use it, and none has run."
        summary += to_read
    if problems and report.gpu is not GpuState.USABLE:
        summary += f" {problems[0].title}."
    return replace(report, headline=headline, summary=summary)


def compare(left: SelfTestReport, right: SelfTestReport) -> list[ComparedRow]:
    on_left, on_right = _describe(left), _describe(right)
    prefixes = left.facts.interpreter.prefix, right.facts.interpreter.prefix
    rows = []
    for section in on_left:
        for name in {**on_left[section], **on_right[section]}:
            one, other = on_left[section].get(name, _NONE), on_right[section].get(name, _NONE)
            # Each environment has a folder of its own, which is not worth pointing out.
            differs = one.replace(prefixes[0], "") != other.replace(prefixes[1], "")
            rows.append(ComparedRow(section, name, one, other, differs))
    return rows


def _describe(report: SelfTestReport) -> dict[str, dict[str, str]]:
    facts, build = report.facts, report.facts.build
    faults = [finding.title for finding in report.findings if finding.severity.is_fault]
    expected = {True: "yes", False: "no", None: "cannot tell"}[report.lists_gpu]
    cuda = build.cuda if build else None
    if build and build.framework.cuda_build is False:
        cuda = "CPU only"
    return {
        "Result": {"Will list the GPU": expected, "Main finding": faults[0] if faults else _NONE},
        "Build": {
            "Python": f"{facts.interpreter.version} ({facts.interpreter.kind.value})",
            "Framework": build.framework.label if build else _NONE,
            "Built for CUDA": cuda or _NONE,
        },
        "Libraries": {
            library.file: f"{library.path}: {library.fault}"
            if library.fault
            else library.path or "not found"
            for library in facts.libraries.wanted
        },
        "Packages": {package.name: package.version for package in reversed(facts.packages)},
        "Variables": {variable.name: variable.value or '""' for variable in facts.variables},
    }
