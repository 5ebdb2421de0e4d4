"""An error that nobody expected is logged and shown, and gpumon goes on."""

import sys
import threading

from PySide6.QtCore import QObject, Qt, Signal
from PySide6.QtWidgets import QMessageBox

from gpumon.monitor.error_log import note_unexpected
from gpumon.ui.glyphs import app_icon

_MOST_SHOWN = 3


class ErrorDialog(QObject):
    _happened = Signal(str)

    def __init__(self) -> None:
        super().__init__()
        self._seen: set[str] = set()
        self._box: QMessageBox | None = None
        self._happened.connect(self._show, Qt.ConnectionType.QueuedConnection)

    def catch_all(self) -> None:
        sys.excepthook = lambda _kind, error, _traceback: self.note(error)
        threading.excepthook = lambda caught: self.note(caught.exc_value or Exception())

    def note(self, error: BaseException) -> None:
        """From any thread. One that comes with each second's sample is told only once."""
        message = note_unexpected(error)
        print(f"gpumon: {message}", file=sys.stderr)
        if (kind := type(error).__name__) not in self._seen and len(self._seen) < _MOST_SHOWN:
            self._seen.add(kind)
            self._happened.emit(message)

    def _show(self, message: str) -> None:
        self._box = QMessageBox(QMessageBox.Icon.Warning, "gpumon: an error", "")
        self._box.setWindowIcon(app_icon())
        self._box.setTextFormat(Qt.TextFormat.PlainText)
        self._box.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self._box.setText(f"{message}\n\ngpumon is still running.")
        self._box.show()
