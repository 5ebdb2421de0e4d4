"""A sparkline is a small curve with no axes."""

import math
from collections.abc import Sequence
from itertools import groupby

from PySide6.QtCore import QPointF, QRectF
from PySide6.QtGui import QColor, QPainter, QPainterPath, QPaintEvent
from PySide6.QtWidgets import QWidget

from gpumon.model.results.series import Series
from gpumon.model.results.timeline import Timeline
from gpumon.ui.theme import Theme, faded

_SAMPLES, _SAMPLES_PER_POINT = 120, 3


def paint_sparkline(painter: QPainter, box: QRectF, shares: Sequence[float], colour: str) -> None:
    """Paint a curve of shares from 0 to 1, in which NaN is a gap."""
    painter.save()
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    painter.fillRect(box, faded(colour, 0.06))
    painter.setPen(QColor(colour))
    step = box.width() / max(len(shares) - 1, 1)
    for is_a_gap, run in groupby(enumerate(shares), lambda each: math.isnan(each[1])):
        if not is_a_gap:
            points = [
                QPointF(box.left() + n * step, box.bottom() - 0.5 - min(s, 1) * (box.height() - 1))
                for n, s in run
            ]
            area = QPainterPath(QPointF(points[0].x(), box.bottom()))
            for point in (*points, QPointF(points[-1].x(), box.bottom())):
                area.lineTo(point)
            painter.fillPath(area, faded(colour, 0.22))
            painter.drawPolyline(points)
    painter.restore()


class Sparkline(QWidget):
    """This widget shows the last two minutes of a series."""

    def __init__(self, theme: Theme, height: int, colour: str = "gpu") -> None:
        super().__init__()
        self._theme, self._colour = theme, colour
        self._shares: list[float] = []
        self._ends_at: float | None = None
        self.setFixedHeight(height)
        self.setMinimumWidth(40)

    def show_series(self, timeline: Timeline, series: Series, top: float) -> None:
        ends_at = timeline.times[-1] // _SAMPLES_PER_POINT if timeline.times else None
        if ends_at == self._ends_at:
            return
        values = timeline.values[series][-_SAMPLES:]
        groups = (
            values[at : at + _SAMPLES_PER_POINT] for at in range(0, len(values), _SAMPLES_PER_POINT)
        )
        self._ends_at, self._shares = ends_at, [sum(each) / len(each) / top for each in groups]
        self.update()

    def paintEvent(self, _event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            colour = getattr(self._theme.colours, self._colour)
            paint_sparkline(painter, QRectF(self.rect()), self._shares, colour)
