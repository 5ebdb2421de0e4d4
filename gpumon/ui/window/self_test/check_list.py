"""This list shows one row for each check or stage, including those that passed."""

from collections.abc import Sequence

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QGridLayout, QWidget

from gpumon.model.results.self_tests import Check, Outcome
from gpumon.model.results.verdicts import Verdict
from gpumon.ui.glyphs import Glyph, Symbol
from gpumon.ui.theme import Theme
from gpumon.ui.window.widgets.basic import GlyphView, label

_GLYPHS: dict[Outcome, Glyph] = {
    Outcome.PASSED: Verdict.WORKING,
    Outcome.WARNING: Symbol.PROBLEM,
    Outcome.FAILED: Verdict.CPU_ONLY,
    Outcome.SKIPPED: Symbol.SKIPPED,
    Outcome.UNKNOWN: Verdict.UNKNOWN,
}


def _glyph_of(check: Check) -> Glyph:
    return Symbol.SKIPPED if check.is_partial else _GLYPHS[check.outcome]


class CheckList(QWidget):
    def __init__(self, theme: Theme, checks: Sequence[Check], running: str | None = None) -> None:
        """`running` names a stage that is still under way."""
        super().__init__()
        rows = [(_glyph_of(each), each.outcome.value, each.name, each.summary) for each in checks]
        if running:
            rows.append((Verdict.STARTING, "running", running, "Running…"))
        grid = QGridLayout(self)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setHorizontalSpacing(10)
        grid.setVerticalSpacing(5)
        name_width = self.fontMetrics().horizontalAdvance("Load seen by the driver  ")
        grid.setColumnMinimumWidth(1, name_width)
        grid.setColumnStretch(2, 1)
        for row, (glyph, outcome, name, summary) in enumerate(rows):
            title = label(name)
            title.setAccessibleName(f"{name}, {outcome}")
            grid.addWidget(GlyphView(theme, 15, glyph), row, 0, Qt.AlignmentFlag.AlignTop)
            grid.addWidget(title, row, 1, Qt.AlignmentFlag.AlignTop)
            grid.addWidget(label(summary, wrap=True, muted=True), row, 2)
