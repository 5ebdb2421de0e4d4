"""This view shows a sweep as a table, with the curves of the selected rows laid over each other."""

import math
import re
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path

from PySide6.QtCore import QItemSelection, QItemSelectionModel, QSize, Qt, Signal
from PySide6.QtGui import QKeySequence, QShortcut
from PySide6.QtWidgets import QComboBox, QHeaderView, QTreeWidget, QWidget

from gpumon.model import units
from gpumon.model.readings.results import Curve
from gpumon.model.results.arguments import rounded
from gpumon.model.results.endings import Outcome
from gpumon.model.results.metrics import Metric
from gpumon.model.results.sweeps import Member, Sweep
from gpumon.model.results.verdicts import Verdict
from gpumon.model.training.metric_names import REPORTED, leading_name
from gpumon.monitor.history import exports, sweeps
from gpumon.monitor.history.sweeps import OpenedSweep
from gpumon.ui import words
from gpumon.ui.glyphs import OUTCOME_GLYPHS, Glyph, Symbol, glyph_icon
from gpumon.ui.session import Session
from gpumon.ui.theme import Theme
from gpumon.ui.window.dialogs.file_dialogs import choose_file_to_save
from gpumon.ui.window.graphs.metric_chart import Line, MetricChart
from gpumon.ui.window.widgets.basic import Strip, button, column_in, label, plain_tooltip, row_of
from gpumon.ui.window.widgets.tables import Cell, SortedRow, sorted_table

_LOOKS = [
    (c, dashed) for dashed in (False, True) for c in ("good", "gpu", "cpu", "special", "text")
]
"""The best of the selected rows get these colours and dashes, and the rest are faint."""
_SELECTED_AT_FIRST = 6
_MOST_ARGUMENT_COLUMNS, _WIDEST_COLUMN_PX, _LONGEST_KEY_CHARS = 30, 260, 32
_GLYPHS: dict[str, Glyph] = {
    **{outcome.label.lower(): OUTCOME_GLYPHS[outcome] for outcome in Outcome},
    "running": Verdict.STARTING,
    "pruned": Symbol.SKIPPED,
    "failed": Symbol.CRASHED,
}
_UNSEEN = "*"


class SweepView(QWidget):
    back_wanted = Signal()
    opened = Signal(list)
    """This carries the id of one run, or the ids of two runs to compare."""

    def __init__(self, session: Session, theme: Theme) -> None:
        super().__init__()
        self._session, self._theme = session, theme
        self._sweep, self._name = Sweep([]), ""
        self._requests = 0
        self._title, self.summary = label(scale=1.4, bold=True, elide=True), label(wrap=True)
        self._notice = Strip("Dismiss", lambda: self._notice.show_text(None))
        self.chooser = QComboBox()
        self.chooser.setAccessibleName("Metric")
        self.chooser.setMaximumWidth(260)
        self.chooser.activated.connect(self._fill)
        self.table = sorted_table("The sweep", {"": ""}, sorted_by=0)
        self.table.setSelectionMode(QTreeWidget.SelectionMode.ExtendedSelection)
        self.table.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAsNeeded)
        self.table.header().setSectionResizeMode(QHeaderView.ResizeMode.Interactive)
        self.table.header().setStretchLastSection(True)
        self.table.setIconSize(QSize(24, 16))
        self.table.itemSelectionChanged.connect(self._selection_changed)
        self.table.itemActivated.connect(self._open)
        self._hint = label(muted=True, wrap=True)
        self._compare, self._open_one = (
            button("Compare", self._open),
            button("Open", self._open, "primary"),
        )
        for keys in ("Esc", "Alt+Left"):
            QShortcut(QKeySequence(keys), self, self.back_wanted.emit)
        back, export = button("Back", self.back_wanted.emit), button("Export as CSV…", self._export)
        top = row_of(back, self._title, self.chooser, export, grows=self._title)
        top.insertSpacing(1, 8)
        every = button("Draw all", self.table.selectAll)
        bottom = row_of(self._hint, every, self._compare, self._open_one, grows=self._hint)
        self._column = column_in(self, top, self.summary, self._notice, self.table, bottom, gap=8)
        self._column.setStretchFactor(self.table, 1)

    @cached_property
    def chart(self) -> MetricChart:
        chart = MetricChart(self._theme)
        self._column.insertWidget(self._column.indexOf(self.table), chart, 1)
        return chart

    def show_sweep(self, opened: OpenedSweep) -> None:
        sweep, jobs = opened.sweep, [run.job for run in opened.runs]
        self._sweep, self._name = sweep, jobs[0].name
        count = units.counted(len(sweep.members), sweep.noun)
        is_one_script = len({(job.host, job.script) for job in jobs}) == 1
        name = words.labelled(units.shortened(self._name, 60), jobs[0].host, self._session.settings)
        self._title.setText(f"{name}: {count}" if is_one_script else count)
        self._notice.show_text(None)
        self.chooser.clear()
        self.chooser.addItems(list(sweep.metric_counts))
        self.chooser.setCurrentText(sweep.leading_metric or "")
        self.chooser.setVisible(self.chooser.count() > 1)
        self.table.clear()
        self._fill()

    @property
    def _selected(self) -> list[int]:
        return [row.index for row in self.table.selectedItems() if isinstance(row, _MemberRow)]

    @property
    def _selected_runs(self) -> list[int]:
        return list(dict.fromkeys(self._sweep.members[index].run for index in self._selected))

    def _fill(self) -> None:
        sweep, table, name = self._sweep, self.table, self.chooser.currentText() or None
        ranking, fastest = sweep.ranking(name), sweep.fastest
        self.summary.setText(f"{sweep.outcomes_in_words}. {sweep.in_words(name)}".strip())
        selected = set(self._selected or ranking[:_SELECTED_AT_FIRST] or [0])
        columns = _columns_of(sweep, name)
        table.blockSignals(True)
        table.setSortingEnabled(False)
        table.clear()
        table.setColumnCount(len(columns) + 1)
        table.setHeaderLabels([sweep.noun.capitalize(), *(heading for heading, _ in columns)])
        rows = []
        for index, member in enumerate(sweep.members):
            marks = ["★ best"] if index in ranking[:1] else []
            marks += ["fastest"] if fastest and fastest.member == index else []
            first = (", ".join([units.shortened(member.name), *marks]), index)
            rows.append(_MemberRow(index, [first, *(cells[index] for _, cells in columns)]))
            rows[-1].describe(member, index in ranking[:1], self._theme)
        table.addTopLevelItems(rows)
        table.setSortingEnabled(True)
        table.sortByColumn(1 if ranking else 0, Qt.SortOrder.AscendingOrder)
        for column in range(table.columnCount()):
            heading = self.fontMetrics().horizontalAdvance(table.headerItem().text(column)) + 18
            wanted = max(table.sizeHintForColumn(column), heading) + 14
            table.setColumnWidth(column, min(wanted, _WIDEST_COLUMN_PX))
        chosen = QItemSelection()
        for place in (table.indexFromItem(row) for row in rows if row.index in selected):
            chosen.select(place, place)
        flags = QItemSelectionModel.SelectionFlag
        table.selectionModel().select(chosen, flags.ClearAndSelect | flags.Rows)
        table.blockSignals(False)
        self._selection_changed()

    def _selection_changed(self) -> None:
        sweep, name, runs = self._sweep, self.chooser.currentText(), self._selected_runs
        self._compare.setVisible(sweep.noun == "run")
        self._compare.setEnabled(len(runs) == 2)
        self._open_one.setEnabled(len(runs) == 1)
        metrics = [each.metric(name) for each in sweep.members]
        is_unsure = any(each and not each.is_exact for each in metrics)
        unseen = f" {_UNSEEN} gpumon has not seen every value." if is_unsure else ""
        self._hint.setText(f"Hold Ctrl or Shift to select the curves to draw.{unseen}")
        if not any(each and each.last_at for each in metrics):  # A trial's value is one number.
            drawable = [
                m.name for each in sweep.members if each.fit for m in each.fit.metrics if m.last_at
            ]
            name = (
                REPORTED
                if REPORTED in drawable
                else leading_name(set(drawable)) or "".join(drawable[:1])
            )
        selected, ranking = set(self._selected), sweep.ranking(self.chooser.currentText())
        members = [
            sweep.members[n] for n in dict.fromkeys([*ranking, *sorted(selected)]) if n in selected
        ]
        self._requests += 1
        self.chart.setVisible(bool(name))
        if name:
            draw = partial(self._draw, self._requests, name, members)
            loading = partial(sweeps.curves_of, members, name)
            self._session.monitor.with_history(loading, draw, self._notice.show_text)

    def _draw(
        self, request: int, name: str, members: list[Member], curves: list[Curve | None]
    ) -> None:
        if request != self._requests:
            return
        lines: list[Line] = []
        for member, curve in zip(members, curves, strict=True):
            metric = member.metric(name)
            if curve and curve.places and metric:
                colour, is_dashed = _LOOKS[len(lines)] if len(lines) < len(_LOOKS) else ("", False)
                best_at = metric.best_at if metric.goes_by_its_best else None
                differing = (
                    " ".join(self._sweep.differing[self._sweep.members.index(member)])
                    if colour
                    else ""
                )
                title = differing if 0 < len(differing) <= _LONGEST_KEY_CHARS else member.name
                lines.append(Line(title, curve, colour, best_at, is_dashed))
        in_steps = any(each.fit and each.fit.about.is_in_steps for each in members)
        self.chart.show_lines(name, lines, "step" if in_steps else "epoch")

    def _open(self) -> None:
        if 0 < len(self._selected_runs) <= 2:
            self.opened.emit(self._selected_runs)

    def _export(self) -> None:
        def save(path: Path) -> None:
            say = self._notice.show_text
            writing = partial(exports.export_sweep, self._sweep, path)
            self._session.monitor.in_background(writing, lambda _: say(f"Saved as {path}."), say)

        stem = re.sub(r"[^\w-]+", "-", self._name)[:40].strip("-")
        choose_file_to_save(self, "Export", f"{stem}-sweep.csv", "The table", save)


class _MemberRow(SortedRow):
    def __init__(self, index: int, cells: list[Cell]) -> None:
        super().__init__()
        self.index = index
        self.fill(cells)

    def describe(self, member: Member, is_best: bool, theme: Theme) -> None:
        self.setIcon(0, glyph_icon(_GLYPHS[member.outcome], theme.colours))
        self.setToolTip(0, plain_tooltip(" ".join(member.arguments)))
        if is_best:
            for column in range(self.columnCount()):
                font = self.font(column)
                font.setBold(True)
                self.setFont(column, font)


def _columns_of(sweep: Sweep, name: str | None) -> list[tuple[str, list[Cell]]]:
    """Return each column's heading and cells. The result sorts with the best first."""
    members, columns = sweep.members, list[tuple[str, list[Cell]]]()
    metrics = [each.metric(name) for each in members]
    known = next(filter(None, metrics), None)
    if known:
        heading = f"{'Best' if known.goes_by_its_best else 'Last'} {name}"
        columns.append(
            (name if name and not known.last_at else heading, list(map(_result_cell, metrics)))
        )
    if known and known.goes_by_its_best and known.last_at:
        in_steps = any(each.fit and each.fit.about.is_in_steps for each in members)
        places = [each.best_at if each else None for each in metrics]
        columns.append(("At step" if in_steps else "At epoch", _numbers(places, units.place)))
    for heading, values in list(sweep.columns.items())[:_MOST_ARGUMENT_COLUMNS]:
        columns.append((units.shortened(heading), _argument_cells(values)))
    columns.append(("Time", _numbers([each.seconds for each in members], units.interval)))
    columns.append(("Samples/s", _numbers([m.samples_per_second for m in members], units.rate)))
    columns.append(("Outcome", [(each.outcome.capitalize(), each.outcome) for each in members]))
    return [(heading, cells) for heading, cells in columns if any(text for text, _ in cells)]


def _result_cell(metric: Metric | None) -> Cell:
    if metric is None:
        return "", math.inf
    text = "NaN" if metric.result is None else f"{metric.result:#.4g}".rstrip(".")
    order = metric.result if metric.score is None else metric.score
    return text if metric.is_exact else f"{text} {_UNSEEN}", math.inf if order is None else order


def _numbers(values: list[float | None], in_words: Callable[[float], str]) -> list[Cell]:
    return [("", math.inf) if each is None else (in_words(each), each) for each in values]


def _argument_cells(values: list[str]) -> list[Cell]:
    """Sort a column of numbers by their values, so that 1e-3 comes before 0.01."""
    try:
        keys: list[float] | list[str] = [float(each or "-inf") for each in values]
    except ValueError:
        keys = [each.casefold() for each in values]
    return list(zip(rounded(values), keys, strict=True))
