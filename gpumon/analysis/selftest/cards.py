"""One list of cards from two sources, which number them differently."""

from collections.abc import Sequence
from dataclasses import dataclass

from gpumon.analysis.builds import visible_gpus
from gpumon.model import units
from gpumon.model.readings.gpus import Gpu
from gpumon.model.selftest.facts import CudaCard, Facts


@dataclass(frozen=True)
class Card:
    name: str
    capability: int | None
    gpu: Gpu | None
    """As NVML, and so nvidia-smi, knows it."""
    number: int | None
    """As the framework counts. None if it cannot see the card."""

    @property
    def label(self) -> str:
        if self.capability is None:
            return self.name
        return f"{self.name} (compute capability {units.capability(self.capability)})"


def list_cards(facts: Facts) -> list[Card]:
    """Those that the framework sees come first, in its order."""
    gpus, seen = facts.nvml.gpus, facts.cuda.cards
    everything = (facts.unmasked_cuda or facts.cuda).cards
    if not everything:  # CUDA did not say, so work it out as CUDA would.
        order = visible_gpus(facts.variable("CUDA_VISIBLE_DEVICES"), gpus)
        cards = [_card(None, gpu, number) for number, gpu in enumerate(order)]
    else:
        cards = [_card(card, _twin(card, everything, gpus), n) for n, card in enumerate(seen)]
        hidden = [card for card in everything if card not in seen]
        cards += [_card(card, _twin(card, everything, gpus), None) for card in hidden]
    return cards + [_card(None, gpu, None) for gpu in gpus if all(c.gpu is not gpu for c in cards)]


def _twin(card: CudaCard, everything: Sequence[CudaCard], gpus: Sequence[Gpu]) -> Gpu | None:
    if len(gpus) == len(everything) == 1:
        return gpus[0]
    # The two write a PCI address with different numbers of leading zeros.
    address = (card.pci or "none").lower()[-12:]
    return next((gpu for gpu in gpus if (gpu.pci or "").lower().endswith(address)), None)


def _card(cuda: CudaCard | None, gpu: Gpu | None, number: int | None) -> Card:
    name = gpu.short_name if gpu else cuda.name if cuda else ""
    capability = (cuda.capability if cuda else None) or (gpu.capability if gpu else None)
    return Card(name, capability, gpu, number)
