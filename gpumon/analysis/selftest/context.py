"""This module holds what every check needs: the facts, the cards, and ways to build a fix."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from gpumon.analysis.builds import visible_gpus
from gpumon.analysis.knowledge import Knowledge, Version, version
from gpumon.model import units
from gpumon.model.readings.gpus import Gpu
from gpumon.model.readings.jobs import Framework, FrameworkName
from gpumon.model.results.findings import Finding, Fix
from gpumon.model.results.self_tests import Outcome
from gpumon.model.selftest.changes import Install, StartupSetting, Variable
from gpumon.model.selftest.commands import install_commands, shell_line, variable_line
from gpumon.model.selftest.environments import Kind
from gpumon.model.selftest.facts import CudaCard, Facts


@dataclass(frozen=True)
class Card:
    """A card joins what CUDA and NVML report of one GPU, since they number GPUs differently."""

    name: str
    capability: int | None
    gpu: Gpu | None
    """This is the card as NVML, and so nvidia-smi, reports it."""
    number: int | None
    """This is the card's number in the framework, or None if the framework cannot see it."""

    @property
    def label(self) -> str:
        if self.capability is None:
            return self.name
        return f"{self.name} (compute capability {units.capability(self.capability)})"


def _list_cards(facts: Facts) -> list[Card]:
    """Return all the cards, starting with those that the framework sees, in its order."""
    gpus, seen = facts.nvml.gpus, facts.cuda.cards
    everything = (facts.unmasked_cuda or facts.cuda).cards
    if not everything:  # CUDA listed no cards, so work out the order as it would.
        order = visible_gpus(facts.variable("CUDA_VISIBLE_DEVICES"), gpus)
        cards = [_card(None, gpu, number) for number, gpu in enumerate(order)]
    else:
        hidden = [(None, card) for card in everything if card not in seen]
        numbered: list[tuple[int | None, CudaCard]] = [*enumerate(seen), *hidden]
        cards = [_card(card, _matching_gpu(card, everything, gpus), n) for n, card in numbered]
    return cards + [_card(None, gpu, None) for gpu in gpus if all(c.gpu is not gpu for c in cards)]


def _matching_gpu(
    card: CudaCard, everything: Sequence[CudaCard], gpus: Sequence[Gpu]
) -> Gpu | None:
    if len(gpus) == len(everything) == 1:
        return gpus[0]
    # CUDA and NVML write a PCI address with different numbers of leading zeros.
    address = (card.pci or "none").lower()[-12:]
    return next((gpu for gpu in gpus if (gpu.pci or "").lower().endswith(address)), None)


def _card(cuda: CudaCard | None, gpu: Gpu | None, number: int | None) -> Card:
    name = gpu.short_name if gpu else cuda.name if cuda else ""
    capability = (cuda.capability if cuda else None) or (gpu.capability if gpu else None)
    return Card(name, capability, gpu, number)


@dataclass(frozen=True)
class Result:
    summary: str
    findings: Sequence[Finding] = ()
    details: Sequence[str] = ()
    outcome: Outcome | None = None
    """If this is None, the outcome follows from the severity of the findings."""


def found(finding: Finding, details: Sequence[str] = ()) -> Result:
    return Result(finding.title, [finding], details)


class CheckContext:
    def __init__(self, facts: Facts, knowledge: Knowledge) -> None:
        self.facts = facts
        self.finding = knowledge.catalogue.finding
        self.windows = facts.computer.windows
        self.framework: Framework | None = facts.build.framework if facts.build else None
        self.label = self.framework.label if self.framework else "the framework"
        self.release: Version = version(self.framework.version if self.framework else None)
        self.python: Version = version(facts.interpreter.version)[:2]
        self.built_for: Version = version(facts.build.cuda if facts.build else None)[:2]
        self.cuda_release = knowledge.cuda_release(self.built_for)
        self.has_cuda_build = bool(self.framework and self.framework.cuda_build)
        self.in_conda = facts.interpreter.kind in (Kind.CONDA, Kind.CONDA_BASE)
        self.unmasked_cuda = facts.unmasked_cuda or facts.cuda
        self.search_variable = "PATH" if self.windows else "LD_LIBRARY_PATH"
        self.cards = _list_cards(facts)
        self.card = self.cards[0] if self.cards else None
        """The framework uses this card, or would use it if it could see any."""
        self.capability = self.card.capability if self.card else None

    def uses(self, name: FrameworkName) -> bool:
        return self.framework is not None and self.framework.name is name

    @property
    def cuda_ceiling(self) -> Version:
        """Return the newest CUDA version that the driver runs, or () if that is unknown."""
        stated = filter(None, (self.facts.nvml.cuda_ceiling, self.facts.cuda.version))
        lowest = min(stated, default=0)
        return (lowest // 1000, lowest % 1000 // 10) if lowest else ()

    def search_path(self, first: Sequence[str] = (), without: Sequence[str] = ()) -> Variable:
        """Return the library search path with some folders put first, and some removed."""
        separator = ";" if self.windows else ":"
        entries = (self.facts.variable(self.search_variable) or "").split(separator)
        kept = [entry for entry in entries if entry and entry.rstrip("/\\") not in without]
        return Variable(self.search_variable, separator.join([*first, *kept]) or None)

    def install_fix(self, text: str, install: Install) -> Fix:
        commands = install_commands(install, self.facts.interpreter)
        lines = [shell_line(command, self.windows) for command in commands]
        return Fix(text, " && ".join(lines), change=install)

    def variable_fix(self, text: str, variable: Variable) -> Fix:
        return Fix(text, variable_line(variable, self.windows), trial=(variable,))

    def unset_fix(self, name: str, text: str = "Remove that variable.") -> Fix:
        return self.variable_fix(text, Variable(name, None))

    def setting_fix(self, name: str, text: str, variable: Variable) -> Fix:
        """Return a fix for a variable that still takes effect if set while Python starts."""
        fix = self.variable_fix(text, variable)
        if self.facts.variable(variable.name) is not None:
            return fix  # The user's own value would win.
        return replace(fix, change=StartupSetting(name, defaults=(variable,)))
