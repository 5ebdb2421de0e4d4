"""This card shows how two runs differ in their arguments, their set-up and their code."""

from PySide6.QtGui import QColor, QSyntaxHighlighter, QTextCharFormat
from PySide6.QtWidgets import QGridLayout, QWidget

from gpumon.model.units import shortened
from gpumon.monitor.history.exports import Change, Changes
from gpumon.ui.theme import Theme
from gpumon.ui.window.widgets.basic import label
from gpumon.ui.window.widgets.blocks import Fold, TextBlock, titled_card

_MOST_ROWS, _MOST_UNFOLDED_LINES = 8, 24


def changes_card(changes: Changes, theme: Theme) -> QWidget:
    listed = [*changes.arguments, *changes.set_up]
    parts = [_table(listed[:_MOST_ROWS])] if listed else []
    if listed[_MOST_ROWS:]:
        parts.append(Fold(f"{len(listed) - _MOST_ROWS} more", _table(listed[_MOST_ROWS:])))
    same = "" if changes.arguments else "The arguments are the same. "
    parts.append(label(same + changes.code_in_words, wrap=True, muted=True))
    if changes.diff:
        code = TextBlock("\n".join(shortened(line, 400) for line in changes.diff), "code")
        _DiffColours(code, theme)
        is_long = len(changes.diff) > _MOST_UNFOLDED_LINES
        parts.append(Fold("Show the difference", code) if is_long else code)
    return titled_card("What changed", *parts)


def _table(rows: list[Change]) -> QWidget:
    table = QWidget()
    grid = QGridLayout(table)
    grid.setContentsMargins(0, 0, 0, 0)
    grid.setHorizontalSpacing(18)
    grid.setColumnStretch(1, 1)
    for row, (name, before, after) in enumerate(rows):
        grid.addWidget(label(shortened(name), muted=True), row, 0)
        grid.addWidget(label(f"{before}  →  {after}", wrap=True), row, 1)
    return table


class _DiffColours(QSyntaxHighlighter):
    def __init__(self, code: TextBlock, theme: Theme) -> None:
        super().__init__(code.document())
        self._theme = theme
        theme.changed.connect(self.rehighlight)

    def highlightBlock(self, text: str) -> None:
        colours, looks = self._theme.colours, QTextCharFormat()
        colour = {"+": colours.good, "-": colours.bad, "@": colours.muted}.get(text[:1])
        if colour:
            looks.setForeground(QColor(colour))
            self.setFormat(0, len(text.encode("utf-16-le", "replace")) // 2, looks)
