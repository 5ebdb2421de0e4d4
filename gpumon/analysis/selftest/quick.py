"""Runs the quick checks. One that fails is one result, and the rest go on."""

from collections.abc import Sequence
from dataclasses import replace

from gpumon.analysis.selftest.checks import CHECKS
from gpumon.analysis.selftest.context import CheckContext, Result
from gpumon.model.results.findings import Finding, Severity, Stops
from gpumon.model.results.self_tests import Check, Outcome


def run_checks(context: CheckContext) -> tuple[list[Check], list[Finding]]:
    checks, findings = [], [context.finding("check-failed", gap) for gap in context.facts.gaps]
    for name, title, check in CHECKS:
        try:
            result = check(context)
        except Exception as error:
            failure = context.finding("check-failed", f"{title}: {type(error).__name__}: {error}")
            result = Result(failure.title, [failure], outcome=Outcome.UNKNOWN)
        if result is not None:
            outcome = result.outcome or outcome_of(result.findings)
            checks.append(Check(name, title, outcome, result.summary, tuple(result.details)))
            findings += result.findings
    return checks, _linked(findings)


def outcome_of(findings: Sequence[Finding]) -> Outcome:
    severities = {finding.severity for finding in findings}
    if Severity.PROBLEM in severities:
        return Outcome.FAILED
    return Outcome.WARNING if Severity.WARNING in severities else Outcome.PASSED


def will_list_gpu(
    context: CheckContext, checks: Sequence[Check], findings: Sequence[Finding]
) -> bool | None:
    if any(each.blocks and each.stops in (Stops.IMPORT, Stops.LISTING) for each in findings):
        return False
    unsure = any(c.outcome is Outcome.UNKNOWN and c.id in ("build", "libraries") for c in checks)
    return True if context.has_cuda_build and not unsure and not context.facts.gaps else None


_FOLLOWS_FROM = {
    "cpu-only-build": "clashing-packages",
    "framework-missing": "tensorflow-gpu-package",
    "cuda-libs-shadowed": "cudnn-version-mismatch",
}


def _linked(findings: list[Finding]) -> list[Finding]:
    problems = {finding.id for finding in findings if finding.severity is Severity.PROBLEM}
    return [
        replace(each, caused_by=cause)
        if (cause := _FOLLOWS_FROM.get(each.id)) in problems
        else each
        for each in findings
    ]
