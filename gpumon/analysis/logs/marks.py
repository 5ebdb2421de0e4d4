"""The log as it is shown, with each message that means something marked."""

from collections.abc import Sequence

from gpumon.analysis.logs.scanner import Hit, Scan
from gpumon.model.results.findings import Finding, Severity
from gpumon.model.results.logs import Mark, Tone

_MOST_BEYOND_THE_HEAD = 500
_GAP = "\n\n[…]\n\n"
_GOOD = ("gpu-found", "adding-visible-gpu", "tf32-notice")


def mark_up(scan: Scan, meanings: Sequence[tuple[Hit, Finding]]) -> tuple[str, tuple[Mark, ...]]:
    """`meanings` come with the most telling first, and the first for a message is its mark."""
    first: dict[int, tuple[Hit, Finding]] = {}
    for hit, finding in meanings:
        first.setdefault(hit.start, (hit, finding))
    is_whole = len(scan.head) == scan.length
    text = scan.head if is_whole else scan.head[: scan.head.rfind("\n") + 1 or None]
    shown = len(text)
    beyond = [start for start in first if start >= shown][:_MOST_BEYOND_THE_HEAD]
    marks: list[Mark] = []
    for start in sorted([*(start for start in first if start < shown), *beyond]):
        hit, finding = first[start]
        if start >= shown:
            start = len(text) + len(_GAP)
            text += _GAP + hit.message
        end = min(start + len(hit.message.rstrip()), len(text))
        start = max(start, marks[-1].end if marks else 0)
        if start < end:
            marks.append(Mark(start, end, _tone(finding), finding.title, finding.explanation))
    return text if is_whole else text + _GAP.rstrip(), tuple(marks)


def _tone(finding: Finding) -> Tone:
    if finding.id in _GOOD:
        return Tone.GOOD
    if finding.severity is Severity.PROBLEM or finding.caused_by:
        return Tone.FATAL
    return Tone.WARNING if finding.severity is Severity.WARNING else Tone.HARMLESS
