"""A module in `causes/` uses these terms to declare a cause, and to report what its rule saw."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from gpumon.analysis.why.breakdown import Breakdown, most_blamed
from gpumon.analysis.why.shares import Shares
from gpumon.model.readings.profiles import Frame
from gpumon.model.results.findings import Fix
from gpumon.model.training.library import Phase

Examples = Mapping[str, str]
"""Each example shows a fix in code. Its key is a dialect, and may end in a variant."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Cause:
    """A cause is one answer that "Why?" can give. Its text is in `resources/findings/time.toml`."""

    id: str
    headline: str
    """The report opens with this. It may use {job}, {share} and {waits}, as in "The GPU waits"."""
    rule: Callable[[Breakdown], Iterator["Observation"]] | None
    """The rule looks for the cause in each profile. Causes that look alike share one rule.

    A cause has no rule if it is only named when others are ruled out, as in `causes/fallbacks.py`.
    """
    follow_up: Callable[["Observation", Breakdown], Iterator["Observation"]] | None = None
    """When this is the main cause, the follow-up yields what else the user should check."""
    advice: Callable[["Observation", Breakdown, Fix, Examples], Fix] | None = None
    """The advice adapts the general fix to the job."""

    can_be_a_fault: bool = True
    is_suggestion: bool = False
    """A suggestion may speed up a job that keeps its GPU busy. It takes no share of the time."""
    is_lasting: bool = False
    """The cause cannot be a warm-up, as tracing or one save can, so it may alert early."""
    ends_with_the_first_epoch: bool = False
    waits_for_data: bool = False
    waits_for_storage: bool = False
    means_small_steps: bool = False
    """The work is too small for a GPU, so no single line is at fault."""
    slows_the_whole_step: bool = False
    """The cause counts as a main one, although little of its cost shows in the stacks."""
    fix_changes_the_step: bool = False
    """No gain is predicted, because no share says how long a step will take after the fix."""
    looks_like_a_busy_gpu: bool = False
    """Its lines also wait for queued work, so only the GPU's load can prove the cause."""
    can_hide_training: bool = False
    """The cause is reported even if no step was seen, because it may be the reason for that."""
    share_is_idle_time: bool = True
    """Its share is time in which the GPU idles at the line, and the evidence says so."""

    def __post_init__(self) -> None:
        if not self.headline.format(job="job", share="share", waits="waits").strip():
            raise ValueError(f"The cause {self.id} has no headline.")


@dataclass(frozen=True)
class Observation:
    """An observation is a cause as it was seen in one profile."""

    cause: Cause
    share: float
    """The cause takes this share of the time. If the load is known, only idle GPU time counts."""
    line: Frame | None
    evidence: tuple[str | None, ...] = ()
    is_exact: bool = True
    """The time is spent on `line` itself, and not somewhere in the call that the line makes."""
    is_certain: bool = True
    has_a_measured_share: bool = True
    """This is False if the cause's time is hidden among other work, so no gain follows from it."""
    overlap: float = 0.0
    """The cause took this further share of the time while the GPU was working."""
    in_doubt: float = 0.0
    """This part of `share` may remain after the fix."""
    own_load: float = 0.0
    """In this share of the time, the cause's own copies may be what loads the GPU."""

    @property
    def is_fault(self) -> bool:
        return self.cause.can_be_a_fault and self.is_certain

    @property
    def weight(self) -> float:
        """Return the share by which the observation is ranked among others."""
        if self.cause.slows_the_whole_step:
            return max(self.share, Shares.MAIN_WHEN_STARVED)
        return self.share


def whole_phase(cause: Cause, phase: Phase, breakdown: Breakdown) -> Observation:
    """Return an observation that blames all of one phase's time on the cause."""
    activities = breakdown.of(phase)
    working = [each for each in activities if not each.waits_for_gpu]
    overlap = len(working) / max(len(breakdown.activities), 1) - breakdown.lost_in(working)
    return Observation(cause, breakdown.lost(phase), most_blamed(activities), overlap=overlap)


def example_for(breakdown: Breakdown, examples: Examples, variant: str = "") -> str | None:
    """Return the example in the most exact of the job's dialects, or None if there is none."""
    names = (f"{dialect}-{variant}" if variant else dialect for dialect in breakdown.dialects)
    return next((examples[name] for name in names if name in examples), None)
