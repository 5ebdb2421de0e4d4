"""These functions tie the error that ended a run to a known cause, or report it as it stands."""

import re
from collections.abc import Sequence
from dataclasses import replace

from gpumon.analysis.knowledge import Knowledge, Sign
from gpumon.analysis.logs.clues import Claim
from gpumon.analysis.logs.failure import Failure, LogEnd
from gpumon.analysis.logs.scanner import Hit
from gpumon.model.results.findings import Catalogue, Severity

_SIGN = Sign("failure", b"", re.compile(b""), frozenset(), False)
_ABOUT_THE_GPU = re.compile(r"(?i)cuda|cudnn|cublas|nccl|gpu|nvidia")
_JUST_BEFORE_CHARS = 1500
"""Native code prints its reason shortly before Python raises or aborts (heuristic)."""
_ONLY_IF_FATAL = (
    "gpu-oom",
    "out-of-ram",
    "device-mismatch",
    "disk-full",
    "extension-build-mismatch",
    "shared-memory-full",
)


def excuse_survived(claims: Sequence[Claim], end: LogEnd) -> list[Claim]:
    """Make harmless the errors that the run survived, as in a search for the batch size."""

    def was_survived(claim: Claim) -> bool:
        within = (any(hit.start in span for span in end.survived) for hit in claim.hits)
        return claim.id in _ONLY_IF_FATAL and all(within)

    return [Claim("error-outlived", c.hits) if was_survived(c) else c for c in claims]


def explaining(claims: Sequence[Claim], failure: Failure, catalogue: Catalogue) -> list[Claim]:
    """Return the claims that explain the failure, and not those about earlier lines."""
    is_a_python_error = failure.cause == "script-error" and failure.last_error
    since = failure.start
    if not is_a_python_error or _ABOUT_THE_GPU.search(failure.error):
        since -= _JUST_BEFORE_CHARS
    return [
        claim
        for claim in claims
        if (claim.severity or catalogue.entries[claim.id].severity) is Severity.PROBLEM
        and any(hit.start + len(hit.message) > since for hit in claim.hits)
        and (failure.cause != "out-of-ram" or claim.id in ("out-of-ram", "shared-memory-full"))
    ]


def claim_failure(failure: Failure, knowledge: Knowledge) -> Claim:
    """Return a claim for a failure that no rule explains."""
    hit = Hit(_SIGN, failure.error_start, failure.error_start, failure.error, {}, {}, None, None)
    claim = Claim(failure.cause, [hit], is_guess=failure.cause in ("out-of-ram", "killed"))
    if failure.cause == "out-of-ram":
        reasoning = "It was killed without any message, which is what Linux does when RAM runs out."
        return replace(
            claim, reasoning=reasoning, title="It was killed, most likely as RAM ran out"
        )
    if failure.cause != "script-error":
        return claim
    if _ABOUT_THE_GPU.search(failure.error):
        reasoning = "The error mentions the GPU."
    else:
        reasoning = "Nothing ties this error to the GPU."
    if failure.last_error and failure.last_error != failure.error:
        reasoning += f" It came first, and the last error was: {failure.last_error}"
    known = next((e for e in knowledge.script_errors if re.search(e.pattern, failure.error)), None)
    if known:
        claim = replace(claim, title=known.title, fix=known.fix)
    return replace(claim, reasoning=reasoning)
