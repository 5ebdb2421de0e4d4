"""These widgets show where the time goes as one bar, and the user's hottest lines below it."""

from collections.abc import Sequence
from dataclasses import replace

from PySide6.QtCore import QRectF, QSize, Qt
from PySide6.QtGui import QColor, QPainter, QPainterPath, QPaintEvent
from PySide6.QtWidgets import QGridLayout, QWidget

from gpumon.model import units
from gpumon.model.results.why import HotLine, Part, PartKind
from gpumon.ui.theme import Colours, Theme
from gpumon.ui.window.widgets.basic import column_in, label, plain_tooltip, row_of
from gpumon.ui.window.widgets.blocks import monospace
from gpumon.ui.window.widgets.flow import FlowLayout

_BAR_HEIGHT_PX = 22
_MAX_PARTS = 5


class TimeBar(QWidget):
    """Each kind of work has its own colour, and the legend names the parts in order."""

    def __init__(self, theme: Theme, parts: Sequence[Part]) -> None:
        super().__init__()
        shown = list(parts[:_MAX_PARTS])
        rest = sum(part.share for part in parts[_MAX_PARTS:])
        if rest:
            shown.append(Part("Other", rest, PartKind.OTHER))
        legend = QWidget()
        flow = FlowLayout(legend, gap=6)
        for part in shown:
            entry, swatch = QWidget(), _Bar(theme, [replace(part, share=1)], QSize(12, 12))
            name = label(f"{part.name} {units.percent(part.share * 100)}")
            entry.setLayout(row_of(swatch, name, margins=(0, 0, 12, 0)))
            flow.addWidget(entry)
        column_in(self, _Bar(theme, shown), legend, margins=(0, 0, 0, 4))


class _Bar(QWidget):
    def __init__(self, theme: Theme, parts: Sequence[Part], size: QSize | None = None) -> None:
        super().__init__()
        self._theme, self._parts = theme, parts
        self.setFixedHeight(_BAR_HEIGHT_PX)
        if size:
            self.setFixedSize(size)

    def paintEvent(self, _event: QPaintEvent) -> None:
        colours, left, outline = self._theme.colours, 0.0, QPainterPath()
        outline.addRoundedRect(QRectF(self.rect()), 3, 3)
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setClipPath(outline)
            painter.setPen(QColor(colours.card))
            for part in self._parts:
                box = QRectF(left, 0, part.share * self.width(), self.height())
                painter.fillRect(box, QColor(_colour_of(part.kind, colours)))
                if left:
                    painter.fillRect(QRectF(left - 1, 0, 2, self.height()), QColor(colours.card))
                if painter.fontMetrics().horizontalAdvance(part.name) + 12 < box.width():
                    painter.drawText(box, Qt.AlignmentFlag.AlignCenter, part.name)
                left = box.right()


def _colour_of(kind: PartKind, colours: Colours) -> str:
    return {
        PartKind.MODEL: colours.gpu,
        PartKind.DATA: colours.cpu,
        PartKind.OWN_CODE: colours.special,
        PartKind.FRAMEWORK: colours.good,
        PartKind.OTHER: colours.muted,
    }[kind]


class HotLines(QWidget):
    def __init__(self, lines: Sequence[HotLine]) -> None:
        super().__init__()
        grid = QGridLayout(self)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setHorizontalSpacing(14)
        grid.setVerticalSpacing(3)
        grid.setColumnStretch(2, 1)
        for row, each in enumerate(lines):
            place = label(each.location.in_words[-70:], elide=True)
            source = label(each.location.source, muted=True, elide=True)
            place.setToolTip(plain_tooltip(each.location.file))
            source.setFont(monospace())
            share = label(units.percent(each.share * 100), bold=True)
            grid.addWidget(share, row, 0, Qt.AlignmentFlag.AlignRight)
            grid.addWidget(place, row, 1)
            grid.addWidget(source, row, 2)
