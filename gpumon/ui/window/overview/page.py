"""The overview shows what happened while the user was away, and then each machine."""

from functools import partial

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QFrame, QGridLayout, QSizePolicy, QWidget

from gpumon.model.hosts import Host
from gpumon.model.readings.gpus import DriverState
from gpumon.model.results.endings import Outcome
from gpumon.monitor.history.news import NewsItem
from gpumon.monitor.state.host_state import HostState
from gpumon.monitor.time_words import clock_time
from gpumon.ui import words
from gpumon.ui.glyphs import OUTCOME_GLYPHS, Glyph, Symbol
from gpumon.ui.session import Session
from gpumon.ui.theme import Theme
from gpumon.ui.window.details.banner import Banner
from gpumon.ui.window.dialogs.name_dialog import NameDialog
from gpumon.ui.window.overview.rows_and_tiles import JobRow, Tile
from gpumon.ui.window.requests import Requests
from gpumon.ui.window.subjects.hardware import holders_of
from gpumon.ui.window.subjects.jobs import running_job
from gpumon.ui.window.subjects.subject import Subject
from gpumon.ui.window.widgets.basic import GlyphView, button, card, column_in, label, row_of
from gpumon.ui.window.widgets.blocks import Stack
from gpumon.ui.window.widgets.flow import FlowLayout

_MOST_ROWS = 4
_MOST_JOBS = 8


class NewsPanel(QFrame):
    chosen = Signal(object)
    """This carries the NewsItem that was clicked."""

    def __init__(self, session: Session, theme: Theme) -> None:
        super().__init__()
        self._session, self._theme = session, theme
        self._shown: list[NewsItem] = []
        self._rows = QWidget()
        self._more = label(muted=True)
        self.setObjectName("card")
        self.setAccessibleName("While you were away")
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Maximum)
        dismiss = button("Dismiss all", session.dismiss_news, "quiet")
        top = row_of(label("While you were away", bold=True), self._more, dismiss, grows=self._more)
        self._column = column_in(self, top, self._rows, gap=0, margins=(16, 6, 8, 6))
        self.hide()

    def refresh(self) -> None:
        news = self._session.news
        if news == self._shown:
            return
        self._shown = list(news)
        self.setVisible(bool(news))
        hidden = len(news) - _MOST_ROWS
        self._more.setText(f"  and {hidden} more below these" if hidden > 0 else "")
        rows = QWidget()
        grid = QGridLayout(rows)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setVerticalSpacing(0)
        grid.setHorizontalSpacing(10)
        grid.setColumnStretch(2, 1)
        failures_first = sorted(news, key=lambda item: not _is_failure(item))
        for row, item in enumerate(failures_first[:_MOST_ROWS]):
            headline = words.labelled(item.headline, item.job.host)
            show = button("Show", partial(self._choose, item), "quiet")
            show.setAccessibleName(f"Show: {headline}")
            grid.addWidget(GlyphView(self._theme, 16, _glyph(item)), row, 0)
            grid.addWidget(label(clock_time(item.time), muted=True), row, 1)
            grid.addWidget(label(headline, elide=True), row, 2)
            grid.addWidget(show, row, 3, Qt.AlignmentFlag.AlignRight)
        self._column.replaceWidget(self._rows, rows)
        self._rows.hide()
        self._rows.deleteLater()
        self._rows = rows

    def _choose(self, item: NewsItem) -> None:
        self.chosen.emit(item)
        self._session.dismiss_news(item)


def _is_failure(item: NewsItem) -> bool:
    return isinstance(item.kind, Outcome) and item.kind.is_failure


def _glyph(item: NewsItem) -> Glyph:
    if isinstance(item.kind, Outcome):
        return OUTCOME_GLYPHS[item.kind]
    return item.kind or Symbol.PROBLEM


class OverviewPage(Stack):
    def __init__(self, session: Session, theme: Theme, requests: Requests) -> None:
        super().__init__()
        self._session, self._theme, self._requests = session, theme, requests
        self.news = NewsPanel(session, theme)
        self._machines: dict[Host, _MachineSection] = {}
        content = QWidget()
        self._column = column_in(content, self.news, gap=12)
        self._column.addStretch()
        self.setWidget(content)

    def show_machines(self, hardware: dict[Host, list[Subject]]) -> None:
        self.news.refresh()
        states = {h: state for h, state in self._session.monitor.hosts.items() if h in hardware}
        for host in self._machines.keys() - states.keys():
            self._machines[host].hide()
            self._machines.pop(host).deleteLater()
        for host, state in states.items():
            if host not in self._machines:
                section = _MachineSection(host, self._session, self._theme, self._requests)
                self._machines[host] = section
                # The demo comes first, so that the user sees it as soon as it starts.
                self._column.insertWidget(self._column.count() - 1 if host.is_real else 1, section)
            self._machines[host].show_machine(state, hardware[host])


class _MachineSection(QWidget):
    def __init__(self, host: Host, session: Session, theme: Theme, requests: Requests) -> None:
        super().__init__()
        self._host, self._session, self._theme, self._requests = host, session, theme, requests
        self._name = label(scale=1.25, bold=True, elide=True)
        rename = button("Rename…", self._rename, "quiet")
        rename.setAccessibleName(f"Rename {host.label}")
        rename.setProperty("muted", True)
        self._banner = Banner(session, theme, requests)
        self._rows: dict[str, JobRow] = {}
        self._jobs, self._more = card(), label(muted=True, wrap=True)
        self._list = column_in(self._jobs, gap=0, margins=(1, 1, 1, 1))
        self._tiles: dict[str, Tile] = {}
        self._cpu, hardware = Tile(theme, requests, "cpu"), QWidget()
        self._flow = FlowLayout(hardware, self.fontMetrics().horizontalAdvance("M") * 21)
        top = row_of(self._name, margins=(2, 0, 0, 0))
        if host.is_real and host == host.machine:
            top.addWidget(rename)
        top.addStretch()
        column_in(self, top, self._banner, self._jobs, self._more, hardware, gap=8)

    def show_machine(self, state: HostState, hardware: list[Subject]) -> None:
        self._name.setText(self._session.settings.name_of(self._host))
        is_failing = state.driver is not None and state.driver.state is DriverState.FAILING
        self._banner.setVisible(is_failing or not state.jobs)
        if not self._banner.isHidden():
            self._banner.show_subject(hardware[0])
        self._show_jobs(state)
        if not self._host.is_a_login_node:
            self._show_hardware(state, {subject.key: subject for subject in hardware})

    def _show_jobs(self, state: HostState) -> None:
        """Show the jobs, with those that need attention first."""
        worst_first = sorted(state.jobs.values(), key=lambda v: not v.assessment.verdict.alerts)
        shown = {view.key: view for view in worst_first[:_MOST_JOBS]}
        if list(shown) != list(self._rows):
            for key in self._rows.keys() - shown.keys():
                self._rows[key].hide()
                self._rows[key].deleteLater()
            self._rows = {
                k: self._rows.get(k) or JobRow(self._theme, self._requests) for k in shown
            }
            for number, row in enumerate(self._rows.values()):
                self._list.insertWidget(number, row)
                row.setProperty("first", number == 0)
                row.style().polish(row)
        for key, view in shown.items():
            subject = running_job(view, self._session.monitor)
            self._rows[key].show_subject(subject, view.title)
        self._jobs.setVisible(bool(shown))
        self._more.setText(f"{len(state.jobs) - len(shown)} more are in the list on the left.")
        self._more.setVisible(len(state.jobs) > len(shown))

    def _show_hardware(self, state: HostState, subjects: dict[str, Subject]) -> None:
        cards = {view.key: view for view in state.cards.values() if view.key in subjects}
        if self._flow.indexOf(self._cpu) < 0 or cards.keys() - self._tiles.keys():
            self._flow.removeWidget(self._cpu)
            for key in (key for key in cards if key not in self._tiles):
                self._tiles[key] = Tile(self._theme, self._requests, "gpu")
                self._flow.addWidget(self._tiles[key])
            self._flow.addWidget(self._cpu)
        for key, tile in self._tiles.items():
            tile.setVisible(key in cards)
            if key in cards:
                holders = holders_of(cards[key], self._session.monitor)
                tile.show_card(cards[key], subjects[key], holders)
        self._cpu.show_cpu(state)

    def _rename(self) -> None:
        session, host = self._session, self._host

        def save(name: str, _note: str) -> None:
            session.change_settings(session.settings.naming(host, name))

        usual, now = host.label, session.settings.name_of(host)
        NameDialog(self, usual, "" if now == usual else now, None, save).open()
