"""This module runs the quick checks. A check that raises is reported, and the rest still run."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from gpumon.analysis.selftest.checks import (
    build,
    cards,
    driver,
    libraries,
    memory,
    packages,
    toolchain,
)
from gpumon.analysis.selftest.context import CheckContext, Result
from gpumon.model.results.findings import Finding, Severity, Stops
from gpumon.model.results.self_tests import Check, Outcome

# If two findings stop a framework at the same point, the earlier check's is the root cause.
_CHECKS: tuple[tuple[str, str, Callable[[CheckContext], Result | None]], ...] = (
    ("card", "Card and driver", driver.card_and_driver),
    ("packages", "Packages", packages.packages),
    ("build", "Build", build.build),
    ("visibility", "Visible cards", cards.visibility),
    ("libraries", "CUDA libraries", libraries.libraries),
    ("driver-libraries", "Driver's libraries", driver.driver_libraries),
    ("driver-version", "Driver version", driver.driver_version),
    ("card-code", "Code for the card", cards.card_code),
    ("cudnn", "cuDNN", toolchain.cudnn),
    ("compilers", "XLA's compilers", toolchain.compilers),
    ("processor", "Processor and runtime", build.processor_and_runtime),
    ("memory", "GPU memory", memory.memory),
    ("resets", "GPU resets", memory.resets),
)
_CAUSE_OF = {
    "cpu-only-build": "clashing-packages",
    "framework-missing": "tensorflow-gpu-package",
    "cuda-libs-shadowed": "cudnn-version-mismatch",
}


def run_checks(context: CheckContext) -> tuple[list[Check], list[Finding]]:
    checks, findings = [], [context.finding("check-failed", gap) for gap in context.facts.gaps]
    for name, title, check in _CHECKS:
        try:
            result = check(context)
        except Exception as error:
            failure = context.finding("check-failed", f"{title}: {type(error).__name__}: {error}")
            result = Result(failure.title, [failure], outcome=Outcome.UNKNOWN)
        if result is not None:
            outcome = result.outcome or _outcome_of(result.findings)
            checks.append(Check(name, title, outcome, result.summary, tuple(result.details)))
            findings += result.findings
    return checks, _linked(findings)


def _outcome_of(findings: Sequence[Finding]) -> Outcome:
    severities = {finding.severity for finding in findings}
    if Severity.PROBLEM in severities:
        return Outcome.FAILED
    return Outcome.WARNING if Severity.WARNING in severities else Outcome.PASSED


def will_list_gpu(
    context: CheckContext, checks: Sequence[Check], findings: Sequence[Finding]
) -> bool | None:
    """Predict whether the framework will list a GPU, or return None if that cannot be told."""
    if any(each.blocks and each.stops in (Stops.IMPORT, Stops.LISTING) for each in findings):
        return False
    unsure = any(c.outcome is Outcome.UNKNOWN and c.id in ("build", "libraries") for c in checks)
    return True if context.has_cuda_build and not unsure and not context.facts.gaps else None


def _linked(findings: list[Finding]) -> list[Finding]:
    """Mark each finding that is a consequence of another problem in the list."""
    problems = {finding.id for finding in findings if finding.severity is Severity.PROBLEM}
    causes = {effect: cause for effect, cause in _CAUSE_OF.items() if cause in problems}
    return [replace(f, caused_by=causes[f.id]) if f.id in causes else f for f in findings]
