"""The news is the alerts and endings that the user has not seen yet."""

import time
from collections.abc import Sequence
from typing import NamedTuple

from gpumon.model.results.endings import Ending, Outcome
from gpumon.model.results.metrics import Result, result_in_words
from gpumon.model.results.runs import Identity, StoredEnding
from gpumon.model.results.verdicts import Verdict
from gpumon.monitor.state.views import AlertKind, AlertRaised, Event, JobEnded, PastRunEnded

_MOST_ITEMS = 50
_NEWS_FOR_S = 3 * 86_400
"""An ending is news for this long, which covers a weekend away."""
_SHORTEST_RUN_S = 60
"""The user saw a shorter run finish, so only its failure is news (heuristic)."""


class NewsItem(NamedTuple):
    time: float
    job: Identity
    key: str
    """This finds the job's page. Once the page is gone, the history has the job."""
    headline: str
    kind: Verdict | Outcome | None
    """The kind is None for a condition."""
    sweep_s: float = 0.0
    """The item sums up a sweep that took this long."""


def news_in(events: Sequence[Event]) -> list[NewsItem]:
    items = []
    for event in events:
        match event:
            case AlertRaised(moment, view, AlertKind.VERDICT | AlertKind.CONDITION, statement):
                kind = view.assessment.verdict if event.kind is AlertKind.VERDICT else None
                name, said = view.job.name, statement.headline
                headline = said if name in said else f"{name}: {said}"
                headline = headline.replace(name, view.title, 1)
                items.append(NewsItem(moment, view.identity, view.key, headline, kind))
            case JobEnded(_, view, ending) if _is_news(ending, ending.lasted_s):
                result = view.results.result
                items.append(_item(view.identity, view.key, ending, view.title, result))
            case AlertRaised(_, view, _, Ending(part=str(part)) as ending) if part:
                item = _item(view.identity, view.key, ending)
                items.append(item._replace(sweep_s=ending.lasted_s))
            case PastRunEnded(job, ending) if _is_news(ending, ending.lasted_s):
                if time.time() - ending.time < _NEWS_FOR_S:
                    items.append(_item(job, "", ending))
    return items


def news_in_history(seen_until: float) -> list[NewsItem]:
    """Return the unseen endings from before gpumon last quit, or raise UserError."""
    from gpumon.monitor.history import actions

    since = max(seen_until, time.time() - _NEWS_FOR_S)
    runs = actions.find_runs(most=_MOST_ITEMS, repairs=False)
    return [
        _item(run.job, "", run.ending, title, run.result)
        for run, title in zip(runs, actions.titles_of(runs), strict=True)
        if run.ending and run.ending.time > since and _is_news(run.ending, run.duration_s)
    ]


def merged(*lists: Sequence[NewsItem]) -> list[NewsItem]:
    """Merge lists of news, latest first and without repeats."""
    unique = {
        (item.job.pid, item.headline, round(item.time)): item for each in lists for item in each
    }
    sweeps = [item for item in unique.values() if item.sweep_s]
    kept = (item for item in unique.values() if not any(_sums_up(each, item) for each in sweeps))
    return sorted(kept, key=lambda item: -item.time)[:_MOST_ITEMS]


def _sums_up(sweep: NewsItem, item: NewsItem) -> bool:
    is_a_finish = item.kind in (Outcome.FINISHED, Outcome.UNKNOWN) and not item.sweep_s
    is_of_it = (item.job.host, item.job.script) == (sweep.job.host, sweep.job.script)
    return is_a_finish and is_of_it and 0 <= sweep.time - item.time <= sweep.sweep_s


def _is_news(ending: Ending | StoredEnding, seconds: float) -> bool:
    if not ending.was_training or ending.outcome is Outcome.STOPPED:
        return False
    return ending.outcome.is_failure or seconds >= _SHORTEST_RUN_S


def _item(
    job: Identity,
    key: str,
    ending: Ending | StoredEnding,
    title: str = "",
    result: Result | None = None,
) -> NewsItem:
    headline = ending.headline.replace(job.name, title or job.name, 1)
    said = "" if ending.outcome.is_failure else result_in_words(result, is_over=True)
    headline = f"{headline}. {said}" if said else headline
    return NewsItem(ending.time, job, key, headline, ending.outcome)
