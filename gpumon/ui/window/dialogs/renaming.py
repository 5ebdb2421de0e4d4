"""This module gives a run a name and a note, both in the sidebar and in the history."""

from collections.abc import Callable
from functools import partial

from PySide6.QtWidgets import QWidget

from gpumon.hosts.kinds import host_named
from gpumon.model.results.runs import Identity
from gpumon.monitor.history import actions
from gpumon.ui.session import Session
from gpumon.ui.window.dialogs.name_dialog import NameDialog


def ask_to_rename(
    parent: QWidget,
    session: Session,
    job: Identity,
    done: Callable[[], None],
    failed: Callable[[str], None],
) -> None:
    monitor = session.monitor

    def save(title: str, note: str) -> None:
        for view in (*monitor.jobs, *monitor.ended_jobs):
            if view.identity == job:
                monitor.hosts[view.host].rename(view.job.id, title)
        session.changed.emit()
        if host_named(job.host).is_real:
            storing = partial(actions.set_label, job, title, note)
            monitor.with_history(storing, lambda _: done(), failed)

    def ask(label: tuple[str, str]) -> None:
        NameDialog(parent, job.name, *label, save).open()

    monitor.in_background(partial(actions.label_of, job), ask, failed)
