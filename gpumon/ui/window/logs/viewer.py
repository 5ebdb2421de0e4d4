"""The log itself, with a tint and a glyph on each message that means something."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import replace

from PySide6.QtCore import QRectF, Qt, Signal
from PySide6.QtGui import QPainter, QPaintEvent, QResizeEvent, QTextCursor, QTextOption
from PySide6.QtWidgets import QFrame, QPlainTextEdit, QTextEdit, QWidget

from gpumon.model.results.logs import Mark, Tone
from gpumon.model.results.verdicts import Verdict
from gpumon.ui.glyphs import Glyph, Symbol, glyph_colour, paint_glyph
from gpumon.ui.theme import Theme, faded
from gpumon.ui.window.widgets.blocks import monospace

TONE_GLYPHS: dict[Tone, Glyph] = {
    Tone.FATAL: Verdict.CPU_ONLY,
    Tone.WARNING: Symbol.PROBLEM,
    Tone.GOOD: Verdict.WORKING,
    Tone.HARMLESS: Symbol.SKIPPED,
}
_GUTTER = 22
# Qt lays out a whole line at once, so a log on one line is shown in pieces.
_LONGEST_LINE = 2000
_WIDE_CHARACTERS = re.compile("[\U00010000-\U0010ffff\ud800-\udfff]")


class LogViewer(QPlainTextEdit):
    mark_chosen = Signal(object)
    """A Mark, or None for a line that has none."""

    def __init__(self, theme: Theme) -> None:
        super().__init__(readOnly=True, tabChangesFocus=True)
        self._theme = theme
        self.marks: list[Mark] = []
        self._gutter = _Gutter(self, theme)
        self.setAccessibleName("The log")
        self.setAcceptDrops(False)
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setFont(monospace())
        self.setViewportMargins(_GUTTER, 0, 0, 0)
        self.setWordWrapMode(QTextOption.WrapMode.WrapAtWordBoundaryOrAnywhere)
        flags = Qt.TextInteractionFlag
        self.setTextInteractionFlags(flags.TextSelectableByMouse | flags.TextSelectableByKeyboard)
        self.cursorPositionChanged.connect(self._cursor_moved)
        self.updateRequest.connect(lambda *_: self._gutter.update())
        theme.changed.connect(self._highlight)

    @property
    def current(self) -> Mark | None:
        position = self.textCursor().position()
        index = bisect_right(self.marks, position, key=lambda mark: mark.start) - 1
        return self.marks[index] if index >= 0 and position <= self.marks[index].end else None

    def show_log(self, text: str, marks: Sequence[Mark]) -> None:
        cuts = [
            cut
            for line in re.finditer(rf"(?m)^[^\n]{{{_LONGEST_LINE + 1},}}", text)
            for cut in range(line.start() + _LONGEST_LINE, line.end(), _LONGEST_LINE)
        ]
        # Qt counts these as two, which would shift every mark after them.
        text = _WIDE_CHARACTERS.sub("\ufffd", text)
        self.marks = [
            replace(
                m, start=m.start + bisect_right(cuts, m.start), end=m.end + bisect_left(cuts, m.end)
            )
            for m in marks
        ]
        self.setPlainText(
            "\n".join(text[a:b] for a, b in zip([0, *cuts], [*cuts, None], strict=True))
        )
        self._go_to(min(self.marks, key=lambda m: list(TONE_GLYPHS).index(m.tone), default=None))

    def step(self, direction: int) -> None:
        if not self.marks:
            return
        position = self.current.start if self.current else self.textCursor().position()
        find = bisect_right if direction > 0 else bisect_left
        index = find(self.marks, position, key=lambda mark: mark.start) - (direction < 0)
        self._go_to(self.marks[index % len(self.marks)])

    def cursor_at(self, position: int) -> QTextCursor:
        cursor = QTextCursor(self.document())
        cursor.setPosition(min(position, self.document().characterCount() - 1))
        return cursor

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._gutter.setGeometry(0, 0, _GUTTER, self.height())

    def _go_to(self, mark: Mark | None) -> None:
        self.setTextCursor(self.cursor_at(mark.start if mark else 0))
        self.centerCursor()
        self._cursor_moved()

    def _cursor_moved(self) -> None:
        self._highlight()
        self.mark_chosen.emit(self.current)

    def _highlight(self) -> None:
        selections, current = [], self.current
        for mark in self.marks:
            selection = QTextEdit.ExtraSelection()
            cursor = self.cursor_at(mark.start)
            cursor.setPosition(self.cursor_at(mark.end).position(), QTextCursor.MoveMode.KeepAnchor)
            selection.cursor = cursor
            colour = glyph_colour(TONE_GLYPHS[mark.tone], self._theme.colours)
            selection.format.setBackground(faded(colour, 0.32 if mark is current else 0.13))
            selections.append(selection)
        self.setExtraSelections(selections)


class _Gutter(QWidget):
    def __init__(self, viewer: LogViewer, theme: Theme) -> None:
        super().__init__(viewer)
        self._viewer, self._theme = viewer, theme

    def paintEvent(self, _event: QPaintEvent) -> None:
        viewer = self._viewer
        first = viewer.firstVisibleBlock().position()
        last = viewer.cursorForPosition(viewer.viewport().rect().bottomRight()).position()
        with QPainter(self) as painter:
            for mark in (mark for mark in viewer.marks if first <= mark.start <= last):
                middle = viewer.cursorRect(viewer.cursor_at(mark.start)).center().y()
                paint_glyph(
                    painter,
                    QRectF(2, middle - 6, 13, 13),
                    TONE_GLYPHS[mark.tone],
                    self._theme.colours,
                )
