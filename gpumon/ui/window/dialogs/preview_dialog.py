"""This dialog shows the text of a recording or a report before it is saved."""

from collections.abc import Callable

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QPlainTextEdit, QVBoxLayout, QWidget

from gpumon.ui.window.widgets.basic import button, button_row, label
from gpumon.ui.window.widgets.blocks import monospace

_LEFT_OUT = (
    "gpumon has left out user names, host names, what the job printed, and the strings and "
    "comments in your code. The names of your files and variables stay, so read it before you "
    "share it."
)


class PreviewDialog(QDialog):
    def __init__(self, parent: QWidget, kind: str, text: str, save: Callable[[], None]) -> None:
        """Call `save` if the user agrees. `kind` is a word such as "recording"."""
        super().__init__(parent)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setWindowTitle(f"Save a {kind}")
        self.resize(760, 520)
        self.text = QPlainTextEdit(text, readOnly=True, tabChangesFocus=True)
        self.text.setAccessibleName(f"The text in the {kind}")
        self.text.setFont(monospace())
        save_button = button("Save…", self.accept, "primary")
        save_button.setDefault(True)
        self.accepted.connect(save)
        column = QVBoxLayout(self)
        column.setSpacing(10)
        column.addWidget(label(f"This is all the text in the {kind}", scale=1.15, bold=True))
        column.addWidget(label(_LEFT_OUT, wrap=True, muted=True))
        column.addWidget(self.text, 1)
        column.addLayout(button_row(button("Cancel", self.reject), save_button))
