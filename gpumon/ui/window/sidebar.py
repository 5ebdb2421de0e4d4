"""The sidebar holds the pages' buttons, the list of jobs and cards, and the More menu."""

from collections.abc import Callable
from itertools import zip_longest

from PySide6.QtCore import (
    QModelIndex,
    QPersistentModelIndex,
    QPoint,
    QRect,
    QRectF,
    QSize,
    Qt,
    Signal,
)
from PySide6.QtGui import (
    QColor,
    QContextMenuEvent,
    QFont,
    QFontMetrics,
    QMouseEvent,
    QPainter,
    QPen,
)
from PySide6.QtWidgets import (
    QFrame,
    QHBoxLayout,
    QListWidget,
    QListWidgetItem,
    QPushButton,
    QStyle,
    QStyledItemDelegate,
    QStyleOptionViewItem,
    QVBoxLayout,
)

from gpumon.ui.glyphs import Symbol, glyph_icon, paint_glyph
from gpumon.ui.theme import Theme
from gpumon.ui.window.subjects.subject import ENDED, HARDWARE, JOBS, RECORDING, Row
from gpumon.ui.window.widgets.basic import (
    ALIGN_RIGHT,
    button,
    column_in,
    label,
    menu_button,
    plain_tooltip,
    row_of,
    scaled,
)

_Index = QModelIndex | QPersistentModelIndex
_NO_JOBS = "None running"


class Sidebar(QFrame):
    def __init__(self, theme: Theme) -> None:
        super().__init__()
        self.setObjectName("sidebar")
        self._theme = theme
        self._symbols: dict[QPushButton, Symbol] = {}
        self.subjects = SubjectList(theme)
        self.more = self._with_icon(menu_button("More", "nav"), Symbol.MORE)
        self.more.setAccessibleName("More")
        self.more.setToolTip("More")
        self._news = label(scale=0.9, bold=True)
        self._top, self._bottom = QVBoxLayout(), row_of(self.more)
        column = column_in(self, self._top, gap=2, margins=(8, 10, 8, 8))
        column.addWidget(self.subjects, 1)
        column.addSpacing(4)
        column.addLayout(self._bottom)
        theme.changed.connect(self._paint_icons)

    def add_link(
        self, text: str, symbol: Symbol, chosen: Callable[[], object], at_bottom: bool
    ) -> QPushButton:
        """Add a page's button. The first one also shows the count of news."""
        link = self._with_icon(button(text, chosen, "nav"), symbol)
        link.setCheckable(True)
        if self._news.parent() is None:
            inside = QHBoxLayout(link)
            inside.setContentsMargins(0, 0, 8, 0)
            inside.addWidget(self._news, 0, Qt.AlignmentFlag.AlignRight)
        if at_bottom:
            self._bottom.insertWidget(0, link, 1)
        else:
            self._top.addWidget(link)
        return link

    def fit(self, window_width: int) -> None:
        letter = self.fontMetrics().horizontalAdvance("x")
        width = max(26 * letter, min(33 * letter, window_width // 5))
        self.setFixedWidth(width)
        self.more.setText("More" if width >= 30 * letter else "")

    def show_news_count(self, count: int) -> None:
        self._news.setText(f"{count} new" if count else "")

    def _with_icon(self, link: QPushButton, symbol: Symbol) -> QPushButton:
        self._symbols[link] = symbol
        link.setIconSize(QSize(24, 16))
        self._paint_icons()
        return link

    def _paint_icons(self) -> None:
        for link, symbol in self._symbols.items():
            link.setIcon(glyph_icon(symbol, self._theme.colours))


class SubjectList(QListWidget):
    chosen = Signal(str)
    menu_wanted = Signal(str, QPoint)

    def __init__(self, theme: Theme) -> None:
        super().__init__()
        self.rows: list[Row | str] = []
        """A plain string stands for a heading, or for the note that no job is running."""
        self.setAccessibleName("Jobs and hardware")
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setVerticalScrollMode(QListWidget.ScrollMode.ScrollPerPixel)
        self.setItemDelegate(_RowPainter(self, theme))
        # Follow the selection, as Qt sets the current row by itself when the window is activated.
        self.itemSelectionChanged.connect(self._announce_selection)
        self.itemClicked.connect(lambda item: self._announce(self.row(item)))
        self.itemActivated.connect(lambda item: self._announce(self.row(item)))

    def show_rows(self, listed: list[Row], selected: str | None) -> None:
        rows: list[Row | str] = []
        for section in (RECORDING, JOBS, ENDED, HARDWARE):
            members = [row for row in listed if row.section == section]
            if members:
                rows += [section, *members]
            elif section == JOBS:
                rows += [section, _NO_JOBS]
        keys = [row if isinstance(row, str) else row.key for row in rows]
        before = self.rows
        self.blockSignals(True)
        if list(map(_shape, rows)) != list(map(_shape, before)):
            self._rebuild(rows)
            before = []
        self.rows = rows
        for number, (row, old) in enumerate(zip_longest(rows, before)):
            if isinstance(row, Row) and not (isinstance(old, Row) and _spoken(row) == _spoken(old)):
                self.item(number).setText(", ".join(filter(None, _spoken(row)[:3])))
                self.item(number).setToolTip(plain_tooltip(row.detail))
        if rows != before:
            self.viewport().update()
        if selected is None:
            self.clearSelection()
        elif selected in keys and not self.item(keys.index(selected)).isSelected():
            self.setCurrentRow(keys.index(selected))
        self.blockSignals(False)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if event.button() is Qt.MouseButton.LeftButton:  # A right-click leaves the page as it is.
            super().mousePressEvent(event)

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        by_mouse = event.reason() is QContextMenuEvent.Reason.Mouse
        number = self.indexAt(event.pos()).row() if by_mouse else self.currentRow()
        row = self.rows[number] if number >= 0 else None
        if isinstance(row, Row):
            self.menu_wanted.emit(row.key, event.globalPos())

    def _rebuild(self, rows: list[Row | str]) -> None:
        position = self.verticalScrollBar().value()
        self.clear()  # Qt measures the items as it removes them, which needs the old rows.
        self.rows = rows
        for row in rows:
            item = QListWidgetItem(self)
            if isinstance(row, str):
                item.setText(row)
                item.setFlags(Qt.ItemFlag.NoItemFlags)
        self.doItemsLayout()
        self.verticalScrollBar().setValue(position)

    def _announce_selection(self) -> None:
        for item in self.selectedItems():
            self._announce(self.row(item))

    def _announce(self, number: int) -> None:
        row = self.rows[number] if number >= 0 else None
        if isinstance(row, Row):
            self.chosen.emit(row.key)


def _shape(row: Row | str) -> object:
    return row if isinstance(row, str) else (row.key, bool(row.progress))


def _spoken(row: Row) -> tuple[str, ...]:
    """Return the text for a screen reader. It omits the load, which changes every second."""
    return row.name, row.status, row.progress, row.detail


class _RowPainter(QStyledItemDelegate):
    def __init__(self, owner: SubjectList, theme: Theme) -> None:
        super().__init__(owner)
        self._owner = owner
        self._theme = theme

    def sizeHint(self, _option: QStyleOptionViewItem, index: _Index) -> QSize:
        line = self._owner.fontMetrics().height()
        row = self._owner.rows[index.row()]
        lines = 3 if isinstance(row, Row) and row.progress else 2
        return QSize(100, line + 14 if isinstance(row, str) else lines * line + 10)

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: _Index) -> None:
        row, box, font = self._owner.rows[index.row()], option.rect, self._owner.font()
        muted = self._theme.colours.muted
        painter.save()
        if row == _NO_JOBS:
            _text(painter, box.adjusted(10, 0, 0, 0), _NO_JOBS, font, muted)
        elif isinstance(row, str):
            _text(painter, box.adjusted(10, 10, 0, 0), row.upper(), scaled(font, 0.82, True), muted)
        else:
            self._background(painter, box, option.state)
            self._entry(painter, box, row)
        painter.restore()

    def _background(self, painter: QPainter, box: QRect, state: QStyle.StateFlag) -> None:
        colours, flag = self._theme.colours, QStyle.StateFlag
        by_keyboard = bool(state & flag.State_HasFocus and state & flag.State_KeyboardFocusChange)
        if state & flag.State_Selected or by_keyboard:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(QPen(QColor(colours.accent if by_keyboard else colours.selected)))
            painter.setBrush(QColor(colours.selected))
            painter.drawRoundedRect(QRectF(box).adjusted(0.5, 1.5, -0.5, -1.5), 6, 6)

    def _entry(self, painter: QPainter, box: QRect, row: Row) -> None:
        colours, font = self._theme.colours, self._owner.font()
        line = self._owner.fontMetrics().height()
        glyph_box = QRectF(box.left() + 10, box.top() + line - 4, 18, 18)
        paint_glyph(painter, glyph_box, row.glyph, colours)
        first = QRect(box.left() + 38, box.top() + 5, box.width() - 44, line)
        taken = self._owner.fontMetrics().horizontalAdvance(f" {row.load}")
        # Two runs of one script differ at the end of their names, so keep the end in view.
        start = row.name.partition(" ")[0] + " "
        alike = sum(isinstance(r, Row) and r.name.startswith(start) for r in self._owner.rows)
        is_a_rerun = alike > 1 and row.section != HARDWARE
        mode = Qt.TextElideMode.ElideMiddle if is_a_rerun else Qt.TextElideMode.ElideRight
        name = self._owner.fontMetrics().elidedText(row.name, mode, first.width() - taken)
        _text(painter, first.adjusted(0, 0, -taken, 0), name, font, colours.text)
        painter.setFont(scaled(font, 0.9, bold=True))
        painter.drawText(first, ALIGN_RIGHT, row.load)
        for number, text in enumerate(filter(None, (row.status, row.progress)), 1):
            place = first.translated(0, number * line)
            _text(painter, place, text, scaled(font, 0.9), colours.muted)


def _text(painter: QPainter, box: QRect, text: str, font: QFont, colour: str) -> None:
    painter.setFont(font)
    painter.setPen(QColor(colour))
    fitted = QFontMetrics(font).elidedText(text, Qt.TextElideMode.ElideRight, box.width())
    painter.drawText(box, Qt.AlignmentFlag.AlignVCenter, fitted)
