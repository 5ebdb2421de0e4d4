"""This dialog shows the companion's files and what they allow, and adds them on request."""

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QWidget

from gpumon.model.selftest.changes import AddCompanion, Preview
from gpumon.monitor.selftest.environments import WHAT_IT_ALLOWS
from gpumon.monitor.selftest.self_test import Fixes
from gpumon.ui.window.dialogs.dialog import Dialog, button_row, code_box
from gpumon.ui.window.widgets.basic import button, label

OFFER = "Let gpumon look into jobs in this environment…"
NEXT_TIME = "Let gpumon see why, next time…"
_RESULT_WIDTH_PX = 480


class CompanionDialog(Dialog):
    added = Signal()

    def __init__(self, fixes: Fixes, parent: QWidget) -> None:
        super().__init__(parent, "Add the companion", (720, 460))
        self._fixes = fixes
        self._headline, self._note = label(wrap=True, scale=1.15, bold=True), label(wrap=True)
        self._files = code_box("The files that will be added")
        self._close = button("Cancel", self.reject)
        self._add = button("Add", self._apply, "primary")
        self._close.setDefault(True)
        buttons = button_row(self._close, self._add)
        self._column = self.lay_out(self._headline, self._note, self._files, buttons)
        self._say("Looking at the environment…", "Nothing has been changed yet.")
        self._close.setFocus(Qt.FocusReason.OtherFocusReason)
        fixes.preview(AddCompanion(), self._previewed)

    def _say(self, headline: str, note: str, may_add: bool = False) -> None:
        self._headline.setText(headline)
        self._note.setText(note)
        self._add.setEnabled(may_add)

    def _end_with(self, headline: str, note: str) -> None:
        self._say(headline, note)
        self._close.setText("Close")
        self._add.hide()
        self._files.hide()
        self._column.activate()
        self.resize(_RESULT_WIDTH_PX, self._column.totalHeightForWidth(_RESULT_WIDTH_PX))

    def _previewed(self, preview: Preview) -> None:
        if preview.refusal:
            self._end_with("The companion cannot be added here", preview.refusal)
            return
        texts = [f"----- {file.rpartition('/')[2]} -----\n{text}" for file, text in preview.files]
        self._files.setPlainText("\n".join([*preview.steps, "", *texts]))
        note = f"{WHAT_IT_ALLOWS} It needs no password, and you can remove it in Settings."
        self._say("Let gpumon look into jobs in this environment?", note, may_add=True)

    def _apply(self) -> None:
        self._add.setEnabled(False)
        self._fixes.apply(AddCompanion(), lambda _: None, self._finished)

    def _finished(self, worked: bool, message: str) -> None:
        if not worked:
            self._end_with("The companion could not be added", message)
            return
        note = "It works from each job's next start. Restart a notebook's kernel too."
        self._end_with("The companion is added", note)
        self.added.emit()
