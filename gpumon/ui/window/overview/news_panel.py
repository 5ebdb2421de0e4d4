"""This panel lists what happened while the user was away, with a link to each cause."""

from functools import partial

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QFrame, QGridLayout, QSizePolicy, QWidget

from gpumon.model.results.endings import Outcome
from gpumon.monitor.history.news import NewsItem
from gpumon.monitor.time_words import clock_time
from gpumon.ui import words
from gpumon.ui.glyphs import OUTCOME_GLYPHS, Glyph, Symbol
from gpumon.ui.session import Session
from gpumon.ui.theme import Theme
from gpumon.ui.window.widgets.basic import GlyphView, button, column_in, label, row_of

_MOST_ROWS = 4


class NewsPanel(QFrame):
    chosen = Signal(object)
    """This carries the NewsItem that was clicked."""

    def __init__(self, session: Session, theme: Theme) -> None:
        super().__init__()
        self._session, self._theme = session, theme
        self._shown: list[NewsItem] = []
        self._rows = QWidget()
        self._more = label(muted=True)
        self.setObjectName("card")
        self.setAccessibleName("While you were away")
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Maximum)
        dismiss = button("Dismiss all", session.dismiss_news, "quiet")
        top = row_of(label("While you were away", bold=True), self._more, dismiss, grows=self._more)
        self._column = column_in(self, top, self._rows, gap=0, margins=(16, 6, 8, 6))
        self.hide()

    def refresh(self) -> None:
        news = self._session.news
        if news == self._shown:
            return
        self._shown = list(news)
        self.setVisible(bool(news))
        hidden = len(news) - _MOST_ROWS
        self._more.setText(f"  and {hidden} more below these" if hidden > 0 else "")
        rows = QWidget()
        grid = QGridLayout(rows)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setVerticalSpacing(0)
        grid.setHorizontalSpacing(10)
        grid.setColumnStretch(2, 1)
        failures_first = sorted(news, key=lambda item: not _is_failure(item))
        for row, item in enumerate(failures_first[:_MOST_ROWS]):
            headline = words.labelled(item.headline, item.job.host)
            show = button("Show", partial(self._choose, item), "quiet")
            show.setAccessibleName(f"Show: {headline}")
            grid.addWidget(GlyphView(self._theme, 16, _glyph(item)), row, 0)
            grid.addWidget(label(clock_time(item.time), muted=True), row, 1)
            grid.addWidget(label(headline, elide=True), row, 2)
            grid.addWidget(show, row, 3, Qt.AlignmentFlag.AlignRight)
        self._column.replaceWidget(self._rows, rows)
        self._rows.hide()
        self._rows.deleteLater()
        self._rows = rows

    def _choose(self, item: NewsItem) -> None:
        self.chosen.emit(item)
        self._session.dismiss_news(item)


def _is_failure(item: NewsItem) -> bool:
    return isinstance(item.kind, Outcome) and item.kind.is_failure


def _glyph(item: NewsItem) -> Glyph:
    if isinstance(item.kind, Outcome):
        return OUTCOME_GLYPHS[item.kind]
    return item.kind or Symbol.PROBLEM
