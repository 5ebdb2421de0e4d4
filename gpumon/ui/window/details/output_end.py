"""This card shows the last lines of a job's output, where that goes to a file."""

import math
import time
from functools import partial

from PySide6.QtWidgets import QFrame

from gpumon.model.selftest.changes import Output
from gpumon.model.wire.protocol import Answer
from gpumon.ui.session import Session
from gpumon.ui.window.widgets.basic import column_in, label, row_of
from gpumon.ui.window.widgets.blocks import TextBlock

_READ_EVERY_S = 3


class OutputEnd(QFrame):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self.setObjectName("card")
        self._session = session
        self._key, self._asked_at = "", -math.inf
        self._file, self.text = label(muted=True, elide=True), TextBlock("", "code")
        heading = row_of(
            label("The end of its output", bold=True), self._file, grows=self._file, gap=12
        )
        column_in(self, heading, self.text, gap=6, margins=(14, 8, 14, 10))
        self.hide()

    def follow(self, key: str) -> None:
        """Show the output of the job with this key. The page calls this for as long as it shows."""
        if key != self._key:
            self._key, self._asked_at = key, -math.inf
            self.hide()
        if time.monotonic() - self._asked_at < _READ_EVERY_S:
            return
        self._asked_at, monitor = time.monotonic(), self._session.monitor
        for view in (*monitor.jobs, *monitor.ended_jobs):
            if view.key == key and view.host.is_real:
                monitor.read_output_end(view, partial(self._answered, key))

    def _answered(self, key: str, answer: Answer) -> None:
        if key == self._key and isinstance(answer, Output):
            self._file.setText(answer.file)
            if answer.text != self.text.toPlainText() and not self.text.textCursor().hasSelection():
                self.text.setPlainText(answer.text)
            self.setVisible(bool(answer.text))  # The next run may have written over the file.
