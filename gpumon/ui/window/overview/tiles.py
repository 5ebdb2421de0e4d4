"""A tile in the overview shows a card or a CPU, with large live numbers."""

from collections.abc import Sequence

from PySide6.QtCore import Qt
from PySide6.QtGui import QMouseEvent
from PySide6.QtWidgets import QFrame, QHBoxLayout

from gpumon.model import units
from gpumon.model.results.series import CPU_CORES, GPU_PERCENT
from gpumon.monitor.state.host_state import HostState
from gpumon.monitor.state.views import CardView
from gpumon.ui.glyphs import Symbol
from gpumon.ui.theme import Theme
from gpumon.ui.window.requests import Requests
from gpumon.ui.window.subjects.hardware import CardHolder
from gpumon.ui.window.subjects.subject import Subject
from gpumon.ui.window.widgets.basic import (
    ALIGN_RIGHT,
    NO_READING,
    GlyphView,
    column_in,
    label,
    meter,
    set_tone,
)
from gpumon.ui.window.widgets.sparkline import Sparkline

_MOST_HOLDERS = 4


class Tile(QFrame):
    def __init__(self, theme: Theme, requests: Requests, colour: str) -> None:
        super().__init__()
        self.setObjectName("card")
        self._requests, self._key = requests, ""
        self._glyph = GlyphView(theme, 16, Symbol.CARD if colour == "gpu" else Symbol.COMPUTER)
        self._name, self._readings = label(elide=True, bold=True), label(elide=True, muted=True)
        self._readings.setAlignment(ALIGN_RIGHT)
        self._load, self._sparkline = label(scale=2, bold=True), Sparkline(theme, 38, colour)
        self._load.setFixedWidth(self._load.fontMetrics().horizontalAdvance("100 % "))
        self._bar, self._memory = meter("Memory in use", colour), label(elide=True)
        self._holders = label(elide=True, muted=True, scale=0.9)
        top, middle = QHBoxLayout(), QHBoxLayout()
        top.addWidget(self._glyph)
        top.addWidget(self._name)
        top.addWidget(self._readings, 1)
        middle.addWidget(self._load)
        middle.addWidget(self._sparkline, 1)
        column_in(
            self,
            top,
            middle,
            self._bar,
            self._memory,
            self._holders,
            gap=5,
            margins=(14, 10, 14, 10),
        )

    def show_card(self, card: CardView, subject: Subject, holders: Sequence[CardHolder]) -> None:
        gpu, self._key = card.gpu, card.key
        self.setCursor(Qt.CursorShape.PointingHandCursor)
        self._glyph.show_glyph(subject.glyph)
        self._name.setText(card.name)
        readings = (figure.value for figure in subject.figures[2:] if figure.value)
        has_warning = subject.glyph is Symbol.PROBLEM
        status = [subject.status.rpartition(": ")[2]] if has_warning or gpu is None else []
        self._readings.setText("  ·  ".join([*status, *readings]))
        set_tone(self._readings, "warning" if has_warning else "")
        self._load.setText(subject.load or NO_READING)
        self._sparkline.show_series(card.timeline, GPU_PERCENT, 100)
        used, total = (gpu.memory_used_mib, gpu.memory_total_mib) if gpu else (None, None)
        self._show_memory("GPU memory", used, total)
        named = (
            each.name + (f" {units.memory(each.memory_mib)}" if each.memory_mib else "")
            for each in holders[:_MOST_HOLDERS]
        )
        self._holders.setText("  ·  ".join(named))

    def show_cpu(self, state: HostState) -> None:
        machine = state.machine
        percent, count = machine.cpu_percent, machine.cpu_count
        self._name.setText("CPU")
        self._load.setText(NO_READING if percent is None else units.percent(round(percent)))
        if percent is None or not count:
            self._readings.clear()
        else:
            self._readings.setText(f"{percent * count / 100:.1f} of {count} cores")
        self._sparkline.show_series(state.machine_timeline, CPU_CORES, count or 1)
        self._show_memory("RAM", machine.ram_used_mib, machine.ram_total_mib)
        jobs = sorted(state.jobs.values(), key=lambda view: -(view.reading.ram_mib or 0))
        named = (
            f"{view.title} {units.memory(view.reading.ram_mib)}"
            for view in jobs[:_MOST_HOLDERS]
            if view.reading.ram_mib
        )
        self._holders.setText("  ·  ".join(named))

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        if self._key and event.button() is Qt.MouseButton.LeftButton:
            self._requests.show.emit(self._key)

    def _show_memory(self, name: str, used: float | None, total: float | None) -> None:
        if used is None or not total:
            self._bar.setValue(0)
            self._memory.setText(f"{name}: no reading")
        else:
            self._bar.setValue(min(1000, round(1000 * used / total)))
            self._memory.setText(f"{name} {units.memory_of(used, total)}")
