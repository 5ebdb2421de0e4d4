"""These widgets list where messages go, and add a phone, a chat or a mailbox."""

import secrets
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QComboBox, QFormLayout, QLineEdit, QWidget

from gpumon.model.errors import UserError
from gpumon.model.services import PHONE, SERVICES, SendFailure, service_name
from gpumon.ui.session import Session
from gpumon.ui.window.dialogs.dialog import Dialog
from gpumon.ui.window.widgets.basic import button, column_in, label, row_of
from gpumon.ui.window.widgets.blocks import confirm

_ABOUT = (
    "gpumon can send its alerts to your phone, a chat or your e-mail. A message names the job, "
    "what happened, the cause, the result and arguments such as a learning rate. It never holds "
    "your code or the values in an error."
)
_TOPIC_LETTERS = "abcdefghjkmnpqrstuvwxyz"
"""The topic has to be typed into a phone, so it has no letters that look alike."""


def _send_test(session: Session, url: str, say: Callable[[str], None]) -> None:
    def done(failure: SendFailure | None) -> None:
        say(failure.in_words if failure else "Sent. Check that it has arrived.")

    say("Sending…")
    session.monitor.in_background(partial(session.monitor.outbox.test, url), done, say)


class ServiceList(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.dialog: AddServiceDialog | None = None
        self._results: dict[str, str] = {}
        self._shown: object = None
        self._rows = QWidget()
        self._column = column_in(self, label(_ABOUT, wrap=True, muted=True), self._rows)
        add = button("Add a way to reach me…", self._add)
        self._column.addWidget(add, 0, Qt.AlignmentFlag.AlignLeft)
        session.changed_in_view.connect(self._refresh)
        session.problem_arose.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        failures = self._session.monitor.outbox.failures
        notes = {
            url: self._results.get(url) or failures.get(url, "")
            for url in self._session.settings.notify_urls
        }
        if notes == self._shown:
            return
        self._shown, rows = notes, QWidget()
        column = column_in(rows)
        for url, note in notes.items():
            name, result = service_name(url), label(note, muted=True, wrap=True)
            say = partial(self._note_result, url)
            test = button("Send a test", partial(_send_test, self._session, url, say))
            remove = button("Remove…", partial(self._offer_removal, url))
            column.addLayout(
                row_of(label(name[0].upper() + name[1:]), result, test, remove, grows=result)
            )
        self._column.replaceWidget(self._rows, rows)
        self._rows.hide()
        self._rows.deleteLater()
        self._rows = rows
        rows.setVisible(bool(notes))

    def hideEvent(self, _event: object) -> None:
        self._results.clear()  # An old test's result would hide a later failure.

    def _note_result(self, url: str, text: str) -> None:
        self._results[url] = text
        self._refresh()

    def _add(self) -> None:
        self.dialog = AddServiceDialog(self._session, self)
        self.dialog.open()

    def _offer_removal(self, url: str) -> None:
        def remove() -> None:
            others = tuple(each for each in self._session.settings.notify_urls if each != url)
            self._session.change_settings(replace(self._session.settings, notify_urls=others))

        question = f"Stop sending to {service_name(url)}?"
        confirm(self, question, "gpumon forgets its address.", "Remove", remove)


class AddServiceDialog(Dialog):
    def __init__(self, session: Session, parent: QWidget) -> None:
        super().__init__(parent, "Add a way to reach me", (580, 300))
        self._session = session
        self._topic = "gpumon-" + "".join(secrets.choice(_TOPIC_LETTERS) for _ in range(14))
        self.service = QComboBox()
        self.service.setAccessibleName("Service")
        self.service.addItems([each.name for each in SERVICES])
        self.service.currentIndexChanged.connect(self._show_service)
        self.fields: list[QLineEdit] = []
        self._how, self._result, self._form = label(wrap=True), label(wrap=True), QFormLayout()
        row = self.cancel_or(button("Add", self._add, "primary"))
        row.insertWidget(0, button("Send a test", self._test))
        column = self.lay_out(self.service, self._how, self._form, self._result, gap=10)
        column.addStretch()
        column.addLayout(row)
        self._show_service(0)

    def _show_service(self, number: int) -> None:
        service = SERVICES[number]
        self._how.setText(service.how)
        self._result.clear()
        while self._form.rowCount():
            self._form.removeRow(0)
        self.fields = []
        before: QWidget = self.service
        for field in service.fields:
            box = QLineEdit(self._topic if service is PHONE else "", placeholderText=field.example)
            box.setAccessibleName(field.label)
            if field.is_secret:
                box.setEchoMode(QLineEdit.EchoMode.PasswordEchoOnEdit)
            self._form.addRow(field.label, box)
            self.setTabOrder(before, box)
            self.fields.append(box)
            before = box

    def _url(self) -> str | None:
        try:
            return SERVICES[self.service.currentIndex()].url_from([f.text() for f in self.fields])
        except UserError as error:
            self._result.setText(str(error))
        return None

    def _test(self) -> None:
        url = self._url()
        if url:
            _send_test(self._session, url, self._result.setText)

    def _add(self) -> None:
        url = self._url()
        if url:
            settings = self._session.settings
            urls = tuple(dict.fromkeys((*settings.notify_urls, url)))
            self._session.change_settings(replace(settings, notify_urls=urls))
            self.accept()
