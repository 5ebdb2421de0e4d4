"""These rules read how the run itself went: a slow start, and a loss that is not finite."""

import re
from collections.abc import Iterator
from itertools import pairwise

from gpumon.analysis.logs.clues import Claim, Clues
from gpumon.analysis.logs.scanner import DAY_S, Hit
from gpumon.model import units

_SLOW_STEP_S = 90
"""A step of the start-up takes seconds, or minutes if the driver compiles. This lies between."""
_ANOTHER_RUN_S = 2 * 3600
"""Lines this far apart are taken to be from two runs (heuristic)."""
_NEXT_MESSAGE_WITHIN_CHARS = 450
"""Two hits further apart than one long message may have other output between them."""
_DEVICE_IS_MADE = ("interconnect-matrix", "created-device", "gpu-found")
_FOLLOWED_BY = {
    "adding-visible-gpu": (*_DEVICE_IS_MADE, "cudart"),
    "cudart": _DEVICE_IS_MADE,
    "no-kernel-binaries": _DEVICE_IS_MADE,
    "interconnect-matrix": _DEVICE_IS_MADE,
    "cublas": ("cublas", "tf32-notice"),
    "cudnn": ("gpu-at-work", "ptxas-driver-fallback", "cublas", "tf32-notice"),
    "gpu-at-work": ("ptxas-driver-fallback",),
}
"""Each step of TensorFlow's start-up is followed by one of these, with no user code between."""
_ENDS_A_SEQUENCE = ("card", "cpu-instructions-notice", "onednn-notice", "mlir-notice", "xla-notice")
_LOSS = re.compile(
    r"(?i)(?<!val_)(?<!eval_)(?<!best )loss[\"']? ?[:= ] {0,3}(?:tensor\()?(-?[\dni][\w.]*)"
)


def slow_start(clues: Clues) -> Iterator[Claim]:
    """Report minutes of silence at a point where none of the user's own code can be running."""
    names = {*_FOLLOWED_BY, *(name for later in _FOLLOWED_BY.values() for name in later)}
    for before, after in pairwise(clues.of(*names, "library-opened", *_ENDS_A_SEQUENCE)):
        if before.second_of_day is None or after.second_of_day is None:
            continue
        gap_s = (after.second_of_day - before.second_of_day) % DAY_S
        if (
            before.clock == after.clock
            and _SLOW_STEP_S <= gap_s < _ANOTHER_RUN_S
            and after.position - before.position < _NEXT_MESSAGE_WITHIN_CHARS
            and _step(after) in _FOLLOWED_BY.get(_step(before), ())
        ):
            reasoning = f"{units.duration(gap_s)} passed between these lines."
            yield Claim("slow-start", [before, after], reasoning)


def _step(hit: Hit) -> str:
    library = hit.values.get("library", "")
    return next((name for name in ("cudart", "cublas", "cudnn") if name in library), hit.sign.name)


def loss(clues: Clues) -> Iterator[Claim]:
    """Report a bad loss only if it is the latest, as mixed precision can overflow at first."""
    hits = clues.of("bad-loss")
    if not hits:
        return
    lines = (line for line in reversed(clues.tail.splitlines()) if "oss" in line or "OSS" in line)
    latest = next(filter(None, map(_LOSS.findall, lines)), ["nan"])
    if any(value.lower().lstrip("-").startswith(("nan", "inf")) for value in latest):
        yield Claim("loss-not-finite", hits[:2])
