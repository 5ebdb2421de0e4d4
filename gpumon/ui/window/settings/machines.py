"""The machines that are watched over SSH."""

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QHBoxLayout, QListWidget, QWidget

from gpumon.ui.session import Session
from gpumon.ui.window.widgets.basic import button, label


class MachineList(QWidget):
    add_wanted = Signal()

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.names = QListWidget()
        self.names.setAccessibleName("Machines")
        self.names.setFixedHeight(self.fontMetrics().height() * 4)
        self._none = label(
            "Get graphs, alerts and answers for jobs on another computer.", wrap=True, muted=True
        )
        self._remove = button("Remove", self._remove_selected)
        row = QHBoxLayout(self)
        row.setContentsMargins(0, 0, 0, 0)
        row.addWidget(self.names, 1)
        row.addWidget(self._none, 1)
        for each in (self._remove, button("Add a machine…", self.add_wanted.emit)):
            row.addWidget(each, 0, Qt.AlignmentFlag.AlignTop)
        session.settings_changed.connect(self._fill)
        self._fill()

    def _fill(self) -> None:
        machines = self._session.settings.machines
        self.names.clear()
        self.names.addItems(machines)
        self.names.setCurrentRow(0)
        for part in (self.names, self._remove):
            part.setVisible(bool(machines))
        self._none.setVisible(not machines)

    def _remove_selected(self) -> None:
        self._session.monitor.machines.remove(self.names.currentItem().text())
        self._session.settings_changed.emit()
        self._session.changed.emit()
