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

from gpumon.model.results.runs import Run
from gpumon.model.results.verdicts import Verdict
from gpumon.model.units import shortened
from gpumon.monitor.history import actions, exports
from gpumon.ui import words
from gpumon.ui.glyphs import OUTCOME_GLYPHS, glyph_icon
from gpumon.ui.session import Session
from gpumon.ui.theme import Theme
from gpumon.ui.window.history.run_view import start_time
from gpumon.ui.window.widgets.basic import button, column_in, label, plain_tooltip, row_of
from gpumon.ui.window.widgets.blocks import confirm
from gpumon.ui.window.widgets.sparkline import paint_sparkline
from gpumon.ui.window.widgets.tables import SortedRow, sorted_table

_MAX_LISTED_RUNS = 300
_COLUMNS = {
    "Job": "",
    "Began": "2026-00-00 00:00",
    "Duration": "00 h 00 min",
    "Outcome": "Running, 00 %",
    "Steps/s": "",
    "GPU load": "100 %  and its course",
    "Alert": "GPU kept waiting",
}
_LOAD_COLUMN = 5
_MIN_WIDTH_CHARS = {6: 120, 5: 100, 2: 80, 4: 66}
"""Each of these columns is hidden while the list is narrower than this."""
_VERDICT_LABELS = {verdict.value: verdict.label for verdict in Verdict}
_SWITCHED_OFF = "History is switched off in Settings."
_NONE_YET = "No run has been recorded yet. Each job that gpumon sees is kept here, with its graphs."


class RunList(QWidget):
    opened = Signal(list)
    """This carries the id of one run, or the ids of two runs to compare."""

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
        self.table = sorted_table("Past runs", _COLUMNS, sorted_by=1)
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
        self._compare.setToolTip("Compare with the script's previous run, or Ctrl+click any two.")
        self._delete = button("Delete…", self._offer_delete)
        top = row_of(label("History", scale=1.4, bold=True), self.search, grows=self.search, gap=16)
        bottom = row_of(self.status, self._delete, self._compare, self._open_one, grows=self.status)
        column_in(self, top, self.table, bottom, grows=self.table, gap=10)
        self._update_buttons()

    def refresh(self) -> None:
        query = self.search.text()
        finding = partial(actions.listed_runs, query, _MAX_LISTED_RUNS)
        self._session.monitor.with_history(finding, partial(self._fill, query), self.status.setText)

    def resizeEvent(self, event: QResizeEvent) -> None:
        """Hide the least important columns in a small window, to leave room for the job's name."""
        width_chars = event.size().width() / self.fontMetrics().horizontalAdvance("x")
        for column, needed in _MIN_WIDTH_CHARS.items():
            self.table.setColumnHidden(column, width_chars < needed)

    @property
    def _selected(self) -> list[Run]:
        return [row.run for row in self.table.selectedItems() if isinstance(row, _RunRow)]

    @property
    def _pair(self) -> list[Run]:
        """Return the two selected runs, or the selected run and its script's previous run."""
        selected = self._selected
        if len(selected) == 1:
            earlier = self._runs[self._runs.index(selected[0]) + 1 :]
            selected += [run for run in earlier if run.job.script == selected[0].job.script][:1]
        return selected if len(selected) == 2 else []

    def _fill(self, query: str, listed: list[tuple[Run, list[float]]]) -> None:
        if query != self.search.text():
            return
        before = {run.id for run in self._selected}
        self.table.clear()
        runs = self._runs = [run for run, _ in listed]
        rows = []
        for (run, loads), title in zip(listed, actions.titles_of(runs), strict=True):
            name = words.labelled(shortened(title, 120), run.job.host, self._session.settings)
            rows.append(_RunRow(run, name, loads, self._theme))
        self.table.addTopLevelItems(rows)
        kept = [row for row in rows if row.run.id in before] or rows[:1]
        if kept:
            self.table.setCurrentItem(kept[0])
        for row in kept:
            row.setSelected(True)
        self.status.setText(_count_in_words(len(runs)))
        why_none = _NONE_YET if self._session.settings.keep_history else _SWITCHED_OFF
        self._no_runs.setText("No run matches." if query else why_none)
        self._no_runs.setVisible(not runs)
        self._update_buttons()

    def _update_buttons(self) -> None:
        self._open_one.setEnabled(len(self._selected) == 1)
        self._compare.setEnabled(bool(self._pair))
        self._delete.setEnabled(bool(self._selected))

    def _open(self) -> None:
        if self._selected:
            self.opened.emit([self._selected[0].id])

    def _compare_runs(self) -> None:
        self.opened.emit([run.id for run in self._pair])

    def _offer_delete(self) -> None:
        runs = self._selected
        what = shortened(runs[0].job.name) if len(runs) == 1 else f"{len(runs)} runs"

        def delete() -> None:
            work = partial(actions.delete_runs, [run.id for run in runs])
            self._session.monitor.with_history(work, lambda _: self.refresh(), self.status.setText)

        question = f"Delete {what} from the history?"
        confirm(self, question, "That cannot be undone.", "Delete", delete)


def _count_in_words(count: int) -> str:
    if count == _MAX_LISTED_RUNS:
        return f"The latest {count} runs. Search to find older ones."
    if count > 2:
        return f"{count} runs. Hold Ctrl to select any two to compare."
    return ("", "1 run", "2 runs")[count]


class _RunRow(SortedRow):
    def __init__(self, run: Run, title: str, loads: list[float], theme: Theme) -> None:
        super().__init__()
        self.run, self.loads = run, loads
        figures, ending = exports.figures(run), actions.ending_of(run)
        share = run.last_progress.share_done if run.last_progress else None
        done = "" if share is None else f", {int(share * 100)} %"
        outcome = ending.outcome.value.capitalize() if ending else f"Running{done}"
        alert, worked = _VERDICT_LABELS.get(run.alert or "", ""), figures["GPU worked"]
        numbers = (figures["Duration"], figures["Steps a second"], worked)
        duration, speed, load = (
            (each.text or "", -1 if each.value is None else each.value) for each in numbers
        )
        job, began = (title, title.casefold()), (start_time(run), run.first_seen + run.id / 1e7)
        self.fill([job, began, duration, (outcome, outcome), speed, load, (alert, alert)])
        glyph = OUTCOME_GLYPHS[ending.outcome] if ending else Verdict.STARTING
        self.setIcon(0, glyph_icon(glyph, theme.colours))
        command = shortened(" ".join((run.job.script, *run.arguments)), 300)
        self.setToolTip(0, plain_tooltip(f"{command}\n{run.note}".strip()))
        self.setToolTip(3, plain_tooltip(f"{ending.headline}. {ending.reason}" if ending else ""))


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
        if isinstance(row, _RunRow) and row.run.gpu_seconds:
            text_width = option.fontMetrics.horizontalAdvance("100 %   ")
            box = QRectF(option.rect).adjusted(text_width, 5, -8, -5)
            shares = [load / 100 for load in row.loads]
            paint_sparkline(painter, box, shares, self._theme.colours.gpu)
