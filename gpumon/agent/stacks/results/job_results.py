"""This module finds the sources of one job's metrics in its stacks, and paces their reads."""

import ast
import re
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import Callable, Optional

from gpumon.agent.stacks.cpython.frames import ThreadFrames
from gpumon.agent.stacks.cpython.objects import UnreadableError
from gpumon.agent.stacks.progress.loop_counters import RunningLoop
from gpumon.agent.stacks.progress.nesting import nest_in, rounds_around
from gpumon.agent.stacks.progress.position import trainers_in
from gpumon.agent.stacks.progress.studies import STUDY
from gpumon.agent.stacks.progress.values import Scope
from gpumon.agent.stacks.results.own_loop import OwnLoop, counter_of
from gpumon.agent.stacks.results.sources import Locate, Source, StudySource, TrainerSource
from gpumon.model.readings.progress import Position
from gpumon.model.readings.results import Fit
from gpumon.model.safe.arguments import arguments_to_keep
from gpumon.model.training.libraries import all_libraries
from gpumon.model.training.libraries.optuna import STUDY_CLASS
from gpumon.model.training.library import LiveValue, ResultsReader
from gpumon.model.training.logbook import Logbook

SLOWEST_POLL_S = 5.0
"""A trainer's own history is read this often, as often as the slowest samples come."""
_SAMPLED_POLL_S = 0.25
"""Variables are read at most this often, so an epoch that is shorter can be missed."""
_LAST_POLL_S, _END_WITHIN_S = 0.002, 0.5
"""Reads come this often when a fit's end is this near, as its values may be freed at once."""
_MOST_SOURCES = 16
"""This many sources are kept, which allows for a study that runs as many trials at once."""


@dataclass
class _Paced:
    """The reads of a source crowd around the time at which its next epoch should end."""

    source: Source
    changed_at: float
    due_at: float = 0.0
    place: Optional[float] = None
    epoch_s: float = 0.0
    paths_asked: int = 0

    def poll(self, now: float) -> None:
        source = self.source
        source.poll()
        if source.place != self.place:
            if self.place is not None and source.place > self.place:
                self.epoch_s = (now - self.changed_at) / (source.place - self.place)
            self.place, self.changed_at = source.place, now
        self.due_at = now + min(self._wait_s(now - self.changed_at), SLOWEST_POLL_S)

    def _wait_s(self, waited_s: float) -> float:
        source, epoch_s = self.source, self.epoch_s
        wait_s = SLOWEST_POLL_S if epoch_s else max(1.0, waited_s / 3)
        if source.is_sampled:
            wait_s = max(_SAMPLED_POLL_S, epoch_s / 20, abs(epoch_s - waited_s) / 3)
        left = (source.length or 0) - source.place
        if left <= 0 or not epoch_s or not source.may_end_the_job:
            return wait_s
        from_the_end_s = abs(left * epoch_s - waited_s)
        is_due = from_the_end_s < min(_END_WITHIN_S, epoch_s / 5)
        return min(wait_s, _LAST_POLL_S if is_due else from_the_end_s / 10)


class JobResults:
    """The caller holds a lock, as samples, dumps and polls each come on a thread of their own."""

    def __init__(self, ask_companion: Callable[[Sequence[str]], None]) -> None:
        self._ask_companion = ask_companion
        self._paced: list[_Paced] = []
        self._loops: dict[str, Optional[OwnLoop]] = {}
        """A loop that has no metrics is listed too, so that it is not searched again."""
        self._unsent: list[Fit] = []

    @property
    def due_at(self) -> Optional[float]:
        return min((each.due_at for each in self._paced if each.source.is_alive), default=None)

    def poll(self, now: float) -> None:
        for each in self._paced:
            if each.source.is_alive and each.due_at <= now:
                each.poll(now)
                paths = each.source.paths_to_note
                if len(paths) > each.paths_asked:
                    each.paths_asked = len(paths)
                    self._ask_companion(paths)

    def take_news(self) -> tuple[Fit, ...]:
        books = {id(b): b for source in self._sources for b in source.logbooks}.values()
        news, self._unsent = [*self._unsent, *(each.take_news() for each in books)], []
        return tuple(each for each in news if each and each.key)

    def finish(self, has_succeeded: bool = False) -> None:
        for source in self._sources:
            source.finish(has_succeeded)

    def forget(self) -> None:
        """Let go of all sources, as a notebook's next cell is another run."""
        self._unsent, self._paced, self._loops = list(self.take_news()), [], {}

    def take_exit(self, noted: Sequence[LiveValue], has_succeeded: bool, folder: str) -> None:
        """Read the last values. A fit that was never seen is taken from the note alone."""
        for source in self._sources:
            source.take_exit(noted, has_succeeded)
        followed = [each for each in self._sources if isinstance(each, TrainerSource)]
        # A noted fit may be only one epoch of the user's own loop, or one trial of a study.
        if len(followed) < len(self._sources) or any(each.is_a(STUDY_CLASS) for each in noted):
            return
        if any(source.follows(each) for source in followed[-1:] for each in noted):
            return
        unseen = [each for each in noted if not any(s.follows(each) for s in followed)]
        fits = list(_noted_fits(unseen, partial(Path, folder)))
        if len(fits) == 1:  # Nothing says which of several fits was the last.
            fits[0].take_exit(noted, has_succeeded)
            self._paced.append(_Paced(fits[0], 0))

    def look_into(
        self,
        threads: Sequence[tuple[int, Sequence[Scope]]],
        position: Position,
        locate: Locate,
        now: float,
    ) -> None:
        """Find the sources in each thread's scopes, and finish those that have left the stacks."""
        current: list[Source] = []
        for thread, scopes in threads:
            current += self._sources_in(thread, scopes, position, locate)
        for source in self._sources:
            if source in current:
                source.is_over = False
            elif source.is_alive:
                source.finish()
        known = self._sources
        self._paced += [_Paced(each, now) for each in dict.fromkeys(current) if each not in known]
        for each in self._paced:
            each.due_at = now
        surplus = [each for each in self._paced if each.source not in current][:-_MOST_SOURCES]
        if surplus:
            self._unsent = list(self.take_news())
            self._paced = [each for each in self._paced if each not in surplus]

    @property
    def _sources(self) -> list[Source]:
        return [each.source for each in self._paced]

    def _sources_in(
        self, thread: int, scopes: Sequence[Scope], position: Position, locate: Locate
    ) -> Iterator[Source]:
        trial = None
        for scope in scopes:
            is_a_trial = scope.frame.name == "_run_trial" and "/optuna/" in scope.frame.file
            if is_a_trial or STUDY.match([scope.frame]):
                study = self._study(scope.value("study"), position, locate)
                yield study
                if is_a_trial:
                    trial = study.trials.take(scope.value("trial").at("_cached_frozen_trial"))
                    if trial is None or position.folds != 1:
                        return  # Curves of several folds would be mixed up in one logbook.
        for depth, library in trainers_in(scopes):
            owner = library.results.owner_in(scopes[depth]) if library.results else None
            if library.results and owner and owner.is_a(library.results.OWNER):
                if position.trainer is None or _is_one_epoch_of_a_loop(position):
                    break
                followed = self._trainer(owner)
                if followed is None and not (trial and trial.has_a_fit):
                    logbook = trial or self._logbook_for(scopes[: depth + 1], position)
                    followed = TrainerSource(library.results(logbook, scopes[depth]), owner, locate)
                    logbook.has_a_fit = True
                yield from filter(None, [followed])
                return
        if position.loop and position.is_surely_training:
            yield from filter(None, [self._own_loop(thread, scopes, position, trial)])

    def _study(self, study: LiveValue, position: Position, locate: Locate) -> StudySource:
        known = (s for s in self._sources if isinstance(s, StudySource) and s.is_alive)
        source = next((each for each in known if each.follows(study)), None)
        if source is None:
            source = StudySource(study, locate)
            source.poll()
            self._paced.append(_Paced(source, position.clock))
        if position.rounds:
            source.length = int(source.place) + position.rounds - position.round
        return source

    def _trainer(self, owner: LiveValue) -> Optional[TrainerSource]:
        for source in self._sources:
            if isinstance(source, TrainerSource) and source.is_alive and source.follows(owner):
                return source
        return None

    def _logbook_for(self, scopes: Sequence[Scope], position: Position) -> Logbook:
        """Return a new logbook, or the last one if this fit goes on from where that one ended."""
        self.finish()
        for last in (book for source in self._sources[-1:] for book in source.logbooks):
            if 0 < last.latest_place - 1 <= position.resumed_at_epoch and not last.about.trial:
                self._paced.pop()
                return last
        return Logbook(_fit_in(rounds_around(scopes), position))

    def _own_loop(
        self, thread: int, scopes: Sequence[Scope], position: Position, trial: Optional[Logbook]
    ) -> Optional[OwnLoop]:
        own = next(
            (at for at, s in reversed(list(enumerate(scopes))) if "/optuna/" in s.frame.file), -1
        )
        nest = nest_in(scopes[own + 1 :])
        running = nest and (nest.epochs or nest.steps)
        if not (nest and running and running.is_users):
            return None
        # One function may be called from two lines, each of which begins another fit.
        callers = [each.frame.line for each in takewhile(lambda s: s is not running.scope, scopes)]
        turn = trial.about.key if trial else f"{position.round} {position.fold} {callers}"
        key = f"{running.id} {turn} {thread}"
        known = self._loops.get(key)
        if key in self._loops and (known is None or known.is_alive):
            return known
        frame = running.scope.find_in_memory()
        if frame is None:
            return None
        is_in_steps = nest.epochs is None and not re.search(r"(?i)epoch", running.head)
        counter, variables = counter_of(running, is_in_steps), running.scope.variables
        if counter is None or (trial and trial.has_a_fit):
            return None
        about = _fit_in(nest.rounds, position)
        # A loop that has ended and runs again at the same place is another fit too.
        names = [running.id, turn, *(book.about.key for book in (known.logbooks if known else ()))]
        name = f"{zlib.crc32(' '.join(names).encode()):x}"
        about = replace(about, key=name, length=running.turns.total, is_in_steps=is_in_steps)
        if trial:
            trial.about = replace(trial.about, length=about.length, is_in_steps=is_in_steps)
            trial.has_a_fit = True
        frames = ThreadFrames(variables.objects, variables.interpreter, thread, ())
        try:
            loop = OwnLoop(running, counter, frame, frames.has, trial or Logbook(about))
        except UnreadableError:
            return None
        self._loops = {**dict(list(self._loops.items())[-_MOST_SOURCES:]), key: None}
        if loop.kept:
            self._loops[key] = loop
        return self._loops[key]


def _is_one_epoch_of_a_loop(position: Position) -> bool:
    """Return whether the user's own loop counts the epochs, and calls `fit` for each."""
    is_the_trainers = position.loop.startswith(position.trainer or "")
    return not is_the_trainers and (position.rounds, position.folds) == (1, 1)


def _fit_in(rounds: Sequence[RunningLoop], position: Position) -> Fit:
    """Describe a fit by the variables of the user's loops around it."""
    words = []
    for each in rounds:
        target = getattr(each.loop, "target", None) if each.is_users else None
        names = [n.id for n in ast.walk(target) if isinstance(n, ast.Name)] if target else []
        words += [f"{name}={each.scope.value(name).as_word}" for name in names if name != "_"]
    has_more = position.round + 1 < (position.rounds or 0) or position.fold + 1 < (
        position.folds or 0
    )
    arguments = arguments_to_keep([word for word in words if not word.endswith("=?")])
    return Fit("", arguments=arguments, may_be_last=not has_more)


def _noted_fits(noted: Sequence[LiveValue], locate: Locate) -> Iterator[Source]:
    kinds: list[type[ResultsReader]] = [each.results for each in all_libraries() if each.results]
    for owner in noted:
        for kind in (each for each in kinds if owner.is_a(each.OWNER)):
            reader = kind(Logbook(Fit("")), None)
            if reader.identity(owner):
                yield TrainerSource(reader, owner, locate)
