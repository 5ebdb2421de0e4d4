"""This module asks for the user's own name for a run or a machine, and stores a run's."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QLineEdit, QPlainTextEdit, QWidget

from gpumon.hosts.kinds import host_named
from gpumon.model.results.runs import Identity
from gpumon.monitor.history import actions
from gpumon.ui.session import Session
from gpumon.ui.window.dialogs.dialog import Dialog
from gpumon.ui.window.widgets.basic import button, label

_LONGEST_NAME, _LONGEST_NOTE = 80, 4000


class NameDialog(Dialog):
    def __init__(
        self,
        parent: QWidget,
        usual_name: str,
        name: str,
        note: str | None,
        saved: Callable[[str, str], object],
    ) -> None:
        """Pass the name and the note to `saved`. If `note` is None, ask only for the name."""
        super().__init__(parent, "Rename")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setMinimumWidth(420)
        self.name = QLineEdit(name, placeholderText=usual_name, maxLength=_LONGEST_NAME)
        self.name.setAccessibleName("Name")
        self.note = QPlainTextEdit(tabChangesFocus=True, placeholderText="What is this run for?")
        self.note.setPlainText(note or "")
        self.note.setAccessibleName("Note")
        self.note.setFixedHeight(self.fontMetrics().height() * 6)
        column = self.lay_out(label("Name"), self.name)
        if note is not None:
            column.addWidget(label("Note"))
            column.addWidget(self.note)
        column.addLayout(self.cancel_or(button("Save", self.accept, "primary")))
        self.accepted.connect(
            lambda: saved(
                " ".join(self.name.text().split()), self.note.toPlainText().strip()[:_LONGEST_NOTE]
            )
        )


def ask_to_rename(
    parent: QWidget,
    session: Session,
    job: Identity,
    done: Callable[[], None],
    failed: Callable[[str], None],
) -> None:
    monitor = session.monitor

    def save(title: str, note: str) -> None:
        for state in monitor.hosts.values():
            for view in (*state.jobs.values(), *state.ended):
                if view.identity == job:
                    state.rename(view.job.id, title)
        session.changed.emit()
        if host_named(job.host).is_real:
            storing = partial(actions.set_label, job, title, note)
            monitor.with_history(storing, lambda _: done(), failed)

    def ask(label: tuple[str, str]) -> None:
        NameDialog(parent, job.name, *label, save).open()

    monitor.in_background(partial(actions.label_of, job), ask, failed)
