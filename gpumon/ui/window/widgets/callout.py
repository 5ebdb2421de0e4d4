"""A callout gives the answer at the top of a page, with its reason and the next steps."""

from collections.abc import Collection

from PySide6.QtCore import Qt
from PySide6.QtGui import QColor
from PySide6.QtWidgets import QFrame, QGridLayout, QPushButton, QVBoxLayout, QWidget

from gpumon.ui.glyphs import Glyph, glyph_colour
from gpumon.ui.theme import Theme, faded
from gpumon.ui.window.widgets.basic import GlyphView, label, set_text_or_hide
from gpumon.ui.window.widgets.flow import FlowLayout


class Callout(QFrame):
    def __init__(self, theme: Theme) -> None:
        super().__init__()
        self.setObjectName("banner")
        self._theme = theme
        self._glyph = GlyphView(theme, 30)
        self.headline = label(wrap=True, scale=1.4, bold=True)
        self.reason = label(wrap=True)
        self._buttons: list[QPushButton] = []
        self._actions = QWidget()
        self._row = FlowLayout(self._actions, gap=6)
        self._row.setContentsMargins(0, 6, 0, 0)
        self._text = QVBoxLayout()
        self._text.setSpacing(3)
        for part in (self.headline, self.reason, self._actions):
            self._text.addWidget(part)
        grid = QGridLayout(self)
        grid.setContentsMargins(16, 12, 16, 12)
        grid.setHorizontalSpacing(14)
        grid.addWidget(self._glyph, 0, 0, Qt.AlignmentFlag.AlignTop)
        grid.addLayout(self._text, 0, 1)
        theme.changed.connect(self._tint)

    def add_line(self, part: QWidget) -> None:
        self._text.insertWidget(self._text.count() - 1, part)

    def add_button(self, choice: QPushButton) -> QPushButton:
        self._row.addWidget(choice)
        self._buttons.append(choice)
        choice.hide()  # Showing every button at once would widen the window as it opens.
        return choice

    def say(
        self, glyph: Glyph, headline: str, reason: str, offered: Collection[QPushButton]
    ) -> None:
        self._glyph.show_glyph(glyph)
        self._tint()
        self.headline.setText(headline)
        set_text_or_hide(self.reason, reason)
        self.offer(offered)

    def offer(self, offered: Collection[QPushButton]) -> None:
        self._actions.setVisible(bool(offered))
        had_focus = any(each.hasFocus() and each not in offered for each in self._buttons)
        for each in sorted(self._buttons, key=offered.__contains__):  # Hide before showing.
            each.setVisible(each in offered)
        if had_focus and offered:
            next(each for each in self._buttons if each in offered).setFocus()

    def _tint(self) -> None:
        colour = glyph_colour(self._glyph.glyph, self._theme.colours)
        fill, edge = (faded(colour, a).name(QColor.NameFormat.HexArgb) for a in (0.1, 0.45))
        style = f"#banner {{ background: {fill}; border: 1px solid {edge}; border-radius: 8px; }}"
        if style != self.styleSheet():
            self.setStyleSheet(style)
