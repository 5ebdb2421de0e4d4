"""These records sum up what came of a run. Each grows from the agent's updates, one at a time."""

from bisect import bisect_left
from dataclasses import dataclass, replace
from typing import Optional

from gpumon.model import units
from gpumon.model.readings.results import Curve, Fit, Goal, Trial, TrialState
from gpumon.model.training.metric_names import OBJECTIVE, is_held_out, leading_name


@dataclass(frozen=True)
class Metric:
    """A place is an epoch from 1, or a step. `best` is None for a metric with no known goal."""

    name: str
    goal: Goal
    last: Optional[float] = None
    last_at: float = 0
    best: Optional[float] = None
    best_at: Optional[float] = None
    is_whole: bool = True
    is_final: bool = False
    first_at: Optional[float] = None

    def after(self, curve: Curve) -> "Metric":
        """Take new values. Taking the same ones twice changes nothing."""
        best, best_at = self.best, self.best_at
        for place, value in zip(curve.places, curve.values):
            if value is not None and self.is_better(value, best):
                best, best_at = value, place
        last, last_at = self.last, self.last_at
        if curve.places and curve.places[-1] >= last_at:
            last, last_at = curve.values[-1], curve.places[-1]
        flags = curve.is_whole, curve.is_final
        first_at = next(iter(curve.places), None) if self.first_at is None else self.first_at
        return Metric(self.name, self.goal, last, last_at, best, best_at, *flags, first_at)

    def is_better(self, value: Optional[float], than: Optional[float]) -> bool:
        if value is None or self.goal is Goal.UNKNOWN:
            return False
        return than is None or (value < than if self.goal is Goal.LOW else value > than)

    @property
    def goes_by_its_best(self) -> bool:
        """Return False for a training metric, as its best only shows how well data was learned."""
        return self.goal is not Goal.UNKNOWN and (self.name == OBJECTIVE or is_held_out(self.name))

    @property
    def result(self) -> Optional[float]:
        return self.best if self.goes_by_its_best else self.last

    @property
    def score(self) -> Optional[float]:
        """Return the result with the sign that makes less better, or None if there is no goal."""
        if self.result is None or self.goal is Goal.UNKNOWN:
            return None
        return self.result if self.goal is Goal.LOW else -self.result

    @property
    def is_one_of_many(self) -> bool:
        """Return whether only one of several values was seen, so that none can be called best."""
        return not self.is_whole and self.first_at == self.last_at

    @property
    def is_exact(self) -> bool:
        """Return whether no value that gpumon has missed could change the result."""
        return self.is_final and (self.is_whole or not self.goes_by_its_best)


@dataclass(frozen=True)
class FitResult:
    about: Fit
    """This describes the fit, and has no curves."""
    metrics: tuple[Metric, ...] = ()

    def after(self, news: Fit) -> "FitResult":
        metrics = {each.name: each for each in self.metrics}
        for curve in news.curves:
            metrics[curve.name] = metrics.get(curve.name, Metric(curve.name, curve.goal)).after(
                curve
            )
        return FitResult(replace(news, curves=()), tuple(metrics.values()))

    def metric(self, name: Optional[str]) -> Optional[Metric]:
        return next((each for each in self.metrics if each.name == name), None)

    @property
    def leading(self) -> Optional[Metric]:
        return self.metric(leading_name(each.name for each in self.metrics))

    def is_final(self, metric: Metric) -> bool:
        """Return whether a metric's last value is known to be the last of the whole run."""
        return metric.is_final and self.about.may_be_last

    def place_in_words(self, place: float, with_length: bool = True) -> str:
        about = self.about
        length = f" of {about.length:,}" if about.length and with_length else ""
        return f"{'step' if about.is_in_steps else 'epoch'} {units.place(place)}{length}"


@dataclass(frozen=True)
class Result:
    """A run's result is that of its last fit, or of its study's best trial."""

    fit: FitResult
    fits: int = 1
    trials: int = 0
    """This many of the fits are trials."""
    open_trials: tuple[int, ...] = ()
    """These trials have not been seen to end."""

    @property
    def trial(self) -> Optional[Trial]:
        return self.fit.about.trial

    @property
    def has_other_fits(self) -> bool:
        return self.fits > 1 and self.trial is None


def result_after(before: Optional[Result], fit: FitResult, is_new: bool) -> Result:
    """Return a run's result once one of its fits has begun or changed."""
    result, trial = before or Result(fit, 0), fit.about.trial
    takes_the_lead = is_new and result.trial is None
    open_trials = set(result.open_trials)
    if trial:
        own, best = fit.metric(OBJECTIVE), result.fit.metric(OBJECTIVE)
        takes_the_lead = best is None or (own is not None and own.is_better(own.best, best.best))
        open_trials = (open_trials - {trial.number}) | (
            {trial.number} if trial.state is TrialState.RUNNING else set()
        )
    is_leading = takes_the_lead or fit.about.key == result.fit.about.key
    return Result(
        fit if is_leading else result.fit,
        result.fits + is_new,
        result.trials + (is_new and trial is not None),
        tuple(sorted(open_trials)),
    )


def result_in_words(result: Optional[Result], is_over: bool) -> str:
    """Say what came of a run, as in "Best val_accuracy 0.913, at epoch 17 of 25."."""
    if result is None:
        return ""
    fit, trial, metric = result.fit, result.trial, result.fit.leading
    if trial and (metric is None or metric.name != OBJECTIVE):
        return f"Its study has {units.counted(result.trials, 'trial')}."
    if metric is None:
        return ""
    if trial:
        so_far = "" if is_over else " so far"
        value = f"Best {metric.name}{so_far} {units.metric(metric.best)}"
        said = f"{value}, in trial {trial.number}, of {units.counted(result.trials, 'trial')}."
        unseen = units.counted(len(result.open_trials), "trial")
        return (
            f"{said} gpumon did not see {unseen} end." if is_over and result.open_trials else said
        )
    said = metric_in_words(fit, metric, is_over)
    if result.fits > 1 or not fit.about.may_be_last:
        which = (
            "the last of its fits" if is_over and fit.about.may_be_last else "the latest fit seen"
        )
        said += f" That is of {which}."
    return said


def metric_in_words(fit: FitResult, metric: Metric, is_over: bool) -> str:
    is_one_of_many = metric.goes_by_its_best and metric.is_one_of_many
    if not metric.goes_by_its_best or metric.best_at is None or is_one_of_many:
        kind = "Final" if metric.is_final else "Last seen" if is_over else "Latest"
        value = f"{kind} {metric.name} {units.metric(metric.last)}"
        said = f"{value}, at {fit.place_in_words(metric.last_at)}."
        return f"{said} gpumon saw no earlier value." if is_one_of_many else said
    so_far = "" if is_over or metric.is_final else " so far"
    value = f"Best {metric.name}{so_far} {units.metric(metric.best)}"
    said = f"{value}, at {fit.place_in_words(metric.best_at)}."
    if not metric.is_whole:
        return f"{said} That is the best of the values that gpumon saw."
    if is_over and not metric.is_final:
        return f"{said} It was last seen at {fit.place_in_words(metric.last_at, False)}."
    return said


def curve_after(before: Optional[Curve], news: Curve) -> Curve:
    """Join new values to a curve. They replace any at the same places or later."""
    if before is None:
        return news
    kept = bisect_left(before.places, news.places[0]) if news.places else len(before.places)
    places, values = before.places[:kept] + news.places, before.values[:kept] + news.values
    return replace(news, places=places, values=values)
