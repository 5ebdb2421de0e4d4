"""These widgets list the SSH machines, and the environments that have gpumon's companion files."""

from collections.abc import Sequence
from functools import partial

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QListWidget, QWidget

from gpumon.model.hosts import Host
from gpumon.model.selftest.changes import COMPANION
from gpumon.model.selftest.environments import Environment, Target
from gpumon.monitor.selftest.self_test import Fixes
from gpumon.ui.session import Session
from gpumon.ui.window.dialogs.companion_offer import CompanionOffer
from gpumon.ui.window.widgets.basic import button, column_in, label, row_of
from gpumon.ui.window.widgets.blocks import confirm

_ABOUT_COMPANION = (
    "The companion is a few small files in a Python environment. With it gpumon can say why a job "
    "crashed, and knows its exact last results. On Ubuntu and in WSL, gpumon also needs "
    "it to look into a job."
)


class NameList(QListWidget):
    def __init__(self, accessible_name: str) -> None:
        super().__init__()
        self.setAccessibleName(accessible_name)
        self.setFixedHeight(self.fontMetrics().height() * 4)
        self.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)

    def show_names(self, names: Sequence[str]) -> None:
        self.clear()
        self.addItems(names)
        self.setCurrentRow(0)


class MachineList(QWidget):
    add_wanted = Signal()

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.names = NameList("Machines")
        self._none = label(
            "Get graphs, alerts and answers for jobs on another computer.", wrap=True, muted=True
        )
        self._remove = button("Remove", self._remove_selected)
        row = row_of()
        self.setLayout(row)
        row.addWidget(self.names, 1)
        row.addWidget(self._none, 1)
        for each in (self._remove, button("Add a machine…", self.add_wanted.emit)):
            row.addWidget(each, 0, Qt.AlignmentFlag.AlignTop)
        session.settings_changed.connect(self._fill)
        self._fill()

    def _fill(self) -> None:
        machines = self._session.settings.machines
        self.names.show_names(machines)
        for part in (self.names, self._remove):
            part.setVisible(bool(machines))
        self._none.setVisible(not machines)

    def _remove_selected(self) -> None:
        self._session.monitor.machines.remove(self.names.currentItem().text())
        self._session.settings_changed.emit()
        self._session.changed.emit()


class CompanionList(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._found: dict[Host, list[Environment]] = {}
        self._rows: list[tuple[Host, Environment]] = []
        self._note = label(_ABOUT_COMPANION, wrap=True, muted=True)
        self.names = NameList("Environments with the companion")
        self._remove = button("Remove…", self._offer_removal)
        row = row_of(self.names, grows=self.names)
        row.addWidget(self._remove, 0, Qt.AlignmentFlag.AlignTop)
        self.offer = CompanionOffer(session)
        self.offer.added.connect(self._search)
        column_in(self, self._note, row, self.offer)
        self._fill()

    def showEvent(self, event: QShowEvent) -> None:
        if not event.spontaneous():
            self._search()

    def _search(self) -> None:
        links = self._session.monitor.real_links
        self._found = {host: found for host, found in self._found.items() if host in links}
        for host in links:
            self._session.monitor.environments.find(host, partial(self._answered, host))

    def _answered(self, host: Host, found: list[Environment] | str) -> None:
        self._found[host] = [] if isinstance(found, str) else found
        self._fill()

    def _fill(self) -> None:
        self._rows = [
            (host, each)
            for host, found in self._found.items()
            for each in found
            if each.companion_files
        ]
        self.offer.offer(self._found)
        self.names.show_names([host.prefixed(each.prefix) for host, each in self._rows])
        for part in (self.names, self._remove):
            part.setVisible(bool(self._rows))
        none = "No environment has it yet."
        self._note.setText(f"{_ABOUT_COMPANION} {'These have it:' if self._rows else none}")

    def _offer_removal(self) -> None:
        host, environment = self._rows[self.names.currentRow()]
        fixes = Fixes(self._session.monitor.link(host), Target(environment.python))
        remove = partial(fixes.undo, COMPANION, self._removed)
        files = "\n".join(environment.companion_files)
        confirm(self, "Remove the companion's files?", files, "Remove", remove)

    def _removed(self, worked: bool, message: str) -> None:
        if worked:
            self._search()
        else:
            self._note.setText(message)
