"""The environments that have the companion, on every machine that is watched."""

from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QHBoxLayout, QListWidget, QListWidgetItem, QVBoxLayout, QWidget

from gpumon.model.hosts import Host
from gpumon.model.selftest.changes import COMPANION
from gpumon.model.selftest.environments import Environment, Target
from gpumon.monitor.selftest.companions import find_companions
from gpumon.monitor.selftest.fixes import Fixes
from gpumon.ui.session import Session
from gpumon.ui.window.widgets.basic import button, label
from gpumon.ui.window.widgets.blocks import confirm

_ABOUT = (
    "The companion is a few small files in a Python environment. With it gpumon can say why a job "
    "crashed, and on Ubuntu and in WSL it can look into a job only with it."
)


class CompanionList(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._found: dict[Host, list[Environment]] = {}
        self._rows: list[tuple[Host, Environment]] = []
        self._note = label(_ABOUT, wrap=True, muted=True)
        self.names = QListWidget()
        self.names.setAccessibleName("Environments with the companion")
        self.names.setFixedHeight(self.fontMetrics().height() * 4)
        self.names.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.names.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self._remove = button("Remove…", self._offer_removal)
        row = QHBoxLayout()
        row.addWidget(self.names, 1)
        row.addWidget(self._remove, 0, Qt.AlignmentFlag.AlignTop)
        column = QVBoxLayout(self)
        column.setContentsMargins(0, 0, 0, 0)
        column.addWidget(self._note)
        column.addLayout(row)
        self._fill()

    def showEvent(self, event: QShowEvent) -> None:
        if not event.spontaneous():
            self._search()

    def _search(self) -> None:
        links = self._session.monitor.real_links
        self._found = {name: found for name, found in self._found.items() if name in links}
        for name, link in links.items():
            find_companions(link, None, partial(self._answered, name))

    def _answered(self, host: Host, found: list[Environment] | str) -> None:
        self._found[host] = [] if isinstance(found, str) else found
        self._fill()

    def _fill(self) -> None:
        self._rows = [(host, each) for host, found in self._found.items() for each in found]
        self.names.clear()
        for host, environment in self._rows:
            self.names.addItem(QListWidgetItem(host.prefixed(environment.prefix)))
        self.names.setCurrentRow(0)
        for part in (self.names, self._remove):
            part.setVisible(bool(self._rows))
        none = "None has it. A self-test offers it, and so does a job that cannot be read."
        self._note.setText(f"{_ABOUT} {'These have it:' if self._rows else none}")

    def _offer_removal(self) -> None:
        host, environment = self._rows[self.names.currentRow()]
        fixes = Fixes(self._session.monitor.link(host), Target(environment.python))
        remove = partial(fixes.undo, COMPANION, self._removed)
        files = "\n".join(environment.companion_files)
        confirm(self, "Remove the companion's files?", files, "Remove", remove)

    def _removed(self, worked: bool, said: str) -> None:
        if worked:
            self._search()
        else:
            self._note.setText(said)
