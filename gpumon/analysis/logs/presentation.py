"""The user sees a log's answer as a headline, a summary, and the log with its messages marked."""

from collections.abc import Sequence

from gpumon.analysis.logs.rules import ENDINGS
from gpumon.analysis.logs.scanner import Hit, Scan
from gpumon.model.results.findings import Finding, Severity
from gpumon.model.results.logs import Mark, Tone

_MOST_MARKS_BEYOND_THE_HEAD = 500
"""This only bounds the length of the text that the window has to show."""
_GAP = "\n\n[…]\n\n"
_GOOD_NEWS = ("gpu-found", "adding-visible-gpu", "tf32-notice")


def fault_in_words(gpu_found: bool | None, root: Finding, is_guess: bool) -> tuple[str, str]:
    """Return the headline and the summary of a log whose root cause is `root`."""
    headline = "The GPU was found, but there is a problem" if gpu_found else _headline(gpu_found)
    summary = f"{'The likeliest cause' if is_guess else 'The cause'}: {root.title}."
    if root.id in ENDINGS:
        if gpu_found is None:
            headline = "The run failed"
        if root.location:
            summary += f" It was at {root.location.in_words}."
    elif root.is_symptom:
        summary = f"{root.title}, and the log does not say why. The self-test can find out."
    elif is_guess:
        summary += " The log alone cannot prove it, and the self-test can."
    return headline, summary


def no_fault_in_words(
    gpu_found: bool | None, findings: Sequence[Finding], was_interrupted: bool
) -> tuple[str, str]:
    """Return the headline and the summary of a log that shows no fault."""
    headline = _headline(gpu_found)
    count = sum(finding.severity is Severity.HARMLESS for finding in findings)
    kinds = "kinds" if count > 1 else "kind"
    harmless = f" {count} {kinds} of message in it can be ignored." if count else ""
    if was_interrupted:
        return headline, f"The run was stopped with Ctrl+C, which is no fault.{harmless}"
    if gpu_found is None and any(finding.id == "smi-table" for finding in findings):
        return (
            "The driver sees the card",
            "That does not show that your framework can use it. The self-test can.",
        )
    if gpu_found:
        return headline, f"Nothing in this log is a fault.{harmless}"
    return headline, (
        f"It shows no fault, which does not mean that the GPU works.{harmless} "
        "The self-test can tell."
    )


def _headline(gpu_found: bool | None) -> str:
    if gpu_found is None:
        return "This log does not say whether the GPU was found"
    return "The GPU was found" if gpu_found else "The GPU was not found"


def mark_up(scan: Scan, meanings: Sequence[tuple[Hit, Finding]]) -> tuple[str, tuple[Mark, ...]]:
    """Return the text to show, and its marks. A long log is cut to its start and its messages."""
    by_start: dict[int, tuple[Hit, Finding]] = {}
    for hit, finding in sorted(meanings, key=lambda meaning: _precedence(meaning[1])):
        by_start.setdefault(hit.start, (hit, finding))
    is_whole = len(scan.head) == scan.length
    text = scan.head if is_whole else scan.head[: scan.head.rfind("\n") + 1 or None]
    shown = len(text)
    beyond = [start for start in by_start if start >= shown][:_MOST_MARKS_BEYOND_THE_HEAD]
    marks: list[Mark] = []
    for start in sorted([*(start for start in by_start if start < shown), *beyond]):
        hit, finding = by_start[start]
        if start >= shown:
            start = len(text) + len(_GAP)
            text += _GAP + hit.message
        end = min(start + len(hit.message.rstrip()), len(text))
        start = max(start, marks[-1].end if marks else 0)
        if start < end:
            marks.append(Mark(start, end, _tone(finding), finding.title, finding.explanation))
    return text if is_whole else text + _GAP.rstrip(), tuple(marks)


def _precedence(finding: Finding) -> tuple[bool, bool]:
    """Put faults first, since one line can both prove a GPU and show that it has no room."""
    return not finding.severity.is_fault, finding.id == "gpu-found"


def _tone(finding: Finding) -> Tone:
    if finding.id in _GOOD_NEWS:
        return Tone.GOOD
    if finding.severity is Severity.PROBLEM or finding.caused_by:
        return Tone.FATAL
    return Tone.WARNING if finding.severity is Severity.WARNING else Tone.HARMLESS
