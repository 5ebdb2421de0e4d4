"""How far a job has got: a bar if its length is known, and the figures in words."""

from PySide6.QtWidgets import QHBoxLayout, QWidget

from gpumon.model.readings.progress import RunProgress
from gpumon.monitor.time_words import progress_in_words
from gpumon.ui.window.widgets.basic import label, meter


class ProgressLine(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self._bar, self.text = meter("Share of the run that is done"), label(elide=True)
        row = QHBoxLayout(self)
        row.setContentsMargins(0, 3, 0, 0)
        row.setSpacing(10)
        self._bar.setFixedWidth(110)
        row.addWidget(self._bar)
        row.addWidget(self.text, 1)
        self.hide()

    def show_progress(self, progress: RunProgress | None, in_full: bool = False) -> None:
        """A job's own page has the speed and the time left as large numbers."""
        self.setVisible(progress is not None)
        if progress:
            self._bar.setVisible(progress.share_done is not None)
            self._bar.setValue(round((progress.share_done or 0) * 1000))
            self.text.setText("  ·  ".join(progress_in_words(progress, in_full)))
