"""How far a job has got: as the agent reads it now and then, and as gpumon counts on from that."""

from dataclasses import dataclass
from typing import Optional

from gpumon.model import units


@dataclass(frozen=True)
class Position:
    """One look at a training loop's counters. Each counts what is done, from 0."""

    loop: str = ""
    """Changes when the job enters another loop. Empty if it is in none."""
    clock: float = 0.0
    """The agent's own, which never jumps."""
    step: Optional[int] = None
    steps: Optional[int] = None
    """In an epoch, unless `counts_across_epochs`."""
    epoch: Optional[int] = None
    epochs: Optional[int] = None
    counts_across_epochs: bool = False
    first_epoch: int = 0
    """The number that the job itself gives its first."""
    round: int = 0
    rounds: int = 1
    """Of any loops around the epochs, such as folds."""
    is_between_steps: bool = False
    """As in validation."""
    batch_size: Optional[int] = None
    loss: Optional[float] = None
    loss_is_finite: Optional[bool] = None
    loss_is_a_sum: bool = False
    """Then one overflow stays in it until the epoch ends."""
    trainer: Optional[str] = None
    is_surely_training: bool = True
    precision_evidence: Optional[str] = None
    """Set if it is seen to compute in float32."""
    is_refused: bool = False
    batches_taken: Optional[int] = None
    """By a loop with no step counter. It shows only while the loop waits for its loader."""
    resumed_at_epoch: int = 0
    has_cached_pipeline: bool = False
    """Its data comes through tf.data's `cache`, with costly work before that."""


@dataclass(frozen=True)
class RunProgress:
    step: Optional[int] = None
    """Done in the whole run, as far as that can be told."""
    epoch: Optional[int] = None
    """The one that it is in, from 1."""
    epochs: Optional[int] = None
    share_done: Optional[float] = None
    steps_per_second: Optional[float] = None
    items_per_second: Optional[float] = None
    seconds_left: Optional[float] = None
    loss: Optional[float] = None
    batch_size: Optional[int] = None

    @property
    def place_in_words(self) -> Optional[str]:
        if self.epoch is not None and self.epochs != 1:
            return f"epoch {self.epoch}" + (f" of {self.epochs}" if self.epochs else "")
        return None if self.step is None else f"step {self.step:,}"

    @property
    def speed_in_words(self) -> list[str]:
        rates = ((self.steps_per_second, "steps"), (self.items_per_second, "samples"))
        return [f"{units.rate(rate)} {what} a second" for rate, what in rates if rate]
