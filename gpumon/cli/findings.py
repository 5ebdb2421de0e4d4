"""Findings as JSON for scripts, and as text for people."""

import textwrap
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from typing import Any

from gpumon.model.readings.progress import RunProgress
from gpumon.model.results.findings import Finding, Fix, Severity
from gpumon.model.source_lines import Location
from gpumon.monitor.time_words import gain_in_words

_WIDTH = 100


def as_json(finding: Finding) -> dict[str, Any]:
    fix = finding.fix
    return {
        "id": finding.id,
        "severity": finding.severity,
        "title": finding.title,
        "explanation": finding.explanation,
        "evidence": finding.evidence,
        "fix": fix
        and {
            "text": " ".join(filter(None, (fix.text, fix.trial_result))),
            "command": fix.command,
            "verified": fix.verified,
            "stage": fix.tried_stage,
            "example": fix.example,
            "ways": [asdict(way) for way in fix.ways],
        },
        "location": finding.location and location_as_json(finding.location),
        "share": finding.share,
        "gain": finding.gain and asdict(finding.gain),
        "caused_by": finding.caused_by,
    }


def location_as_json(location: Location) -> dict[str, Any]:
    return {
        name: getattr(location, name) for name in ("file", "line", "function", "source", "cell")
    }


def as_text(findings: Iterable[Finding], progress: RunProgress | None = None) -> Iterator[str]:
    for finding in findings:
        if finding.caused_by:
            yield from wrapped(f"As a result: {finding.title}.", "  ")
        elif finding.severity is Severity.HARMLESS:
            yield from wrapped(f"harmless: {finding.title}. {finding.explanation}", "", "  ")
        else:
            yield from ("", f"{finding.severity.value.upper()}: {finding.title} [{finding.id}]")
            yield from wrapped(finding.explanation, "  ")
            if where := finding.location:
                yield from (f"  At {where.in_words}", *[f"    {where.source}"] * bool(where.source))
            yield from wrapped(gain_in_words(finding.gain, progress), "  ") if finding.gain else ()
            yield from (f"  - {line}" for line in finding.evidence)
            yield from _fix_as_text(finding.fix) if finding.fix else ()


def _fix_as_text(fix: Fix) -> Iterator[str]:
    yield from wrapped(f"Fix: {fix.text}", "  ")
    code = "" if fix.ways else fix.command or fix.example or ""
    yield from (f"    {line}" for line in code.splitlines())
    for way in fix.ways:
        yield f"  {way.title}"
        for number, step in enumerate(way.steps, 1):
            yield from wrapped(f"{number}. {step.text}", "    ", "       ")
            yield from [f"         {step.command}"] * bool(step.command)
    yield from wrapped(fix.trial_result or "", "  ")


def wrapped(text: str, indent: str = "", later: str | None = None) -> list[str]:
    return textwrap.wrap(
        text,
        _WIDTH,
        initial_indent=indent,
        subsequent_indent=indent if later is None else later,
        break_long_words=False,
        break_on_hyphens=False,
    )


def exit_code(findings: Sequence[Finding]) -> int:
    return int(any(finding.severity is Severity.PROBLEM for finding in findings))
