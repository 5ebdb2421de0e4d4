"""The user searches past runs in this list, and opens, compares or deletes them."""

from functools import partial

from PySide6.QtCore import QModelIndex, QPersistentModelIndex, QRectF, QSize, Qt, Signal
from PySide6.QtGui import QKeySequence, QPainter, QResizeEvent, QShortcut
from PySide6.QtWidgets import (
    QLineEdit,
    QStyledItemDelegate,
    QStyleOptionViewItem,
    QTreeWidget,
    QVBoxLayout,
    QWidget,
)

from gpumon.model import units
from gpumon.model.results.endings import Outcome
from gpumon.model.results.runs import Run
from gpumon.model.results.verdicts import Verdict
from gpumon.model.units import counted, shortened
from gpumon.monitor.history import actions, exports
from gpumon.monitor.history.sweeps import MOST_LISTED_RUNS, ListedRow, listed_rows
from gpumon.ui import words
from gpumon.ui.glyphs import OUTCOME_GLYPHS, Symbol, glyph_icon
from gpumon.ui.session import Session
from gpumon.ui.theme import Theme
from gpumon.ui.window.history.run_view import start_time
from gpumon.ui.window.widgets.basic import button, column_in, label, plain_tooltip, row_of
from gpumon.ui.window.widgets.blocks import confirm
from gpumon.ui.window.widgets.sparkline import paint_sparkline
from gpumon.ui.window.widgets.tables import Cell, SortedRow, sorted_table

_MOST_ROWS = 300
_COLUMNS = {
    "Job": "",
    "Result": "val_accuracy 0.913",
    "Began": "2026-00-00 00:00",
    "Duration": "0 h 00 min",
    "Outcome": "Running, 00 %",
    "Steps/s": "",
    "GPU load": "100 %  its course",
    "Alert": "GPU kept waiting",
}
_BEGAN_COLUMN, _OUTCOME_COLUMN, _LOAD_COLUMN = 2, 4, 6
_BY_IMPORTANCE = (_OUTCOME_COLUMN, 1, _BEGAN_COLUMN, 7, _LOAD_COLUMN, 3, 5)
"""Columns are shown in this order for as long as they fit."""
_NAME_WIDTH_CHARS = 30
_VERDICT_LABELS = {verdict.value: verdict.label for verdict in Verdict}
_SWITCHED_OFF = "History is switched off in Settings."
_NONE_YET = "No run has been recorded yet. Each job that gpumon sees is kept here, with its graphs."


class RunList(QWidget):
    opened = Signal(list)
    """This carries the id of one run, or the ids of two runs to compare."""
    table_wanted = Signal(list)
    """This carries the ids of a sweep's runs, or of any runs to show side by side."""

    def __init__(self, session: Session, theme: Theme) -> None:
        super().__init__()
        self._session, self._theme = session, theme
        self._runs: list[Run] = []
        self.search = QLineEdit(
            placeholderText="Search by name, argument, note, machine, outcome or alert"
        )
        self.search.setAccessibleName("Search the history")
        self.search.setClearButtonEnabled(True)
        self.search.textChanged.connect(self.refresh)
        self.table = sorted_table("Past runs", _COLUMNS, sorted_by=_BEGAN_COLUMN)
        self._widths = [self.table.columnWidth(column) for column in range(len(_COLUMNS))]
        self.table.setSelectionMode(QTreeWidget.SelectionMode.ExtendedSelection)
        self.table.setItemDelegateForColumn(_LOAD_COLUMN, _SparklinePainter(self.table, theme))
        down = QShortcut(QKeySequence(Qt.Key.Key_Down), self.search, self.table.setFocus)
        down.setContext(Qt.ShortcutContext.WidgetShortcut)
        self.table.itemSelectionChanged.connect(self._update_buttons)
        self.table.setIconSize(QSize(24, 16))
        self.table.itemActivated.connect(self._open)
        self._no_runs = label(muted=True, wrap=True)
        self._no_runs.setAlignment(Qt.AlignmentFlag.AlignCenter)
        QVBoxLayout(self.table.viewport()).addWidget(self._no_runs)
        self.status = label(muted=True, wrap=True)
        self._open_one = button("Open", self._open, "primary")
        self._compare = button("Compare", self._compare_runs)
        self._compare.setToolTip("Compare with the script's previous run, or Ctrl+click any runs.")
        self._delete = button("Delete…", self._offer_delete)
        top = row_of(label("History", scale=1.4, bold=True), self.search, grows=self.search, gap=16)
        bottom = row_of(self.status, self._delete, self._compare, self._open_one, grows=self.status)
        column_in(self, top, self.table, bottom, grows=self.table, gap=10)
        self._update_buttons()

    def refresh(self) -> None:
        query = self.search.text()
        finding = partial(listed_rows, query, _MOST_ROWS)
        self._session.monitor.with_history(finding, partial(self._fill, query), self.status.setText)

    def resizeEvent(self, _event: QResizeEvent) -> None:
        self._fit_columns()

    def _fit_columns(self) -> None:
        """Hide empty columns, and then the least important, to leave room for the job's name."""
        table = self.table
        rows = [table.topLevelItem(n) for n in range(table.topLevelItemCount())]
        room = self.width() - _NAME_WIDTH_CHARS * self.fontMetrics().horizontalAdvance("x")
        for column in _BY_IMPORTANCE:
            width = self._widths[column]
            is_shown = width <= room and any(row and row.text(column) for row in rows)
            table.setColumnHidden(column, not is_shown)
            room -= width if is_shown else 0

    @property
    def _selected(self) -> list[Run]:
        rows = (row for row in self.table.selectedItems() if isinstance(row, _RunRow))
        return [run for row in rows for run in row.runs]

    @property
    def _compared(self) -> list[Run]:
        """Return the selected runs, or the one selected run and its script's previous run."""
        selected = self._selected
        if len(selected) == 1:
            earlier = self._runs[self._runs.index(selected[0]) + 1 :]
            selected += [run for run in earlier if run.job.script == selected[0].job.script][:1]
        return selected if len(selected) > 1 else []

    def _fill(self, query: str, listed: list[ListedRow]) -> None:
        if query != self.search.text():
            return
        before = {run.id for run in self._selected}
        self.table.clear()
        self._runs = [run for each in listed for run in reversed(each.runs)]
        rows = []
        for each in listed:
            name = words.labelled(
                shortened(each.title, 120), each.runs[0].job.host, self._session.settings
            )
            rows.append(_RunRow(each, name, self._theme))
        self.table.addTopLevelItems(rows)
        self._fit_columns()
        kept = [row for row in rows if row.runs[0].id in before] or rows[:1]
        if kept:
            self.table.setCurrentItem(kept[0])
        for row in kept:
            row.setSelected(True)
        self.status.setText(_count_in_words(len(self._runs), len(rows)))
        why_none = _NONE_YET if self._session.settings.keep_history else _SWITCHED_OFF
        self._no_runs.setText("No run matches." if query else why_none)
        self._no_runs.setVisible(not rows)
        self._update_buttons()

    def _update_buttons(self) -> None:
        self._open_one.setEnabled(len(self.table.selectedItems()) == 1)
        self._compare.setEnabled(bool(self._compared))
        self._delete.setEnabled(bool(self._selected))

    def _open(self) -> None:
        runs = self._selected
        is_a_table = len(runs) > 1 or any(run.result and run.result.trials for run in runs)
        if runs:
            (self.table_wanted if is_a_table else self.opened).emit([run.id for run in runs])

    def _compare_runs(self) -> None:
        ids = [run.id for run in self._compared]
        (self.opened if len(ids) == 2 else self.table_wanted).emit(ids)

    def _offer_delete(self) -> None:
        runs = self._selected
        what = shortened(runs[0].job.name) if len(runs) == 1 else f"{len(runs)} runs"

        def delete() -> None:
            work = partial(actions.delete_runs, [run.id for run in runs])
            self._session.monitor.with_history(work, lambda _: self.refresh(), self.status.setText)

        question = f"Delete {what} from the history?"
        confirm(self, question, "That cannot be undone.", "Delete", delete)


def _count_in_words(runs: int, rows: int) -> str:
    if rows == _MOST_ROWS or runs >= MOST_LISTED_RUNS:
        return f"The latest {runs:,} runs. Search to find older ones."
    if rows > 2:
        return f"{runs:,} runs. Hold Ctrl to select any of them to compare."
    return counted(runs, "run") if runs else ""


class _RunRow(SortedRow):
    """A row is one run, or a whole sweep."""

    def __init__(self, listed: ListedRow, title: str, theme: Theme) -> None:
        super().__init__()
        self.runs, self.loads, run = listed.runs, listed.loads, listed.runs[0]
        metric = listed.result
        result = ("", ("", 0.0))
        if metric:
            result = (
                f"{metric.name} {units.metric(metric.result)}",
                (metric.name, -(metric.score or 0)),
            )
        self.setToolTip(1, plain_tooltip(listed.result_in_words))
        job, began = (title, title.casefold()), (start_time(run), run.first_seen + run.id / 1e7)
        others = self._of_a_sweep(theme) if len(self.runs) > 1 else self._of_a_run(run, theme)
        self.fill([job, result, began, *others])

    def _of_a_run(self, run: Run, theme: Theme) -> list[Cell]:
        figures, ending = exports.figures(run), actions.ending_of(run)
        share = run.last_progress.share_done if run.last_progress else None
        done = "" if share is None else f", {int(share * 100)} %"
        outcome = ending.outcome.value.capitalize() if ending else f"Running{done}"
        alert, worked = _VERDICT_LABELS.get(run.alert or "", ""), figures["GPU worked"]
        numbers = (figures["Duration"], figures["Steps a second"], worked)
        duration, speed, load = (
            (each.text or "", -1 if each.value is None else each.value) for each in numbers
        )
        glyph = OUTCOME_GLYPHS[ending.outcome] if ending else Verdict.STARTING
        self.setIcon(0, glyph_icon(glyph, theme.colours))
        command = shortened(" ".join((run.job.script, *run.arguments)), 300)
        self.setToolTip(0, plain_tooltip(f"{command}\n{run.note}".strip()))
        said = f"{ending.headline}. {ending.reason}" if ending else ""
        self.setToolTip(_OUTCOME_COLUMN, plain_tooltip(said))
        return [duration, (outcome, outcome), speed, load, (alert, alert)]

    def _of_a_sweep(self, theme: Theme) -> list[Cell]:
        runs = self.runs
        endings = list(map(actions.ending_of, runs))
        failures = sum(each is not None and each.outcome.is_failure for each in endings)
        outcome = f"{failures:,} failed" if failures else "Ended"
        if all(each and each.outcome is Outcome.FINISHED for each in endings):
            outcome = "Finished"
        elif None in endings:
            outcome = "Running"
        seconds = max(run.last_seen for run in runs) - runs[0].first_seen + 1
        known_s = sum(run.gpu_seconds for run in runs)
        percent = 100 * sum(run.worked_seconds for run in runs) / known_s if known_s else -1
        alert = _VERDICT_LABELS.get(next((run.alert for run in runs if run.alert), ""), "")
        self.setIcon(0, glyph_icon(Symbol.SWEEP, theme.colours))
        self.setToolTip(0, plain_tooltip(shortened(runs[0].job.script, 300)))
        load = (units.percent(percent) if known_s else "", percent)
        return [
            (units.duration(seconds), seconds),
            (outcome, outcome),
            ("", -1),
            load,
            (alert, alert),
        ]


class _SparklinePainter(QStyledItemDelegate):
    """This delegate draws the GPU's load over the run beside its mean."""

    def __init__(self, table: QTreeWidget, theme: Theme) -> None:
        super().__init__(table)
        self._table, self._theme = table, theme

    def paint(
        self,
        painter: QPainter,
        option: QStyleOptionViewItem,
        index: QModelIndex | QPersistentModelIndex,
    ) -> None:
        super().paint(painter, option, index)
        row = self._table.topLevelItem(index.row())
        if isinstance(row, _RunRow) and row.loads and row.runs[0].gpu_seconds:
            text_width = option.fontMetrics.horizontalAdvance("100 %   ")
            box = QRectF(option.rect).adjusted(text_width, 5, -8, -5)
            shares = [load / 100 for load in row.loads]
            paint_sparkline(painter, box, shares, self._theme.colours.gpu)
