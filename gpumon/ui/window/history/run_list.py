"""The list of past runs, with its search and what can be done with a selection."""

import time
from functools import partial

from PySide6.QtCore import QModelIndex, QPersistentModelIndex, QRectF, QSize, Qt, Signal
from PySide6.QtGui import QKeySequence, QPainter, QResizeEvent, QShortcut
from PySide6.QtWidgets import (
    QHBoxLayout,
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
from gpumon.monitor.history import actions
from gpumon.ui import words
from gpumon.ui.glyphs import OUTCOME_GLYPHS, glyph_icon
from gpumon.ui.session import Session
from gpumon.ui.theme import Theme
from gpumon.ui.window.widgets.basic import button, label, plain_tooltip
from gpumon.ui.window.widgets.blocks import confirm
from gpumon.ui.window.widgets.sparkline import paint_sparkline
from gpumon.ui.window.widgets.tables import SortedRow, sorted_table

_MOST_LISTED = 300
_COLUMNS = {
    "Job": "",
    "Began": "2026-00-00 00:00",
    "Duration": "00 h 00 min",
    "Outcome": "Running, 00 %",
    "Steps/s": "",
    "GPU load": "100 %  and its course",
    "Alert": "GPU kept waiting",
}
_OUTLINE = 5
_LEAST_ROOM = {6: 120, 5: 100, 2: 80, 4: 66}
_LABELS = {verdict.value: verdict.label for verdict in Verdict}
_ONLY_THE_LATEST = f"The latest {_MOST_LISTED} runs. Search to find older ones."
_SWITCHED_OFF = "History is switched off in Settings."
_NONE_YET = "No run has been recorded yet. Each job that gpumon sees is kept here, with its graphs."


class RunList(QWidget):
    opened = Signal(list)
    """The ids of one run, or of two to compare."""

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
        self.table.setItemDelegateForColumn(_OUTLINE, _OutlinePainter(self.table, theme))
        down = QShortcut(QKeySequence(Qt.Key.Key_Down), self.search, self.table.setFocus)
        down.setContext(Qt.ShortcutContext.WidgetShortcut)
        self.table.itemSelectionChanged.connect(self._offer)
        self.table.setIconSize(QSize(24, 16))
        self.table.itemActivated.connect(self._open)
        self._no_runs = label(muted=True, wrap=True)
        self._no_runs.setAlignment(Qt.AlignmentFlag.AlignCenter)
        QVBoxLayout(self.table.viewport()).addWidget(self._no_runs)
        self.status = label(muted=True, wrap=True)
        self._open_one = button("Open", self._open, "primary")
        self._compare = button("Compare", self._compare_runs)
        self._compare.setToolTip("With the script's previous run. Or hold Ctrl to select two runs.")
        self._delete = button("Delete…", self._offer_delete)
        top, bottom = QHBoxLayout(), QHBoxLayout()
        top.setSpacing(16)
        top.addWidget(label("History", scale=1.4, bold=True))
        top.addWidget(self.search, 1)
        bottom.addWidget(self.status, 1)
        for each in (self._delete, self._compare, self._open_one):
            bottom.addWidget(each)
        column = QVBoxLayout(self)
        column.setContentsMargins(0, 0, 0, 0)
        column.setSpacing(10)
        column.addLayout(top)
        column.addWidget(self.table, 1)
        column.addLayout(bottom)
        self._offer()

    def refresh(self) -> None:
        wanted = self.search.text()
        finding = partial(actions.listed_runs, wanted, _MOST_LISTED)
        self._session.monitor.with_history(
            finding, partial(self._fill, wanted), self.status.setText
        )

    def resizeEvent(self, event: QResizeEvent) -> None:
        """In a small window, the least needed columns give way to the job's name."""
        room = event.size().width() / self.fontMetrics().horizontalAdvance("x")
        for column, least in _LEAST_ROOM.items():
            self.table.setColumnHidden(column, room < least)

    @property
    def _selected(self) -> list[Run]:
        return [row.run for row in self.table.selectedItems() if isinstance(row, _RunRow)]

    @property
    def _pair(self) -> list[Run]:
        """Two that are selected, or one with the run of the same script before it."""
        selected = self._selected
        if len(selected) == 1:
            earlier = self._runs[self._runs.index(selected[0]) + 1 :]
            selected += [run for run in earlier if run.job.script == selected[0].job.script][:1]
        return selected if len(selected) == 2 else []

    def _fill(self, wanted: str, listed: list[tuple[Run, list[float]]]) -> None:
        if wanted != self.search.text():
            return
        before = {run.id for run in self._selected}
        self.table.clear()
        runs = self._runs = [run for run, _ in listed]
        settings = self._session.settings
        rows = [
            _RunRow(
                run,
                words.labelled(shortened(title, 120), run.job.host, settings),
                outline,
                self._theme,
            )
            for (run, outline), title in zip(listed, actions.titles_of(runs), strict=True)
        ]
        self.table.addTopLevelItems(rows)
        kept = [row for row in rows if row.run.id in before] or rows[:1]
        for row in kept[:1]:
            self.table.setCurrentItem(row)
        for row in kept:
            row.setSelected(True)
        count = f"{len(runs)} run{'s' * (len(runs) > 1)}" if runs else ""
        count += ". Hold Ctrl to select any two to compare." * (len(runs) > 2)
        self.status.setText(_ONLY_THE_LATEST if len(runs) == _MOST_LISTED else count)
        why_none = _NONE_YET if self._session.settings.keep_history else _SWITCHED_OFF
        self._no_runs.setText("No run matches." if wanted else why_none)
        self._no_runs.setVisible(not runs)
        self._offer()

    def _offer(self) -> None:
        self._open_one.setEnabled(len(self._selected) == 1)
        self._compare.setEnabled(bool(self._pair))
        self._delete.setEnabled(bool(self._selected))

    def _open(self) -> None:
        if selected := self._selected:
            self.opened.emit([selected[0].id])

    def _compare_runs(self) -> None:
        self.opened.emit([run.id for run in self._pair])

    def _offer_delete(self) -> None:
        runs = self._selected
        what = shortened(runs[0].job.name) if len(runs) == 1 else f"{len(runs)} runs"
        deleting = partial(actions.delete_runs, [run.id for run in runs])
        start = partial(
            self._session.monitor.with_history,
            deleting,
            lambda _: self.refresh(),
            self.status.setText,
        )
        confirm(self, f"Delete {what} from the history?", "That cannot be undone.", "Delete", start)


class _RunRow(SortedRow):
    def __init__(self, run: Run, title: str, outline: list[float], theme: Theme) -> None:
        super().__init__()
        self.run, self.outline = run, outline
        figures, ending = actions.figures(run), actions.ending_of(run)
        share = run.progress.share_done if run.progress else None
        done = "" if share is None else f", {int(share * 100)} %"
        outcome = ending.outcome.value.capitalize() if ending else f"Running{done}"
        alert, worked = _LABELS.get(run.alert or "", ""), figures["GPU worked"]
        numbers = (figures["Duration"], figures["Steps a second"], worked)
        duration, speed, load = (
            (each.text or "", -1 if each.value is None else each.value) for each in numbers
        )
        began = time.strftime("%Y-%m-%d %H:%M", time.localtime(run.first_seen))
        self.fill(
            [
                (title, title.casefold()),
                (began, run.first_seen + run.id / 1e7),
                duration,
                (outcome, outcome),
                speed,
                load,
                (alert, alert),
            ]
        )
        glyph = OUTCOME_GLYPHS[ending.outcome] if ending else Verdict.STARTING
        self.setIcon(0, glyph_icon(glyph, theme.colours))
        command = shortened(" ".join((run.job.script, *run.arguments)), 300)
        self.setToolTip(0, plain_tooltip(f"{command}\n{run.note}".strip()))
        self.setToolTip(3, plain_tooltip(f"{ending.headline}. {ending.reason}" if ending else ""))


class _OutlinePainter(QStyledItemDelegate):
    """Draws the course of the GPU's load beside its mean."""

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
            box = QRectF(option.rect).adjusted(
                option.fontMetrics.horizontalAdvance("100 %   "), 5, -8, -5
            )
            shares = [load / 100 for load in row.outline]
            paint_sparkline(painter, box, shares, self._theme.colours.gpu)
