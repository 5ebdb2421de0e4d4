"""Pages share these larger widgets: blocks of text, folds, stacks of cards and confirmations."""

from collections.abc import Callable

from PySide6.QtCore import Qt, QTimer
from PySide6.QtGui import QFont, QFontDatabase, QTextOption
from PySide6.QtWidgets import (
    QApplication,
    QFrame,
    QMessageBox,
    QPushButton,
    QScrollArea,
    QTextEdit,
    QToolButton,
    QWidget,
)

from gpumon.ui.window.widgets.basic import button, card, column_in, label

_COPIED_FOR_MS = 1500


def monospace() -> QFont:
    font = QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont)
    font.setFamilies(["Cascadia Mono", "Consolas", "DejaVu Sans Mono", font.family()])
    font.setStyleHint(QFont.StyleHint.Monospace)
    font.setPointSizeF(QApplication.font().pointSizeF() * 0.88)
    return font


class TextBlock(QTextEdit):
    """This selectable text wraps even inside a long path, and is as tall as its content."""

    def __init__(self, text: str, kind: str = "evidence") -> None:
        """Style the text as `kind`, which is "evidence" or "code"."""
        super().__init__()
        self.setProperty("kind", kind)
        self.setAccessibleName(kind.capitalize())
        self.setReadOnly(True)
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        self.setWordWrapMode(QTextOption.WrapMode.WrapAtWordBoundaryOrAnywhere)
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.document().setDocumentMargin(7 if kind == "code" else 0)
        if kind == "code":
            self.setFont(monospace())
        self.document().documentLayout().documentSizeChanged.connect(self._fit)
        self.setPlainText(text)

    def _fit(self) -> None:
        self.setFixedHeight(int(self.document().size().height()) + 2 * self.frameWidth() + 1)


class Fold(QWidget):
    """A fold is a heading that shows or hides the content under it."""

    def __init__(self, heading: str, content: QWidget) -> None:
        super().__init__()
        self._content = content
        self._toggle = QToolButton()
        self._toggle.setText(heading)
        self._toggle.setCheckable(True)
        self._toggle.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        self._toggle.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self._toggle.toggled.connect(self._show)
        column_in(self, self._toggle, content, gap=4)
        self._show(False)

    def unfold(self) -> None:
        self._toggle.setChecked(True)

    def _show(self, is_open: bool) -> None:
        self._toggle.setArrowType(Qt.ArrowType.DownArrow if is_open else Qt.ArrowType.RightArrow)
        self._content.setVisible(is_open)


class Stack(QScrollArea):
    """A stack is a scrolling column of cards."""

    def __init__(self) -> None:
        super().__init__()
        self.setWidgetResizable(True)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setFocusPolicy(Qt.FocusPolicy.ClickFocus)

    def show_cards(self, cards: list[QWidget]) -> None:
        content = QWidget()
        column_in(content, *cards, gap=10).addStretch()
        old = self.takeWidget()
        if old:
            old.deleteLater()  # One of its buttons may still be handling a click.
        self.setWidget(content)


def titled_card(title: str, *parts: QWidget, action: QPushButton | None = None) -> QFrame:
    frame = card()
    column = column_in(frame, label(title, bold=True), *parts, gap=6, margins=(16, 12, 16, 12))
    if action:
        column.addWidget(action, 0, Qt.AlignmentFlag.AlignLeft)
    return frame


def copy_button(caption: str, text: Callable[[], str]) -> QPushButton:
    result = button(caption)

    def copy() -> None:
        QApplication.clipboard().setText(text())
        result.setMinimumWidth(result.width())
        result.setText("Copied")
        QTimer.singleShot(_COPIED_FOR_MS, result, lambda: result.setText(caption))

    result.clicked.connect(copy)
    return result


def confirm(
    parent: QWidget, question: str, detail: str, action: str, agreed: Callable[[], object]
) -> None:
    box = QMessageBox(QMessageBox.Icon.NoIcon, "gpumon", "", parent=parent)
    box.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    box.setTextFormat(Qt.TextFormat.PlainText)
    box.setText(f"{question}\n\n{detail}")
    yes = box.addButton(action, QMessageBox.ButtonRole.DestructiveRole)
    box.setDefaultButton(box.addButton("Cancel", QMessageBox.ButtonRole.RejectRole))
    yes.clicked.connect(lambda: agreed())
    box.open()
