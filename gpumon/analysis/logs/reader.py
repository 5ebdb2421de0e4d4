"""This module turns a log's text into one report.

The scanner finds hits, the rules make claims from them, and the claims become findings, with the
root cause first.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from gpumon.analysis.knowledge import Knowledge
from gpumon.analysis.logs.clues import Claim, Clues, describe_setup, trains_with
from gpumon.analysis.logs.failure import Failure, read_end
from gpumon.analysis.logs.rules import ENDINGS, FOLLOWS_FROM, MISTAKEN_FOR, ROOT_CAUSES_FIRST, RULES
from gpumon.analysis.logs.rules.failure import claim_failure, excuse_survived, explaining
from gpumon.analysis.logs.scanner import Hit, Scan, scan
from gpumon.analysis.ordering import root_cause_first
from gpumon.model.readings.jobs import FrameworkName
from gpumon.model.results.findings import Catalogue, Finding, Fix, GpuState, Severity, Stops
from gpumon.model.results.logs import FatalError, LogReport, Mark, Tone

_MOST_QUOTES = 4
"""A finding quotes at most this many lines of the log, so that it stays short."""
_AFTER_FINDING_THE_GPU = ("cudnn-version-mismatch", "cudnn-init-no-memory", "libdevice-missing")
"""A framework gets as far as these faults only on a GPU that it has found."""
_LOADED_AT_FIRST_USE = ("cudnn-part-failed", "library-needed")
"""These signs are about libraries that are opened only once work begins."""
_PRINTED_BY_WORKERS = ("no-gpu-attached", "cuda-visible-devices", "gpu-not-listed")
"""A worker that needs no GPU can print these after its job has found one."""
_MOST_MARKS_BEYOND_THE_HEAD = 500
"""This only bounds the length of the text that the window has to show."""
_GAP = "\n\n[…]\n\n"
_GOOD_NEWS = ("gpu-found", "adding-visible-gpu", "tf32-notice")


def read_log(pieces: Iterable[str], knowledge: Knowledge) -> LogReport:
    catalogue, scanned = knowledge.catalogue, scan(pieces, knowledge.signs)
    everything, end = Clues(scanned.hits), read_end(scanned)
    framework = trains_with(everything)
    relevant = [hit for hit in scanned.hits if not _is_from_another(hit, framework)]
    clues = Clues(relevant, scanned.tail, knowledge.cuda_releases)
    # A plug-in's device is listed as a GPU too, but has no compute capability.
    proofs = [] if clues.of("other-gpu-route") and not clues.of("capability") else clues.proofs

    claims = [_unless_overtaken(c, proofs, clues, catalogue) for c in _claims(clues, catalogue)]
    claims = _with_mistakes_merged(excuse_survived(claims, end))
    fatal = explaining(claims, end.failure, catalogue) if end.failure else []
    if end.failure and not fatal:
        fatal = [claim_failure(end.failure, knowledge)]
        claims += fatal
    if framework:
        claims += _claims_of_other_frameworks(scanned.hits, framework, catalogue)
    if proofs:
        claims.append(Claim("gpu-found", proofs))

    by_id: dict[str, list[Claim]] = {}
    for claim in claims:
        by_id.setdefault(claim.id, []).append(claim)
    findings = _under_their_causes([_finding(same, catalogue) for same in by_id.values()])
    fatal_error = _fatal_error(end.failure, fatal, findings) if end.failure else None
    if fatal_error:
        located = fatal_error.finding
        findings = tuple(located if each.id == located.id else each for each in findings)

    gpu_found = _was_gpu_found(findings, proofs, clues)
    if findings and findings[0].severity.is_fault:
        root = findings[0]
        is_guess = root.is_symptom or all(claim.is_guess for claim in by_id[root.id])
        headline, summary = fault_in_words(gpu_found, root, is_guess)
        undecided = is_guess and root.id not in ENDINGS
    else:
        headline, summary = no_fault_in_words(gpu_found, findings, end.was_interrupted)
        undecided = gpu_found is None
    meanings = [(hit, f) for f in findings for claim in by_id[f.id] for hit in claim.hits]
    text, marks = mark_up(scanned, meanings)
    gpu = GpuState.USABLE if gpu_found else GpuState.UNKNOWN
    return LogReport(
        GpuState.UNUSABLE if any(finding.blocks for finding in findings) else gpu,
        gpu_found,
        headline,
        summary,
        findings,
        describe_setup(everything, framework),
        text,
        marks,
        undecided,
        fatal_error,
        end.was_interrupted,
    )


def _is_from_another(hit: Hit, framework: FrameworkName | None) -> bool:
    """Return whether a message comes from a framework other than the one that trains."""
    printed_by = hit.sign.frameworks
    return bool(printed_by) and framework is not None and framework not in printed_by


def _claims(clues: Clues, catalogue: Catalogue) -> list[Claim]:
    """Return the claims of the signs that are named after a finding, and those of the rules."""
    direct = [
        Claim(hit.sign.name, [hit], is_guess=hit.sign.name == "no-gpu-attached")
        for hit in clues.hits
        if hit.sign.name in catalogue.entries and hit.sign.name != "gpu-found"
    ]
    return [*direct, *(claim for rule in RULES for claim in rule(clues) if claim.hits)]


def _unless_overtaken(claim: Claim, proofs: list[Hit], clues: Clues, catalogue: Catalogue) -> Claim:
    """Make a failure to find the GPU harmless, if the log shows that it was found after all."""
    if catalogue.entries[claim.id].stops is not Stops.LISTING:
        return claim
    if any(hit.sign.name in _LOADED_AT_FIRST_USE for hit in claim.hits):
        return claim
    successes = [*proofs, *clues.of(*_AFTER_FINDING_THE_GPU)]
    last = max(hit.position for hit in claim.hits)
    if any(hit.position > last or claim.id in _PRINTED_BY_WORKERS for hit in successes):
        return Claim("overtaken", claim.hits)
    return claim


def _with_mistakes_merged(claims: list[Claim]) -> list[Claim]:
    """Give a claim's hits to another finding in the log that also prints those messages."""
    ids = {claim.id for claim in claims}
    kept, merged = [], []
    for claim in claims:
        real = next((name for name in MISTAKEN_FOR.get(claim.id, ()) if name in ids), None)
        if real:
            merged.append(Claim(real, claim.hits, is_guess=True))
        else:
            kept.append(claim)
    return kept + merged


def _claims_of_other_frameworks(
    hits: Sequence[Hit], framework: FrameworkName, catalogue: Catalogue
) -> list[Claim]:
    """Make another framework's faults harmless, and keep its harmless lines as they are."""
    others = Clues([hit for hit in hits if _is_from_another(hit, framework)])
    return [
        claim
        if catalogue.entries[claim.id].severity is Severity.HARMLESS
        else Claim("other-framework", claim.hits, f"The program trains with {framework.value}.")
        for claim in _claims(others, catalogue)
    ]


def _finding(claims: Sequence[Claim], catalogue: Catalogue) -> Finding:
    """Make one finding of all the claims that have the same id."""
    usual = catalogue.entries[claims[0].id].severity
    quotes: dict[tuple[object, ...], str] = {}
    for hit in (hit for claim in claims for hit in claim.hits):
        quotes.setdefault((hit.sign, hit.values.get("library")), hit.quote)
    fix = next((Fix(claim.fix) for claim in claims if claim.fix), None)
    return catalogue.finding(
        claims[0].id,
        next((claim.reasoning for claim in claims if claim.reasoning), None),
        *list(dict.fromkeys(quotes.values()))[:_MOST_QUOTES],
        title=next((claim.title for claim in claims if claim.title), None),
        severity=min((claim.severity or usual for claim in claims), key=lambda each: each.rank),
        fix=fix,
    )


def _under_their_causes(findings: list[Finding]) -> tuple[Finding, ...]:
    """Put the root cause first, and each symptom or consequence under its likeliest cause."""

    def rank(finding: Finding) -> tuple[bool, int]:
        return finding.is_symptom, [*ROOT_CAUSES_FIRST, finding.id].index(finding.id)

    ranked = sorted(findings, key=rank)
    causes = [each for each in ranked if each.severity.is_fault and not each.is_symptom]

    def linked(finding: Finding) -> Finding:
        if not finding.is_symptom:
            return replace(finding, caused_by=FOLLOWS_FROM.get(finding.id))
        problems = [each for each in causes if each.severity is Severity.PROBLEM]
        likeliest = [each for each in causes if each.stops is finding.stops] or problems
        if not likeliest:
            return finding
        return replace(finding, caused_by=likeliest[0].id, severity=Severity.INFO, fix=None)

    return root_cause_first(map(linked, ranked), by_stage=False)


def _fatal_error(failure: Failure, claims: list[Claim], findings: Sequence[Finding]) -> FatalError:
    ids = {claim.id for claim in claims}
    named = next(finding for finding in findings if finding.id in ids)
    root = next((finding for finding in findings if finding.id == named.caused_by), named)
    return FatalError(
        replace(root, location=failure.location),
        " ".join(failure.error.split()),
        failure.location,
        all(claim.is_guess for claim in claims),
    )


def _was_gpu_found(findings: Sequence[Finding], proofs: list[Hit], clues: Clues) -> bool | None:
    """Return whether the framework found a GPU, or None if the log does not say."""
    if any(finding.blocks and finding.stops is Stops.LISTING for finding in findings):
        return bool(proofs) and bool(clues.of(*_LOADED_AT_FIRST_USE))
    if proofs or clues.of(*_AFTER_FINDING_THE_GPU):
        return True
    # This symptom still answers the question when it is filed under a cause that strikes later.
    return False if any(finding.id == "gpu-not-listed" for finding in findings) else None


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
