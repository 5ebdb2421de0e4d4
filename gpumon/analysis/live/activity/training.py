"""The evidence that a job is really training, and for how long it has been."""

from typing import NamedTuple

from gpumon.analysis.live.activity.stack_summary import StackSummary, Work
from gpumon.analysis.thresholds import Training
from gpumon.model.readings.jobs import FrameworkName


class Signs(NamedTuple):
    """An unbroken run of signs of training. Its times are the job's age."""

    first: float
    latest: float
    are_several: bool
    """One sign alone could be a passing operation."""


class Evidence(NamedTuple):
    signs: Signs | None = None
    rests_on_stacks: bool = False
    """The readings alone would not have shown the latest sign."""
    stepped_at: float | None = None
    summaries: tuple[StackSummary, ...] = ()
    """The last few."""
    reads_without_training: int = 0
    failed_reads: int = 0
    is_refused: bool = False
    framework: FrameworkName | None = None
    cores_when_seen: float = 0.0
    """The CPU load when the stacks last showed it training."""

    @property
    def since(self) -> float | None:
        return self.signs.first if self.signs and self.signs.are_several else None

    @property
    def span(self) -> float:
        """From the first sign to the latest, so that a brief burst never adds up to more."""
        return self.signs.latest - self.signs.first if self.signs else 0.0

    @property
    def is_blind(self) -> bool:
        return self.is_refused or self.failed_reads >= Training.FAILURES_THAT_MEAN_BLIND

    @property
    def shows_waiting_for_input(self) -> bool:
        waits = sum(each.work is Work.WAITING_FOR_INPUT for each in self.summaries)
        return waits > max(len(self.summaries) / 2, 1)

    def shows_only(self, *kinds: Work) -> bool:
        are_enough = len(self.summaries) >= Training.READS_TO_BE_SURE
        return are_enough and all(each.work in kinds for each in self.summaries)

    def with_sign(self, age: float, rests_on_stacks: bool = False) -> "Evidence":
        signs = Signs(self.signs.first, age, True) if self.signs else Signs(age, age, False)
        return self._replace(signs=signs, rests_on_stacks=rests_on_stacks)

    def with_summary(self, age: float, summary: StackSummary, cores: float) -> "Evidence":
        stepped_at = age if summary.work.is_training else self.stepped_at
        stepped_lately = (
            stepped_at is not None and age - stepped_at <= Training.FETCH_FOLLOWS_STEP_S
        )
        if summary.work is Work.FETCHING and stepped_lately:
            summary = StackSummary(Work.WAITING_FOR_INPUT)
        evidence = self._replace(
            stepped_at=stepped_at,
            summaries=(*self.summaries, summary)[-Training.READS_KEPT :],
            reads_without_training=self.reads_without_training + 1,
            failed_reads=0,
            framework=summary.framework or self.framework,
        )
        if not summary.work.is_training:
            return evidence
        evidence = evidence._replace(reads_without_training=0, cores_when_seen=cores)
        return evidence.with_sign(age, rests_on_stacks=True)

    def with_failed_read(self, is_refused: bool) -> "Evidence":
        return self._replace(
            reads_without_training=self.reads_without_training + 1,
            failed_reads=self.failed_reads + 1,
            is_refused=is_refused,
        )

    def without_old_signs(self, age: float) -> "Evidence":
        has_lapsed = self.signs and age - self.signs.latest > Training.LAPSES_AFTER_S
        return self._replace(signs=None) if has_lapsed else self

    def started_over(self) -> "Evidence":
        return self._replace(signs=None, stepped_at=None)

    def without_summaries(self) -> "Evidence":
        """The job has gone quiet, and what it does next may be something else."""
        evidence = self.started_over() if self.rests_on_stacks else self
        return evidence._replace(summaries=(), reads_without_training=0)
