"""These records say how far a run has got, and how fast it goes."""

from dataclasses import dataclass
from typing import Optional

from gpumon.model import units


@dataclass(frozen=True)
class RunProgress:
    step: Optional[int] = None
    """This counts the steps of the whole run, as far as they are known."""
    epoch: Optional[int] = None
    """This is the current epoch, counted from 1."""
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
