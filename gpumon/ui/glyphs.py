"""This module draws the icons. Each verdict has its own shape, so none relies on colour."""

import math
from enum import Enum, auto
from functools import cache

from PySide6.QtCore import QLineF, QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QIcon, QPainter, QPainterPath, QPen, QPixmap, QPolygonF

from gpumon.model.results.endings import Outcome
from gpumon.model.results.verdicts import Verdict
from gpumon.resource_files import resource
from gpumon.ui.theme import DARK, Colours


class Symbol(Enum):
    """A symbol is any icon that does not stand for a verdict."""

    GPU = auto()
    COMPUTER = auto()
    STOPPED = auto()
    FINISHED = auto()
    CRASHED = auto()
    KILLED = auto()
    PROBLEM = auto()
    INFO = auto()
    SKIPPED = auto()
    OVERVIEW = auto()
    HISTORY = auto()
    SELF_TEST = auto()
    LOG = auto()
    SETTINGS = auto()
    MORE = auto()
    SWEEP = auto()


Glyph = Verdict | Symbol
OUTCOME_GLYPHS: dict[Outcome, Glyph] = {
    Outcome.FINISHED: Symbol.FINISHED,
    Outcome.CRASHED: Symbol.CRASHED,
    Outcome.KILLED: Symbol.KILLED,
    Outcome.STOPPED: Symbol.STOPPED,
    Outcome.UNKNOWN: Verdict.UNKNOWN,
}
_GRID = 24
_CENTRE = QPointF(12, 12)


@cache
def app_icon() -> QIcon:
    return QIcon(str(resource("gpumon.svg")))


@cache
def glyph_icon(glyph: Glyph, colours: Colours) -> QIcon:
    """Return an icon with a margin on its right, as Qt leaves none before a button's text."""
    pixmap = QPixmap(96, 64)
    pixmap.fill(Qt.GlobalColor.transparent)
    with QPainter(pixmap) as painter:
        paint_glyph(painter, QRectF(0, 0, 64, 64), glyph, colours)
    return QIcon(pixmap)


def glyph_colour(glyph: Glyph, colours: Colours) -> str:
    special: dict[Glyph, str] = {
        Verdict.WORKING: colours.good,
        Verdict.UNDERFED: colours.warning,
        Verdict.CPU_ONLY: colours.bad,
        Verdict.STALLED: colours.bad,
        Verdict.COMPILING: colours.special,
        Verdict.STARTING: colours.accent,
        Symbol.PROBLEM: colours.warning,
        Symbol.INFO: colours.accent,
        Symbol.FINISHED: colours.good,
        Symbol.CRASHED: colours.bad,
        Symbol.KILLED: colours.bad,
    }
    return special.get(glyph, colours.muted)


def paint_glyph(painter: QPainter, box: QRectF, glyph: Glyph, colours: Colours) -> None:
    colour = QColor(glyph_colour(glyph, colours))
    painter.save()
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    painter.translate(box.topLeft())
    painter.scale(box.width() / _GRID, box.height() / _GRID)
    solid = _solid_shape(glyph)
    if solid is not None:
        painter.fillPath(solid, colour)
    pen = QPen(colour if solid is None else QColor(colours.card), 2 if solid is None else 2.5)
    pen.setCapStyle(Qt.PenCapStyle.RoundCap)
    pen.setJoinStyle(Qt.PenJoinStyle.RoundJoin)
    painter.strokePath(_strokes(glyph), pen)
    painter.restore()


def _solid_shape(glyph: Glyph) -> QPainterPath | None:
    path = QPainterPath()
    if glyph in (Verdict.WORKING, Symbol.CRASHED, Symbol.KILLED):
        path.addEllipse(_CENTRE, 11, 11)
    elif glyph in (Verdict.UNDERFED, Symbol.PROBLEM):
        path.addPolygon(_points(11, 1.5, 13, 1.5, 24, 20.5, 23, 22.5, 1, 22.5, 0, 20.5))
    elif glyph is Verdict.CPU_ONLY:
        angles = (math.pi / 8 + corner * math.pi / 4 for corner in range(8))
        path.addPolygon([_CENTRE + QPointF(math.cos(a), math.sin(a)) * 12 for a in angles])
    elif glyph is Verdict.STALLED:
        path.addPolygon(_points(11, 0, 13, 0, 24, 11, 24, 13, 13, 24, 11, 24, 0, 13, 0, 11))
    elif glyph is Verdict.COMPILING:
        path.addRoundedRect(1.5, 1.5, 21, 21, 4, 4)
    else:
        return None
    return path


_LINES: dict[Glyph, tuple[tuple[float, ...], ...]] = {
    Verdict.WORKING: ((7, 12.5, 10.5, 16, 17, 8.5),),
    Verdict.UNDERFED: ((12, 8.5, 12, 14), (12, 18.4, 12, 18.5)),
    Symbol.PROBLEM: ((12, 8.5, 12, 14), (12, 18.4, 12, 18.5)),
    Verdict.CPU_ONLY: ((8, 8, 16, 16), (16, 8, 8, 16)),
    Verdict.COMPILING: ((8, 6.5, 16, 6.5, 8, 17.5, 16, 17.5, 8, 6.5),),
    Verdict.STALLED: ((9.5, 8.5, 9.5, 15.5), (14.5, 8.5, 14.5, 15.5)),
    Verdict.STARTING: ((12, 7, 12, 12.5, 15.5, 14.5),),
    Verdict.IDLE: ((9.5, 8.5, 9.5, 15.5), (14.5, 8.5, 14.5, 15.5)),
    Verdict.UNKNOWN: ((9, 9.3, 10, 7.6, 12, 7, 14, 7.6, 15, 9.4, 12, 13.2), (12, 16.9, 12, 17)),
    Symbol.FINISHED: ((7.5, 12.5, 10.8, 15.5, 16.5, 9),),
    Symbol.CRASHED: ((8, 8, 16, 16), (16, 8, 8, 16)),
    Symbol.KILLED: ((13.5, 5.5, 8.5, 12.5, 15.5, 11.5, 10.5, 18.5),),
    Symbol.INFO: ((12, 7.4, 12, 7.5), (12, 11, 12, 17)),
    Symbol.SKIPPED: ((8, 12, 16, 12),),
    Symbol.STOPPED: ((9, 9, 15, 9, 15, 15, 9, 15, 9, 9),),
    Symbol.GPU: ((2, 4, 2, 20), (2, 6, 22, 6, 22, 17, 2, 17), (7, 20, 14, 20), (7, 10, 7, 13)),
    Symbol.COMPUTER: ((3, 4, 21, 4, 21, 16, 3, 16, 3, 4), (12, 16, 12, 20), (8, 20, 16, 20)),
    Symbol.OVERVIEW: tuple(
        (x, y, x + 7, y, x + 7, y + 7, x, y + 7, x, y) for x in (3, 14) for y in (3, 14)
    ),
    Symbol.HISTORY: ((12, 6.5, 12, 12, 7.5, 14),),
    Symbol.SELF_TEST: ((2, 13, 7, 13, 10, 4, 14, 20, 17, 13, 22, 13),),
    Symbol.LOG: ((5, 2, 19, 2, 19, 22, 5, 22, 5, 2), *((9, y, 15, y) for y in (7.5, 12, 16.5))),
    Symbol.SETTINGS: tuple(
        line
        for x, y in ((8, 5), (16, 12), (10, 19))
        for line in ((3, y, 21, y), (x, y - 2.5, x, y + 2.5))
    ),
    Symbol.SWEEP: ((3, 4, 9, 13, 21, 20), (3, 4, 10, 9, 21, 12), (3, 4, 21, 4)),
    Symbol.MORE: tuple((x, 11.6, x + 0.8, 12, x, 12.4, x, 11.6) for x in (4.5, 11.5, 18.5)),
}
"""Each glyph's strokes are lists of x and y pairs, on a grid of 24 by 24."""
_RINGED = (
    Verdict.STARTING,
    Verdict.IDLE,
    Verdict.UNKNOWN,
    Symbol.STOPPED,
    Symbol.FINISHED,
    Symbol.INFO,
    Symbol.SKIPPED,
    Symbol.HISTORY,
)


def _strokes(glyph: Glyph) -> QPainterPath:
    path = QPainterPath()
    for line in _LINES[glyph]:
        path.addPolygon(_points(*line))
    if glyph in _RINGED:
        path.addEllipse(_CENTRE, 10, 10)
    elif glyph is Symbol.GPU:
        path.addEllipse(QPointF(15, 11.5), 2.4, 2.4)
    return path


def _points(*numbers: float) -> QPolygonF:
    return QPolygonF([QPointF(x, y) for x, y in zip(numbers[::2], numbers[1::2], strict=True)])


@cache
def tray_icon(load_tenths: int | None, glyph: Glyph | None, has_unread: bool = False) -> QIcon:
    """Draw a chip that fills with the GPU's load, with `glyph` as its badge.

    The icon has a background of its own, because the taskbar's colour is unknown.
    """
    pixmap = QPixmap(64, 64)
    pixmap.fill(Qt.GlobalColor.transparent)
    painter = QPainter(pixmap)
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    frame = QPen(QColor("#8fa3b8"), 4)
    painter.setPen(frame)
    for offset in (20, 32, 44):
        painter.drawLines([QLineF(offset, 2, offset, 62), QLineF(2, offset, 62, offset)])
    body = QPainterPath()
    body.addRoundedRect(8, 8, 48, 48, 8, 8)
    painter.fillPath(body, QColor("#14263a"))
    if load_tenths is None:
        painter.drawLine(22, 32, 42, 32)
    else:
        height = max(3.0, 4.4 * load_tenths)
        painter.fillRect(QRectF(10, 54 - height, 44, height), QColor(DARK.gpu))
    painter.strokePath(body, frame)
    if glyph is not None:
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(QColor(DARK.card))
        painter.drawEllipse(QRectF(23, 23, 41, 41))
        paint_glyph(painter, QRectF(26, 25, 36, 36), glyph, DARK)
    if has_unread:
        painter.setPen(QPen(QColor("white"), 4))
        painter.setBrush(QColor("#e5322d"))
        painter.drawEllipse(QRectF(2, 2, 26, 26))
    painter.end()
    return QIcon(pixmap)
