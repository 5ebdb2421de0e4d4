"""This module formats findings as JSON for scripts, and as text for people."""

import textwrap
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from typing import Any

from gpumon.model.results.findings import Finding, Fix, Severity
from gpumon.model.results.logs import LogReport
from gpumon.model.results.progress import RunProgress
from gpumon.model.results.self_tests import SelfTestReport
from gpumon.model.results.why import WhyReport
from gpumon.model.source_lines import Location
from gpumon.monitor.time_words import gain_in_words

_WIDTH_CHARS = 100


def report_as_json(report: SelfTestReport | LogReport | WhyReport) -> dict[str, Any]:
    findings = [as_json(finding) for finding in report.findings]
    return {"headline": report.headline, "summary": report.summary, "findings": findings}


def as_json(finding: Finding) -> dict[str, Any]:
    return {
        **attributes(finding, "id", "severity", "title", "explanation", "evidence"),
        "fix": _fix_as_json(finding.fix) if finding.fix else None,
        "location": location_as_json(finding.location) if finding.location else None,
        "share": finding.share,
        "gain": asdict(finding.gain) if finding.gain else None,
        "rank": finding.rank,
        "caused_by": finding.caused_by,
    }


def _fix_as_json(fix: Fix) -> dict[str, Any]:
    return {
        "text": " ".join(filter(None, (fix.text, fix.trial_result))),
        "command": fix.command,
        "verified": fix.verified,
        "stage": fix.tried_stage,
        "example": fix.example,
        "ways": [asdict(way) for way in fix.ways],
    }


def location_as_json(location: Location) -> dict[str, Any]:
    return attributes(location, "file", "line", "function", "source", "cell", "execution_count")


def attributes(record: object, *names: str) -> dict[str, Any]:
    return {name: getattr(record, name) for name in names}


def as_text(findings: Iterable[Finding], progress: RunProgress | None = None) -> Iterator[str]:
    for finding in findings:
        if finding.caused_by:
            yield from wrapped(f"As a result: {finding.title}.", "  ")
        elif finding.severity is Severity.HARMLESS:
            yield from wrapped(f"harmless: {finding.title}. {finding.explanation}", "", "  ")
        else:
            yield from ("", f"{finding.severity.value.upper()}: {finding.title} [{finding.id}]")
            yield from wrapped(finding.explanation, "  ")
            if finding.location:
                yield f"  At {finding.location.in_words}"
                if finding.location.source:
                    yield f"    {finding.location.source}"
            if finding.gain:
                yield from wrapped(gain_in_words(finding.gain, progress), "  ")
            yield from (f"  - {line}" for line in finding.evidence)
            if finding.fix:
                yield from _fix_as_text(finding.fix)


def _fix_as_text(fix: Fix) -> Iterator[str]:
    yield from wrapped(f"Fix: {fix.text}", "  ")
    code = "" if fix.ways else fix.command or fix.example or ""
    yield from (f"    {line}" for line in code.splitlines())
    for way in fix.ways:
        yield f"  {way.title}"
        for number, step in enumerate(way.steps, 1):
            yield from wrapped(f"{number}. {step.text}", "    ", "       ")
            if step.command:
                yield f"         {step.command}"
    yield from wrapped(fix.trial_result or "", "  ")


def wrapped(text: str, indent: str = "", later_indent: str | None = None) -> list[str]:
    return textwrap.wrap(
        text,
        _WIDTH_CHARS,
        initial_indent=indent,
        subsequent_indent=indent if later_indent is None else later_indent,
        break_long_words=False,
        break_on_hyphens=False,
    )


def exit_code(findings: Sequence[Finding]) -> int:
    return int(any(finding.severity is Severity.PROBLEM for finding in findings))
