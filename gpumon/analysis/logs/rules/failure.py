"""Ties the error that ended a run to a known cause, or else claims it as it stands."""

import re
from collections.abc import Sequence
from dataclasses import replace

from gpumon.analysis.knowledge import Knowledge
from gpumon.analysis.log_signs import Sign
from gpumon.analysis.logs.clues import Claim
from gpumon.analysis.logs.failure import Failure, LogEnd
from gpumon.analysis.logs.scanner import Hit
from gpumon.model.results.findings import Catalogue, Severity

_SIGN = Sign("failure", b"", re.compile(b""), frozenset(), False)
_ABOUT_THE_GPU = re.compile(r"(?i)cuda|cudnn|cublas|nccl|gpu|nvidia")
_JUST_BEFORE = 1500
"""Native code prints its reason first, and then Python raises or the process aborts."""
_ONLY_IF_FATAL = (
    "gpu-oom",
    "out-of-ram",
    "device-mismatch",
    "disk-full",
    "extension-build-mismatch",
    "shared-memory-full",
)


def without_outlived(claims: Sequence[Claim], end: LogEnd) -> list[Claim]:
    """A script that searches for its batch size, say, runs out of memory on purpose."""

    def was_outlived(claim: Claim) -> bool:
        within = (any(hit.start in span for span in end.outlived) for hit in claim.hits)
        return claim.id in _ONLY_IF_FATAL and all(within)

    return [Claim("error-outlived", c.hits) if was_outlived(c) else c for c in claims]


def explaining(claims: Sequence[Claim], failure: Failure, catalogue: Catalogue) -> list[Claim]:
    """Those that are about the failure itself."""
    is_of_the_process = failure.cause != "script-error" or not failure.last_error
    is_vague = is_of_the_process or _ABOUT_THE_GPU.search(failure.error)
    since = failure.start - (_JUST_BEFORE if is_vague else 0)
    return [
        claim
        for claim in claims
        if (claim.severity or catalogue.entries[claim.id].severity) is Severity.PROBLEM
        and any(hit.start + len(hit.message) > since for hit in claim.hits)
        and (failure.cause != "out-of-ram" or claim.id in ("out-of-ram", "shared-memory-full"))
    ]


def claim_failure(failure: Failure, knowledge: Knowledge) -> Claim:
    hit = Hit(_SIGN, failure.error_start, failure.error_start, failure.error, {}, {}, None, None)
    claim = Claim(failure.cause, [hit], is_guess=failure.cause in ("out-of-ram", "killed"))
    if failure.cause == "out-of-ram":
        reasoning = "It was killed without a word, which is what Linux does when RAM runs out."
        return replace(
            claim, reasoning=reasoning, title="It was killed, most likely as RAM ran out"
        )
    if failure.cause != "script-error":
        return claim
    is_tied = _ABOUT_THE_GPU.search(failure.error)
    reasoning = "The error mentions the GPU." if is_tied else "Nothing ties this error to the GPU."
    if failure.last_error and failure.last_error != failure.error:
        reasoning += f" It came first, and the last error was: {failure.last_error}"
    known = next((each for each in knowledge.script_errors if each.matches(failure.error)), None)
    if known:
        claim = replace(claim, title=known.title, fix=known.fix)
    return replace(claim, reasoning=reasoning)
