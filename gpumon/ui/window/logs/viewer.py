"""The viewer shows a log, with a tint and a glyph on each message that gpumon knows."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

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
_GUTTER_PX = 22
# Qt lays out a whole line at once, so a log on one line is shown in pieces.
_MAX_LINE_CHARS = 2000
_WIDE_CHARACTERS = re.compile("[\U00010000-\U0010ffff\ud800-\udfff]")


class LogViewer(QPlainTextEdit):
    mark_chosen = Signal(object)
    """This carries the Mark under the cursor, or None on an unmarked line."""

    def __init__(self, theme: Theme) -> None:
        super().__init__(readOnly=True, tabChangesFocus=True)
        self._theme = theme
        self.marks: list[Mark] = []
        self._gutter = _Gutter(self, theme)
        self.setAccessibleName("The log")
        self.setAcceptDrops(False)
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setFont(monospace())
        self.setViewportMargins(_GUTTER_PX, 0, 0, 0)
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
            for line in re.finditer(rf"(?m)^[^\n]{{{_MAX_LINE_CHARS + 1},}}", text)
            for cut in range(line.start() + _MAX_LINE_CHARS, line.end(), _MAX_LINE_CHARS)
        ]
        # Qt counts a character outside UTF-16's basic plane as two, which would shift the marks.
        text = _WIDE_CHARACTERS.sub("\ufffd", text)
        self.marks = []
        for mark in marks:
            start = mark.start + bisect_right(cuts, mark.start)
            end = mark.end + bisect_left(cuts, mark.end)
            self.marks.append(replace(mark, start=start, end=end))
        pieces = (text[start:end] for start, end in pairwise([0, *cuts, len(text)]))
        self.setPlainText("\n".join(pieces))
        self._go_to(min(self.marks, key=lambda m: list(TONE_GLYPHS).index(m.tone), default=None))

    def step(self, direction: int) -> None:
        if not self.marks:
            return
        position = self.current.start if self.current else self.textCursor().position()
        starts = [mark.start for mark in self.marks]
        index = (
            bisect_right(starts, position) if direction > 0 else bisect_left(starts, position) - 1
        )
        self._go_to(self.marks[index % len(self.marks)])

    def cursor_at(self, position: int) -> QTextCursor:
        cursor = QTextCursor(self.document())
        cursor.setPosition(min(position, self.document().characterCount() - 1))
        return cursor

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._gutter.setGeometry(0, 0, _GUTTER_PX, self.height())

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
                box = QRectF(2, middle - 6, 13, 13)
                paint_glyph(painter, box, TONE_GLYPHS[mark.tone], self._theme.colours)
