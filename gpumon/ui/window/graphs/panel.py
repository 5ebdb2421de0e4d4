"""The panel shows several graphs with their legends, on one time axis and with one cursor."""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from PySide6.QtCore import QRectF
from PySide6.QtGui import QColor, QPainter, QPaintEvent
from PySide6.QtWidgets import QFrame, QWidget

from gpumon.model.results.series import (
    GPU_MEMORY_MIB,
    GRAPHED,
    GRAPHS,
    OPTIONAL_GRAPHS,
    PEAKS,
    Series,
    graph_axis,
)
from gpumon.model.results.timeline import Timeline
from gpumon.ui.theme import Theme, faded
from gpumon.ui.window.graphs.curves import curve, peak, reading_at
from gpumon.ui.window.graphs.graph import Curve, Graph, Ticks
from gpumon.ui.window.widgets.basic import column_in, label, row_of
from gpumon.ui.window.widgets.flow import FlowLayout

_STEPS_ACROSS, _LONGEST_STEP_S = 100, 5
"""A live curve moves by a hundredth of the graph's width at a time, but at least every 5 s."""
_LONGEST_LEGEND = "GPU memory: 00.0 GB  All RAM: 00.0 GB"


@dataclass(frozen=True)
class Scene:
    """A scene is everything that the graphs need to draw one stretch of time."""

    timeline: Timeline
    end: float
    span_s: int
    ticks: Ticks
    names: Mapping[Series, str] = field(default_factory=dict)
    """These replace the usual labels of some series."""
    memory_scale_mib: float = 0
    is_live: bool = True
    """A live legend shows the latest readings. Any other shows only those under the cursor."""
    peaks: Timeline | None = None
    other: Timeline | None = None
    other_end: float = 0
    hidden: tuple[str, ...] = ()
    """These graphs are left out, as the page shows the same in another way."""


class Graphs(QWidget):
    def __init__(self, theme: Theme, graphs: Mapping[str, list[Series]] = GRAPHS) -> None:
        """Make the first graph large, and put the others side by side under it."""
        super().__init__()
        self._graphs = graphs
        self._scene: Scene | None = None
        self._drawn: Scene | None = None
        self._drawn_state: object = None
        self._cursor_s: float | None = None
        self.cards = {
            title: _GraphCard(
                theme, title, [GRAPHED[s].colour for s in series], with_bands=number == 0
            )
            for number, (title, series) in enumerate(graphs.items())
        }
        self.first = next(iter(self.cards.values()))
        column = column_in(self, gap=8)
        others = QWidget()
        flow = FlowLayout(others, self.fontMetrics().horizontalAdvance(_LONGEST_LEGEND) + 56)
        column.addWidget(self.first, 3)
        column.addWidget(others, 2)
        for each in self.cards.values():
            each.graph.cursor_moved.connect(self._move_cursor)
            if each is not self.first:
                flow.addWidget(each)
        theme.changed.connect(self._draw)

    def show_scene(self, scene: Scene) -> None:
        """Show the scene. Live curves move in steps, as drawing is most of the window's cost."""
        self._scene, drawn = scene, self._drawn
        step_s = min(scene.span_s / _STEPS_ACROSS, _LONGEST_STEP_S)
        if drawn and scene.is_live and 0 <= scene.end - drawn.end < step_s - 0.5:
            same_subject = replace(scene, end=drawn.end) == drawn
            if same_subject and _urgent_state(scene.timeline) == self._drawn_state:
                self._read_out()
                return
        self._draw()

    def _draw(self) -> None:
        scene = self._scene
        if scene is None:
            return
        self._drawn, self._drawn_state = scene, _urgent_state(scene.timeline)
        for title, card in self.cards.items():
            drawn = self._graphs[title]
            is_empty = title in OPTIONAL_GRAPHS and not _has_readings(scene, drawn)
            card.setVisible(not is_empty and title not in scene.hidden)
            if not card.isHidden():
                _draw_graph(card.graph, drawn, scene)
        self.first.graph.show_verdicts(scene.timeline, scene.end)
        self._read_out()

    def _move_cursor(self, seconds: float | None) -> None:
        self._cursor_s = seconds
        for each in self.cards.values():
            each.graph.show_cursor(seconds)
        self._read_out()

    def _read_out(self) -> None:
        scene = self._scene
        if scene is None or self._drawn is None:
            return
        moment = self._drawn.end + self._cursor_s if self._cursor_s else scene.end
        is_wanted = scene.is_live or self._cursor_s is not None
        for title, card in self.cards.items():
            for legend, series in zip(card.legends, self._graphs[title], strict=True):
                name = scene.names.get(series, GRAPHED[series].label)
                value = reading_at(scene.timeline, series, moment)
                reading = "no reading" if value is None else GRAPHED[series].unit.in_words(value)
                legend.setText(f"{name}: {reading}" if is_wanted else name)
        when = ""
        if self._cursor_s is not None and scene.end:
            when = time.strftime("At %H:%M:%S", time.localtime(moment))
            verdict = scene.timeline.verdict_at(moment)
            if verdict:
                when += f": {verdict.label}"
        self.first.graph.caption_cursor(when)


def _has_readings(scene: Scene, drawn: list[Series]) -> bool:
    timelines = filter(None, (scene.timeline, scene.other))
    return any(peak(np.array(each.values[s])) for each in timelines for s in drawn)


def _draw_graph(graph: Graph, drawn: list[Series], scene: Scene) -> None:
    span_s = scene.span_s
    front = {s: curve(scene.timeline, s, scene.end, span_s, s.keeps_the_most) for s in drawn}
    back: dict[Series, Curve] = {}
    if scene.other:
        back = {s: curve(scene.other, s, scene.other_end, span_s, s.keeps_the_most) for s in drawn}
    elif scene.peaks:
        back = {
            s: curve(scene.peaks, s, scene.end, span_s, peaks=True) for s in drawn if s in PEAKS
        }

    def highest(series: Series) -> float:
        least = scene.memory_scale_mib if series is GPU_MEMORY_MIB else 0
        return max(
            least, *(peak(curves[series][1]) for curves in (front, back) if series in curves)
        )

    def scaled(curves: dict[Series, Curve]) -> list[Curve]:
        return [(times, values / top) for times, values in curves.values()]

    top, levels = graph_axis(drawn, highest)
    graph.show_axes(span_s, levels, scene.ticks)
    graph.show_curves(scaled(front))
    graph.show_backing(scaled(back), dashed=scene.other is not None)


def _urgent_state(timeline: Timeline) -> object:
    """Return what is redrawn as soon as it changes: missing readings, verdict and ending."""
    missing = [math.isnan(value) for values in timeline.values.values() for value in values[-1:]]
    return missing, [band.verdict for band in timeline.bands[-1:]], timeline.endings[-1:]


class _GraphCard(QFrame):
    """This frames a graph with a legend, which also shows the current readings."""

    def __init__(self, theme: Theme, title: str, colours: Sequence[str], with_bands: bool) -> None:
        """Take one colour for each series, by its name in the theme."""
        super().__init__()
        self.setObjectName("card")
        self.graph = Graph(theme, f"{title} graph", colours, with_bands)
        self.legends = [label(elide=True) for _ in colours]
        header = self.header = row_of(margins=(6, 0, 6, 0))
        for number, (text, colour) in enumerate(zip(self.legends, colours, strict=True)):
            header.addWidget(_Swatch(theme, colour, filled=number == 0))
            header.addSpacing(4)
            header.addWidget(text)
            header.addSpacing(10)
        header.addStretch()
        column_in(self, header, self.graph, grows=self.graph, gap=2, margins=(8, 8, 8, 4))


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
