"""These rules tell a card that is too new for the build from one that is too old."""

import re
from collections.abc import Iterator

from gpumon.analysis.knowledge import dotted
from gpumon.analysis.logs.clues import Claim, Clues, capability_in
from gpumon.analysis.logs.scanner import Hit
from gpumon.model import units
from gpumon.model.readings.gpus import Generation
from gpumon.model.results.findings import Severity

_OLDEST_FOR_CURRENT_TENSORFLOW = Generation.PASCAL
_OLDEST_FOR_CURRENT_PYTORCH = Generation.VOLTA


def stated_mismatch(clues: Clues) -> Iterator[Claim]:
    """Report a log that says that the build has no code for the card."""
    failures, claims = clues.of("no-kernel-image"), []
    for hit in clues.of("no-kernel-binaries"):
        card = capability_in(hit)
        if card < _OLDEST_FOR_CURRENT_TENSORFLOW:
            reasoning = _capability_is(card, "older than the build's cards")
            claims.append(Claim("gpu-too-old", [hit], reasoning))
        else:  # Before Blackwell the driver can compile the kernels, so only the start is slow.
            mild = Severity.WARNING if card < Generation.BLACKWELL and not failures else None
            claims.append(Claim("gpu-too-new", [hit], severity=mild))
    claims += map(_against_supported_list, clues.of("torch-unsupported"))
    yield from claims
    faults = [claim.id for claim in claims if claim.id.startswith("gpu-too")]
    capability = clues.capability
    if faults:
        yield Claim(faults[0], failures)
    elif clues.of("gpu-too-old") or (capability and capability < _OLDEST_FOR_CURRENT_PYTORCH):
        yield Claim("gpu-too-old", failures)
    elif capability is not None:
        yield Claim("gpu-too-new", failures)
    else:
        reasoning = "The log does not name the card. One that is too old gives the same error."
        yield Claim("gpu-too-new", failures, reasoning, is_guess=True)


def _against_supported_list(hit: Hit) -> Claim:
    card = capability_in(hit)
    supported = hit.values.get("supported", "").replace(".", "")
    listed = [int(number) for number in re.findall(r"[_(-](\d{2,3})", supported)]
    if card < min(listed, default=Generation.TURING):
        return Claim(
            "gpu-too-old", [hit], _capability_is(card, "below those that the build supports")
        )
    if any(each // 10 == card // 10 and each <= card for each in listed):
        return Claim("gb10-capability-warning", [hit])
    return Claim("gpu-too-new", [hit], _capability_is(card, "above those that the build supports"))


def skipped(clues: Clues) -> Iterator[Claim]:
    """Report a card that TensorFlow skipped, which is no fault if it uses another."""
    hits = clues.of("card-skipped")
    if clues.of("created-device", "gpu-found", "adding-visible-gpu"):
        title = "TensorFlow skipped an old or weak card, and uses another"
        yield Claim("gpu-too-old", hits, severity=Severity.INFO, title=title)
    else:
        yield Claim("gpu-too-old", hits)
        yield Claim("gpu-not-listed", hits)


def old_compiler(clues: Clues) -> Iterator[Claim]:
    """Report a ptxas that is older than the card, if the driver failed to compile in its place."""
    lacks, failures = clues.of("ptxas-lacks-the-card"), clues.of("kernel-not-loaded")
    if lacks and failures:
        reasoning = _capability_is(capability_in(lacks[0]), "too new for the CUDA toolkit's ptxas")
        fix = "Install a CUDA toolkit that is as new as the card, and put its bin folder on PATH."
        yield Claim("gpu-too-new", [*lacks, *failures], reasoning, fix=fix)
    else:
        yield Claim("kernel-failed", failures)


def silent_mismatch(clues: Clues) -> Iterator[Claim]:
    """Report Ampere or later on CUDA 10, which prints no warning about a card it does not know."""
    cuda, card = clues.cuda("library-opened"), clues.capability or 0
    if card >= Generation.AMPERE and () < cuda < (11,):
        opened = [hit for hit in clues.of("library-opened") if "cudart" in hit.values["library"]]
        reasoning = _capability_is(card, f"too new for CUDA {dotted(cuda)}, which this build uses")
        yield Claim("gpu-too-new", [*clues.of("capability")[:1], *opened[:1]], reasoning)


def _capability_is(capability: int, what: str) -> str:
    return f"The card's compute capability, {units.capability(capability)}, is {what}."
