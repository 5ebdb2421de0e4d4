"""The small parts that every page is made of. All of them show text as plain text."""

import html
from collections.abc import Callable

from PySide6.QtCore import QRectF, QSize, Qt
from PySide6.QtGui import QFont, QPainter, QPaintEvent
from PySide6.QtWidgets import (
    QFrame,
    QHBoxLayout,
    QLabel,
    QMenu,
    QProgressBar,
    QPushButton,
    QSizePolicy,
    QWidget,
)

from gpumon.ui.glyphs import Glyph, Symbol, paint_glyph
from gpumon.ui.theme import Theme


class _ElidingLabel(QLabel):
    """One line, which gives way with an ellipsis and does not widen the window."""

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
        result.setMinimumWidth(60)  # Or one long path would widen the window.
        result.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        result.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    return result


def set_tone(widget: QWidget, tone: str) -> None:
    if (widget.property("tone") or "") != tone:
        widget.setProperty("tone", tone)
        widget.style().polish(widget)


def scaled(font: QFont, scale: float = 1, bold: bool = False) -> QFont:
    result = QFont(font)
    result.setPointSizeF(font.pointSizeF() * scale)
    result.setWeight(QFont.Weight.DemiBold if bold else QFont.Weight.Normal)
    return result


def button(text: str, pressed: Callable[[], object] | None = None, kind: str = "") -> QPushButton:
    """`kind` is "primary", "quiet", "link" or "nav"."""
    result = QPushButton(text)
    result.setProperty("kind", kind)
    result.setFocusPolicy(Qt.FocusPolicy.TabFocus)  # The focus ring is for the keyboard.
    if pressed:
        result.clicked.connect(lambda: pressed())
    return result


def progress_bar() -> QProgressBar:
    """Busy, until it is given a range."""
    bar = QProgressBar(minimum=0, maximum=0, textVisible=False)
    bar.setFixedHeight(6)
    bar.setAccessibleName("Progress")
    return bar


def meter(name: str, tone: str = "") -> QProgressBar:
    """Its value is in thousandths."""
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


def card() -> QFrame:
    frame = QFrame()
    frame.setObjectName("card")
    return frame


def plain_tooltip(text: str) -> str:
    """A tooltip guesses whether it is markup, so make it markup that says just this."""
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
    """A line across the top of the window, with one button. Hidden while it has no text."""

    def __init__(self, action: str, pressed: Callable[[], object]) -> None:
        super().__init__()
        self.setObjectName("strip")
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Maximum)
        self._text = label(wrap=True)
        row = QHBoxLayout(self)
        row.setContentsMargins(14, 5, 5, 5)
        row.addWidget(self._text, 1)
        self.extra = button("")
        """For a second action, such as opening what was saved."""
        self.extra.hide()
        row.addWidget(self.extra)
        row.addWidget(button(action, pressed))
        self.hide()

    def show_text(self, text: str | None) -> None:
        self._text.setText(text or "")
        self.setVisible(bool(text))
