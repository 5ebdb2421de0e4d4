"""The user chooses what to test in this row."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QComboBox, QWidget

from gpumon.hosts.kinds import LOCAL
from gpumon.model.hosts import Host
from gpumon.model.selftest.environments import Environment, Target
from gpumon.model.units import shortened
from gpumon.ui.session import Session
from gpumon.ui.window.dialogs.file_dialogs import choose_file_to_open
from gpumon.ui.window.self_test.comparison import ComparisonDialog
from gpumon.ui.window.widgets.basic import button, label, row_of
from gpumon.ui.window.widgets.chooser import Choice, Chooser, environment_choice, job_choice


class TargetBar(QWidget):
    changed = Signal()

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._picked: Choice | None = None
        self._environments: dict[Host, list[Choice]] = {}
        self.searched = self._shows_all = False
        self.choices: list[Choice] = []
        self.comparison: ComparisonDialog | None = None
        self.chooser = Chooser("What to test")
        self.chooser.activated.connect(self._activated)
        self.framework = QComboBox()
        self.framework.setAccessibleName("Framework")
        self.framework.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToContents)
        self.framework.activated.connect(self.changed)
        self.framework.hide()
        buttons = (button("Browse…", self._browse), button("Compare…", self._compare))
        parts = (label("Test"), self.chooser, self.framework, *buttons)
        self.setLayout(row_of(*parts, grows=self.chooser, margins=(2, 0, 0, 0)))

    @property
    def target(self) -> Target | None:
        choice = self.chooser.chosen
        if choice is None or len(choice.frameworks) < 2:
            return choice.target if choice else None
        return replace(choice.target, framework=choice.frameworks[self.framework.currentIndex()])

    def pick(self, choice: Choice | None) -> None:
        """Rebuild the lists of targets and frameworks, and select the choice."""
        before, self._picked = self.chooser.chosen, choice
        jobs = [view for view in self._session.monitor.jobs if view.host.can_run_programs]
        hosts = self._session.monitor.links
        listed = [each for host in hosts for each in self._environments.get(host, ())]
        self.choices = [*(each for each in listed if each.frameworks), *map(job_choice, jobs)]
        no_framework = [each for each in listed if not each.frameworks]
        is_folded = bool(self.choices and no_framework) and not self._shows_all
        self.chooser.offer(self.choices + ([] if is_folded else no_framework), choice)
        self.choices += no_framework
        if is_folded:
            self.chooser.addItem(f"Show {len(no_framework)} more, with no framework…")
        chosen = self.chooser.chosen
        names = [name.value for name in chosen.frameworks] if chosen else []
        shown = [self.framework.itemText(index) for index in range(self.framework.count())]
        if names != shown or chosen != before:
            self.framework.clear()
            self.framework.addItems(names)
            if chosen and chosen.target.framework:
                self.framework.setCurrentText(chosen.target.framework.value)
        self.framework.setVisible(len(names) > 1)
        self.changed.emit()

    def _activated(self) -> None:
        if self.chooser.chosen:
            self.pick(self.chooser.chosen)
        else:
            self._shows_all = True
            self.pick(self._picked)
            self.chooser.showPopup()

    def search(self, then: Callable[[], object] | None = None, main_host: Host = LOCAL) -> None:
        """Search every host for environments, and call `then` once `main_host` has answered.

        If `main_host` is not the local host, its likeliest environment is selected.
        """
        monitor = self._session.monitor

        def found(host: Host, environments: list[Environment] | str) -> None:
            self.searched = True
            has_failed = isinstance(environments, str)
            if host.is_local:
                problem = "The search failed" if has_failed else "No Python was found"
                self.chooser.setPlaceholderText(f"{problem}. Use Browse to point to a Python")
            if not isinstance(environments, str):
                self._environments[host] = [environment_choice(each, host) for each in environments]
            if host == main_host and not host.is_local:
                self.pick(next(iter(self._environments.get(host, ())), None))
            else:
                self.pick(self._picked)
            if then and host == main_host:
                then()

        reachable = [host for host, state in monitor.hosts.items() if not state.is_unreachable]
        for host in dict.fromkeys([LOCAL, main_host, *reachable]):
            if host.can_run_programs:
                monitor.environments.find(host, partial(found, host))

    def add_python(self, path: Path | str) -> None:
        python = str(Path(path))
        self._session.monitor.environments.remember(python)
        name = shortened(python, 60)
        self.pick(Choice(f"{LOCAL}:{python}", name, name, python, Target(python, activate=True)))
        self.search()

    def _browse(self) -> None:
        title, kinds = "Choose the environment's Python", "Python (python*);;All files (*)"
        # Keep a venv's link, as resolving it would select the base Python.
        choose_file_to_open(self, title, self.add_python, kinds, keep_links=True)

    def _compare(self) -> None:
        if self.comparison is None:
            self.comparison = ComparisonDialog(self._session, self)
        self.comparison.offer(self.choices, self.chooser.chosen)
