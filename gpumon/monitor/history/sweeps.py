"""This module lists runs with each sweep as one row, and loads a sweep's table and its curves.

Each call may take a while, and may raise UserError.
"""

from collections.abc import Sequence
from typing import NamedTuple

from gpumon.history import queries, results
from gpumon.history.sweeps import sweeps_in
from gpumon.model import units
from gpumon.model.errors import UserError
from gpumon.model.readings.results import Curve, TrialState
from gpumon.model.results.metrics import FitResult, Metric, result_in_words
from gpumon.model.results.runs import Run
from gpumon.model.results.sweeps import Member, Sweep
from gpumon.monitor.history.actions import ending_of, opened, sweeps, titles_of

MOST_LISTED_RUNS = 3000
"""The list ends once its sweeps hold this many runs, which take about half a second to load."""


class OpenedSweep(NamedTuple):
    runs: list[Run]
    sweep: Sweep


class ListedRow(NamedTuple):
    runs: list[Run]
    """This is one run, or all runs of a sweep in their order."""
    title: str
    result: Metric | None
    result_in_words: str
    loads: list[float]
    """This outlines a single run's GPU load."""


def listed_rows(search: str, most: int) -> list[ListedRow]:
    """Return the latest rows of the history's list. A search finds single runs."""
    with opened() as connection:
        if search.strip():
            groups = [[run] for run in queries.find_runs(connection, search, most)]
        else:
            in_sweeps = sweeps_in(connection)
            firsts = (in_sweeps.get(run, [run])[0] for run in queries.latest_ids(connection))
            groups, count = [], 0
            for first in list(dict.fromkeys(firsts))[:most]:
                if count < MOST_LISTED_RUNS:
                    groups.append(queries.runs_with_ids(connection, in_sweeps.get(first, [first])))
                    count += len(groups[-1])
        singles = [runs[0] for runs in groups if len(runs) == 1]
        loads = {run.id: queries.outline_of(connection, run) for run in singles}
    titles = dict(zip(loads, titles_of(singles), strict=True))
    return [
        _row_of_a_sweep(runs)
        if len(runs) > 1
        else _row_of(runs[0], titles[runs[0].id], loads[runs[0].id])
        for runs in groups
    ]


def _row_of(run: Run, title: str, loads: list[float]) -> ListedRow:
    result = run.result
    if result and result.trials and not run.title:
        title += f": a study of {units.counted(result.trials, 'trial')}"
    said = result_in_words(result, is_over=ending_of(run) is not None)
    return ListedRow([run], title, result.fit.leading if result else None, said, loads)


def _row_of_a_sweep(runs: list[Run]) -> ListedRow:
    sweep = sweep_of(runs)
    name, title = sweep.leading_metric, f"{runs[0].job.name}: a sweep of {len(runs):,} runs"
    best = next((sweep.members[index].metric(name) for index in sweep.ranking(name)), None)
    return ListedRow(runs, title, best, sweep.in_words(name), [])


def runs_of_sweep(run: int) -> list[int]:
    """Return the ids of all runs in this run's sweep, or only its own if it is in none."""
    return sweeps().get(run, [run])


def open_sweep(ids: Sequence[int]) -> OpenedSweep:
    """Make a table of runs. A study gives a row for each trial, and a lone run one for each fit."""
    with opened() as connection:
        runs = queries.runs_with_ids(connection, ids)
        are_studies = all(run.result and run.result.trials for run in runs)
        is_split = len(runs) == 1 or are_studies
        fits = [(r, f) for r in runs if is_split for f in results.fits_of(connection, r.id)]
    if not runs:
        raise UserError("Those runs are not in the history.")
    if are_studies:
        return OpenedSweep(runs, Sweep(_trials(fits), "trial"))
    if len(fits) > 1:
        members = [_fit(run, fit, number) for number, (run, fit) in enumerate(fits, 1)]
        return OpenedSweep(runs, Sweep(members, "fit"))
    return OpenedSweep(runs, sweep_of(runs))


def sweep_of(runs: Sequence[Run]) -> Sweep:
    return Sweep([_run(run, number) for number, run in enumerate(runs, 1)])


def curves_of(members: Sequence[Member], metric: str) -> list[Curve | None]:
    with opened() as connection:
        found = (
            results.curves_of(connection, each.run, each.fit, [metric]) if each.fit else ()
            for each in members
        )
        return [next(iter(curves), None) for curves in found]


def _outcome_of(run: Run) -> str:
    ending = ending_of(run)
    return ending.outcome.label.lower() if ending else "running"


def _run(run: Run, number: int) -> Member:
    fit = run.result.fit if run.result else None
    own = fit.about.arguments if fit and fit.about.trial else ()
    name = run.title or (f"cell [{run.job.part}]" if run.job.part > 0 else f"run {number}")
    outcome, speed = _outcome_of(run), run.items_per_second
    has_other_fits = run.result is not None and run.result.has_other_fits
    arguments = (*run.arguments, *own)
    return Member(name, arguments, outcome, fit, run.ran_for_s, speed, run.id, has_other_fits)


def _fit(run: Run, fit: FitResult, number: int) -> Member:
    is_current = run.result is not None and fit.about.key == run.result.fit.about.key
    outcome = _outcome_of(run) if is_current else "ended"
    return Member(f"fit {number}", fit.about.arguments, outcome, fit, run=run.id)


def _trials(fits: Sequence[tuple[Run, FitResult]]) -> list[Member]:
    """List each trial once, though processes that share a study all see it."""
    members: dict[tuple[int, str], Member] = {}
    # A trial that has ended says more than one that has not, and its own process has its curves.
    for run, fit in sorted(fits, key=lambda each: (_has_ended(each[1]), len(each[1].metrics))):
        trial = fit.about.trial
        if trial:
            is_unseen = trial.state is TrialState.RUNNING and ending_of(run) is not None
            outcome = "ended" if is_unseen else trial.state.value
            name = f"trial {trial.number}"
            member = Member(name, fit.about.arguments, outcome, fit, trial.seconds, run=run.id)
            members[trial.number, fit.about.key] = member
    return [members[key] for key in sorted(members)]


def _has_ended(fit: FitResult) -> bool:
    return fit.about.trial is not None and fit.about.trial.state is not TrialState.RUNNING
