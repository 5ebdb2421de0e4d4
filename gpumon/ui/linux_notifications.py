"""On Linux, notifications go straight over D-Bus.

Qt's own notifications need a tray, have no buttons, and never reach the daemon from an XEmbed tray.
"""

import html
import os
from collections.abc import Callable, Mapping
from typing import Any

from jeepney import DBusAddress, HeaderFields, MatchRule, MessageType, message_bus, new_method_call
from jeepney.io.blocking import open_dbus_connection
from PySide6.QtCore import QObject, QSocketNotifier, Signal

from gpumon.resource_files import resource

_NAME = "org.freedesktop.Notifications"
_DAEMON = DBusAddress("/org/freedesktop/Notifications", bus_name=_NAME, interface=_NAME)
_UNTIL_DISMISSED = 0

_OnReply = Callable[[Any], None]


class LinuxNotifications(QObject):
    """This never waits for the daemon, whose replies arrive through the event loop."""

    chosen = Signal(str, str)
    """This carries a notification's key and the action that the user chose."""

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._bus: Any = None
        self._readable: QSocketNotifier | None = None
        self._calls: dict[int, tuple[_OnReply, Callable[[], None]]] = {}
        self._keys: dict[int, str] = {}

    def show(
        self,
        key: str,
        title: str,
        body: str,
        actions: Mapping[str, str],
        failed: Callable[[], None],
    ) -> None:
        def notify(capabilities: list[str]) -> None:
            text = html.escape(body, quote=False) if "body-markup" in capabilities else body
            buttons = [word for action in actions.items() for word in action]
            icon = str(resource("gpumon.svg"))
            hints = {"category": ("s", "device"), "desktop-entry": ("s", "gpumon")}
            arguments = ("gpumon", 0, icon, title, text, buttons, hints, _UNTIL_DISMISSED)
            message = new_method_call(_DAEMON, "Notify", "susssasa{sv}i", arguments)
            self._call(message, lambda number: self._keys.update({number: key}), failed)

        self._call(new_method_call(_DAEMON, "GetCapabilities"), notify, failed)

    def withdraw(self, key: str) -> None:
        for number in [number for number, shown in self._keys.items() if shown == key]:
            del self._keys[number]
            message = new_method_call(_DAEMON, "CloseNotification", "u", (number,))
            self._call(message, lambda _: None, lambda: None)

    def close(self) -> None:
        """Withdraw every notification, as nothing would answer a click on one."""
        for key in set(self._keys.values()):
            self.withdraw(key)
        self._calls.clear()
        self._disconnect()

    def _call(self, message: Any, on_reply: _OnReply, failed: Callable[[], None]) -> None:
        try:
            bus = self._bus or self._connect()
            serial = next(bus.outgoing_serial)
            bus.send(message, serial=serial)
        except (OSError, KeyError, ValueError, RuntimeError):  # The bus is missing or broken.
            self._disconnect()
            failed()
        else:
            self._calls[serial] = (on_reply, failed)

    def _connect(self) -> Any:
        self._bus = open_dbus_connection("SESSION")
        self._bus.send(
            message_bus.AddMatch(MatchRule(type="signal", sender=_NAME, interface=_NAME))
        )
        self._readable = QSocketNotifier(self._bus.sock.fileno(), QSocketNotifier.Type.Read, self)
        self._readable.activated.connect(self._read)
        return self._bus

    def _disconnect(self) -> None:
        if self._readable:
            self._readable.setEnabled(False)
            self._readable.deleteLater()
        if self._bus:
            self._bus.close()
        self._bus = self._readable = None
        self._keys.clear()
        while self._calls:
            _serial, (_on_reply, failed) = self._calls.popitem()
            failed()

    def _read(self) -> None:
        try:
            while self._bus:
                self._handle(self._bus.receive(timeout=0))
        except TimeoutError:
            pass
        except OSError:
            self._disconnect()

    def _handle(self, message: Any) -> None:
        member = message.header.fields.get(HeaderFields.member)
        call = self._calls.pop(message.header.fields.get(HeaderFields.reply_serial), None)
        if call:
            on_reply, failed = call
            if message.header.message_type is MessageType.error:
                failed()
            else:
                on_reply(message.body[0] if message.body else None)
        elif member == "ActivationToken":
            # Wayland raises a window only with this token, which arrives before the action.
            if message.body[0] in self._keys:
                os.environ["XDG_ACTIVATION_TOKEN"] = message.body[1]
        elif member == "ActionInvoked":
            number, action = message.body
            if number in self._keys:
                key = self._keys[number]
                self.withdraw(key)
                self.chosen.emit(key, action)
        elif member == "NotificationClosed":
            self._keys.pop(message.body[0], None)
