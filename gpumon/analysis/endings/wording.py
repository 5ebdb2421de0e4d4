"""This module puts a conclusion into words, as an ending's headline, reason and advice."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

from gpumon.analysis.endings.last_seen import LastSeen
from gpumon.analysis.load import FULL_CARD_SHARE
from gpumon.model import units
from gpumon.model.results.endings import LONGEST_ERROR, Ending, Outcome
from gpumon.model.results.findings import Catalogue, Finding, Fix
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
    "time-limit": "its time ran out",
    "preempted": "it was pre-empted",
    "node-failure": "its node failed",
}
_ONLY_IN_TRAINING = ("gpu-oom", "gpu-memory-held", "device-assert", "illegal-memory-access")
"""These causes show that a job trained, even if they struck before any load was seen."""
_RESET = "gpu-watchdog-timeout"
_FIX_FOR_A_LEAK = Fix(
    "Look for tensors that are kept from every step, such as a loss without .item(). A smaller "
    "batch would only put the crash off."
)
_FIXES_IN_SLURM = {
    "out-of-ram": Fix(
        "Ask Slurm for more with --mem, or use fewer DataLoader workers. If RAM grew all through "
        "the run, look for a list that keeps every batch or loss."
    ),
    "killed": Fix(
        "If it was not you, read the end of its log. A script has to wait for what it starts."
    ),
}


class Conclusion(NamedTuple):
    outcome: Outcome
    cause: str | None = None
    """The error's own finding replaces the one with this id, unless the error is overruled."""
    error: FatalError | None = None
    evidence: tuple[str, ...] = ()
    is_error_overruled: bool = False


def as_ending(conclusion: Conclusion, seen: LastSeen, catalogue: Callable[[], Catalogue]) -> Ending:
    conclusion = _in_its_notebook(conclusion, seen.notebook)
    outcome, error = conclusion.outcome, conclusion.error
    finding = _finding(conclusion, catalogue)
    cause = finding.id if finding else None
    if finding and cause == "gpu-oom" and seen.gpu_memory_leaked:
        finding = replace(finding, fix=_FIX_FOR_A_LEAK)
    if finding and seen.is_in_slurm:
        finding = replace(finding, fix=_FIXES_IN_SLURM.get(finding.id, finding.fix))
    headline = f"{seen.name} {_VERBS[outcome]}"
    topic = "job-failed" if outcome.is_failure else "long-job-ended"
    if cause and cause in _IN_SHORT:
        headline += f": {_IN_SHORT[cause]}"
    elif cause == _RESET and seen.gpu_was_reset:
        headline, topic = f"{seen.name} ended when Windows reset the GPU", _RESET
    # The advice for a script's error is to read its traceback, so it needs one.
    has_advice = cause != "script-error" or error is not None
    return Ending(
        topic,
        headline,
        " ".join(_sentences(conclusion, finding, seen)),
        finding.fix.text if finding and finding.fix and has_advice else "",
        lasted_s=seen.ran_for_s,
        cause=cause,
        outcome=outcome,
        time=seen.time,
        error=error.error if error else None,
        location=error.location if error else None,
        finding=finding,
        was_training=seen.was_training
        or cause in _ONLY_IN_TRAINING
        or (seen.is_unattended and outcome.is_failure),
    )


def _in_its_notebook(conclusion: Conclusion, notebook: str | None) -> Conclusion:
    """Place an error in the notebook, and not in the file that its kernel makes up for a cell."""
    error = conclusion.error
    if not (notebook and error and error.location and error.location.in_notebook):
        return conclusion
    at = replace(error.location, file=notebook if notebook.endswith(".ipynb") else "the notebook")
    finding = replace(error.finding, location=at)
    return conclusion._replace(error=replace(error, location=at, finding=finding))


def _finding(conclusion: Conclusion, catalogue: Callable[[], Catalogue]) -> Finding | None:
    error = conclusion.error
    if error and not conclusion.is_error_overruled:
        return error.finding
    if conclusion.cause is None:
        return None
    finding = catalogue().finding(conclusion.cause, *conclusion.evidence)
    return replace(finding, location=error.location if error else None)


def _sentences(conclusion: Conclusion, finding: Finding | None, seen: LastSeen) -> Iterator[str]:
    """Yield the reason's sentences, the cause first, as a notification cuts off the rest."""
    error, cause = conclusion.error, finding.id if finding else None
    is_in_the_headline = cause in (*_IN_SHORT, "killed")
    if finding and not is_in_the_headline and not finding.title.startswith("The program"):
        yield f"{finding.title}."
    if error:
        where = f"At {error.location.in_words}: " if error.location else ""
        yield f"{where}{units.shortened(error.error, LONGEST_ERROR).rstrip('.')}."
    needs_exit_status = error is None or cause == "native-crash"
    for sentence in conclusion.evidence:
        if needs_exit_status or not sentence.startswith("It ended with"):
            yield sentence
    if cause == "out-of-ram":
        yield from _about_ram(seen)
    elif cause == "gpu-oom" and seen.gpu_memory_growth:
        yield f"Its GPU memory had grown {seen.gpu_memory_growth}."
    elif cause == "script-error" and error is None:
        place = "its log" if seen.is_in_slurm else "the terminal or editor that started it"
        yield f"Look for its error in {place}."
        yield from _about_a_filling_card(seen)
    if seen.ran_for_s:  # Only Slurm can have known when a job that it has forgotten began.
        yield f"It ran for {units.duration(seen.ran_for_s)}."


def _about_ram(seen: LastSeen) -> Iterator[str]:
    if seen.ram_limit_mib:
        limited = "Slurm job" if seen.is_in_slurm else "container or cgroup"
        yield f"Its {limited} is limited to {units.memory(seen.ram_limit_mib)}."
    if seen.ram_mib and seen.ram_growth:
        yield f"It had grown {seen.ram_growth}, to {units.memory(seen.ram_mib)}."
    elif seen.ram_mib:
        yield f"It held {units.memory(seen.ram_mib)} when last seen."


def _about_a_filling_card(seen: LastSeen) -> Iterator[str]:
    """Mention a full card only if its use had grown, as TensorFlow and JAX always fill it."""
    card = seen.card
    used, total = (card.memory_used_mib, card.memory_total_mib) if card else (None, None)
    if used and total and used >= total * FULL_CARD_SHARE and seen.gpu_memory_growth:
        yield f"GPU memory was nearly full, and had grown {seen.gpu_memory_growth}."
