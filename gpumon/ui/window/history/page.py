"""The History page switches between the list of runs and an opened run."""

from functools import partial

from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QStackedWidget

from gpumon.model.results.runs import Identity
from gpumon.monitor.history import actions
from gpumon.ui.session import Session
from gpumon.ui.theme import Theme
from gpumon.ui.window.history.run_list import RunList
from gpumon.ui.window.history.run_view import Opened, RunView, load


class HistoryPage(QStackedWidget):
    def __init__(self, session: Session, theme: Theme) -> None:
        super().__init__()
        self._session = session
        self.runs, self.view = RunList(session, theme), RunView(session, theme)
        self.addWidget(self.runs)
        self.addWidget(self.view)
        self.runs.opened.connect(self._open)
        self.view.back_wanted.connect(self._go_back)
        self.view.renamed.connect(self._open)

    def showEvent(self, _event: QShowEvent) -> None:
        self.runs.refresh()

    def show_list(self) -> None:
        self.setCurrentWidget(self.runs)
        self.runs.refresh()

    def _go_back(self) -> None:
        self.show_list()
        self.runs.table.setFocus()

    def open_run_of(self, job: Identity) -> None:
        self.show_list()
        self._session.monitor.with_history(
            lambda: load([actions.run_of(job)]), self._show_run, self.runs.status.setText
        )

    def _open(self, ids: list[int]) -> None:
        status = self.runs.status
        status.setText("Opening…")
        self._session.monitor.with_history(partial(load, ids), self._show_run, status.setText)

    def _show_run(self, opened: Opened) -> None:
        self.view.show_run(opened)
        self.setCurrentWidget(self.view)
        self.view.setFocus()
