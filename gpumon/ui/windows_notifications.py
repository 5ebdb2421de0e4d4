"""Windows' native notifications have buttons, and stay in the notification centre."""

import contextlib
import sys
from collections.abc import Callable, Mapping
from typing import Any

from PySide6.QtCore import QObject, Qt, Signal

APP_ID = "gpumon"


class WindowsNotifications(QObject):
    chosen = Signal(str, str)
    """This carries a notification's key and the action that the user chose."""
    _from_windows = Signal(object)
    """This brings a callback from Windows' own thread to the GUI thread."""

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._toaster: Any = None
        self._shown: dict[str, list[Any]] = {}
        self._from_windows.connect(self._run, Qt.ConnectionType.QueuedConnection)

    def show(
        self,
        key: str,
        title: str,
        body: str,
        actions: Mapping[str, str],
        failed: Callable[[], None],
    ) -> None:
        def activated(event: Any) -> None:
            action = event.arguments if event.arguments in actions else "default"
            self._from_windows.emit(lambda: self._choose(key, action))

        try:
            import windows_toasts  # The import is late, as an alert may never come.

            if self._toaster is None:
                _register_the_app()
                self._toaster = windows_toasts.InteractableWindowsToaster("gpumon", APP_ID)
            buttons = [(text, name) for name, text in actions.items() if name != "default"]
            toast = windows_toasts.Toast(
                [title, body],
                duration=windows_toasts.ToastDuration.Long,
                actions=[windows_toasts.ToastButton(*each) for each in buttons],
                on_activated=activated,
                on_failed=lambda _event: self._from_windows.emit(failed),
            )
            self._toaster.show_toast(toast)
        except (ImportError, OSError, RuntimeError):  # Windows may have no notification service.
            failed()
        else:
            self._shown.setdefault(key, []).append(toast)

    def withdraw(self, key: str) -> None:
        for toast in self._shown.pop(key, []):
            with contextlib.suppress(OSError):
                self._toaster.remove_toast(toast)

    def close(self) -> None:
        """Withdraw every notification, as nothing would answer a click on one."""
        for key in list(self._shown):
            self.withdraw(key)

    def _choose(self, key: str, action: str) -> None:
        self.withdraw(key)
        self.chosen.emit(key, action)

    def _run(self, task: Callable[[], None]) -> None:
        task()


def _register_the_app() -> None:
    """Register the app's id, or Windows would drop its notifications after a `pip install`."""
    if sys.platform == "win32":
        import winreg

        path = rf"Software\Classes\AppUserModelId\{APP_ID}"
        with winreg.CreateKey(winreg.HKEY_CURRENT_USER, path) as key:
            winreg.SetValueEx(key, "DisplayName", 0, winreg.REG_SZ, "gpumon")
