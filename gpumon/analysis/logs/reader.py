"""From a log's text to one answer."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from gpumon.analysis.knowledge import Knowledge
from gpumon.analysis.logs.clues import Claim, Clues
from gpumon.analysis.logs.failure import Failure, read_end
from gpumon.analysis.logs.marks import mark_up
from gpumon.analysis.logs.rules import ENDINGS, FOLLOWS_FROM, MISTAKEN_FOR, ROOT_CAUSES_FIRST, RULES
from gpumon.analysis.logs.rules.failure import claim_failure, explaining, without_outlived
from gpumon.analysis.logs.scanner import Hit, scan
from gpumon.analysis.logs.setup import describe_setup, trains_with
from gpumon.analysis.ordering import root_cause_first
from gpumon.model.readings.jobs import FrameworkName
from gpumon.model.results.findings import Catalogue, Finding, Fix, GpuState, Severity, Stops
from gpumon.model.results.logs import FatalError, LogReport

_MOST_QUOTES = 4
# A framework gets as far as these only on a GPU that it has found.
_AFTER_FINDING_IT = ("cudnn-version-mismatch", "cudnn-init-no-memory", "libdevice-missing")
_OF_A_WORKER = ("no-gpu-attached", "cuda-visible-devices", "gpu-not-listed")


def read_log(pieces: Iterable[str], knowledge: Knowledge) -> LogReport:
    catalogue, scanned = knowledge.catalogue, scan(pieces, knowledge.signs)
    everything = Clues(scanned.hits)
    framework = trains_with(everything)
    telling = [hit for hit in scanned.hits if not _is_bystander(hit, framework)]
    clues = Clues(telling, scanned.tail, knowledge.cuda_releases)
    proofs = _proofs(clues)
    claims = _claims(clues, catalogue)
    claims = [_unless_overtaken(claim, proofs, clues, catalogue) for claim in claims]
    end = read_end(scanned)
    claims = _with_mistakes_merged(without_outlived(claims, end))
    fatal = explaining(claims, end.failure, catalogue) if end.failure else []
    if end.failure and not fatal:
        fatal = [claim_failure(end.failure, knowledge)]
        claims += fatal
    claims += _bystanders(everything, framework, catalogue)
    if proofs:
        claims.append(Claim("gpu-found", proofs))
    by_id = {name: [c for c in claims if c.id == name] for name in (c.id for c in claims)}
    findings = _folded([_finding(same, catalogue) for same in by_id.values()])
    fatal_error = _fatal_error(end.failure, fatal, findings) if end.failure else None
    if fatal_error:
        findings = tuple(
            fatal_error.finding if f.id == fatal_error.finding.id else f for f in findings
        )
    meanings = [(h, f) for f in _most_telling(findings) for c in by_id[f.id] for h in c.hits]
    text, marks = mark_up(scanned, meanings)
    root = findings[0] if findings and findings[0].severity.is_fault else None
    found = _was_found(findings, proofs, clues)
    is_guess = root is not None and (root.is_symptom or all(c.is_guess for c in by_id[root.id]))
    gpu = GpuState.USABLE if found else GpuState.UNKNOWN
    return LogReport(
        GpuState.UNUSABLE if any(finding.blocks for finding in findings) else gpu,
        found,
        *_in_words(found, root, is_guess, findings, end.was_interrupted),
        findings,
        describe_setup(everything, framework),
        text,
        marks,
        undecided=(is_guess and not _is_an_ending(root)) or (found is None and root is None),
        fatal_error=fatal_error,
        was_interrupted=end.was_interrupted,
    )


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


def _is_an_ending(finding: Finding | None) -> bool:
    """One that the self-test has nothing to say about."""
    return finding is not None and finding.id in ENDINGS


def _is_bystander(hit: Hit, framework: FrameworkName | None) -> bool:
    speakers = hit.sign.frameworks
    return bool(speakers) and framework is not None and framework not in speakers


def _proofs(clues: Clues) -> list[Hit]:
    proofs = [hit for hit in clues.hits if hit.sign.is_proof]
    # A plug-in's device is listed as a GPU too.
    return [] if clues.of("other-gpu-route") and not clues.of("capability") else proofs


def _claims(clues: Clues, catalogue: Catalogue) -> list[Claim]:
    direct = [
        Claim(hit.sign.name, [hit], is_guess=hit.sign.name == "no-gpu-attached")
        for hit in clues.hits
        if hit.sign.name in catalogue.entries and hit.sign.name != "gpu-found"
    ]
    return [*direct, *(claim for rule in RULES for claim in rule(clues))]


def _unless_overtaken(claim: Claim, proofs: list[Hit], clues: Clues, catalogue: Catalogue) -> Claim:
    if catalogue.entries[claim.id].stops is not Stops.LISTING:
        return claim
    if any(hit.sign.name in ("cudnn-part-failed", "library-needed") for hit in claim.hits):
        return claim  # These are opened only once work begins.
    successes = [*proofs, *clues.of(*_AFTER_FINDING_IT)]
    last = max(hit.position for hit in claim.hits)
    if any(hit.position > last or claim.id in _OF_A_WORKER for hit in successes):
        return Claim("overtaken", claim.hits)
    return claim


def _with_mistakes_merged(claims: list[Claim]) -> list[Claim]:
    ids = {claim.id for claim in claims}
    kept, merged = [], []
    for claim in claims:
        if real := next((name for name in MISTAKEN_FOR.get(claim.id, ()) if name in ids), None):
            merged.append(Claim(real, claim.hits, is_guess=True))
        else:
            kept.append(claim)
    return kept + merged


def _bystanders(
    everything: Clues, framework: FrameworkName | None, catalogue: Catalogue
) -> list[Claim]:
    """Another framework's faults are beside the point, and its harmless lines stay harmless."""
    aside = Clues([hit for hit in everything.hits if _is_bystander(hit, framework)])
    return [
        claim
        if catalogue.entries[claim.id].severity is Severity.HARMLESS
        else Claim("other-framework", claim.hits, f"The program trains with {framework.value}.")
        for claim in _claims(aside, catalogue)
        if framework
    ]


def _finding(claims: Sequence[Claim], catalogue: Catalogue) -> Finding:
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


def _folded(findings: list[Finding]) -> tuple[Finding, ...]:
    def rank(finding: Finding) -> tuple[bool, int]:
        known = finding.id in ROOT_CAUSES_FIRST
        return finding.is_symptom, ROOT_CAUSES_FIRST.index(finding.id) if known else 99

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


def _most_telling(findings: Sequence[Finding]) -> list[Finding]:
    """For a line that is two things at once, such as proof of a GPU that is too small."""
    return sorted(findings, key=lambda each: (not each.severity.is_fault, each.id == "gpu-found"))


def _was_found(findings: Sequence[Finding], proofs: list[Hit], clues: Clues) -> bool | None:
    if any(finding.blocks and finding.stops is Stops.LISTING for finding in findings):
        return bool(proofs) and bool(clues.of("cudnn-part-failed", "library-needed"))
    if proofs or clues.of(*_AFTER_FINDING_IT):
        return True
    # Folded under a cause that usually strikes later, the symptom still answers this.
    return False if any(finding.id == "gpu-not-listed" for finding in findings) else None


def _in_words(
    found: bool | None,
    root: Finding | None,
    is_guess: bool,
    findings: Sequence[Finding],
    was_interrupted: bool,
) -> tuple[str, str]:
    headline = {
        True: "The GPU was found" + (", but there is a problem" if root else ""),
        False: "The GPU was not found",
        None: "This log does not say whether the GPU was found",
    }[found]
    if root and _is_an_ending(root):
        where = f" It was at {root.location.in_words}." if root.location else ""
        cause = f"{'The likeliest cause' if is_guess else 'The cause'}: {root.title}.{where}"
        return "The run failed" if found is None else headline, cause
    if root and root.is_symptom:
        return headline, f"{root.title}, and the log does not say why. The self-test can find out."
    if root:
        check = " The log alone cannot prove it, and the self-test can." * is_guess
        return (
            headline,
            f"{'The likeliest cause' if is_guess else 'The cause'}: {root.title}.{check}",
        )
    count = sum(finding.severity is Severity.HARMLESS for finding in findings)
    harmless = f" {count} kind{'s' * (count > 1)} of message in it can be ignored."
    if was_interrupted:
        return headline, "The run was stopped with Ctrl+C, which is no fault." + harmless * bool(
            count
        )
    if found is None and any(finding.id == "smi-table" for finding in findings):
        return (
            "The driver sees the card",
            "That does not show that your framework can use it. The self-test can.",
        )
    if found:
        return headline, "Nothing in this log is a fault." + harmless * bool(count)
    return headline, (
        f"It shows no fault, which does not mean that the GPU works.{harmless * bool(count)} "
        "The self-test can tell."
    )
