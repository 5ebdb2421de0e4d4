"""What a user can see in a window."""

from PySide6.QtWidgets import QAbstractButton, QFileDialog, QLabel, QPlainTextEdit, QTextEdit

from gpumon.ui.window.dialogs.file_dialogs import PreviewDialog
from tests.rig.waiting import PATIENCE_S


def shown_text(widget):
    labels = [found.text() for found in widget.findChildren(QLabel) if found.isVisible()]
    editors = [*widget.findChildren(QTextEdit), *widget.findChildren(QPlainTextEdit)]
    blocks = [found.toPlainText() for found in editors if found.isVisible()]
    return "\n".join(labels + blocks)


def buttons(widget):
    return {b.text(): b for b in reversed(widget.findChildren(QAbstractButton)) if b.isVisible()}


def follow_the_jobs(window, session):
    """As a user who opens the page of the job that is worst off, or else that of the card."""

    def follow():
        monitor, page = session.monitor, window._pages.currentWidget()
        shown = getattr(page, "subject", None)
        if page is not window.overview_page and not (shown and shown.key == followed[-1]):
            return
        jobs = sorted(monitor.jobs, key=lambda view: view.assessment.verdict.rank)
        keys = [each.key for each in (*jobs, *monitor.ended_jobs, *monitor.cards)]
        followed[-1] = next(iter(keys), "local:computer")
        if not shown or shown.key != followed[-1]:
            window.show_subject(followed[-1])

    followed = [""]
    session.changed.connect(follow)
    follow()


def choose(menu, text):
    menu.aboutToShow.emit()
    (action,) = (each for each in menu.actions() if each.text() == text)
    action.trigger()


def pick_file(window, path):
    dialog = next(each for each in window.findChildren(QFileDialog) if each.isVisible())
    dialog.fileSelected.emit(str(path))
    dialog.reject()


def preview_in(window, qtbot):
    def shown():
        return [each for each in window.findChildren(PreviewDialog) if each.isVisible()]

    qtbot.waitUntil(lambda: bool(shown()), timeout=PATIENCE_S * 1000)
    return shown()[0]
