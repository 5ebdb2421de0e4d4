"""The dialogs share their margins, their row of buttons and their box for code."""

from PySide6.QtWidgets import (
    QDialog,
    QHBoxLayout,
    QPlainTextEdit,
    QPushButton,
    QVBoxLayout,
    QWidget,
)

from gpumon.ui.window.widgets.basic import Part, button, column_in, row_of
from gpumon.ui.window.widgets.blocks import monospace


class Dialog(QDialog):
    def __init__(self, parent: QWidget, title: str, size: tuple[int, int] | None = None) -> None:
        super().__init__(parent)
        self.setWindowTitle(title)
        if size:
            self.resize(*size)

    def lay_out(self, *parts: Part, grows: Part | None = None, gap: int = -1) -> QVBoxLayout:
        """Put the parts in a column, inside the style's own margins."""
        return column_in(self, *parts, grows=grows, gap=gap, margins=(-1, -1, -1, -1))

    def cancel_or(self, action: QPushButton) -> QHBoxLayout:
        """Return a row with a Cancel button and the `action`, which Enter presses."""
        action.setDefault(True)
        return button_row(button("Cancel", self.reject), action)


def button_row(*buttons: QPushButton) -> QHBoxLayout:
    """Return a row with the buttons at its right, for the bottom of a dialog."""
    row = row_of(*buttons)
    row.insertStretch(0)
    return row


def code_box(accessible_name: str, text: str = "") -> QPlainTextEdit:
    box = QPlainTextEdit(text, readOnly=True, tabChangesFocus=True)
    box.setAccessibleName(accessible_name)
    box.setFont(monospace())
    return box
