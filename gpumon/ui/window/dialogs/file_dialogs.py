"""These dialogs ask for a file, and show its text before it is saved. None blocks the loop."""

from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFileDialog, QWidget

from gpumon.ui.window.dialogs.dialog import Dialog, code_box
from gpumon.ui.window.widgets.basic import button, label

Chosen = Callable[[Path], object]
_LEFT_OUT = (
    "gpumon has left out user names, host names, what the job printed, and the strings and "
    "comments in your code. The names of your files and variables stay, so read it before you "
    "share it."
)


def choose_file_to_open(
    parent: QWidget,
    title: str,
    chosen: Chosen,
    kinds: str = "",
    keep_links: bool = False,
    folder: str | None = None,
) -> None:
    dialog = QFileDialog(parent, title, folder or str(Path.home()), kinds)
    dialog.setFileMode(QFileDialog.FileMode.ExistingFile)
    dialog.setOption(QFileDialog.Option.DontResolveSymlinks, keep_links)
    _ask(dialog, chosen)


def choose_file_to_save(parent: QWidget, title: str, name: str, kind: str, chosen: Chosen) -> None:
    suffix = Path(name).suffix
    dialog = QFileDialog(parent, title, str(Path.home() / name), f"{kind} (*{suffix})")
    dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
    dialog.setDefaultSuffix(suffix)
    _ask(dialog, chosen)


def _ask(dialog: QFileDialog, chosen: Chosen) -> None:
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    dialog.fileSelected.connect(lambda path: chosen(Path(path)))
    dialog.open()


class PreviewDialog(Dialog):
    def __init__(self, parent: QWidget, kind: str, text: str, save: Callable[[], None]) -> None:
        """Call `save` if the user agrees. `kind` is a word such as "recording"."""
        super().__init__(parent, f"Save a {kind}", (760, 520))
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.text = code_box(f"The text in the {kind}", text)
        self.accepted.connect(save)
        title = label(f"This is all the text in the {kind}", scale=1.15, bold=True)
        buttons = self.cancel_or(button("Save…", self.accept, "primary"))
        parts = (title, label(_LEFT_OUT, wrap=True, muted=True), self.text, buttons)
        self.lay_out(*parts, grows=self.text, gap=10)
