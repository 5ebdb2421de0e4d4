"""Every page is built from these small widgets. None of them treats text as markup."""

import html
from collections.abc import Callable

from PySide6.QtCore import QRectF, QSize, Qt
from PySide6.QtGui import QFont, QPainter, QPaintEvent
from PySide6.QtWidgets import (
    QBoxLayout,
    QFrame,
    QHBoxLayout,
    QLabel,
    QLayout,
    QMenu,
    QProgressBar,
    QPushButton,
    QSizePolicy,
    QVBoxLayout,
    QWidget,
)

from gpumon.ui.glyphs import Glyph, Symbol, paint_glyph
from gpumon.ui.theme import Theme

ALIGN_RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
NO_READING = "\u2013"

Part = QWidget | QLayout
Margins = tuple[int, int, int, int]
"""These are left, top, right and bottom. A margin or a gap of -1 is left to the style."""
NO_MARGINS = (0, 0, 0, 0)


class _ElidingLabel(QLabel):
    """This one-line label shortens its text with an ellipsis, so it never widens the window."""

    def minimumSizeHint(self) -> QSize:
        return QSize(1, super().minimumSizeHint().height())

    def setText(self, text: str) -> None:
        super().setText(text.replace("\n", " "))

    def paintEvent(self, _event: QPaintEvent) -> None:
        box = self.contentsRect()
        text = self.fontMetrics().elidedText(
            self.text(), Qt.TextElideMode.ElideRight, box.width() + 1
        )
        with QPainter(self) as painter:
            painter.drawText(box, self.alignment(), text)


def label(
    text: str = "",
    *,
    muted: bool = False,
    wrap: bool = False,
    elide: bool = False,
    scale: float = 1,
    bold: bool = False,
) -> QLabel:
    result = _ElidingLabel() if elide else QLabel()
    result.setTextFormat(Qt.TextFormat.PlainText)
    result.setText(text)
    result.setProperty("muted", muted)
    result.setFont(scaled(result.font(), scale, bold))
    if wrap:
        result.setWordWrap(True)
        result.setMinimumWidth(60)  # Otherwise one long path would widen the window.
        result.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        result.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    return result


def set_text_or_hide(line: QLabel, text: str) -> None:
    line.setText(text)
    line.setVisible(bool(text))


def set_tone(widget: QWidget, tone: str) -> None:
    if (widget.property("tone") or "") != tone:
        widget.setProperty("tone", tone)
        widget.style().polish(widget)


def set_kind(choice: QPushButton, kind: str) -> None:
    choice.setProperty("kind", kind)
    choice.style().polish(choice)


def scaled(font: QFont, scale: float = 1, bold: bool = False) -> QFont:
    result = QFont(font)
    result.setPointSizeF(font.pointSizeF() * scale)
    result.setWeight(QFont.Weight.DemiBold if bold else QFont.Weight.Normal)
    return result


def button(text: str, pressed: Callable[[], object] | None = None, kind: str = "") -> QPushButton:
    """Return a button whose `kind` is "primary", "quiet", "nav", or "" for the ordinary look."""
    result = QPushButton(text)
    result.setProperty("kind", kind)
    result.setFocusPolicy(Qt.FocusPolicy.TabFocus)  # The focus ring is for the keyboard.
    if pressed:
        result.clicked.connect(lambda: pressed())
    return result


def progress_bar() -> QProgressBar:
    """Return a bar that shows as busy until it is given a range."""
    bar = QProgressBar(minimum=0, maximum=0, textVisible=False)
    bar.setFixedHeight(6)
    bar.setAccessibleName("Progress")
    return bar


def meter(name: str, tone: str = "") -> QProgressBar:
    """Return a bar whose value is in thousandths."""
    bar = progress_bar()
    bar.setRange(0, 1000)
    bar.setAccessibleName(name)
    bar.setProperty("tone", tone)
    return bar


def menu_button(text: str, kind: str = "") -> QPushButton:
    result = button(text, kind=kind)
    result.setProperty("menu", True)
    result.setMenu(QMenu(result))
    return result


def column_in(
    parent: QWidget,
    *parts: Part,
    grows: Part | None = None,
    gap: int = -1,
    margins: Margins = NO_MARGINS,
) -> QVBoxLayout:
    """Lay the parts out from top to bottom. The one that `grows` takes any spare room."""
    column = QVBoxLayout(parent)
    _fill(column, parts, grows, gap, margins)
    return column


def row_of(
    *parts: Part, grows: Part | None = None, gap: int = -1, margins: Margins = NO_MARGINS
) -> QHBoxLayout:
    row = QHBoxLayout()
    _fill(row, parts, grows, gap, margins)
    return row


def _fill(
    box: QBoxLayout, parts: tuple[Part, ...], grows: Part | None, gap: int, margins: Margins
) -> None:
    box.setContentsMargins(*margins)
    box.setSpacing(gap)
    for part in parts:
        stretch = 1 if part is grows else 0
        if isinstance(part, QLayout):
            box.addLayout(part, stretch)
        else:
            box.addWidget(part, stretch)


def card() -> QFrame:
    frame = QFrame()
    frame.setObjectName("card")
    return frame


def plain_tooltip(text: str) -> str:
    """Escape text for a tooltip, since Qt would otherwise guess whether it is markup."""
    return f'<p style="white-space:pre-wrap">{html.escape(text)}</p>' if text else ""


class GlyphView(QWidget):
    def __init__(self, theme: Theme, size: int, glyph: Glyph = Symbol.PROBLEM) -> None:
        super().__init__()
        self._theme = theme
        self.glyph = glyph
        self.setFixedSize(size, size)

    def show_glyph(self, glyph: Glyph) -> None:
        if glyph is not self.glyph:
            self.glyph = glyph
            self.update()

    def paintEvent(self, _event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            paint_glyph(painter, QRectF(self.rect()), self.glyph, self._theme.colours)


class Strip(QFrame):
    """A strip is a line of text with a button, across the window. It hides while it has no text."""

    def __init__(self, action: str, pressed: Callable[[], object]) -> None:
        super().__init__()
        self.setObjectName("strip")
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Maximum)
        self._text = label(wrap=True)
        self.extra = button("")
        """This second button is hidden until a page needs it, as for opening a saved file."""
        self.extra.hide()
        parts = (self._text, self.extra, button(action, pressed))
        self.setLayout(row_of(*parts, grows=self._text, margins=(14, 5, 5, 5)))
        self.hide()

    def show_text(self, text: str | None) -> None:
        self._text.setText(text or "")
        self.setVisible(bool(text))
