"""A graph draws one series as an area and perhaps another as a line, with bands and a cursor."""

import math
from collections.abc import Sequence
from typing import Any

import pyqtgraph as pg
from PySide6.QtCore import QEvent, QRectF, QSize, Qt, Signal
from PySide6.QtGui import QColor, QKeyEvent, QMouseEvent, QPainter, QWheelEvent
from PySide6.QtWidgets import QFrame, QGraphicsItem

from gpumon.model.results.endings import Outcome
from gpumon.model.results.timeline import Timeline
from gpumon.model.results.verdicts import Band
from gpumon.ui.glyphs import OUTCOME_GLYPHS, glyph_colour, paint_glyph
from gpumon.ui.theme import Theme, faded
from gpumon.ui.window.graphs.curves import Points
from gpumon.ui.window.widgets.basic import scaled

Ticks = list[tuple[float, str]]
Curve = tuple[Points, Points]

_BAND_LABEL_PX = 20


class Graph(pg.PlotWidget):  # type: ignore[misc]
    """Values come scaled from 0 to 1, and times as negative seconds from the right-hand edge.

    The axes stand still, because scrolling an axis triples the cost of drawing.
    """

    cursor_moved = Signal(object)
    """This carries the cursor's time, or None when the cursor leaves."""
    wheel_turned = Signal(float, float)
    """This carries the time under the mouse, and the number of notches turned."""
    dragged = Signal(float, float)
    """This carries the first and the last time of the selection."""

    def __init__(self, theme: Theme, name: str, colours: Sequence[str], with_bands: bool) -> None:
        super().__init__(enableMenu=False)
        self._theme, self._colours = theme, colours
        self.zooms = False
        self._dragged_from: float | None = None
        self._span_s = 60
        self._axes: tuple[int, Ticks, Ticks] = (0, [], [])
        self._headroom_px = _BAND_LABEL_PX + 8 if with_bands else 10
        self.setAccessibleName(name)
        self.setAccessibleDescription("The left and right arrow keys read earlier values.")
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.setMinimumHeight(130 if with_bands else 78)
        plot = self.getPlotItem()
        plot.hideButtons()
        plot.setContentsMargins(0, 0, 16, 3)
        self._view = plot.getViewBox()
        self._view.setMouseEnabled(False, False)
        self._view.disableAutoRange()
        self._backdrop = _Backdrop(self._view, theme, scaled(self.font(), 0.85))
        # Wider pens cost ten times as much to draw.
        self._area = pg.PlotCurveItem(connect="finite", antialias=True, fillLevel=0)
        self._line = pg.PlotCurveItem(connect="finite", antialias=True)
        self._backing = [pg.PlotCurveItem(connect="finite", antialias=True) for _ in range(2)]
        self._cursor = pg.InfiniteLine(angle=90)
        self._cursor.hide()
        self._caption = pg.TextItem()
        self._caption.hide()
        for item in (*self._backing, self._area, self._line, self._cursor, self._caption):
            self._view.addItem(item, ignoreBounds=True)
        self._view.sigResized.connect(self._fit_height)
        theme.changed.connect(self._restyle)
        self._restyle()

    def show_axes(self, span_s: int, left: Ticks, bottom: Ticks) -> None:
        if (span_s, left, bottom) != self._axes:
            self._axes, self._span_s = (span_s, left, bottom), span_s
            self._view.setXRange(-span_s, 0, padding=0)
            self.getAxis("left").setTicks([left])
            self._label_times()

    def show_curves(self, curves: Sequence[Curve]) -> None:
        for item, (times, values) in zip((self._area, self._line), curves, strict=False):
            item.setData(times, values, connect="finite")

    def show_backing(self, curves: Sequence[Curve], dashed: bool) -> None:
        """Draw curves behind the main ones: dashed for another run, or faint for the peaks."""
        colours = [getattr(self._theme.colours, name) for name in self._colours]
        style = Qt.PenStyle.DashLine if dashed else Qt.PenStyle.SolidLine
        for number, item in enumerate(self._backing):
            item.setVisible(number < len(curves))
            if number < len(curves):
                pen = pg.mkPen(faded(colours[number], 1 if dashed else 0.35), style=style)
                item.setData(*curves[number], connect="finite", pen=pen)

    def show_verdicts(self, timeline: Timeline, now: float) -> None:
        recent = [b for b in timeline.bands if b.end > now - self._span_s and b.start < now]
        self._backdrop.bands = [Band(b.start - now, b.end - now, b.verdict) for b in recent]
        shown = ((time - now, outcome) for time, outcome in timeline.endings)
        self._backdrop.endings = [each for each in shown if -self._span_s < each[0] <= 1]
        self._backdrop.update()

    def show_cursor(self, seconds: float | None) -> None:
        self._cursor.setVisible(seconds is not None)
        self._cursor.setPos(seconds or 0)

    def caption_cursor(self, text: str) -> None:
        self._caption.setVisible(bool(text))
        if text:
            seconds = self._cursor.value()
            self._caption.setPlainText(text)
            self._caption.setAnchor((1.04 if seconds > -self._span_s / 2 else -0.04, 0.5))
            self._caption.setPos(seconds, 0.75)

    def sizeHint(self) -> QSize:
        return QSize(200, self.minimumHeight())

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        point = self.mapToScene(event.position().toPoint())
        inside = self._view.sceneBoundingRect().contains(point)
        self.cursor_moved.emit(self._seconds_at(event) if inside else None)
        if self._dragged_from is not None:
            self._backdrop.selection = (self._dragged_from, self._seconds_at(event))
            self._backdrop.update()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if self.zooms and event.button() is Qt.MouseButton.LeftButton:
            self._dragged_from = self._seconds_at(event)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        start, self._dragged_from, self._backdrop.selection = self._dragged_from, None, None
        self._backdrop.update()
        if start is not None and abs(start - self._seconds_at(event)) > self._span_s / 100:
            self.dragged.emit(*sorted((start, self._seconds_at(event))))

    def _seconds_at(self, event: QMouseEvent | QWheelEvent) -> float:
        seconds = self._view.mapSceneToView(self.mapToScene(event.position().toPoint())).x()
        return float(min(0, max(-self._span_s, seconds)))

    def _label_times(self) -> None:
        """Label only as many times as fit the width, and always the latest."""
        ticks = sorted(self._axes[2], reverse=True)
        widest = max((self.fontMetrics().horizontalAdvance(text) for _, text in ticks), default=1)
        every = max(1, math.ceil(len(ticks) * widest / max(self._view.width(), 1)))
        self.getAxis("bottom").setTicks([ticks[::every]])

    def leaveEvent(self, _event: QEvent) -> None:
        self.cursor_moved.emit(None)

    def focusInEvent(self, _event: QEvent) -> None:
        self.cursor_moved.emit(0.0)

    def focusOutEvent(self, _event: QEvent) -> None:
        self.cursor_moved.emit(None)

    def wheelEvent(self, event: QWheelEvent) -> None:
        """Zoom only while Ctrl is held, as the wheel alone scrolls the page."""
        with_ctrl = bool(event.modifiers() & Qt.KeyboardModifier.ControlModifier)
        event.setAccepted(self.zooms and with_ctrl)
        if event.isAccepted():
            self.wheel_turned.emit(self._seconds_at(event), event.angleDelta().y() / 120)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        direction = {Qt.Key.Key_Left.value: -1, Qt.Key.Key_Right.value: 1}.get(event.key())
        if direction is None:
            event.ignore()
            return
        moved = self._cursor.value() + direction * self._span_s / 60
        self.cursor_moved.emit(min(0.0, max(-self._span_s, moved)))

    def _fit_height(self) -> None:
        height = max(self._view.height() - 1, self._headroom_px + 1)
        top = height / (height - self._headroom_px)
        self._view.setYRange(-top / height, top, padding=0)
        self._label_times()

    def _restyle(self) -> None:
        colours = self._theme.colours
        self.setBackground(colours.card)
        first, last = (getattr(colours, self._colours[n]) for n in (0, -1))
        self._area.setPen(pg.mkPen(first))
        self._area.setBrush(faded(first, 0.22))
        self._line.setPen(pg.mkPen(last))
        self._cursor.setPen(pg.mkPen(colours.muted))
        self._caption.setColor(colours.text)
        self._caption.fill = pg.mkBrush(colours.window)
        self._caption.border = pg.mkPen(colours.border)
        font = scaled(self.font(), 0.85)
        for side in ("left", "bottom"):
            axis = self.getAxis(side)
            axis.setPen(pg.mkPen(None))
            axis.setTextPen(colours.muted)
            axis.setStyle(tickFont=font, tickLength=0, hideOverlappingLabels=False)
        self.getAxis("left").setWidth(self.fontMetrics().horizontalAdvance("2000 MHz"))
        # pyqtgraph's own height cuts off the tail of the "g" in "ago".
        self.getAxis("bottom").setHeight(self.fontMetrics().height() + 3)


class _Backdrop(pg.GraphicsObject):  # type: ignore[misc]
    """The backdrop draws the grid, the verdict bands and the endings behind the curves."""

    def __init__(self, view: Any, theme: Theme, font: Any) -> None:
        super().__init__()
        self._plot = view
        self._theme = theme
        self._font = font
        self.bands: list[Band] = []
        self.endings: list[tuple[float, Outcome]] = []
        self.selection: tuple[float, float] | None = None
        """This is the stretch of time that the mouse is being dragged over."""
        self.setParentItem(view)
        self.setFlag(QGraphicsItem.GraphicsItemFlag.ItemStacksBehindParent)
        view.sigResized.connect(lambda: self.prepareGeometryChange())

    def boundingRect(self) -> QRectF:
        return QRectF(self._plot.rect())

    def paint(self, painter: QPainter, *_: object) -> None:
        box, colours = self.boundingRect(), self._theme.colours
        painter.setFont(self._font)
        for band in self.bands:
            area = self._area_between(band.start, band.end).intersected(box)
            if band.verdict.alerts:
                painter.fillRect(area, faded(glyph_colour(band.verdict, colours), 0.08))
            area.setHeight(_BAND_LABEL_PX)
            self._paint_label(painter, area.adjusted(0, 0, -1, 0), band)
        if self.selection:
            painter.fillRect(self._area_between(*self.selection), faded(colours.accent, 0.2))
        painter.setPen(QColor(colours.border))
        for level in (0, 0.5, 1):
            y = round(self._plot.mapFromView(pg.Point(0, level)).y())
            painter.drawLine(0, y, round(box.width()), y)
        for seconds, outcome in self.endings:
            x = self._plot.mapFromView(pg.Point(seconds, 0)).x()
            self._paint_ending(painter, min(x, box.right()), outcome)

    def _area_between(self, start_s: float, end_s: float) -> QRectF:
        left, right = (self._plot.mapFromView(pg.Point(x, 0)).x() for x in (start_s, end_s))
        return QRectF(left, 0, right - left, self.boundingRect().height())

    def _paint_ending(self, painter: QPainter, x: float, outcome: Outcome) -> None:
        """Mark the ending with a flag on a pole."""
        colours, glyph = self._theme.colours, OUTCOME_GLYPHS[outcome]
        colour = glyph_colour(glyph, colours)
        width = painter.fontMetrics().horizontalAdvance(outcome.label) + 30
        flag = QRectF(max(0.0, x - width), 0, width, _BAND_LABEL_PX)
        painter.fillRect(flag.adjusted(-2, 0, 0, 0), QColor(colours.card))
        painter.fillRect(flag, faded(colour, 0.25))
        painter.fillRect(QRectF(x - 2, 0, 2, self.boundingRect().height()), QColor(colour))
        paint_glyph(painter, QRectF(flag.left() + 4, 4, 12, 12), glyph, colours)
        painter.setPen(QColor(colours.text))
        painter.drawText(flag.adjusted(21, 0, 0, 0), Qt.AlignmentFlag.AlignVCenter, outcome.label)

    def _paint_label(self, painter: QPainter, area: QRectF, band: Band) -> None:
        colours, text = self._theme.colours, band.verdict.label
        painter.fillRect(area, faded(glyph_colour(band.verdict, colours), 0.2))
        if area.width() >= 20:
            paint_glyph(painter, QRectF(area.left() + 4, 4, 12, 12), band.verdict, colours)
        if area.width() >= painter.fontMetrics().horizontalAdvance(text) + 26:
            painter.setPen(QColor(colours.text))
            painter.drawText(area.adjusted(21, 0, 0, 0), Qt.AlignmentFlag.AlignVCenter, text)
