"""This dialog lets the user watch a Python process that gpumon did not take for a job."""

from functools import partial

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QLineEdit, QTreeWidget, QTreeWidgetItem, QWidget

from gpumon.hosts.kinds import LOCAL
from gpumon.model.hosts import Host
from gpumon.model.readings.jobs import PythonProcess
from gpumon.ui import words
from gpumon.ui.session import Session
from gpumon.ui.window.dialogs.dialog import Dialog
from gpumon.ui.window.widgets.basic import button, label, plain_tooltip, row_of


class ProcessPicker(Dialog):
    watching = Signal(str)
    """This carries the key that the chosen process will have as a job."""

    def __init__(self, session: Session, parent: QWidget) -> None:
        super().__init__(parent, "Watch another process", (660, 400))
        self._session = session
        self._processes: dict[Host, tuple[PythonProcess, ...]] = {}
        self._shown: list[tuple[Host, PythonProcess]] = []
        self.search = QLineEdit(placeholderText="Search by name, number or command")
        self.search.setAccessibleName("Search")
        self.search.textChanged.connect(self._fill)
        self.table = QTreeWidget()
        self.table.setAccessibleName("Python processes")
        self.table.setHeaderLabels(["Name", "Process", "Command"])
        self.table.setRootIsDecorated(False)
        self.table.setColumnWidth(0, 200)
        self.table.setColumnWidth(1, 80)
        self.table.itemDoubleClicked.connect(self._watch)
        self.status = label(muted=True, wrap=True)
        self._watch_button = button("Watch", self._watch, "primary")
        self._watch_button.setDefault(True)
        buttons = (button("Refresh", self._ask), button("Cancel", self.reject), self._watch_button)
        row = row_of(self.status, *buttons, grows=self.status)
        intro = "Training jobs appear by themselves. Here you can add any other Python process."
        self.lay_out(label(intro, wrap=True), self.search, self.table, row)

    def offer(self) -> None:
        self.search.clear()
        self.search.setFocus(Qt.FocusReason.OtherFocusReason)
        self._ask()
        self.open()

    def _ask(self) -> None:
        monitor, self._processes = self._session.monitor, {}
        self._answered(LOCAL, "Looking for Python processes…")
        for host in dict.fromkeys([LOCAL, *monitor.real_links]):
            monitor.list_processes(host, partial(self._answered, host))

    def _answered(self, host: Host, answer: tuple[PythonProcess, ...] | str) -> None:
        self._processes[host] = () if isinstance(answer, str) else answer
        self._fill()
        if isinstance(answer, str):
            self.status.setText(answer)

    def _fill(self) -> None:
        wanted = self.search.text().casefold().strip()
        everything = [(host, each) for host, listed in self._processes.items() for each in listed]
        self._shown = [
            (host, process)
            for host, process in everything
            if wanted in f"{process.name} {process.pid} {process.command}".casefold()
        ]
        self.table.clear()
        for host, process in self._shown:
            name = words.labelled(process.name, host)
            if process.is_job:
                name += " (watched)"
            item = QTreeWidgetItem(self.table, [name, str(process.pid), process.command])
            item.setToolTip(2, plain_tooltip(process.command))
        first = self.table.topLevelItem(0)
        if first:
            self.table.setCurrentItem(first)
        self._watch_button.setEnabled(bool(self._shown))
        nothing = "Nothing matches." if everything else "No Python process is running."
        self.status.setText("" if self._shown else nothing)

    def _watch(self) -> None:
        row = self.table.currentIndex().row()
        if row >= 0:
            self.watching.emit(self._session.monitor.watch_process(*self._shown[row]))
            self.accept()
