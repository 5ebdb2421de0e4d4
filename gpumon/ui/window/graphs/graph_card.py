"""A graph with its title, and a legend that doubles as the read-out."""

from collections.abc import Sequence

from PySide6.QtCore import QRectF
from PySide6.QtGui import QColor, QPainter, QPaintEvent
from PySide6.QtWidgets import QFrame, QHBoxLayout, QVBoxLayout, QWidget

from gpumon.ui.theme import Theme, faded
from gpumon.ui.window.graphs.graph import Graph
from gpumon.ui.window.widgets.basic import label


class GraphCard(QFrame):
    def __init__(self, theme: Theme, title: str, colours: Sequence[str], with_bands: bool) -> None:
        """One colour for each series, by its name in the theme."""
        super().__init__()
        self.setObjectName("card")
        self.graph = Graph(theme, f"{title} graph", colours, with_bands)
        self.legends = [label(elide=True) for _ in colours]
        header = self.header = QHBoxLayout()
        header.setContentsMargins(6, 0, 6, 0)
        for number, (text, colour) in enumerate(zip(self.legends, colours, strict=True)):
            header.addWidget(_Swatch(theme, colour, filled=number == 0))
            header.addSpacing(4)
            header.addWidget(text)
            header.addSpacing(10)
        header.addStretch()
        column = QVBoxLayout(self)
        column.setContentsMargins(8, 8, 8, 4)
        column.setSpacing(2)
        column.addLayout(header)
        column.addWidget(self.graph, 1)


class _Swatch(QWidget):
    """The first series is an area and the second a line, so they differ in more than colour."""

    def __init__(self, theme: Theme, colour: str, filled: bool) -> None:
        super().__init__()
        self._theme, self._colour, self._filled = theme, colour, filled
        self.setFixedSize(14, 12)

    def paintEvent(self, _event: QPaintEvent) -> None:
        colour = getattr(self._theme.colours, self._colour)
        with QPainter(self) as painter:
            if self._filled:
                painter.fillRect(QRectF(0, 1, 14, 10), faded(colour, 0.3))
            painter.fillRect(QRectF(0, 1 if self._filled else 5, 14, 2), QColor(colour))
