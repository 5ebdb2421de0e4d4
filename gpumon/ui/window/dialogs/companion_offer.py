"""This part of a page lets the user choose an environment, and add the companion to it."""

from collections.abc import Mapping, Sequence

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from gpumon.model.hosts import Host
from gpumon.model.selftest.environments import Environment, Target
from gpumon.monitor.selftest.self_test import Fixes
from gpumon.ui.session import Session
from gpumon.ui.window.dialogs.companion_dialog import CompanionDialog
from gpumon.ui.window.widgets.basic import button, row_of
from gpumon.ui.window.widgets.chooser import Chooser, environment_choice


class CompanionOffer(QWidget):
    added = Signal()

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.chooser = Chooser("Environment for the companion")
        self.dialog: CompanionDialog | None = None
        self.add = button("Add the companion…", self._offer)
        self.setLayout(row_of(self.chooser, self.add, grows=self.chooser))
        self.hide()

    def offer(self, environments: Mapping[Host, Sequence[Environment]]) -> None:
        """List the environments that lack the companion, those with a framework first."""
        lacking = [
            (e, host) for host, each in environments.items() for e in each if not e.companion_files
        ]
        lacking.sort(key=lambda pair: not pair[0].frameworks)
        self.chooser.offer([environment_choice(*pair) for pair in lacking])
        self.setVisible(bool(lacking))

    def _offer(self) -> None:
        choice = self.chooser.chosen
        if choice:
            fixes = Fixes(self._session.monitor.link(choice.host), Target(choice.target.python))
            self.dialog = CompanionDialog(fixes, self.window())
            self.dialog.added.connect(self.added)
            self.dialog.open()
