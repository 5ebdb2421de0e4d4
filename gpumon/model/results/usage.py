"""These records say how much of the GPU one job uses, as far as the driver reveals it."""

from dataclasses import dataclass
from enum import Enum
from typing import Optional

from gpumon.model.readings.gpus import Gpu


class Hold(str, Enum):
    """This says whether a job has a GPU open."""

    HELD = "held"
    NOT_HELD = "not-held"
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class GpuUse:
    hold: Hold
    held: tuple[Gpu, ...] = ()
    card: Optional[Gpu] = None
    """The job is judged by this card, the busiest of those that it holds."""
    load_percent: Optional[float] = None
    """This is the job's own part of that card's load."""
    surely_active: bool = False
    """Some of that load, however little, can only come from this job."""
    memory_mib: Optional[float] = None
    rivals: int = 0
    """This many other programs have that card open for computing."""
    sharers: int = 1
    """This many programs put a measurable load on that card, the job included."""

    @property
    def card_percent(self) -> Optional[float]:
        return self.card.load_percent if self.card else None

    @property
    def load_is_card_wide(self) -> bool:
        """Return whether the job's own load is unknown, so that graphs show the whole card's."""
        return self.card is not None and self.load_percent is None

    @property
    def memory_is_card_wide(self) -> bool:
        return self.card is not None and self.memory_mib is None

    @property
    def fed_percent(self) -> Optional[float]:
        """Return the card's load or, if that is lower, the job's load times the sharers."""
        card = self.card_percent
        if card is None or self.load_percent is None or self.sharers == 1:
            return card
        return min(card, self.load_percent * self.sharers)
