"""Optuna runs a training for each trial. `agent/stacks/progress/studies.py` counts the trials."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Optional

from gpumon.model.readings.results import Fit, Goal, Trial, TrialState
from gpumon.model.safe.arguments import arguments_to_keep
from gpumon.model.training.library import Library, LiveValue, Phase, number_in
from gpumon.model.training.logbook import Logbook
from gpumon.model.training.metric_names import OBJECTIVE, REPORTED

LIBRARY = Library(("optuna",), trains=False, when_called=Phase.BETWEEN_STEPS)

STUDY_CLASS = "Study"
_STATES = (TrialState.RUNNING, TrialState.FINISHED, TrialState.PRUNED, TrialState.FAILED)
_GOALS = {1: Goal.LOW, 2: Goal.HIGH}
"""Both follow the numbers of Optuna's own enums."""
_MOST_PARAMETERS = 40


class Trials:
    """This follows the trials that a study's storage holds in memory, with a logbook for each."""

    def __init__(self, study_name: str) -> None:
        self._study_name = study_name
        self.logbooks: dict[int, Logbook] = {}
        self._goals: list[Optional[Goal]] = []
        self._over: set[int] = set()
        """The trials at these places in the storage can no longer change."""

    @property
    def ended(self) -> int:
        states = (each.about.trial.state for each in self.logbooks.values() if each.about.trial)
        return sum(state is not TrialState.RUNNING for state in states)

    @property
    def first_open(self) -> int:
        """Return the number of the first trial that has not been seen to end."""
        over = {n for n, each in self.logbooks.items() if each.about.trial != Trial(n, _STATES[0])}
        return next(number for number in itertools.count() if number not in over)

    def _logbook_of(self, number: int) -> Logbook:
        if number not in self.logbooks:
            trial = Trial(number, TrialState.RUNNING)
            self.logbooks[number] = Logbook(Fit(f"{self._study_name} {number}", trial=trial))
        return self.logbooks[number]

    def read(self, study: LiveValue) -> None:
        self._goals = [_GOALS.get(each.count or 0) for each in study.at("_directions").members()]
        for place, trial in enumerate(_trials_of(study)):
            logbook = None if place in self._over else self.take(trial)
            about = logbook.about.trial if logbook else None
            if about and about.seconds is not None:
                self._over.add(place)

    def take(self, trial: LiveValue) -> Optional[Logbook]:
        """Take one FrozenTrial, and return its logbook, unless it still waits for its turn."""
        number, code = trial.at("_number").count, trial.at("state").count
        if number is None or code is None or code >= len(_STATES):
            return None
        state, logbook = _STATES[code], self._logbook_of(number)
        if state is TrialState.RUNNING and logbook.about.trial != Trial(number, state):
            return None  # This is a copy from before the trial ended.
        # Optuna replaces a running trial with a copy at each change.
        with logbook.kept_only_if(lambda: trial.is_referenced):
            self._fill(logbook, trial, Trial(number, state))
        return logbook

    def _fill(self, logbook: Logbook, trial: LiveValue, about: Trial) -> None:
        state, goals = about.state, self._goals
        began, ended = trial.at("_datetime_start").moment, trial.at("datetime_complete").moment
        seconds = ended - began if began and ended and ended >= began else None
        arguments = tuple(_parameters(trial)) or logbook.about.arguments
        logbook.about = replace(
            logbook.about, trial=replace(about, seconds=seconds), arguments=arguments
        )
        reported = trial.at("intermediate_values")
        steps = [each.count or 0 for each in reported.dict_keys()]
        for step, value in zip(steps, reported.members()) if len(goals) == 1 else ():
            # People report at the epoch's index, which usually counts from 0.
            logbook.add(REPORTED, step + (steps[0] == 0), number_in(value), goals[0])
        values = trial.at("_values").members() if state is TrialState.FINISHED else ()
        for index, (value, goal) in enumerate(zip(values, goals)):
            name = OBJECTIVE if len(values) == 1 else f"{OBJECTIVE}_{index}"
            logbook.add(name, 0, number_in(value), goal)
        if state is not TrialState.RUNNING:
            for name, column in logbook.columns.items():
                column.is_final |= name.startswith((OBJECTIVE, REPORTED))


def _trials_of(study: LiveValue) -> Iterator[LiveValue]:
    """Yield the trials from the default storage, from a database's cache or from a journal."""
    storage, own = study.at("_storage"), study.at("_study_id").count
    studies = storage.at("_studies")
    for key, each in zip(studies.dict_keys(), studies.members()):
        if key.count == own:
            yield from each.at("trials").members()
    journal = storage.at("_replay_result")
    if journal.at("_studies").length == 1:  # Its trials do not say whose they are.
        yield from journal.at("_trials").members()


def _parameters(trial: LiveValue) -> Sequence[str]:
    named = list(trial.at("_params").parts.items())[:_MOST_PARAMETERS]
    return arguments_to_keep([f"{name.replace(' ', '_')}={each.as_word}" for name, each in named])
