"""This dialog asks for the user's own name for a run or a machine, and for a run's note."""

from collections.abc import Callable

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QLineEdit, QPlainTextEdit, QVBoxLayout, QWidget

from gpumon.ui.window.widgets.basic import button, button_row, label

_LONGEST_NAME, _LONGEST_NOTE = 80, 4000


class NameDialog(QDialog):
    def __init__(
        self,
        parent: QWidget,
        usual_name: str,
        name: str,
        note: str | None,
        saved: Callable[[str, str], object],
    ) -> None:
        """Pass the name and the note to `saved`. If `note` is None, ask only for the name."""
        super().__init__(parent)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setWindowTitle("Rename")
        self.setMinimumWidth(420)
        self.name = QLineEdit(name, placeholderText=usual_name, maxLength=_LONGEST_NAME)
        self.name.setAccessibleName("Name")
        self.note = QPlainTextEdit(tabChangesFocus=True, placeholderText="What is this run for?")
        self.note.setPlainText(note or "")
        self.note.setAccessibleName("Note")
        self.note.setFixedHeight(self.fontMetrics().height() * 6)
        save = button("Save", self.accept, "primary")
        column = QVBoxLayout(self)
        column.addWidget(label("Name"))
        column.addWidget(self.name)
        if note is not None:
            column.addWidget(label("Note"))
            column.addWidget(self.note)
        column.addLayout(button_row(button("Cancel", self.reject), save))
        save.setDefault(True)
        self.accepted.connect(
            lambda: saved(
                " ".join(self.name.text().split()), self.note.toPlainText().strip()[:_LONGEST_NOTE]
            )
        )
