"""Stand-ins for all that could put this computer to sleep, or keep it awake."""

import subprocess
import threading

from jeepney import HeaderFields, MessageType, new_method_return
from jeepney.bus_messages import message_bus
from jeepney.io.blocking import open_dbus_connection

from tests.rig.miniature import write

_COMMANDS = ("systemctl", "gnome-session-quit", "dbus-send", "xfce4-session-logout")


class PowerCommands:
    """They only note that they were called, and fail while the file `refusal` exists."""

    def __init__(self, folder):
        self.folder = folder
        write(folder / "calls")
        for name in _COMMANDS:
            note = f'echo "{name} $*" >>"{folder}/calls"'
            refuse = f'cat "{folder}/refusal" >&2 2>/dev/null && exit 1'
            write(folder / name, f"#!/bin/sh\n{note}\n{refuse}\nexit 0\n").chmod(0o755)

    @property
    def calls(self):
        return (self.folder / "calls").read_text().splitlines()


class SessionManager:
    """It answers as GNOME's does, on a real session bus of its own."""

    def __init__(self, processes):
        command = ["dbus-daemon", "--session", "--nofork", "--print-address"]
        with processes.start(command, stdout=subprocess.PIPE).stdout as printed:
            self.address = printed.readline().decode().strip()
        self.inhibitors = {}
        """This has the flags of each, where 4 is for sleep and 8 for the screen."""
        self._bus, self._stopping = open_dbus_connection(self.address), threading.Event()
        self._bus.send_and_get_reply(message_bus.RequestName("org.gnome.SessionManager"))
        self._thread = threading.Thread(target=self._serve)
        self._thread.start()

    def _serve(self):
        while not self._stopping.is_set():
            try:
                call = self._bus.receive(timeout=0.1)
            except TimeoutError:
                continue
            if call.header.message_type is not MessageType.method_call:
                continue
            if call.header.fields[HeaderFields.member] == "Inhibit":
                cookie = max(self.inhibitors, default=0) + 1
                self.inhibitors[cookie] = call.body[3]
                self._bus.send(new_method_return(call, "u", (cookie,)))
            else:
                del self.inhibitors[call.body[0]]
                self._bus.send(new_method_return(call))

    def close(self):
        self._stopping.set()
        self._thread.join()
        self._bus.close()
