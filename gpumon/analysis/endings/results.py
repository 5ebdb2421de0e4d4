"""This module adds to an ending what came of the run, and how far short of its end it stopped."""

from dataclasses import replace

from gpumon.model.results.arguments import rounded
from gpumon.model.results.endings import Ending, Outcome
from gpumon.model.results.metrics import Result, result_in_words
from gpumon.model.results.progress import SeenProgress
from gpumon.model.results.verdicts import Statement

_EARLY_SHARE = 0.95
"""A fit that got further than this has as good as reached its end."""


def with_result(
    ending: Ending,
    result: Result | None,
    warning: Statement | None = None,
    short_at: SeenProgress | None = None,
) -> Ending:
    """Lead with the result, unless the run failed. `short_at` is a last read far from the end."""
    said = [result_in_words(result, is_over=True)]
    arguments = rounded(result.fit.about.arguments) if result and result.trial else ()
    if arguments and result and result.fit.leading:
        said.append(f"Its parameters were {' '.join(arguments)}.")
    said.append(_stopped_early(result, ending.outcome) or _stopped_short(short_at))
    if warning:
        said.append(f"{warning.headline}.")
    parts = [ending.reason, *said] if ending.outcome.is_failure else [*said, ending.reason]
    reason = " ".join(filter(None, parts))
    ending = replace(ending, was_training=ending.was_training or result is not None)
    return replace(ending, reason=reason, arguments=(arguments,) if arguments else ())


def _stopped_early(result: Result | None, outcome: Outcome) -> str:
    """Say so if the fit is known to have ended more than an epoch before its planned end."""
    if result is None or result.trial:
        return ""
    ended_at, length = result.fit.about.ended_at, result.fit.about.length
    leading = result.fit.leading
    if (
        ended_at and leading
    ):  # An error can come after an epoch's metrics, and before its last line.
        ended_at = max(ended_at, int(leading.last_at))
    if not (ended_at and length and ended_at < min(length - 1, _EARLY_SHARE * length)):
        return ""
    how = "early" if outcome is Outcome.FINISHED else "short"
    return f"It stopped {how}, after {result.fit.place_in_words(ended_at)}."


def _stopped_short(seen: SeenProgress | None) -> str:
    place = seen.as_shown.place_in_words if seen else None
    return f"It stopped far short of its end, soon after {place}." if place else ""
