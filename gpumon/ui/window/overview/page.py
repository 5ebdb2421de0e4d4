"""The page itself: what happened while the user was away, and then each machine."""

from PySide6.QtWidgets import QVBoxLayout, QWidget

from gpumon.ui.session import Session
from gpumon.ui.theme import Theme
from gpumon.ui.window.overview.machine import MachineSection
from gpumon.ui.window.overview.news_panel import NewsPanel
from gpumon.ui.window.requests import Requests
from gpumon.ui.window.subjects.subject import Subject
from gpumon.ui.window.widgets.blocks import Stack


class OverviewPage(Stack):
    def __init__(self, session: Session, theme: Theme, requests: Requests) -> None:
        super().__init__()
        self._session, self._theme, self._requests = session, theme, requests
        self.news = NewsPanel(session, theme)
        self._machines: dict[str, MachineSection] = {}
        content = QWidget()
        self._column = QVBoxLayout(content)
        self._column.setContentsMargins(0, 0, 0, 0)
        self._column.setSpacing(12)
        self._column.addWidget(self.news)
        self._column.addStretch()
        self.setWidget(content)

    def show_machines(self, hardware: dict[str, list[Subject]]) -> None:
        self.news.refresh()
        hosts = self._session.monitor.hosts
        for name in self._machines.keys() - hosts.keys():
            self._machines[name].hide()
            self._machines.pop(name).deleteLater()
        for name, host in hosts.items():
            if name not in self._machines:
                self._machines[name] = MachineSection(
                    name, self._session, self._theme, self._requests
                )
                place = 1 if not name.is_real else self._column.count() - 1
                self._column.insertWidget(place, self._machines[name])
            self._machines[name].show_machine(host, hardware[name])
