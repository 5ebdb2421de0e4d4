"""What can be done with a job or a card: on a right-click, and behind "This run"."""

from functools import partial

from PySide6.QtWidgets import QMenu

from gpumon.ui.session import Session
from gpumon.ui.window.requests import Requests
from gpumon.ui.window.subjects.subject import ENDED, JOBS, Subject


def fill_job_menu(menu: QMenu, subject: Subject, session: Session, requests: Requests) -> None:
    menu.clear()
    is_a_run = subject.section in (JOBS, ENDED)
    for text, request, is_offered in (
        ("Where does its time go?", requests.why, subject.offers_why or subject.needs_why),
        ("Rename, or add a note…", requests.rename, is_a_run),
        ("Open it in History", requests.past_run, is_a_run),
        ("Save a recording…", requests.recording, is_a_run),
        ("Run the self-test", requests.self_test, True),
    ):
        if is_offered:
            menu.addAction(text, partial(request.emit, subject.key))
    if subject.script is not None:
        is_muted = subject.script in session.settings.muted_scripts
        text = "Alert for this script again" if is_muted else "Never alert for this script"
        menu.addAction(text, partial(session.mute, subject.script, not is_muted))
