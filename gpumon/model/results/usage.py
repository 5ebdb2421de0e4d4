"""How much of the GPU one job uses, as far as the driver lets us tell."""

from dataclasses import dataclass
from enum import Enum
from typing import Optional

from gpumon.model.readings.gpus import Gpu


class Hold(str, Enum):
    HELD = "held"
    NOT_HELD = "not-held"
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class GpuUse:
    hold: Hold
    held: tuple[Gpu, ...] = ()
    card: Optional[Gpu] = None
    """The card to judge by: the busiest of those that it holds."""
    load_percent: Optional[float] = None
    """The part of that card's load that is this job's."""
    surely_active: bool = False
    """Some of that load, however little, can be nobody else's."""
    memory_mib: Optional[float] = None
    rivals: int = 0
    """Other programs that compute on that card."""
    sharers: int = 1
    """Programs at work on that card, this job among them, where the driver tells them apart."""

    @property
    def card_percent(self) -> Optional[float]:
        return self.card.load_percent if self.card else None

    @property
    def load_is_the_card_s(self) -> bool:
        """Graphs then show the whole card's, for want of the job's own."""
        return self.card is not None and self.load_percent is None

    @property
    def memory_is_the_card_s(self) -> bool:
        return self.card is not None and self.memory_mib is None

    @property
    def fed_percent(self) -> Optional[float]:
        """How well it feeds the GPU: the card's load, or how much of an even share it takes."""
        card = self.card_percent
        if card is None or self.load_percent is None or self.sharers == 1:
            return card
        return min(card, self.load_percent * self.sharers)
