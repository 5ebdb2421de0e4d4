"""A sweep is a group of runs of one script, or the trials or fits of one run."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Optional

from gpumon.model import units
from gpumon.model.results.arguments import arguments_of_each, differing_columns
from gpumon.model.results.metrics import FitResult, Metric
from gpumon.model.results.progress import SAME_SPEED_WITHIN
from gpumon.model.training.metric_names import OBJECTIVE, leading_name

FINISHED = "finished"
_OVER_WITH_NO_FAULT = (FINISHED, "ended")
LONGEST_GAP_S = 60
"""The next run of a sweep is seen this soon, with time for a pause and its imports (heuristic)."""
_NO_SCRIPT = re.compile(r"(Jupyter kernel|Python console|python -c)( in .*)?|.*\.ipynb", re.DOTALL)


def can_be_swept(script: str) -> bool:
    """Return False for a notebook or a console, whose runs a person starts one by one."""
    return _NO_SCRIPT.fullmatch(script) is None


@dataclass(frozen=True)
class Member:
    """A member is one row of a sweep's table."""

    name: str
    arguments: tuple[str, ...]
    outcome: str
    """This is one word, such as "finished", "running" or "pruned"."""
    fit: Optional[FitResult] = None
    seconds: Optional[float] = None
    samples_per_second: Optional[float] = None
    run: int = 0
    """This is the id of its run in the history."""
    has_other_fits: bool = False
    """Its run had several fits, such as the folds of a cross-validation, and `fit` is the last."""

    def metric(self, name: Optional[str]) -> Optional[Metric]:
        return self.fit.metric(name) if self.fit else None


class Fastest(NamedTuple):
    member: int
    in_words: str


class Sweep:
    """Members are known by their index."""

    def __init__(self, members: Sequence[Member], noun: str = "run") -> None:
        self.members, self.noun = members, noun
        self.columns = differing_columns([each.arguments for each in members])
        """For each argument that differs, this has each member's value, or "" if it has none."""
        self.differing = arguments_of_each([each.arguments for each in members])
        self.metric_counts = Counter(
            m.name for each in members if each.fit for m in each.fit.metrics
        )

    @property
    def leading_metric(self) -> Optional[str]:
        """Return the most telling of the metrics that at least half as many have as any other."""
        counts = self.metric_counts
        most = max(counts.values(), default=0)
        return leading_name(n for n in counts if 2 * counts[n] >= most or n == OBJECTIVE)

    def ranking(self, name: Optional[str]) -> list[int]:
        """Return the members that have a result in this metric, the best first."""
        metrics = [each.metric(name) for each in self.members]
        scored = [(m.score, index) for index, m in enumerate(metrics) if m and m.score is not None]
        return [index for _, index in sorted(scored)]

    @property
    def fastest(self) -> Optional[Fastest]:
        """Go by samples or by the whole time, as a larger batch takes fewer and slower steps."""
        name = self.leading_metric  # A run with no result may have left without training.
        done = {
            index: each
            for index, each in enumerate(self.members)
            if each.outcome == FINISHED and (name is None or each.metric(name))
        }
        rates = {n: each.samples_per_second or 0 for n, each in done.items()}
        by_samples = all(rates.values())
        if not by_samples:
            rates = {n: 1 / each.seconds for n, each in done.items() if each.seconds}
        if len(rates) < 2 or max(rates.values()) < (1 + SAME_SPEED_WITHIN) * min(rates.values()):
            return None
        index = max(rates, key=rates.__getitem__)
        if by_samples:
            return Fastest(index, f"{units.rate(rates[index])} samples a second")
        return Fastest(index, f"{units.duration(1 / rates[index])} in all")

    @property
    def outcomes_in_words(self) -> str:
        counts = Counter(each.outcome for each in self.members)
        return ", ".join(f"{count:,} {outcome}" for outcome, count in counts.most_common())

    def in_words(self, name: Optional[str]) -> str:
        """Say which member was best in a metric, and which was fastest."""
        said, fastest = [], self.fastest
        for index in self.ranking(name)[:1]:
            fit, metric = self.members[index].fit, self.members[index].metric(name)
            assert fit
            assert metric
            kind = name if metric.goes_by_its_best else f"last {name}"
            has_a_place = metric.goes_by_its_best and metric.best_at
            at = f", at {fit.place_in_words(metric.best_at or 0)}" if has_a_place else ""
            said.append(f"Best {kind} {units.metric(metric.result)}, {self._named(index)}{at}.")
            if self.members[index].outcome not in (*_OVER_WITH_NO_FAULT, "running"):
                said.append(f"That {self.noun} did not finish.")
            unsure = sum(not self._is_exact(each, name) for each in self.members)
            if unsure:
                said.append(
                    f"gpumon did not see every value of {units.counted(unsure, self.noun)}."
                )
            if any(each.has_other_fits for each in self.members):
                said.append("That goes by the last fit of each run.")
        if fastest:
            said.append(f"Fastest: {fastest.in_words}, {self._named(fastest.member)}.")
        return " ".join(said)

    def _named(self, index: int) -> str:
        words, name = " ".join(self.differing[index]), self.members[index].name
        return f"with {words}" if words else f"in {name}"

    def _is_exact(self, member: Member, name: Optional[str]) -> bool:
        metric = member.metric(name)
        return member.outcome not in _OVER_WITH_NO_FAULT or bool(metric and metric.is_exact)
