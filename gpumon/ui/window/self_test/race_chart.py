"""This chart compares the GPU's time with the CPU's, for small and large pieces of work."""

from collections.abc import Sequence

from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPaintEvent
from PySide6.QtWidgets import QWidget

from gpumon.model import units
from gpumon.model.results.self_tests import Race
from gpumon.ui.theme import Theme
from gpumon.ui.window.widgets.basic import scaled

_GAP_PX = 18
_TIE_SHARE = 0.1
"""Speeds this close are called the same, as short timings are noisy (heuristic)."""


def _outcome_in_words(race: Race) -> str:
    ratio = race.speed_up
    if ratio is None:
        return ""
    if 1 - _TIE_SHARE <= ratio <= 1 + _TIE_SHARE:
        return "about the same"
    times = max(ratio, 1 / ratio)
    return f"{'GPU' if ratio > 1 else 'CPU'} {times:.{0 if times >= 10 else 1}f} times as fast"


class RaceChart(QWidget):
    """Each pair of bars has its own scale, as the times span five orders of magnitude."""

    def __init__(self, theme: Theme, races: Sequence[Race]) -> None:
        super().__init__()
        self._theme, self._races = theme, races
        self._stages = list(dict.fromkeys(race.stage for race in races))
        self._lines = 3 if any(race.timing.gpu_s for race in races) else 2
        self._line_px = self.fontMetrics().height() + 1
        self.setFixedHeight(len(self._stages) * (self._lines * self._line_px + 12) + self._line_px)
        results = (f"{r.stage.label}, {r.timing.size}: {_outcome_in_words(r)}" for r in races)
        self.setAccessibleName(". ".join(results))

    def paintEvent(self, _event: QPaintEvent) -> None:
        colours, line = self._theme.colours, self._line_px
        names = self.fontMetrics().horizontalAdvance("Matrix product") + _GAP_PX
        width = (self.width() - names - _GAP_PX) / 2
        lefts = (names, names + width + _GAP_PX)
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            for column, heading in enumerate(("SMALL", "LARGE")):
                painter.setFont(scaled(self.font(), 0.82, bold=True))
                _text(painter, QRectF(lefts[column], 0, width, line), heading, colours.muted)
            painter.setFont(self.font())
            for race in self._races:
                top = line + 4 + self._stages.index(race.stage) * (self._lines * line + 12)
                if not race.large:
                    _text(painter, QRectF(0, top, names, line), race.stage.label, colours.text)
                self._paint_race(painter, QRectF(lefts[race.large], top, width, line), race)

    def _paint_race(self, painter: QPainter, first_line: QRectF, race: Race) -> None:
        colours, timing, metrics = self._theme.colours, race.timing, self.fontMetrics()
        caption = ": ".join(filter(None, (timing.size, _outcome_in_words(race))))
        _text(painter, first_line, caption, colours.text)
        longest = max(timing.cpu_s, timing.gpu_s or 0) or 1.0
        name_width, time_width = (metrics.horizontalAdvance(t) for t in ("GPU  ", " 888.88 ms"))
        bars = (("CPU", timing.cpu_s, colours.cpu), ("GPU", timing.gpu_s, colours.gpu))
        for number, (name, seconds, colour) in enumerate(bars, 1):
            if seconds is not None:
                box = first_line.translated(0, number * self._line_px)
                length = max(2.0, (box.width() - name_width - time_width) * seconds / longest)
                if timing.gpu_s is None:
                    length = 0  # A bar on its own would compare nothing.
                _text(painter, box, name, colours.muted)
                painter.setPen(Qt.PenStyle.NoPen)
                painter.setBrush(QColor(colour))
                bar = QRectF(box.left() + name_width, box.top() + 3, length, box.height() - 6)
                painter.drawRoundedRect(bar, 2, 2)
                after_bar = box.adjusted(name_width + length + 6, 0, 0, 0)
                _text(painter, after_bar, units.interval(seconds), colours.muted)


def _text(painter: QPainter, box: QRectF, text: str, colour: str) -> None:
    painter.setPen(QColor(colour))
    painter.drawText(box, Qt.AlignmentFlag.AlignVCenter, text)
