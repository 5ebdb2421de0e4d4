"""Tells a model that is too big from a card whose memory is someone else's."""

import re
from collections.abc import Iterator

from gpumon.analysis.logs.clues import Claim, Clues
from gpumon.analysis.logs.scanner import Hit
from gpumon.analysis.thresholds import Logs
from gpumon.model import units
from gpumon.model.results.findings import Severity

_MIB = {"b": 2**-20, "k": 2**-10, "m": 1, "g": 2**10}
_SAME_TRACEBACK = 2500
_SIZE = r"(\d+(?:\.\d+)?(?:[kmg]|b(?=ytes)))(?:ib|ytes)"


def memory(clues: Clues) -> Iterator[Claim]:
    too_big = clues.of("tensorflow-oom", "torch-oom")
    refused, cannot_start = clues.of("allocation-refused"), clues.of("no-memory-to-start")
    failures = [*too_big, *refused, *cannot_start]
    failures += clues.of("cudnn-init-no-memory", "kernel-failed")
    if too_big:
        yield Claim("gpu-oom", too_big)
    yield from filter(None, map(_others_share_in_pytorch, clues.of("torch-oom")))
    granted = [int(hit.values["mb"][:9]) for hit in clues.of("created-device")]
    if held := _little_was_free(clues, granted, bool(failures)):
        severity = None if failures else Severity.WARNING
        yield Claim("gpu-memory-held", [held[0], *refused, *cannot_start], held[1], severity)
    elif cannot_start:
        yield Claim("gpu-memory-held", cannot_start, is_guess=True)
    elif refused and not too_big and not clues.of("cudnn-init-no-memory"):
        yield _after_refusals(refused, clues)


def pinned(clues: Clues) -> Iterator[Claim]:
    """CUDA has the same words for this as for a full card."""
    pinning = clues.of("pinning")
    failures = [
        hit
        for hit in clues.of("no-memory-to-start")
        if any(0 < hit.position - each.position < _SAME_TRACEBACK for each in pinning)
    ]
    if failures:
        yield Claim("pinned-memory-limit", [*failures, pinning[0]])


def _after_refusals(refused: list[Hit], clues: Clues) -> Claim:
    """TensorFlow asks for a little less each time, and is content once it gets something."""
    sizes = [_mib(hit.values["size"]) for hit in refused]
    if (least := min(sizes)) < Logs.TINY_MIB:
        return Claim("gpu-memory-held", refused, f"Not even {units.memory(least)} was to be had.")
    if clues.of("kernel-failed"):
        return Claim("gpu-memory-held", refused, is_guess=True)
    if least < max(sizes) / 2 and not clues.of("bfc-not-a-failure"):
        return Claim("gpu-memory-held", refused, severity=Severity.WARNING, is_guess=True)
    return Claim("allocation-retried", refused)


def _little_was_free(clues: Clues, granted: list[int], failed: bool) -> tuple[Hit, str] | None:
    cards = clues.of("card-memory")
    if stated := [hit for hit in cards if "free" in hit.values]:
        hit = stated[0]  # Later sessions of the same process see what the first has taken.
        free, total = (_mib(hit.values[name]) for name in ("free", "total"))
        if free < total * (Logs.SMALL_SHARE if failed else Logs.SMALL_SHARE / 2):
            return hit, f"Only {units.memory(free)} of {units.memory(total)} was free at the start."
        return None
    total = _mib(cards[0].values["total"]) if cards else 0
    if granted and granted[0] < max(
        Logs.TINY_MIB / (1 if failed else 2), total * Logs.SMALL_SHARE * failed
    ):
        return clues.of("created-device")[0], f"TensorFlow got only {units.memory(granted[0])}."
    return None


def _others_share_in_pytorch(hit: Hit) -> Claim | None:
    text = hit.values.get("figures", "")

    def figure(*patterns: str) -> float:
        found = (re.search(pattern.replace("#", _SIZE), text) for pattern in patterns)
        return next((_mib(match[1]) for match in found if match), 0.0)

    total, free = figure("#totalcapaci?ty", "totalcapaci?tyof#"), figure("#(?:is)?free")
    in_parts = figure("#alreadyallocated", "#isallocated") + figure("#cached", "#isreserved")
    own = max(figure("#reservedintotal", "thisprocesshas#"), in_parts)
    others = total - free - own
    # In a container it lists the job itself among the processes, under the host's pid.
    listed = sorted(map(_mib, re.findall(rf"process\d+has{_SIZE}", text)))
    if listed and not figure("thisprocesshas#"):
        listed.remove(min(listed, key=lambda mib: abs(mib - own)))
    if listed and sum(listed) >= max(Logs.TINY_MIB, total * Logs.SHARE_WORTH_FREEING):
        reasoning = f"Other processes hold {units.memory(sum(listed))} of {units.memory(total)}."
        would_fit = figure("^#") <= free + sum(listed)
        is_the_cause = would_fit and sum(listed) >= total * Logs.SMALL_SHARE
        severity = None if is_the_cause else Severity.WARNING
        return Claim("gpu-memory-held", [hit], reasoning, severity)
    if others < max(Logs.OVERHEAD_MIB, total / 3) or figure("^#") > total - own:
        return None
    reasoning = (
        f"Of {units.memory(total)}, PyTorch has {units.memory(own)} and {units.memory(free)} is "
        f"free. Something else holds {units.memory(others)}."
    )
    return Claim("gpu-memory-held", [hit], reasoning)


def _mib(size: str) -> float:
    number = re.match(r"\d{1,15}(\.\d+)?", size)
    return float(number[0]) * _MIB[size[-1]] if number else 0.0
