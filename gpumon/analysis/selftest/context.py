"""Everything that a check may know, and the ways in which it words a fix."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from gpumon.analysis.knowledge import CudaRelease, Knowledge, Version, version
from gpumon.analysis.selftest.cards import Card, list_cards
from gpumon.model.readings.jobs import Framework, FrameworkName
from gpumon.model.results.findings import Finding, Fix
from gpumon.model.results.self_tests import Outcome
from gpumon.model.selftest.changes import Install, StartupSetting, Variable
from gpumon.model.selftest.commands import install_commands, shell_line, variable_line
from gpumon.model.selftest.environments import Kind
from gpumon.model.selftest.facts import Facts


@dataclass(frozen=True)
class Result:
    summary: str
    findings: Sequence[Finding] = ()
    details: Sequence[str] = ()
    outcome: Outcome | None = None
    """By default, what the findings make it."""


def found(finding: Finding, details: Sequence[str] = ()) -> Result:
    return Result(finding.title, [finding], details)


class CheckContext:
    def __init__(self, facts: Facts, knowledge: Knowledge) -> None:
        self.facts = facts
        self.knowledge = knowledge
        self.finding = knowledge.catalogue.finding
        self.windows = facts.computer.windows
        self.framework: Framework | None = facts.build.framework if facts.build else None
        self.label = self.framework.label if self.framework else "the framework"
        self.release: Version = version(self.framework.version if self.framework else None)
        self.python: Version = version(facts.interpreter.version)[:2]
        self.built_for: Version = version(facts.build.cuda if facts.build else None)[:2]
        self.search_variable = "PATH" if self.windows else "LD_LIBRARY_PATH"

    def uses(self, name: FrameworkName) -> bool:
        return self.framework is not None and self.framework.name is name

    @property
    def has_cuda_build(self) -> bool:
        return self.framework is not None and bool(self.framework.cuda_build)

    @property
    def in_conda(self) -> bool:
        return self.facts.interpreter.kind in (Kind.CONDA, Kind.CONDA_BASE)

    @cached_property
    def cards(self) -> list[Card]:
        return list_cards(self.facts)

    @property
    def card(self) -> Card | None:
        """The one that the framework takes, or would if it could see any."""
        return self.cards[0] if self.cards else None

    @property
    def capability(self) -> int | None:
        return self.card.capability if self.card else None

    @property
    def cuda_ceiling(self) -> Version:
        """The newest CUDA that the driver runs, or () if unknown."""
        stated = filter(None, (self.facts.nvml.cuda_ceiling, self.facts.cuda.version))
        lowest = min(stated, default=0)
        return (lowest // 1000, lowest % 1000 // 10) if lowest else ()

    @property
    def cuda_release(self) -> CudaRelease | None:
        return self.knowledge.cuda_release(self.built_for)

    def search_path(self, first: Sequence[str] = (), without: Sequence[str] = ()) -> Variable:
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

    def setting_fix(self, name: str, text: str, variable: Variable) -> Fix:
        """For a variable that is still in time when it is set as Python starts."""
        fix = self.variable_fix(text, variable)
        if self.facts.variable(variable.name) is not None:
            return fix  # The user's own value would win.
        return replace(fix, change=StartupSetting(name, defaults=(variable,)))
