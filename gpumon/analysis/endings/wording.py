"""An ending in words."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

from gpumon.analysis.endings.last_seen import LastSeen
from gpumon.analysis.thresholds import Cards
from gpumon.model import units
from gpumon.model.results.endings import LONGEST_ERROR, Ending, Outcome
from gpumon.model.results.findings import Catalogue, Finding
from gpumon.model.results.logs import FatalError

_VERBS = {
    Outcome.FINISHED: "has finished",
    Outcome.CRASHED: "crashed",
    Outcome.KILLED: "was killed",
    Outcome.STOPPED: "was stopped",
    Outcome.UNKNOWN: "has ended",
}
_IN_SHORT = {
    "out-of-ram": "RAM ran out",
    "gpu-oom": "GPU memory ran out",
    "gpu-memory-held": "GPU memory ran out",
    "disk-full": "the disk is full",
    "loss-not-finite": "the loss is not a number",
}
_ONLY_IN_TRAINING = ("gpu-oom", "gpu-memory-held", "device-assert", "illegal-memory-access")
"""These can strike at the first step, before any load has shown."""
_RESET = "gpu-watchdog-timeout"


class Conclusion(NamedTuple):
    outcome: Outcome
    cause: str | None = None
    """A finding's id. The error's own takes its place, unless that is overruled."""
    error: FatalError | None = None
    evidence: tuple[str, ...] = ()
    is_error_overruled: bool = False


def as_ending(conclusion: Conclusion, seen: LastSeen, catalogue: Callable[[], Catalogue]) -> Ending:
    outcome, error = conclusion.outcome, conclusion.error
    finding = _finding(conclusion, catalogue)
    cause = finding.id if finding else None
    headline = f"{seen.name} {_VERBS[outcome]}"
    topic = "job-failed" if outcome.is_failure else "long-job-ended"
    if cause in _IN_SHORT:
        headline += f": {_IN_SHORT[cause or '']}"
    elif cause == _RESET and seen.gpu_was_reset:
        headline, topic = f"{seen.name} ended when Windows reset the GPU", _RESET
    reason = " ".join(_sentences(conclusion, finding, seen))
    return Ending(
        topic,
        headline,
        reason,
        finding.fix.text if finding and finding.fix and _has_advice(conclusion, finding) else "",
        lasted_s=seen.ran_for_s,
        cause=cause,
        outcome=outcome,
        time=seen.time,
        error=error.error if error else None,
        location=error.location if error else None,
        finding=finding,
        was_training=seen.was_training or cause in _ONLY_IN_TRAINING,
    )


def _finding(conclusion: Conclusion, catalogue: Callable[[], Catalogue]) -> Finding | None:
    error = conclusion.error
    if error and not conclusion.is_error_overruled:
        return error.finding
    if conclusion.cause is None:
        return None
    finding = catalogue().finding(conclusion.cause, *conclusion.evidence)
    return replace(finding, location=error.location if error else None)


def _has_advice(conclusion: Conclusion, finding: Finding) -> bool:
    return finding.id != "script-error" or conclusion.error is not None


def _sentences(conclusion: Conclusion, finding: Finding | None, seen: LastSeen) -> Iterator[str]:
    """The cause comes first, as a notification cuts off the rest."""
    error, cause = conclusion.error, finding.id if finding else None
    is_said = cause in (*_IN_SHORT, "killed") or (
        finding and finding.title.startswith("The program")
    )
    if finding and not is_said:
        yield f"{finding.title}."
    if error:
        where = f"At {error.location.in_words}: " if error.location else ""
        yield f"{where}{units.shortened(error.error, LONGEST_ERROR).rstrip('.')}."
    is_plain = error is not None and cause != "native-crash"
    yield from (
        each for each in conclusion.evidence if not (is_plain and each.startswith("It ended"))
    )
    if cause == "out-of-ram":
        yield from _about_ram(seen)
    elif cause == "gpu-oom" and seen.gpu_memory_growth:
        yield f"Its GPU memory had grown {seen.gpu_memory_growth}."
    elif cause == "script-error" and error is None:
        yield "Its error went to where it was started, so look there."
        yield from _about_a_filling_card(seen)
    yield f"It ran for {units.duration(seen.ran_for_s)}."


def _about_ram(seen: LastSeen) -> Iterator[str]:
    if seen.ram_limit_mib:
        yield f"Its container or cgroup is limited to {units.memory(seen.ram_limit_mib)}."
    if seen.ram_mib and seen.ram_growth:
        yield f"It had grown {seen.ram_growth}, to {units.memory(seen.ram_mib)}."
    elif seen.ram_mib:
        yield f"It held {units.memory(seen.ram_mib)} when last seen."


def _about_a_filling_card(seen: LastSeen) -> Iterator[str]:
    """A full card alone means nothing, as TensorFlow and JAX always fill it."""
    card = seen.card
    used, total = (card.memory_used_mib, card.memory_total_mib) if card else (None, None)
    if used and total and used >= total * Cards.FULL_SHARE and seen.gpu_memory_growth:
        yield f"GPU memory was nearly full, and had grown {seen.gpu_memory_growth}."
