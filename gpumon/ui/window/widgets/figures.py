"""These widgets show a row of large numbers, and a run's progress."""

from collections.abc import Sequence
from typing import NamedTuple

from PySide6.QtWidgets import QFrame, QWidget

from gpumon.model.results.progress import RunProgress
from gpumon.monitor.time_words import progress_in_words
from gpumon.ui.window.widgets.basic import NO_READING, column_in, label, meter, row_of, set_tone
from gpumon.ui.window.widgets.flow import FlowLayout


class Shown(NamedTuple):
    """This is one large number, with its name above it and a detail below."""

    name: str
    value: str | None
    detail: str = ""
    tone: str = ""
    """The tone colours the detail, and is "good", "bad" or "warning"."""


class Figures(QWidget):
    def __init__(self, scale: float = 1.7) -> None:
        super().__init__()
        self._scale = scale
        self._tiles: list[_Tile] = []
        self._flow = FlowLayout(self, self.fontMetrics().horizontalAdvance("Peak GPU memory") + 18)

    def show_figures(self, figures: Sequence[Shown]) -> None:
        while len(self._tiles) < len(figures):
            self._tiles.append(_Tile(self._scale))
            self._flow.addWidget(self._tiles[-1])
        for number, tile in enumerate(self._tiles):
            tile.setVisible(number < len(figures))
            if number < len(figures):
                tile.show_figure(figures[number])


class _Tile(QFrame):
    def __init__(self, scale: float) -> None:
        super().__init__()
        self.setObjectName("card")
        self._name, self._detail = (label(muted=True, elide=True, scale=0.9) for _ in range(2))
        self._value = label(elide=True, scale=scale, bold=True)
        column_in(self, self._name, self._value, self._detail, gap=0, margins=(14, 7, 4, 7))

    def show_figure(self, figure: Shown) -> None:
        self._name.setText(figure.name)
        self._value.setText(figure.value or NO_READING)
        self._detail.setText(figure.detail or ("" if figure.value else "no reading"))
        set_tone(self._detail, figure.tone)


class ProgressLine(QWidget):
    """This shows a run's progress in words, with a bar if the run's length is known."""

    def __init__(self) -> None:
        super().__init__()
        self._bar, self.text = meter("Share of the run that is done"), label(elide=True)
        self._bar.setFixedWidth(110)
        self.setLayout(row_of(self._bar, self.text, grows=self.text, gap=10, margins=(0, 3, 0, 0)))
        self.hide()

    def show_progress(self, progress: RunProgress | None, in_full: bool = False) -> None:
        """Show the progress. `in_full` adds the speed and the time left."""
        self.setVisible(progress is not None)
        if progress:
            self._bar.setVisible(progress.share_done is not None)
            self._bar.setValue(round((progress.share_done or 0) * 1000))
            self.text.setText("  ·  ".join(progress_in_words(progress, in_full)))
