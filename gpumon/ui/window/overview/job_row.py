"""A job's row in the overview shows its verdict, load, progress and next step."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QMouseEvent, QResizeEvent
from PySide6.QtWidgets import QFrame, QGridLayout, QHBoxLayout

from gpumon.model.results.series import GPU_PERCENT
from gpumon.ui.theme import Theme
from gpumon.ui.window.requests import Requests
from gpumon.ui.window.subjects.subject import Subject
from gpumon.ui.window.widgets.basic import (
    ALIGN_RIGHT,
    GlyphView,
    button,
    label,
    plain_tooltip,
    set_tone,
    show_or_hide,
)
from gpumon.ui.window.widgets.figures import ProgressLine
from gpumon.ui.window.widgets.sparkline import Sparkline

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
        self._next_step = button("", self._take_next_step, "primary")
        self._open = button("Open", self._show)
        words = QHBoxLayout()
        words.setSpacing(12)
        words.addWidget(self._name)
        words.addWidget(self._status, 1)
        grid = QGridLayout(self)
        grid.setContentsMargins(14, 7, 10, 7)
        grid.setHorizontalSpacing(12)
        grid.setVerticalSpacing(0)
        grid.setColumnStretch(1, 1)
        grid.addWidget(self._glyph, 0, 0)
        grid.addLayout(words, 0, 1)
        grid.addWidget(self._progress, 1, 1)
        grid.addWidget(self._note, 2, 1)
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
        self._progress.show_progress(subject.progress, in_full=True)
        show_or_hide(self._note, subject.warning)
        self.setToolTip(plain_tooltip(subject.detail))
        step = "Why?" if subject.needs_why else "Self-test" if subject.needs_self_test else ""
        self._next_step.setText(step)
        self._next_step.setVisible(bool(step))
        self._open.setVisible(not step)
        for each in (self._next_step, self._open):
            each.setAccessibleName(f"{each.text()}: {title}")

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._sparkline.setVisible(event.size().width() >= _SPARKLINE_NEEDS_PX)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        if event.button() is Qt.MouseButton.LeftButton:
            self._show()

    def _show(self) -> None:
        if self._subject:
            self._requests.show.emit(self._subject.key)

    def _take_next_step(self) -> None:
        if self._subject:
            request = self._requests.why if self._subject.needs_why else self._requests.self_test
            request.emit(self._subject.key)
