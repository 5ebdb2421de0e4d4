"""The agent reads a job's position now and then, and gpumon estimates its progress from those."""

import math
from dataclasses import dataclass, replace
from typing import Optional

_MAX_LOSS = 1e9
"""A larger loss is a misread or has diverged, and would flatten the graph (heuristic)."""


@dataclass(frozen=True)
class Position:
    """A position is one reading of a training loop's counters. Each counts what is done, from 0."""

    loop: str = ""
    """This id changes when the job enters another loop, and is empty if the job is in none."""
    clock: float = 0.0
    """The reading was taken at this time on the agent's monotonic clock."""
    step: Optional[int] = None
    steps: Optional[int] = None
    """This is the number of steps in an epoch, or in the whole run if `counts_across_epochs`."""
    epoch: Optional[int] = None
    epochs: Optional[int] = None
    counts_across_epochs: bool = False
    round: int = 0
    rounds: Optional[int] = 1
    """Rounds count the outermost loop around the epochs, such as a study's trials. Their number is
    None if that loop's length is unknown, and so then is the share of the whole run."""
    rounds_s: Optional[float] = None
    """The rounds had been running for this long, by the job's own record."""
    fold: int = 0
    folds: Optional[int] = 1
    """Folds count any loops between the rounds and the epochs, as in a trial's cross-validation."""
    seconds_to_limit: Optional[float] = None
    """The job's own time limit ends the run this long after the reading."""
    is_between_steps: bool = False
    """The job is outside its step loop, for example to validate."""
    batch_size: Optional[int] = None
    loss: Optional[float] = None
    loss_is_finite: Optional[bool] = None
    loss_is_a_sum: bool = False
    """The loss is a running sum, so one overflow stays in it until the epoch ends."""
    trainer: Optional[str] = None
    is_surely_training: bool = True
    fingerprint: Optional[int] = None
    """This checksum of the main thread's variables stays the same while the job stands still."""
    precision_evidence: Optional[str] = None
    """If the job is seen to compute in float32, this sentence says how gpumon knows."""
    is_refused: bool = False
    resumed_at_epoch: int = 0
    has_cached_pipeline: bool = False
    """The data comes through tf.data's `cache`, with costly work before the cache."""

    def with_loss(self, loss: Optional[float]) -> "Position":
        if loss is None:
            return self
        shown = loss if abs(loss) < _MAX_LOSS else None
        return replace(self, loss=shown, loss_is_finite=math.isfinite(loss))
