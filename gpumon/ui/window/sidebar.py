"""The pages, the list of jobs and cards, and a menu for what is seldom needed."""

from collections.abc import Callable

from PySide6.QtCore import QSize, Qt
from PySide6.QtWidgets import QFrame, QHBoxLayout, QPushButton, QVBoxLayout

from gpumon.ui.glyphs import Symbol, glyph_icon
from gpumon.ui.theme import Theme
from gpumon.ui.window.subject_list import SubjectList
from gpumon.ui.window.widgets.basic import button, label, menu_button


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
        self._top, self._bottom = QVBoxLayout(), QHBoxLayout()
        self._bottom.addWidget(self.more)
        column = QVBoxLayout(self)
        column.setContentsMargins(8, 10, 8, 8)
        column.setSpacing(2)
        column.addLayout(self._top)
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

    def count_news(self, count: int) -> None:
        self._news.setText(f"{count} new" if count else "")

    def _with_icon(self, link: QPushButton, symbol: Symbol) -> QPushButton:
        self._symbols[link] = symbol
        link.setIconSize(QSize(24, 16))
        self._paint_icons()
        return link

    def _paint_icons(self) -> None:
        for link, symbol in self._symbols.items():
            link.setIcon(glyph_icon(symbol, self._theme.colours))
