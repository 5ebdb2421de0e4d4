"""The History page switches between the list of runs, a sweep's table and an opened run."""

from collections.abc import Callable
from functools import partial

from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QStackedWidget, QWidget

from gpumon.model.results.runs import Identity
from gpumon.monitor.history import actions, sweeps
from gpumon.ui.session import Session
from gpumon.ui.theme import Theme
from gpumon.ui.window.history.run_list import RunList
from gpumon.ui.window.history.run_view import Opened, RunView, load
from gpumon.ui.window.history.sweep_view import SweepView


class HistoryPage(QStackedWidget):
    def __init__(self, session: Session, theme: Theme) -> None:
        super().__init__()
        self._session = session
        self.runs, self.view = RunList(session, theme), RunView(session, theme)
        self.sweep = SweepView(session, theme)
        self._came_from: QWidget = self.runs
        for each in (self.runs, self.view, self.sweep):
            self.addWidget(each)
        for opened in (self.runs.opened, self.sweep.opened, self.view.renamed):
            opened.connect(self._open)
        for wanted in (self.runs.table_wanted, self.view.table_wanted):
            wanted.connect(lambda ids: self._open_sweep(lambda: ids))
        self.view.back_wanted.connect(self._go_back)
        self.sweep.back_wanted.connect(self._go_back)

    def showEvent(self, _event: QShowEvent) -> None:
        self.runs.refresh()

    def show_list(self) -> None:
        self._came_from = self.runs
        self.setCurrentWidget(self.runs)
        self.runs.refresh()

    def _go_back(self) -> None:
        if self.currentWidget() is self.view and self._came_from is self.sweep:
            self.setCurrentWidget(self.sweep)
            self.sweep.table.setFocus()
        else:
            self.show_list()
            self.runs.table.setFocus()

    def open_run_of(self, job: Identity) -> None:
        self.show_list()
        self._session.monitor.with_history(
            lambda: load([actions.run_of(job)]), self._show_run, self.runs.status.setText
        )

    def open_sweep_of(self, job: Identity) -> None:
        self.show_list()
        self._open_sweep(lambda: sweeps.runs_of_sweep(actions.run_of(job)))

    def _open(self, ids: list[int]) -> None:
        status = self.runs.status
        status.setText("Opening…")
        self._session.monitor.with_history(partial(load, ids), self._show_run, status.setText)

    def _open_sweep(self, find_ids: Callable[[], list[int]]) -> None:
        status = self.runs.status
        status.setText("Opening…")
        self._session.monitor.with_history(
            lambda: sweeps.open_sweep(find_ids()), self._show_sweep, status.setText
        )

    def _show_run(self, opened: Opened) -> None:
        self.view.show_run(opened)
        self.setCurrentWidget(self.view)
        self.view.setFocus()

    def _show_sweep(self, opened: sweeps.OpenedSweep) -> None:
        if len(opened.runs) == len(opened.sweep.members) == 1:
            self._open([opened.runs[0].id])
            return
        self._came_from = self.sweep
        self.sweep.show_sweep(opened)
        self.setCurrentWidget(self.sweep)
        self.sweep.table.setFocus()
