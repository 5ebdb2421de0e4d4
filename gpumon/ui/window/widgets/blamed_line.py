"""A line of the user's code among its neighbours, and the button that opens it in an editor."""

from functools import partial

from PySide6.QtCore import QProcess
from PySide6.QtGui import QTextCharFormat, QTextCursor, QTextFormat
from PySide6.QtWidgets import QHBoxLayout, QTextEdit, QVBoxLayout, QWidget

from gpumon.model.hosts import Host
from gpumon.model.source_lines import Location
from gpumon.monitor.desktop.editors import editor_commands
from gpumon.ui.theme import Theme, faded
from gpumon.ui.window.widgets.basic import button, label, menu_button
from gpumon.ui.window.widgets.blocks import TextBlock


class BlamedLine(QWidget):
    def __init__(self, theme: Theme, where: Location, host: Host | None) -> None:
        """`host` is where the file lies. None if that is unknown, as for a log or a recording."""
        super().__init__()
        self._place = label(where.in_words, wrap=True, muted=True)
        top = QHBoxLayout()
        top.addWidget(self._place, 1)
        if commands := editor_commands(where, host) if host else {}:
            top.addWidget(self._editor_button(commands))
        column = QVBoxLayout(self)
        column.setContentsMargins(0, 0, 0, 0)
        column.setSpacing(4)
        column.addLayout(top)
        if where.neighbours:
            column.addWidget(_among_neighbours(theme, where))
        elif where.source:
            column.addWidget(TextBlock(where.source, "code"))

    def _editor_button(self, commands: dict[str, list[str]]) -> QWidget:
        if len(commands) == 1:
            return button("Open in editor", partial(self._start, *next(iter(commands.items()))))
        opener = menu_button("Open in editor")
        for name, command in commands.items():
            opener.menu().addAction(name, partial(self._start, name, command))
        return opener

    def _start(self, name: str, command: list[str]) -> None:
        has_started, _pid = QProcess.startDetached(command[0], command[1:])
        if not has_started:
            self._place.setText(f"{name} could not be started: {command[0]}")


def _among_neighbours(theme: Theme, where: Location) -> TextBlock:
    width = len(str(where.neighbours[-1].number))
    rows = (
        f"{'>' if each.number == where.line else ' '} {each.number:{width}}  {each.text}"
        for each in where.neighbours
    )
    block = TextBlock("\n".join(rows), "code")
    row = block.document().findBlockByNumber(where.line - where.neighbours[0].number)
    look = QTextCharFormat()
    look.setBackground(faded(theme.colours.cpu, 0.22))
    look.setProperty(QTextFormat.Property.FullWidthSelection, True)
    marked = QTextEdit.ExtraSelection()
    marked.cursor, marked.format = QTextCursor(row), look
    block.setExtraSelections([marked])
    return block
