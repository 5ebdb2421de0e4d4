"""This dialog shows exactly what a fix will change, asks for consent, and applies the fix."""

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QTextCursor, QTextOption
from PySide6.QtWidgets import QWidget

from gpumon.model import units
from gpumon.model.selftest.changes import Change, Install, Preview
from gpumon.monitor.selftest.self_test import Fixes
from gpumon.ui.window.dialogs.dialog import Dialog, button_row, code_box
from gpumon.ui.window.widgets.basic import button, label, progress_bar


class ChangeDialog(Dialog):
    applied = Signal()

    def __init__(self, fixes: Fixes, change: Change, parent: QWidget) -> None:
        super().__init__(parent, "Apply the fix")
        self._fixes, self._change = fixes, change
        self._is_install = isinstance(change, Install)
        self._under_way = False
        self.resize(700, 440 if self._is_install else 280)
        self.headline = label(wrap=True, scale=1.15, bold=True)
        self.note = label(wrap=True)
        self.text = code_box("What will change")
        self.text.setMaximumBlockCount(3000)
        self.text.setWordWrapMode(QTextOption.WrapMode.WrapAtWordBoundaryOrAnywhere)
        self._busy = progress_bar()
        self._close = button("Cancel", self.reject)
        self._close.setDefault(True)
        self._apply = button("Install" if self._is_install else "Apply", self._go_ahead, "primary")
        self._latest = label("Starting the dry run.", muted=True, elide=True)
        parts = (self.headline, self.note, self._busy, self._latest, self.text)
        column = self.lay_out(*parts, grows=self.text)
        column.addStretch()
        self.text.hide()
        self._latest.setVisible(self._is_install)
        column.addLayout(button_row(self._close, self._apply))
        note = "Nothing has been changed yet."
        if self._is_install:
            note += " A dry run asks the package index, and can take some minutes."
        self._say("Working out what would change…", note, busy=True)
        self._close.setFocus(Qt.FocusReason.OtherFocusReason)
        self.rejected.connect(fixes.preview(change, self._previewed, self._latest.setText))

    def reject(self) -> None:
        if not self._under_way:
            super().reject()

    def _say(
        self, headline: str, note: str, *, busy: bool = False, may_apply: bool = False
    ) -> None:
        self.headline.setText(headline)
        self.note.setText(note)
        self._busy.setVisible(busy)
        self._apply.setEnabled(may_apply)

    def _previewed(self, preview: Preview) -> None:
        self._latest.hide()
        has_plan = bool(preview.added) and not preview.refusal
        dry_run = f"The dry run says:\n{preview.dry_run}" if preview.dry_run else ""
        parts = _plan(preview) if has_plan else (*preview.steps, dry_run)
        self.text.setPlainText("\n\n".join(filter(None, parts)))
        self.text.show()
        if preview.refusal:
            self._close.setText("Close")
            self._say("gpumon will not apply this fix", preview.refusal)
        elif self._is_install:
            note = "It cannot be stopped once it has begun, and there is no Undo."
            totals = _totals(preview) if has_plan else ""
            self._say("Run this install?", totals + note, may_apply=True)
        else:
            note = "It stays inside this environment, and you can undo it here at any time."
            self._say("Make this change?", note, may_apply=True)

    def _go_ahead(self) -> None:
        self._under_way = True
        self._close.setEnabled(False)
        if self._is_install:
            self.text.clear()
        self._say("Applying the fix…", "It goes on to its end, even if you quit gpumon.", busy=True)
        self._fixes.apply(self._change, self._printed, self._finished)

    def _printed(self, text: str) -> None:
        self.text.moveCursor(QTextCursor.MoveOperation.End)
        self.text.insertPlainText(text)
        self.text.ensureCursorVisible()

    def _finished(self, worked: bool, message: str) -> None:
        self._under_way = False
        self._close.setEnabled(True)
        self._close.setText("Close")
        self._say("The fix could not be applied", message)
        if worked:
            self.accept()
            self.applied.emit()


def _totals(preview: Preview) -> str:
    count, size = len(preview.added), preview.download_mib
    removes = f" and removes {len(preview.removed)}" if preview.removed else ""
    download = "The installer does not say how large they are"
    if size is not None:
        download = f"That is up to {units.memory(max(size, 1))} to download"
    return f"It adds {count} package{'s' if count > 1 else ''}{removes}. {download}. "


def _plan(preview: Preview) -> list[str]:
    lists = (("Added", preview.added), ("Removed", preview.removed), ("It runs", preview.steps))
    return ["\n  ".join((f"{title}:", *items)) for title, items in lists if items]
