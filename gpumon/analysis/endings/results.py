"""This module adds to an ending what came of the run, and how far short of its end it stopped."""

from dataclasses import replace

from gpumon.model.results.arguments import rounded
from gpumon.model.results.endings import Ending
from gpumon.model.results.metrics import Result, result_in_words
from gpumon.model.results.progress import SeenProgress
from gpumon.model.results.verdicts import Statement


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
    said.append(_stopped_early(result) or _stopped_short(short_at))
    if warning:
        said.append(f"{warning.headline}.")
    parts = [ending.reason, *said] if ending.outcome.is_failure else [*said, ending.reason]
    reason = " ".join(filter(None, parts))
    return replace(ending, reason=reason, arguments=(arguments,) if arguments else ())


def _stopped_early(result: Result | None) -> str:
    """Say so if the trainer's own history has ended well before the epochs that were planned."""
    if result is None or result.trial or not result.fit.metrics:
        return ""
    fit, length = result.fit, result.fit.about.length
    furthest = max(fit.metrics, key=lambda metric: metric.last_at)
    is_known = furthest.is_final and furthest.is_whole and not fit.about.is_in_steps
    if not (is_known and length and 0 < furthest.last_at <= length - 1):
        return ""
    return f"Its last values are of {fit.place_in_words(furthest.last_at)}."


def _stopped_short(seen: SeenProgress | None) -> str:
    place = seen.as_shown.place_in_words if seen else None
    return f"It stopped far short of its end, soon after {place}." if place else ""
