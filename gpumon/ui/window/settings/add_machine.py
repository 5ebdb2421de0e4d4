"""The "Add a machine…" dialog connects to a machine over SSH, and adds it to the settings."""

import shlex
from collections.abc import Callable
from functools import partial

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QCheckBox, QLineEdit, QWidget

from gpumon.model.hosts import Host, NewKey
from gpumon.monitor.connections.machines import Outcome
from gpumon.ui.session import Session
from gpumon.ui.window.dialogs.dialog import Dialog
from gpumon.ui.window.widgets.basic import (
    button,
    column_in,
    label,
    menu_button,
    progress_bar,
    row_of,
)
from gpumon.ui.window.widgets.blocks import Fold, TextBlock, copy_button

_INTRODUCTION = (
    "Watch the jobs on another computer, which needs only Linux and python3. gpumon connects with "
    "your SSH key, and never with a password."
)
_NO_KEY = "You have no SSH key in the usual place. gpumon can make one, with no passphrase."
_TO_ALLOW_IT = "Log in to that machine as usual, and run this command once. Then connect here."


class AddMachineDialog(Dialog):
    added = Signal(str)

    def __init__(self, session: Session, parent: QWidget) -> None:
        super().__init__(parent, "Add a machine", (620, 330))
        self._session = session
        self._key: NewKey | None = None
        self._cancel: Callable[[], None] = lambda: None
        self.address = QLineEdit(placeholderText="user@host")
        self.address.setAccessibleName("SSH host")
        self.address.textChanged.connect(lambda: self._show(_INTRODUCTION))
        self._note, self._busy = label(wrap=True), progress_bar()
        self._fingerprint = TextBlock("", "code")
        self._connect_button = button("Connect", self._connect, "primary")
        self.known_hosts, self.own_key = menu_button("From your SSH config"), _OwnKey(session)
        top = row_of(self.address, self.known_hosts, grows=self.address)
        self.as_cluster = QCheckBox("If it is a Slurm cluster's login node, watch my Slurm jobs")
        self.as_cluster.setChecked(True)
        parts = (self._note, self._fingerprint, self._busy, self.own_key)
        column = self.lay_out(top, self.as_cluster, *parts)
        self.known_hosts.hide()
        column.addStretch()
        column.addLayout(self.cancel_or(self._connect_button))
        self._show(_INTRODUCTION)

    def offer(self) -> None:
        self._session.monitor.machines.look_at_ssh(self._show_ssh_setup)
        self.open()

    def _show_ssh_setup(self, found: tuple[list[str], str | None]) -> None:
        hosts, key = found
        self.known_hosts.menu().clear()
        for host in hosts:
            self.known_hosts.menu().addAction(host, partial(self.address.setText, host))
        self.known_hosts.setVisible(bool(hosts))
        self.own_key.show_key(key)

    def reject(self) -> None:
        self._cancel()
        self._show(_INTRODUCTION)
        super().reject()

    def _show(self, note: str, key: NewKey | None = None, busy: bool = False) -> None:
        self._key = key
        self._note.setText(note)
        self._fingerprint.setPlainText(f"{key.kind} {key.fingerprint}" if key else "")
        self._fingerprint.setVisible(key is not None)
        self._busy.setVisible(busy)
        self.address.setEnabled(not busy)
        self._connect_button.setText("Trust this key" if key else "Connect")
        # A second press of Enter must not accept a key unread.
        self._connect_button.setDefault(key is None)
        self._connect_button.setEnabled(not busy and bool(self.address.text().strip()))

    def _connect(self) -> None:
        destination = self.address.text().strip().removeprefix("ssh ")
        machines = self._session.monitor.machines
        self._cancel = machines.add(
            destination, self._answered, self._key, self.as_cluster.isChecked()
        )
        self._show("Connecting…", busy=True)

    def _answered(self, outcome: Outcome) -> None:
        if isinstance(outcome, NewKey):
            self._show(
                "This computer has not met that machine before. Trust it only if this is its key's "
                "fingerprint, which its administrator can confirm.",
                outcome,
            )
        elif not isinstance(outcome, Host):
            self._show(outcome)
        else:
            self.address.clear()
            self._session.settings_changed.emit()
            self.accept()
            self.added.emit(outcome)


class _OwnKey(QWidget):
    """This widget makes an SSH key if the user has none, and says how to authorise it remotely."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._text, self._command = label(_NO_KEY, wrap=True, muted=True), TextBlock("", "code")
        make = partial(session.monitor.machines.make_key, self._made, self._text.setText)
        self._make, steps = button("Make a key", make), QWidget()
        copy = copy_button("Copy", self._command.toPlainText)
        inside = column_in(steps, label(_TO_ALLOW_IT, wrap=True), self._command)
        inside.addWidget(copy, 0, Qt.AlignmentFlag.AlignLeft)
        self._steps = Fold("If that machine does not know your key yet", steps)
        column = column_in(self, self._text, margins=(0, 6, 0, 0))
        column.addWidget(self._make, 0, Qt.AlignmentFlag.AlignLeft)
        column.addWidget(self._steps)
        for each in (self._make, copy):
            each.setAutoDefault(False)
        self.hide()

    def show_key(self, key: str | None) -> None:
        self.show()
        for part in (self._text, self._make):
            part.setVisible(key is None)
        self._steps.setVisible(key is not None)
        line = shlex.quote(" ".join((key or "").split()[:2]))
        self._command.setPlainText(
            f"mkdir -p -m 700 ~/.ssh && echo {line} >> ~/.ssh/authorized_keys"
        )

    def _made(self, key: str) -> None:
        self.show_key(key)
        self._steps.unfold()
