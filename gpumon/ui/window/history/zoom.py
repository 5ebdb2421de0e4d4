"""These graphs cover a whole run, and the user zooms and scrolls through them."""

from dataclasses import replace
from functools import partial

from PySide6.QtCore import Qt, QTimer, Signal
from PySide6.QtWidgets import QScrollBar, QWidget

from gpumon.model.results.axes import elapsed_ticks
from gpumon.monitor.history.actions import MOST_READINGS
from gpumon.ui.theme import Theme
from gpumon.ui.window.graphs.panel import Graphs, Scene
from gpumon.ui.window.widgets.basic import button, column_in

_MIN_SPAN_S = 20
_ZOOM_PER_NOTCH = 1.5
_DETAIL_DELAY_MS = 120
_MAX_LOADED_VIEWS = 6
"""Finer readings are loaded beyond this many view widths, which is twice what a load covers."""
Part = tuple[int, int]
"""A part is a first and a last second, counted from the run's start."""


class ZoomableGraphs(QWidget):
    detail_wanted = Signal(tuple)
    """This asks for finer readings of a Part, as those of a long run are loaded merged."""

    def __init__(self, theme: Theme) -> None:
        super().__init__()
        self.graphs = Graphs(theme)
        self._whole: Scene | None = None
        self._detail: tuple[Part, Scene] | None = None
        self._detail_timer = QTimer(self, singleShot=True, interval=_DETAIL_DELAY_MS)
        self._detail_timer.timeout.connect(self._ask_for_detail)
        self.span_s = 0
        self._scroll = QScrollBar(Qt.Orientation.Horizontal)
        self._scroll.setAccessibleName("Position in the run")
        self._scroll.valueChanged.connect(self._draw)
        for card in self.graphs.cards.values():
            card.graph.zooms = True
            card.graph.dragged.connect(self._zoom_to)
            card.graph.wheel_turned.connect(self._zoom)
        for text, notches in (("Zoom in", 2), ("Zoom out", -2), ("Whole run", -99)):
            zoom = partial(self._zoom, None, notches)
            self.graphs.first.header.addWidget(button(text, zoom, "quiet"))
        column_in(self, self.graphs, self._scroll, grows=self.graphs, gap=2)

    def show_whole(self, whole: Scene) -> None:
        self._whole, self._detail = whole, None
        self._move_to(0, whole.span_s)

    def show_detail(self, part: Part, scene: Scene) -> None:
        self._detail = part, scene
        self._draw()

    def _finest(self) -> tuple[Part, Scene]:
        """Return the finest loaded readings that cover the view."""
        assert self._whole
        first_s = self._scroll.value()
        if self._detail:
            first, last = self._detail[0]
            if first <= first_s and first_s + self.span_s <= last:
                return self._detail
        return (0, self._whole.span_s), self._whole

    def _ask_for_detail(self) -> None:
        (first, last), _ = self._finest()
        if last - first >= max(MOST_READINGS, _MAX_LOADED_VIEWS * self.span_s):
            first_s = self._scroll.value()  # A spare view on each side allows for scrolling.
            self.detail_wanted.emit((first_s - self.span_s, first_s + 2 * self.span_s))

    def _zoom(self, at: float | None, notches: float) -> None:
        """Zoom around the time `at`, in seconds from the right edge, or else around the middle."""
        if self._whole:
            wanted_s = max(_MIN_SPAN_S, self.span_s / _ZOOM_PER_NOTCH**notches)
            span_s = round(min(self._whole.span_s, wanted_s))
            from_left = self.span_s / 2 if at is None else self.span_s + at
            first_s = self._scroll.value() + from_left * (1 - span_s / self.span_s)
            self._move_to(round(first_s), span_s)

    def _zoom_to(self, start: float, end: float) -> None:
        """Zoom to a range that is given in seconds from the right edge."""
        first_s = self._scroll.value() + self.span_s + start
        self._move_to(round(first_s), min(self.span_s, max(_MIN_SPAN_S, round(end - start))))

    def _move_to(self, first_s: int, span_s: int) -> None:
        assert self._whole
        self.span_s = span_s
        self._scroll.blockSignals(True)
        self._scroll.setRange(0, self._whole.span_s - span_s)
        self._scroll.setPageStep(span_s)
        self._scroll.setSingleStep(max(1, span_s // 10))
        self._scroll.setValue(first_s)
        self._scroll.blockSignals(False)
        self._scroll.setVisible(span_s < self._whole.span_s)
        self._draw()

    def _draw(self) -> None:
        whole = self._whole
        if whole:
            first_s = self._scroll.value()
            last_s = first_s + self.span_s
            ticks = [(at - last_s, text) for at, text in elapsed_ticks(first_s, last_s)]
            back = whole.span_s - last_s
            moved = replace(whole, end=whole.end - back, other_end=whole.other_end - back)
            _, finest = self._finest()
            moved = replace(moved, timeline=finest.timeline, peaks=finest.peaks, other=finest.other)
            self.graphs.show_scene(replace(moved, span_s=self.span_s, ticks=ticks))
            self._detail_timer.start()
