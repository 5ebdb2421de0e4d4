"""These rules tell a model that is too big from a card whose memory other programs hold."""

import re
from collections.abc import Iterator

from gpumon.analysis.logs.clues import Claim, Clues
from gpumon.analysis.logs.scanner import Hit
from gpumon.model import units
from gpumon.model.results.findings import Severity

_TINY_MIB = 600
"""Less GPU memory than this is too little to train in, or to be worth freeing (heuristic)."""
_SMALL_SHARE = 0.25
"""A run that failed with less than this share of the card had no fair chance (heuristic)."""
_SHARE_WORTH_FREEING = 0.05
"""On a large card, other processes that hold less than this are no cause (heuristic)."""
_OVERHEAD_MIB, _OVERHEAD_SHARE = 1800, 1 / 3
"""PyTorch's figures leave out the job's own context and the desktop, which can take this much."""
_SAME_TRACEBACK_CHARS = 2500
"""Two hits this close are taken to be in one traceback (heuristic)."""
_MIB = {"b": 2**-20, "k": 2**-10, "m": 1, "g": 2**10}
_SIZE = r"(\d+(?:\.\d+)?(?:[kmg]|b(?=ytes)))(?:ib|ytes)"


def memory(clues: Clues) -> Iterator[Claim]:
    too_big = clues.of("tensorflow-oom", "torch-oom")
    refused, cannot_start = clues.of("allocation-refused"), clues.of("no-memory-to-start")
    failures = [*too_big, *refused, *cannot_start]
    failures += clues.of("cudnn-init-no-memory", "kernel-failed")
    yield Claim("gpu-oom", too_big)
    yield from filter(None, map(_held_by_others_in_pytorch, clues.of("torch-oom")))
    shortage = _shortage_at_the_start(clues, bool(failures))
    if shortage:
        hit, reasoning = shortage
        severity = None if failures else Severity.WARNING
        yield Claim("gpu-memory-held", [hit, *refused, *cannot_start], reasoning, severity)
    elif cannot_start:
        yield Claim("gpu-memory-held", cannot_start, is_guess=True)
    elif refused and not too_big and not clues.of("cudnn-init-no-memory"):
        yield _after_refusals(refused, clues)


def pinned(clues: Clues) -> Iterator[Claim]:
    """Report the limit on pinned RAM, for which CUDA has the same message as for a full card."""
    pinning = clues.of("pinning")
    failures = [
        hit
        for hit in clues.of("no-memory-to-start")
        if any(0 < hit.position - each.position < _SAME_TRACEBACK_CHARS for each in pinning)
    ]
    if failures:
        yield Claim("pinned-memory-limit", [*failures, pinning[0]])


def _after_refusals(refused: list[Hit], clues: Clues) -> Claim:
    """Judge refused allocations. TensorFlow asks for a little less each time, until it succeeds."""
    sizes = [_mib(hit.values["size"]) for hit in refused]
    least = min(sizes)
    if least < _TINY_MIB:
        return Claim("gpu-memory-held", refused, f"Not even {units.memory(least)} was free.")
    if clues.of("kernel-failed"):
        return Claim("gpu-memory-held", refused, is_guess=True)
    if least < max(sizes) / 2 and not clues.of("bfc-not-a-failure"):
        return Claim("gpu-memory-held", refused, severity=Severity.WARNING, is_guess=True)
    return Claim("allocation-retried", refused)


def _shortage_at_the_start(clues: Clues, has_failed: bool) -> tuple[Hit, str] | None:
    """Return the hit and the reasoning if TensorFlow found little memory free as it started.

    A run that shows no failure must have had half as much before that is worth a warning.
    """
    cards, devices = clues.of("card-memory"), clues.of("created-device")
    strictness = 1 if has_failed else 2
    for hit in cards:
        if "free" in hit.values:  # Only the first counts: later sessions see what it has taken.
            free, total = _mib(hit.values["free"]), _mib(hit.values["total"])
            if free >= total * _SMALL_SHARE / strictness:
                return None
            return hit, f"Only {units.memory(free)} of {units.memory(total)} was free at the start."
    if not devices:
        return None
    granted, enough = int(devices[0].values["mb"][:9]), _TINY_MIB / strictness
    if cards and has_failed:
        enough = max(enough, _mib(cards[0].values["total"]) * _SMALL_SHARE)
    if granted >= enough:
        return None
    return devices[0], f"TensorFlow got only {units.memory(granted)}."


def _held_by_others_in_pytorch(hit: Hit) -> Claim | None:
    """Return a claim if the figures in PyTorch's error show that others hold much of the card."""
    text = hit.values.get("figures", "")

    def figure(*patterns: str) -> float:
        """Return the MiB at the "#" of the first pattern that matches, or 0."""
        found = (re.search(pattern.replace("#", _SIZE), text) for pattern in patterns)
        return next((_mib(match[1]) for match in found if match), 0.0)

    total, free = figure("#totalcapaci?ty", "totalcapaci?tyof#"), figure("#(?:is)?free")
    in_parts = figure("#alreadyallocated", "#isallocated") + figure("#cached", "#isreserved")
    own = max(figure("#reservedintotal", "thisprocesshas#"), in_parts)
    others, wanted = total - free - own, figure("^#")
    listed = sorted(map(_mib, re.findall(rf"process\d+has{_SIZE}", text)))
    # In a container, PyTorch lists the job itself among the others, under the host's pid.
    if listed and not figure("thisprocesshas#"):
        listed.remove(min(listed, key=lambda mib: abs(mib - own)))
    if listed and sum(listed) >= max(_TINY_MIB, total * _SHARE_WORTH_FREEING):
        reasoning = f"Other processes hold {units.memory(sum(listed))} of {units.memory(total)}."
        would_fit = wanted <= free + sum(listed)
        is_the_cause = would_fit and sum(listed) >= total * _SMALL_SHARE
        severity = None if is_the_cause else Severity.WARNING
        return Claim("gpu-memory-held", [hit], reasoning, severity)
    if others < max(_OVERHEAD_MIB, total * _OVERHEAD_SHARE) or wanted > total - own:
        return None
    reasoning = (
        f"Of {units.memory(total)}, PyTorch has {units.memory(own)} and {units.memory(free)} is "
        f"free. Something else holds {units.memory(others)}."
    )
    return Claim("gpu-memory-held", [hit], reasoning)


def _mib(size: str) -> float:
    number = re.match(r"\d{1,15}(\.\d+)?", size)
    return float(number[0]) * _MIB[size[-1]] if number else 0.0
