"""The overview has a row for each job, and a tile with large numbers for each card and CPU."""

from collections.abc import Sequence

from PySide6.QtCore import Qt, SignalInstance
from PySide6.QtGui import QMouseEvent, QResizeEvent
from PySide6.QtWidgets import QFrame, QGridLayout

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
    button,
    column_in,
    label,
    meter,
    plain_tooltip,
    row_of,
    set_text_or_hide,
    set_tone,
)
from gpumon.ui.window.widgets.figures import ProgressLine
from gpumon.ui.window.widgets.sparkline import Sparkline

_MOST_HOLDERS = 4
_SPARKLINE_NEEDS_PX = 560


class JobRow(QFrame):
    def __init__(self, theme: Theme, requests: Requests) -> None:
        super().__init__()
        self.setObjectName("row")
        self.setCursor(Qt.CursorShape.PointingHandCursor)
        self._requests = requests
        self._subject: Subject | None = None
        self._glyph = GlyphView(theme, 20)
        self._name, self._status = label(elide=True, bold=True), label(elide=True, muted=True)
        self._sparkline = Sparkline(theme, 26)
        self._sparkline.setFixedWidth(130)
        self._load = label(scale=1.3, bold=True)
        self._load.setFixedWidth(self._load.fontMetrics().horizontalAdvance("100 % "))
        self._load.setAlignment(ALIGN_RIGHT)
        self._progress, self._note = ProgressLine(), label(elide=True)
        self._remark = label(elide=True, muted=True)
        self._next_step = button("", self._take_next_step, "primary")
        self._open = button("Open", self._show)
        words = row_of(self._name, self._status, grows=self._status, gap=12)
        grid = QGridLayout(self)
        grid.setContentsMargins(14, 7, 10, 7)
        grid.setHorizontalSpacing(12)
        grid.setVerticalSpacing(0)
        grid.setColumnStretch(1, 1)
        grid.addWidget(self._glyph, 0, 0)
        grid.addLayout(words, 0, 1)
        grid.addWidget(self._progress, 1, 1)
        grid.addWidget(self._note, 2, 1)
        grid.addWidget(self._remark, 3, 1, 1, 4)
        grid.addWidget(self._sparkline, 0, 2)
        grid.addWidget(self._load, 0, 3)
        for each in (self._next_step, self._open):
            each.setFixedWidth(self.fontMetrics().horizontalAdvance("Self-test") + 40)
            grid.addWidget(each, 0, 4)
        set_tone(self._note, "warning")

    def show_subject(self, subject: Subject, title: str) -> None:
        self._subject = subject
        self._glyph.show_glyph(subject.glyph)
        self._name.setText(title)
        self._status.setText(subject.status)
        self._load.setText(subject.load)
        self._sparkline.show_series(subject.timeline, GPU_PERCENT, 100)
        self._fit()
        self._progress.show_progress(subject.progress, in_full=True)
        set_text_or_hide(self._note, subject.warning)
        from_slurm = subject.reason if subject.is_known_only_to_slurm else ""
        set_text_or_hide(self._remark, subject.plan or from_slurm)
        self.setToolTip(plain_tooltip(subject.detail))
        step, _ = self._next_step_of(subject)
        self._next_step.setText(step)
        self._next_step.setVisible(bool(step))
        self._open.setVisible(not step)
        for each in (self._next_step, self._open):
            each.setAccessibleName(f"{each.text()}: {title}")

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._fit()

    def _fit(self) -> None:
        has_readings = self._subject is not None and not self._subject.is_known_only_to_slurm
        self._sparkline.setVisible(has_readings and self.width() >= _SPARKLINE_NEEDS_PX)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        if event.button() is Qt.MouseButton.LeftButton:
            self._show()

    def _show(self) -> None:
        if self._subject:
            self._requests.show.emit(self._subject.key)

    def _take_next_step(self) -> None:
        if self._subject:
            self._next_step_of(self._subject)[1].emit(self._subject.key)

    def _next_step_of(self, subject: Subject) -> tuple[str, SignalInstance]:
        if subject.needs_why:
            return "Why?", self._requests.why
        if subject.holds_memory_idly and subject.job_to_end:
            return "End…", self._requests.end
        return "Self-test" if subject.needs_self_test else "", self._requests.self_test


class Tile(QFrame):
    def __init__(self, theme: Theme, requests: Requests, colour: str) -> None:
        super().__init__()
        self.setObjectName("card")
        self._requests, self._key = requests, ""
        self._glyph = GlyphView(theme, 16, Symbol.GPU if colour == "gpu" else Symbol.COMPUTER)
        self._name, self._readings = label(elide=True, bold=True), label(elide=True, muted=True)
        self._readings.setAlignment(ALIGN_RIGHT)
        self._load, self._sparkline = label(scale=2, bold=True), Sparkline(theme, 38, colour)
        self._load.setFixedWidth(self._load.fontMetrics().horizontalAdvance("100 % "))
        self._bar, self._memory = meter("Memory in use", colour), label(elide=True)
        self._holders = label(elide=True, muted=True, scale=0.9)
        top = row_of(self._glyph, self._name, self._readings, grows=self._readings)
        middle = row_of(self._load, self._sparkline, grows=self._sparkline)
        parts = (top, middle, self._bar, self._memory, self._holders)
        column_in(self, *parts, gap=5, margins=(14, 10, 14, 10))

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
        self._bar.setVisible(not (gpu and gpu.shares_ram))  # An empty bar would read as none.
        if gpu and gpu.shares_ram and used is not None:
            self._memory.setText(f"GPU memory {units.memory(used)}, shared with RAM")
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
