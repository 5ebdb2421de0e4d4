"""The window holds the sidebar and the selected page. It does no work while it is hidden."""

import gc
from collections.abc import Callable
from functools import cached_property, partial

from PySide6.QtCore import QEvent, QPoint, Qt, Signal
from PySide6.QtGui import QKeySequence, QResizeEvent, QShortcut
from PySide6.QtWidgets import QApplication, QMenu, QPushButton, QStackedWidget, QWidget

from gpumon.hosts.kinds import LOCAL, host_named
from gpumon.model.hosts import Host
from gpumon.model.results.runs import Identity
from gpumon.model.results.series import CARD_GRAPHS, GRAPHS
from gpumon.model.selftest.changes import Output
from gpumon.model.selftest.environments import Target
from gpumon.model.units import shortened
from gpumon.model.wire.protocol import Answer, Failure
from gpumon.monitor.history.news import NewsItem
from gpumon.monitor.selftest.self_test import Fixes
from gpumon.monitor.state.views import JobView
from gpumon.ui.desktop_sink import SWEEP_OF
from gpumon.ui.glyphs import Symbol
from gpumon.ui.session import Session
from gpumon.ui.theme import Theme
from gpumon.ui.window.details.holder_table import HolderTable
from gpumon.ui.window.details.page import DetailsPage, fill_job_menu
from gpumon.ui.window.dialogs.companion_dialog import CompanionDialog
from gpumon.ui.window.dialogs.end_job import ask_to_end
from gpumon.ui.window.dialogs.name_dialog import ask_to_rename
from gpumon.ui.window.dialogs.next_runs import NextRunsDialog
from gpumon.ui.window.dialogs.process_picker import ProcessPicker
from gpumon.ui.window.dialogs.recordings import Recordings
from gpumon.ui.window.history.page import HistoryPage
from gpumon.ui.window.logs.page import LogPage
from gpumon.ui.window.night_strips import NightStrips
from gpumon.ui.window.overview.page import OverviewPage
from gpumon.ui.window.requests import Requests
from gpumon.ui.window.self_test.page import SelfTestPage
from gpumon.ui.window.settings.add_machine import AddMachineDialog
from gpumon.ui.window.settings.page import SettingsPage
from gpumon.ui.window.sidebar import Sidebar
from gpumon.ui.window.subjects.hardware import hardware_of, holders_of
from gpumon.ui.window.subjects.jobs import job_rows, job_subject
from gpumon.ui.window.subjects.subject import HARDWARE, Subject
from gpumon.ui.window.welcome.page import WelcomePage
from gpumon.ui.window.why.page import WhyPage
from gpumon.ui.window.widgets.basic import Strip, column_in, row_of

_USUAL_GC_THRESHOLD, _VIEWING_GC_THRESHOLD = gc.get_threshold()[2], 5000
_DEMO_NOTICE = "Demo: the jobs and cards marked “Demo” are simulated."
# A window can be open and active while its user is away, so only the user's actions count.
_USER_ACTIVITY_EVENTS = (
    QEvent.Type.WindowActivate,
    QEvent.Type.Enter,
    QEvent.Type.KeyRelease,
    QEvent.Type.MouseButtonPress,
)
_VISIBILITY_EVENTS = (QEvent.Type.Show, QEvent.Type.Hide, QEvent.Type.WindowStateChange)


class MainWindow(QWidget):
    quit_wanted = Signal()

    def __init__(self, session: Session, theme: Theme) -> None:
        super().__init__()
        self._session, self._theme = session, theme
        self._key: str | None = None
        """This names the selected job or card. The overview is shown while it is absent."""
        self._showed_demo = session.in_demo
        self._requests = Requests(self)
        self.picker: ProcessPicker | None = None
        self.machine_dialog: AddMachineDialog | None = None
        self.companion_dialog: CompanionDialog | None = None
        self.recordings = Recordings(session)
        self.sidebar = Sidebar(theme)
        self.subject_list = self.sidebar.subjects
        self.context_menu = QMenu(self)
        self._pages = QStackedWidget()
        self._links: dict[QWidget, QPushButton] = {}
        self.overview_page = OverviewPage(session, theme, self._requests)
        self.history_page = HistoryPage(session, theme)
        self.self_test_page = SelfTestPage(session, theme)
        self.log_page = LogPage(session, theme)
        self.settings_page = SettingsPage(session)
        self._add_page(self.overview_page, "Overview", Symbol.OVERVIEW)
        self._add_page(self.history_page, "History", Symbol.HISTORY)
        self._add_page(self.self_test_page, "Self-test", Symbol.SELF_TEST)
        self._add_page(self.log_page, "Read a log", Symbol.LOG)
        self._add_page(self.settings_page, "Settings", Symbol.SETTINGS, at_bottom=True)
        self.why_page = WhyPage(session, theme)
        self._problem = Strip("Dismiss", session.dismiss_problem)
        self._notice = Strip("Dismiss", lambda: self._notice.show_text(None))
        self._demo = Strip("End the demo", lambda: session.set_demo(False))
        self._snooze = Strip("Resume alerts", lambda: session.snooze(0))
        self.night_strips = NightStrips(self, session)
        self._lay_out()
        self._connect()
        self.setMinimumSize(640, 440)
        room = self.screen().availableSize()
        self.resize(min(1160, room.width() - 40), min(720, room.height() - 60))
        self._restyle()
        self.show_overview()
        self.subject_list.setFocus()

    @cached_property
    def job_page(self) -> DetailsPage:
        """Build a job's page on first use, as graphs cost time and memory."""
        return DetailsPage(self._session, self._theme, self._requests, GRAPHS)

    @cached_property
    def holders(self) -> HolderTable:
        return HolderTable(self._session, self._requests)

    @cached_property
    def card_page(self) -> DetailsPage:
        return DetailsPage(self._session, self._theme, self._requests, CARD_GRAPHS, self.holders)

    def present(self, key: str, take_focus: bool) -> None:
        swept = self._job(key.removeprefix(SWEEP_OF)) if key.startswith(SWEEP_OF) else None
        if swept:
            self._show_sweep(swept.identity)
        elif key:
            self.show_subject(key)
        elif self._session.news and not self._session.is_viewing:
            self.show_overview()
        self.setAttribute(Qt.WidgetAttribute.WA_ShowWithoutActivating, not take_focus)
        self.setWindowState(self.windowState() & ~Qt.WindowState.WindowMinimized)
        self.show()
        if take_focus:
            self._session.note_read()
            self.raise_()
            self.activateWindow()
        else:
            QApplication.alert(self)

    def show_overview(self) -> None:
        self._show_page(self.overview_page)

    def show_subject(self, key: str) -> None:
        self._key = key
        self._refresh()

    def show_settings(self) -> None:
        self._show_page(self.settings_page)

    def run_self_test(self, key: str = "") -> None:
        """Test the job or the machine that the key belongs to, or else the selected environment."""
        hosts = (host for host in self._session.monitor.real_links if key.startswith(f"{host}:"))
        view = self._job(key)
        view = view if view and view.host.can_run_programs else None
        self.self_test_page.run_for(view, max(hosts, key=len, default=LOCAL))
        self._show_page(self.self_test_page)

    def ask_why(self, key: str) -> None:
        view = self._session.monitor.job(key)
        recorded = self.recordings.job(key)
        if view:
            self.why_page.ask(view)
            self._show_page(self.why_page)
        elif recorded and recorded.why:
            self.why_page.show_recorded(key, recorded.why)
            self._show_page(self.why_page)
        else:
            self.show_subject(key)

    def plan_next_run(self, key: str) -> None:
        view = self._session.monitor.job(key)
        if view:
            NextRunsDialog(self, self._session, self._session.plans.of(view)).open()

    def show_welcome(self) -> None:
        page = WelcomePage(self._session, self._theme)
        page.self_test_wanted.connect(self.run_self_test)
        page.finished.connect(self.show_overview)
        self._show_page(page)

    def add_machine(self) -> None:
        if self.machine_dialog is None:
            self.machine_dialog = AddMachineDialog(self._session, self)
            self.machine_dialog.added.connect(self._note_added)
        self.machine_dialog.offer()

    def pick_process(self) -> None:
        if self.picker is None:
            self.picker = ProcessPicker(self._session, self)
            self.picker.watching.connect(self.show_subject)
        self.picker.offer()

    def event(self, event: QEvent) -> bool:
        handled = super().event(event)
        if event.type() in _USER_ACTIVITY_EVENTS:
            self._session.note_read()
        if event.type() in _VISIBILITY_EVENTS:
            hidden = event.type() is QEvent.Type.Hide or self.isHidden() or self.isMinimized()
            # With hundreds of jobs a full garbage collection stalls the window, so put it off.
            threshold = _USUAL_GC_THRESHOLD if hidden else _VIEWING_GC_THRESHOLD
            gc.set_threshold(*gc.get_threshold()[:2], threshold)
            self._session.set_viewing(not hidden)
        return handled

    def resizeEvent(self, event: QResizeEvent) -> None:
        self.sidebar.fit(event.size().width())

    def _job(self, key: str) -> JobView | None:
        jobs = (*self._session.monitor.jobs, *self._session.monitor.ended_jobs)
        return next((view for view in jobs if view.key == key), None)

    def _real_job(self, key: str) -> JobView | None:
        view = self._job(key)
        return view if view and view.host.is_real else None

    def _note_added(self, name: str) -> None:
        host = host_named(name)
        jobs = "your Slurm jobs there" if host.is_scheduled else "its jobs"
        self._notice.show_text(f"{host.label} is connected. gpumon watches {jobs} from now on.")
        self.show_overview()

    def _show_news(self, item: NewsItem) -> None:
        if item.sweep_s:
            self._show_sweep(item.job)
        elif self._job(item.key):
            self.show_subject(item.key)
        else:
            self._show_in_history(item.job)

    def _show_in_history(self, job: Identity) -> None:
        self.history_page.open_run_of(job)
        self._show_page(self.history_page)

    def _show_sweep(self, job: Identity) -> None:
        self.history_page.open_sweep_of(job)
        self._show_page(self.history_page)

    def _rename(self, view: JobView) -> None:
        ask_to_rename(self, self._session, view.identity, lambda: None, self._notice.show_text)

    def _show_menu(self, key: str, where: QPoint) -> None:
        subject = self._subject(key, hardware_of(self._session.monitor))
        if subject:
            fill_job_menu(self.context_menu, subject, self._session, self._requests)
            self.context_menu.popup(where)

    def _offer_companion(self, key: str) -> None:
        view = self._real_job(key)
        if view:
            fixes = Fixes(self._session.monitor.link(view.host), Target(view.target.python))
            self.companion_dialog = CompanionDialog(fixes, self)
            self.companion_dialog.open()

    def _read_log(self, text: str) -> None:
        self.log_page.read(text)
        self._show_page(self.log_page)

    def _read_job_log(self, key: str) -> None:
        view = self._real_job(key)
        if view is None:
            return

        def answered(answer: Answer) -> None:
            if isinstance(answer, Output):
                about = f"{answer.file or 'The log'}, from {shortened(view.job.name)}"
                self.log_page.read(answer.text, about, view.cause)
            elif isinstance(answer, Failure):
                self.log_page.refuse(answer.reason)

        self._session.monitor.read_job_log(view, answered)
        self._show_page(self.log_page)

    def _with_job(self, act: Callable[[JobView], None], key: str) -> None:
        view = self._job(key)
        if view:
            act(view)

    def _connect(self) -> None:
        requests = self._requests
        requests.show.connect(self.show_subject)
        requests.why.connect(self.ask_why)
        requests.self_test.connect(self.run_self_test)
        requests.log.connect(self._read_job_log)
        requests.companion.connect(self._offer_companion)
        requests.recording.connect(partial(self._with_job, self.recordings.choose_and_save))
        requests.rename.connect(partial(self._with_job, self._rename))
        requests.past_run.connect(
            partial(self._with_job, lambda view: self._show_in_history(view.identity))
        )
        ending = partial(ask_to_end, self, self._session, self._notice.show_text)
        requests.end.connect(partial(self._with_job, ending))
        requests.next_run.connect(self.plan_next_run)
        requests.say.connect(self._notice.show_text)
        self.overview_page.news.chosen.connect(self._show_news)
        self.why_page.back_wanted.connect(self.show_subject)
        self.settings_page.machines.add_wanted.connect(self.add_machine)
        self.self_test_page.results.output_wanted.connect(self._read_log)
        self.log_page.self_test_wanted.connect(self.run_self_test)
        self.recordings.opened.connect(self.show_subject)
        self.recordings.closed.connect(self.show_overview)
        self.subject_list.chosen.connect(self.show_subject)
        self.subject_list.menu_wanted.connect(self._show_menu)
        self._links[self.history_page].clicked.connect(self.history_page.show_list)
        QShortcut(QKeySequence("Ctrl+W"), self, self.close)
        QShortcut(QKeySequence("Ctrl+Q"), self, self.quit_wanted.emit)
        self._session.changed_in_view.connect(self._refresh)
        self._theme.changed.connect(self._restyle)

    def _add_page(self, page: QWidget, title: str, symbol: Symbol, at_bottom: bool = False) -> None:
        self._pages.addWidget(page)
        keys, show = f"Ctrl+{len(self._links) + 1}", partial(self._show_page, page)
        QShortcut(QKeySequence(keys), self, show)
        self._links[page] = self.sidebar.add_link(title, symbol, show, at_bottom)
        self._links[page].setToolTip(keys)

    def _lay_out(self) -> None:
        self._pages.addWidget(self.why_page)
        more = self.sidebar.more.menu()
        more.addAction("Watch another process…", self.pick_process)
        more.addAction("Add a machine…", self.add_machine)
        more.addAction("Open a recording…", self.recordings.choose_and_open)
        more.addAction("Try the demo", partial(self._session.set_demo, True))
        more.addSeparator()
        more.addAction("Quit gpumon", self.quit_wanted.emit)
        main = QWidget()
        night = (self.night_strips.countdown, self.night_strips.line)
        strips = (self._problem, self._notice, *night, self._demo, self._snooze, self.recordings)
        column_in(main, *strips, self._pages, grows=self._pages, gap=8, margins=(14, 12, 14, 10))
        self.setLayout(row_of(self.sidebar, main, grows=main, gap=0))

    def _show_page(self, page: QWidget) -> None:
        self._key = None
        self._turn_to(page)
        self._refresh()

    def _turn_to(self, page: QWidget) -> None:
        if self._pages.indexOf(page) < 0:
            self._pages.addWidget(page)
        self._pages.setCurrentWidget(page)
        for each, link in self._links.items():
            link.setChecked(each is page)

    def _restyle(self) -> None:
        self.setStyleSheet(self._theme.style_sheet)
        self._refresh()

    def _subject(self, key: str, hardware: dict[Host, list[Subject]]) -> Subject | None:
        found = next((each for each in self._other_subjects(hardware) if each.key == key), None)
        return found or job_subject(self._session.monitor, key)

    def _other_subjects(self, hardware: dict[Host, list[Subject]]) -> list[Subject]:
        """Return all that can be selected, apart from the monitor's jobs."""
        return [each for own in hardware.values() for each in own] + self.recordings.subjects()

    def _refresh(self) -> None:
        if not self._session.is_viewing:
            return
        session, monitor = self._session, self._session.monitor
        demo_began = session.in_demo and not self._showed_demo
        self._showed_demo = session.in_demo
        if demo_began:
            self.show_overview()
        self._problem.show_text(monitor.problem)
        self._demo.show_text(_DEMO_NOTICE if session.in_demo else None)
        self.night_strips.refresh()
        self.sidebar.show_news_count(len(session.news))
        ends = session.snooze_ends
        self._snooze.show_text(f"Alerts are snoozed until {ends}." if ends else None)
        hardware = hardware_of(monitor)
        subject = self._subject(self._key, hardware) if self._key else None
        if subject:
            self._show_details(subject)
        elif self._key:
            self._turn_to(self.overview_page)
        page = self._pages.currentWidget()
        if page is self.overview_page:
            self.overview_page.show_machines(hardware)
        rows = job_rows(monitor) + [each.row for each in self._other_subjects(hardware)]
        asked_about = self.why_page.key if page is self.why_page else None
        self.subject_list.show_rows(rows, subject.key if subject else asked_about)
        job_name = subject.name if subject and subject.section != HARDWARE else None
        self.setWindowTitle(f"{shortened(job_name)} - gpumon" if job_name else "gpumon")

    def _show_details(self, subject: Subject) -> None:
        monitor = self._session.monitor
        card = next((card for card in monitor.cards if card.key == subject.key), None)
        page = self.card_page if card else self.job_page
        self._turn_to(page)
        page.show_subject(subject)
        if card:
            self.holders.show_holders(holders_of(card, monitor))
