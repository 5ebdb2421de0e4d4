"""A job's or a card's page gives the answer first, then large numbers, and then the graphs."""

from collections.abc import Mapping
from functools import partial

from PySide6.QtWidgets import QButtonGroup, QMenu, QWidget

from gpumon.model.results.series import Series
from gpumon.model.units import shortened
from gpumon.ui.glyphs import Symbol
from gpumon.ui.night import clear_menu, fill_plan_menu, submenu
from gpumon.ui.session import Session
from gpumon.ui.theme import Theme
from gpumon.ui.window.details.banner import Banner
from gpumon.ui.window.details.output_end import OutputEnd
from gpumon.ui.window.graphs.curves import span_to_show, ticks_ago
from gpumon.ui.window.graphs.panel import Graphs, Scene
from gpumon.ui.window.graphs.results import Drawn, ResultCharts
from gpumon.ui.window.requests import Requests
from gpumon.ui.window.subjects.subject import ENDED, JOBS, RECORDING, Subject
from gpumon.ui.window.widgets.basic import (
    ALIGN_RIGHT,
    button,
    column_in,
    label,
    menu_button,
    row_of,
)
from gpumon.ui.window.widgets.blocks import Stack
from gpumon.ui.window.widgets.figures import Figures

_RANGES_S = {60: "1 min", 300: "5 min", 900: "15 min", 3600: "1 hour"}


class DetailsPage(Stack):
    def __init__(
        self,
        session: Session,
        theme: Theme,
        requests: Requests,
        graphs: Mapping[str, list[Series]],
        above_the_graphs: QWidget | None = None,
    ) -> None:
        super().__init__()
        self.subject: Subject | None = None
        self._hidden: tuple[str, ...] = ()
        self._arranged_for = (False, False)
        self.banner = Banner(session, theme, requests)
        self.figures = Figures()
        self.graphs = Graphs(theme, graphs)
        self.results, self.output = ResultCharts(theme), OutputEnd(session)
        self._ranges = QButtonGroup(self)
        self._facts = label(muted=True, elide=True)
        self._origin = label(muted=True, elide=True)
        self._origin.setAlignment(ALIGN_RIGHT)
        ranges = row_of(gap=2)
        for seconds, text in _RANGES_S.items():
            choice = button(text, kind="quiet")
            choice.setCheckable(True)
            choice.setChecked(seconds == 300)
            choice.setAccessibleName(f"Show the last {text}")
            self._ranges.addButton(choice, seconds)
            ranges.addWidget(choice)
        self._ranges.idClicked.connect(self._draw)
        self.graphs.first.header.addLayout(ranges)
        self.more = menu_button("This run", "quiet")
        self.more.menu().aboutToShow.connect(lambda: self._fill_menu(session, requests))
        footer = row_of(margins=(6, 0, 0, 0))
        footer.addWidget(self._facts, 3)
        footer.addWidget(self._origin, 2)
        footer.addWidget(self.more)
        content = QWidget()
        column = self._column = column_in(content, self.banner, self.figures, gap=8)
        if above_the_graphs:
            column.addWidget(above_the_graphs)
        column.addWidget(self.graphs, 1)
        column.addWidget(self.results)
        column.addWidget(self.output)
        self._blank = QWidget()
        column.addWidget(self._blank, 1)
        column.addLayout(footer)
        self.setWidget(content)

    def show_subject(self, subject: Subject) -> None:
        is_new = self.subject is None or self.subject.key != subject.key
        if is_new and subject.section == RECORDING:
            self._ranges.button(max(_RANGES_S)).setChecked(True)
        self.subject = subject
        self.more.setVisible(subject.section in (JOBS, ENDED))
        self.banner.show_subject(subject)
        self.figures.show_figures(subject.figures)
        self.figures.setVisible(bool(subject.figures))
        drawn = Drawn(subject.fit, subject.curves) if subject.fit else None
        self.results.setVisible(drawn is not None and self.results.show_results(drawn))
        self._hidden = ("Loss",) if drawn and drawn.has_a_loss else ()
        # Where Slurm is all that gpumon can ask, there is nothing to draw.
        self.graphs.setVisible(not subject.is_known_only_to_slurm)
        self._blank.setVisible(subject.is_known_only_to_slurm)
        self._arrange(subject)
        self.output.follow(subject.key)
        self._facts.setText("  ·  ".join(subject.facts))
        self._origin.setText(shortened(subject.origin, 60))
        self._draw()

    def _arrange(self, subject: Subject) -> None:
        """Lead with a running job's load, an ended one's results, or a failed one's output."""
        has_ended = subject.section == ENDED
        has_failed = subject.glyph in (Symbol.CRASHED, Symbol.KILLED)
        if (has_ended, has_failed) == self._arranged_for:
            return
        self._arranged_for, column = (has_ended, has_failed), self._column
        column.removeWidget(self.results)
        column.removeWidget(self.output)
        column.insertWidget(2 if has_ended else column.indexOf(self._blank), self.results)
        column.insertWidget(1 if has_failed else column.indexOf(self._blank), self.output)

    def _fill_menu(self, session: Session, requests: Requests) -> None:
        if self.subject:
            fill_job_menu(self.more.menu(), self.subject, session, requests)

    def _draw(self) -> None:
        subject = self.subject
        if subject:
            times, now = subject.timeline.times, subject.now or 0
            span_s = span_to_show(now - times[0] if times else 0, self._ranges.checkedId())
            ticks = ticks_ago(span_s, subject.section in (ENDED, RECORDING))
            names, scale = subject.series_names, subject.memory_scale_mib
            scene = Scene(subject.timeline, now, span_s, ticks, names, scale, hidden=self._hidden)
            self.graphs.show_scene(scene)


def fill_job_menu(menu: QMenu, subject: Subject, session: Session, requests: Requests) -> None:
    """List what can be done with a job or a card, for a right-click or the "This run" button."""
    clear_menu(menu)
    has_readings = bool(subject.timeline.times)
    is_a_run = subject.section == ENDED or (subject.section == JOBS and has_readings)
    for text, request, is_offered in (
        ("Where does its time go?", requests.why, subject.offers_why or subject.needs_why),
        ("Rename, or add a note…", requests.rename, is_a_run),
        ("Open it in History", requests.past_run, is_a_run),
        ("Save a recording…", requests.recording, is_a_run and has_readings),
        ("Run the self-test", requests.self_test, not subject.is_on_a_cluster),
        ("End…", requests.end, subject.job_to_end == subject.key),
    ):
        if is_offered:
            menu.addAction(text, partial(request.emit, subject.key))
    if subject.offers_a_plan:
        fill_plan_menu(submenu(menu, "When it ends…"), session, subject.key, requests.next_run)
    if subject.script is not None:
        is_muted = subject.script in session.settings.muted_scripts
        text = "Alert for this script again" if is_muted else "Never alert for this script"
        menu.addAction(text, partial(session.mute, subject.script, not is_muted))
