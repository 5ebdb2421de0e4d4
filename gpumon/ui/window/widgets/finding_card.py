"""A finding's card shows the problem, the line to blame and the fix, with the evidence folded."""

from collections.abc import Callable, Sequence
from functools import partial

from PySide6.QtCore import QProcess, Qt
from PySide6.QtGui import QTextCharFormat, QTextCursor, QTextFormat
from PySide6.QtWidgets import QFrame, QGridLayout, QHBoxLayout, QTextEdit, QVBoxLayout, QWidget

from gpumon.model.hosts import Host
from gpumon.model.results.findings import Finding, Fix, Severity
from gpumon.model.results.progress import RunProgress
from gpumon.model.results.verdicts import Verdict
from gpumon.model.source_lines import Location
from gpumon.monitor.desktop.editors import editor_commands
from gpumon.monitor.time_words import gain_in_words
from gpumon.ui.glyphs import Glyph, Symbol
from gpumon.ui.theme import Theme, faded
from gpumon.ui.window.widgets.basic import GlyphView, button, column_in, label, menu_button, row_of
from gpumon.ui.window.widgets.blocks import Fold, TextBlock, copy_button

SEVERITY_GLYPHS: dict[Severity, Glyph] = {
    Severity.PROBLEM: Verdict.CPU_ONLY,
    Severity.WARNING: Symbol.PROBLEM,
    Severity.INFO: Symbol.INFO,
    Severity.HARMLESS: Symbol.SKIPPED,
}
Actions = Callable[[Finding], Sequence[QWidget]]


def finding_cards(
    theme: Theme,
    findings: Sequence[Finding],
    actions: Actions | None = None,
    host: Host | None = None,
    progress: RunProgress | None = None,
) -> list[QWidget]:
    """Return a card for each root cause. `host` and `progress` belong to the running job."""
    return [
        _FindingCard(
            theme,
            root,
            [each for each in findings if each.caused_by == root.id],
            actions(root) if actions else (),
            host,
            progress,
        )
        for root in findings
        if root.caused_by is None
    ]


class _FindingCard(QFrame):
    def __init__(
        self,
        theme: Theme,
        finding: Finding,
        consequences: list[Finding],
        actions: Sequence[QWidget],
        host: Host | None,
        progress: RunProgress | None,
    ) -> None:
        super().__init__()
        self.setObjectName("card")
        self.setAccessibleName(f"{finding.severity.value}: {finding.title}")
        self._column = QVBoxLayout()
        self._column.setSpacing(5)
        self._column.addWidget(label(finding.title, wrap=True, scale=1.12, bold=True))
        self._column.addWidget(label(finding.explanation, wrap=True))
        if finding.gain:
            gain = gain_in_words(finding.gain, progress)
            self._column.addWidget(label(gain, wrap=True, bold=True))
        if finding.location:
            self._column.addWidget(_BlamedLine(theme, finding.location, host))
        if finding.fix:
            self._add_fix(theme, finding.fix)
        for action in actions:
            self._column.addWidget(action, 0, Qt.AlignmentFlag.AlignLeft)
        if finding.avoid and finding.severity.is_fault:
            self._column.addWidget(label(finding.avoid, wrap=True, muted=True))
        lines = list(finding.evidence)
        for each in consequences:
            lines += [f"As a result: {each.title}.", *each.evidence]
        if lines:
            heading = "Evidence and consequences" if consequences else "Evidence"
            self._column.addWidget(Fold(heading, TextBlock("\n".join(dict.fromkeys(lines)))))
        grid = QGridLayout(self)
        grid.setContentsMargins(16, 12, 16, 10)
        grid.setHorizontalSpacing(12)
        glyph = GlyphView(theme, 20, SEVERITY_GLYPHS[finding.severity])
        grid.addWidget(glyph, 0, 0, Qt.AlignmentFlag.AlignTop)
        grid.addLayout(self._column, 0, 1)

    def _add_fix(self, theme: Theme, fix: Fix) -> None:
        self._column.addSpacing(4)
        self._column.addWidget(label("What to do", bold=True))
        self._column.addWidget(label(fix.text, wrap=True))
        self._add_code(None if fix.ways else fix.command or fix.example)
        for way in fix.ways:
            self._column.addSpacing(4)
            self._column.addWidget(label(way.title, wrap=True, bold=True))
            for number, step in enumerate(way.steps, 1):
                self._column.addWidget(label(f"{number}. {step.text}", wrap=True))
                self._add_code(step.command)
        if fix.trial_result:
            glyph = GlyphView(theme, 15, Verdict.WORKING if fix.verified else Symbol.PROBLEM)
            result = label(fix.trial_result, wrap=True)
            self._column.addLayout(row_of(glyph, result, grows=result))

    def _add_code(self, code: str | None) -> None:
        if code:
            row = QHBoxLayout()
            row.addWidget(TextBlock(code, "code"), 1)
            row.addWidget(copy_button("Copy", lambda: code), 0, Qt.AlignmentFlag.AlignTop)
            self._column.addLayout(row)


class _BlamedLine(QWidget):
    """This shows a line of the user's code in context, with a button to open it in an editor."""

    def __init__(self, theme: Theme, where: Location, host: Host | None) -> None:
        """Leave out the button if the file's `host` is unknown, as for a log or a recording."""
        super().__init__()
        self._place = label(where.in_words, wrap=True, muted=True)
        top = row_of(self._place, grows=self._place)
        commands = editor_commands(where, host) if host else {}
        if commands:
            top.addWidget(self._editor_button(commands))
        column = column_in(self, top, gap=4)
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
