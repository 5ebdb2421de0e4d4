"""The Settings page and the Welcome page both offer to start gpumon at login."""

from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QCheckBox

from gpumon.monitor.desktop import startup
from gpumon.ui.session import Session


class LoginBox(QCheckBox):
    """The system stores this setting and can change it too, so it is read at each showing."""

    def __init__(self, session: Session) -> None:
        super().__init__("Start gpumon when I log in")
        self._session = session
        self.clicked.connect(self._store)

    def showEvent(self, _event: QShowEvent) -> None:
        try:
            self.setChecked(startup.starts_at_login())
        except OSError:
            self.setChecked(False)

    def _store(self, wanted: bool) -> None:
        try:
            startup.set_start_at_login(wanted)
        except OSError as error:
            self.setChecked(not wanted)
            self._session.monitor.problem = f"That could not be changed: {error.strerror}."
            self._session.changed.emit()
