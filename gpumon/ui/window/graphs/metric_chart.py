"""This chart draws metrics by epoch, with each line's best value marked."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QEvent, QRectF, QSize, Qt
from PySide6.QtGui import QColor, QKeyEvent, QMouseEvent, QPainter, QPaintEvent, QWheelEvent
from PySide6.QtWidgets import QFrame, QWidget

from gpumon.model import units
from gpumon.model.readings.results import Curve
from gpumon.ui.theme import Theme, faded
from gpumon.ui.window.graphs.curves import Points
from gpumon.ui.window.widgets.basic import column_in, label, row_of, scaled
from gpumon.ui.window.widgets.flow import FlowLayout

_MOST_DOTTED_POINTS = 60
"""A longer line gets no dots and a thin pen, as a wide one costs ten times as much to draw."""
_LOGARITHMIC_FROM = 100
"""Values that span this factor get a logarithmic axis, or one bad run would flatten the rest."""
_MOST_TICKS = 8


class Line(NamedTuple):
    name: str
    curve: Curve
    colour: str
    """This is a colour's name in the theme. Lines with none are drawn faintly, with no legend."""
    best_at: float | None = None
    is_dashed: bool = False
    has_dots: bool = True


class MetricChart(QFrame):
    def __init__(self, theme: Theme) -> None:
        super().__init__()
        self.setObjectName("card")
        self._theme = theme
        self.lines: Sequence[Line] = ()
        self._unit = "epoch"
        self.title, self._place = label(bold=True, elide=True), label(muted=True)
        self.header = row_of(self.title, self._place, grows=self.title, margins=(6, 0, 6, 0))
        self.title.setMinimumHeight(self.fontMetrics().height() + 14)  # A chooser may stand there.
        self._legend = QWidget()
        self._flow = FlowLayout(self._legend, gap=4)
        self._keys: list[_Key] = []
        self.plot = _Plot(self)
        parts = (self.header, row_of(self._legend, margins=(6, 0, 6, 0)), self.plot)
        column_in(self, *parts, grows=self.plot, gap=2, margins=(8, 8, 8, 4))
        theme.changed.connect(self._draw)

    def show_lines(self, title: str, lines: Sequence[Line], unit: str) -> None:
        """Show the lines over their places, whose `unit` is "epoch" or "step"."""
        self.title.setText(title)
        self.plot.setAccessibleName(f"{title} by {unit}")
        if (lines, unit) != (self.lines, self._unit):
            self.lines, self._unit = lines, unit
            self._draw()

    def read_out(self, place: float | None) -> None:
        """Put each line's value at the nearest place into the legend, or else its best."""
        named = [line for line in self.lines if line.colour]
        if place is not None and named:
            nearest = (line.curve.places[_index_near(line.curve, place)] for line in named)
            place = min(nearest, key=lambda each: abs(each - (place or 0)))
        self._place.setText(
            f"by {self._unit}" if place is None else f"{self._unit} {units.place(place)}"
        )
        self.plot.show_cursor(place)
        for key, line in zip(self._keys, named, strict=False):
            at = line.best_at if place is None else place
            index = _index_near(line.curve, at or 0)
            value = units.metric(line.curve.values[index]) if line.curve.places[index] == at else ""
            if value and place is None:
                value = f"best {value} at {units.place(at or 0)}"
            key.show_line(line, f"{line.name}: {value}" if value else line.name)

    def _draw(self) -> None:
        named = [line for line in self.lines if line.colour]
        while len(self._keys) < len(named):
            self._keys.append(_Key(self._theme))
            self._flow.addWidget(self._keys[-1])
        for number, key in enumerate(self._keys):
            key.setVisible(number < len(named))
        self.plot.draw(self.lines, self._theme)
        self.read_out(None)


class _Plot(pg.PlotWidget):  # type: ignore[misc]
    def __init__(self, chart: MetricChart) -> None:
        super().__init__(enableMenu=False)
        self._chart = chart
        self._cursor = pg.InfiniteLine(angle=90)
        self._span = (0.0, 1.0)
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.setAccessibleDescription("The left and right arrow keys read the values.")
        self.setMinimumHeight(150)
        self.getPlotItem().hideButtons()
        self.getPlotItem().setContentsMargins(0, 4, 16, 3)
        self.getViewBox().setMouseEnabled(False, False)
        self.getViewBox().disableAutoRange()

    def draw(self, lines: Sequence[Line], theme: Theme) -> None:
        colours, view = theme.colours, self.getViewBox()
        view.clear()
        points = [(np.array(x.curve.places), np.array(x.curve.values, float)) for x in lines]
        every = np.concatenate([values for _, values in points] or [np.empty(0)])
        known = every[np.isfinite(every)]
        low, high = (known.min(), known.max()) if len(known) else (0.0, 1.0)
        is_logarithmic = low > 0 and high / low >= _LOGARITHMIC_FROM
        if is_logarithmic:
            points = [(places, np.log10(values)) for places, values in points]
            low, high = math.log10(low), math.log10(high)
        # The faint lines are joined into one item, as hundreds of items are slow to draw.
        faint = [
            np.append(p, [[np.nan]] * 2, axis=1)
            for p, x in zip(points, lines, strict=True)
            if not x.colour
        ]
        if faint:
            pen = pg.mkPen(faded(colours.muted, 0.35))
            view.addItem(pg.PlotCurveItem(*np.hstack(faint), pen=pen, connect="finite"))
        for line, (places, values) in reversed(list(zip(lines, points, strict=True))):
            if line.colour:
                self._add(line, places, values, theme)
        self._cursor.setPen(pg.mkPen(colours.muted))
        view.addItem(self._cursor)
        first = min((places[0] for places, _ in points), default=1.0)
        last = max((places[-1] for places, _ in points), default=1.0)
        self._span = (first, last) if first < last else (first - 1, last + 1)
        margin = 0.1 * ((high - low) or abs(high) or 1)
        view.setRange(xRange=self._span, yRange=(low - margin, high + margin), padding=0.02)
        self._style_axes(theme, is_logarithmic, (low - margin, high + margin))

    def _add(self, line: Line, places: Points, values: Points, theme: Theme) -> None:
        view, colour = self.getViewBox(), getattr(theme.colours, line.colour)
        is_short = len(places) <= _MOST_DOTTED_POINTS
        style = Qt.PenStyle.DashLine if line.is_dashed else Qt.PenStyle.SolidLine
        pen = pg.mkPen(colour, width=2 if is_short and line.has_dots else 1, style=style)
        view.addItem(pg.PlotCurveItem(places, values, pen=pen, connect="finite", antialias=True))
        if (is_short and line.has_dots and not line.is_dashed) or len(places) == 1:
            view.addItem(pg.ScatterPlotItem(places, values, size=5, pen=None, brush=colour))
        if line.best_at is not None:
            index = _index_near(line.curve, line.best_at)
            looks = {"symbol": "star", "size": 17, "pen": theme.colours.card, "brush": colour}
            star = pg.ScatterPlotItem([places[index]], [values[index]], **looks)
            star.setZValue(1)
            view.addItem(star)

    def _style_axes(self, theme: Theme, is_logarithmic: bool, heights: tuple[float, float]) -> None:
        self.setBackground(theme.colours.card)
        levels = _round_numbers(*heights, most=6, least_step=1 if is_logarithmic else 0)
        left = [(each, f"{10**each if is_logarithmic else each:.6g}") for each in levels]
        least_step = 1 if self._span[1] - self._span[0] >= 2 else 0
        bottom = [(x, units.place(x)) for x in _round_numbers(*self._span, _MOST_TICKS, least_step)]
        for side, ticks in (("left", left), ("bottom", bottom)):
            axis = self.getAxis(side)
            axis.setPen(pg.mkPen(None))
            axis.setTextPen(theme.colours.muted)
            axis.setStyle(
                tickFont=scaled(self.font(), 0.85), tickLength=0, hideOverlappingLabels=False
            )
            axis.setTicks([ticks])
        widest = max((self.fontMetrics().horizontalAdvance(text) for _, text in left), default=0)
        self.getAxis("left").setWidth(widest + 12)
        self.getAxis("bottom").setHeight(self.fontMetrics().height() + 3)
        for level in levels:
            rule = pg.InfiniteLine(level, angle=0, pen=theme.colours.border)
            rule.setZValue(-1)
            self.getViewBox().addItem(rule)

    def show_cursor(self, place: float | None) -> None:
        self._cursor.setVisible(place is not None)
        self._cursor.setPos(self._span[1] if place is None else place)

    def sizeHint(self) -> QSize:
        return QSize(200, self.minimumHeight())

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        point = self.getViewBox().mapSceneToView(self.mapToScene(event.position().toPoint()))
        self._chart.read_out(point.x())

    def keyPressEvent(self, event: QKeyEvent) -> None:
        direction = {Qt.Key.Key_Left.value: -1, Qt.Key.Key_Right.value: 1}.get(event.key())
        event.setAccepted(direction is not None and bool(self._chart.lines))
        if direction and self._chart.lines:
            curve = self._chart.lines[0].curve
            index = _index_near(curve, self._cursor.value())
            index += direction * math.ceil(len(curve.places) / _MOST_DOTTED_POINTS)
            self._chart.read_out(curve.places[min(max(index, 0), len(curve.places) - 1)])

    def leaveEvent(self, _event: QEvent) -> None:
        self._chart.read_out(None)

    def focusOutEvent(self, _event: QEvent) -> None:
        self._chart.read_out(None)

    def wheelEvent(self, event: QWheelEvent) -> None:
        event.ignore()  # The wheel scrolls the page.


class _Key(QWidget):
    """A key shows a line's look beside its name, so that lines differ in more than colour."""

    def __init__(self, theme: Theme) -> None:
        super().__init__()
        self._theme, self._text = theme, label(elide=True, scale=0.9)
        self._line: Line | None = None
        self.setLayout(row_of(self._text, margins=(24, 0, 10, 0)))

    def show_line(self, line: Line, text: str) -> None:
        self._line = line
        self._text.setText(text)
        self.update()

    def paintEvent(self, _event: QPaintEvent) -> None:
        line, middle = self._line, self.height() / 2
        if line:
            colour = QColor(getattr(self._theme.colours, line.colour))
            with QPainter(self) as painter:
                painter.setRenderHint(QPainter.RenderHint.Antialiasing)
                for left, width in ((0, 7), (11, 7)) if line.is_dashed else ((0, 18),):
                    painter.fillRect(QRectF(left, middle - 1, width, 1 + line.has_dots), colour)
                if line.has_dots and not line.is_dashed:
                    painter.setPen(Qt.PenStyle.NoPen)
                    painter.setBrush(colour)
                    painter.drawEllipse(QRectF(6, middle - 3, 6, 6))


def _index_near(curve: Curve, place: float) -> int:
    after = bisect_left(curve.places, place)
    near = (index for index in (after - 1, after) if 0 <= index < len(curve.places))
    return min(near, key=lambda index: abs(curve.places[index] - place))


def _round_numbers(low: float, high: float, most: int, least_step: float) -> list[float]:
    """Return at most about this many multiples of 1, 2 or 5 between two numbers."""
    rough = max((high - low) / most, least_step)
    power = 10 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
    return [n * step for n in range(math.ceil(low / step), math.floor(high / step) + 1)]
