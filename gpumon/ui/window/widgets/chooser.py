"""The chooser lists the jobs and environments that can be tested."""

from dataclasses import dataclass

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QComboBox

from gpumon.hosts.kinds import LOCAL
from gpumon.model.hosts import Host
from gpumon.model.readings.jobs import Framework, FrameworkName
from gpumon.model.selftest.environments import Environment, Kind, Target, environment_name
from gpumon.model.units import shortened
from gpumon.monitor.state.views import JobView
from gpumon.ui import words
from gpumon.ui.window.widgets.basic import plain_tooltip


@dataclass(frozen=True)
class Choice:
    key: str
    name: str
    text: str
    detail: str
    target: Target
    frameworks: tuple[FrameworkName, ...] = ()
    host: Host = LOCAL


def job_choice(view: JobView) -> Choice:
    job, name = view.job, words.labelled(shortened(view.title), view.host)
    text = f"{name}, as it was started: {_installed(job.frameworks)}"
    frameworks = tuple(each.name for each in job.frameworks)
    return Choice(view.key, name, text, job.script, view.target, frameworks, view.host)


def environment_choice(environment: Environment, host: Host) -> Choice:
    name = host.prefixed(shortened(environment_name(environment.prefix)))
    kinds = [] if environment.kind is Kind.SYSTEM else [environment.kind.value]
    if environment.kernel_name:
        kinds.append(f"kernel “{shortened(environment.kernel_name)}”")
    title = f"{name} ({', '.join(kinds)})" if kinds else name
    text, python = f"{title}: {_installed(environment.frameworks)}", environment.python
    frameworks = tuple(each.name for each in environment.frameworks)
    return Choice(f"{host}:{python}", name, text, python, environment.target, frameworks, host)


def _installed(frameworks: tuple[Framework, ...]) -> str:
    return ", ".join(framework.label for framework in frameworks) or "no framework"


class Chooser(QComboBox):
    def __init__(self, name: str) -> None:
        super().__init__()
        self.choices: list[Choice] = []
        self.setAccessibleName(name)
        self.setPlaceholderText("Looking for Python environments…")
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.setMinimumWidth(120)  # Otherwise the placeholder would widen the window.
        self.setMaxVisibleItems(14)

    @property
    def chosen(self) -> Choice | None:
        index = self.currentIndex()
        return self.choices[index] if 0 <= index < len(self.choices) else None

    def offer(self, choices: list[Choice], wanted: Choice | None = None) -> None:
        """List the choices, and select the first or `wanted`, which is added if it is missing."""
        keys = [choice.key for choice in choices]
        if wanted and wanted.key not in keys:
            choices, keys = [wanted, *choices], [wanted.key, *keys]
        self.blockSignals(True)
        self.clear()
        self.choices = choices
        for index, choice in enumerate(choices):
            self.addItem(choice.text)
            self.setItemData(index, plain_tooltip(choice.detail), Qt.ItemDataRole.ToolTipRole)
        self.setCurrentIndex(keys.index(wanted.key) if wanted else 0)
        self.blockSignals(False)
