"""This module manages the other machines: WSL's distributions, and those that the user added."""

import shutil
import threading
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from gpumon.hosts.kinds import LOCAL, host_named
from gpumon.model.errors import UserError
from gpumon.model.hosts import Connection, Host, NewKey
from gpumon.monitor.connections.link import Links
from gpumon.monitor.inbox import Inbox
from gpumon.monitor.settings.store import SettingsStore

if TYPE_CHECKING:
    from gpumon.hosts.kinds.wsl import WslWatcher

Outcome = NewKey | str | None
"""Adding a machine ends in a key for the user to accept, a reason for failure, or None."""


class Machines:
    """The code for WSL and SSH is imported only when it is needed."""

    def __init__(self, links: Links, settings: SettingsStore, inbox: Inbox) -> None:
        self._links, self._settings, self._inbox = links, settings, inbox
        self._wsl: WslWatcher | None = None

    def watch_all(self, complain: Callable[[str], None]) -> None:
        for destination in self._settings.current.machines:
            try:
                self._links.get(destination)
            except UserError as error:
                complain(str(error))
        if self._wsl is None and shutil.which("wsl.exe"):
            from gpumon.hosts.kinds.wsl import WslWatcher, find_wsl

            program = find_wsl()
            if program:
                self._wsl = WslWatcher(
                    program, lambda host: self._inbox.post(partial(self._add_if_new, host))
                )
                self._wsl.start()

    def all_hosts(self) -> list[Host]:
        """Return this machine, each WSL distribution whether or not it runs, and the added ones."""
        from gpumon.hosts.kinds.wsl import distributions, find_wsl

        program = find_wsl()
        in_wsl = distributions(program) if program else []
        return [LOCAL, *in_wsl, *map(host_named, self._settings.current.machines)]

    def note_left(self, name: str) -> None:
        if self._wsl:
            self._wsl.note_left(name)

    def close(self) -> None:
        if self._wsl:
            self._wsl.stop()

    def add(
        self, destination: str, done: Callable[[Outcome], None], accepted: NewKey | None = None
    ) -> Callable[[], None]:
        """Check a machine in the background, and add it. Return a function that cancels this."""
        host, cancelled = host_named(destination), threading.Event()

        def finish(outcome: Outcome) -> None:
            if cancelled.is_set():
                return
            if outcome is None:
                self._save((*self._settings.current.machines, destination))
                self._links.remove(host)  # It may be waiting out a refusal.
                self._links.add(host.connect())
            done(outcome)

        self._inbox.in_background(partial(host.check, accepted), finish, finish)
        return cancelled.set

    def look_at_ssh(self, done: Callable[[tuple[list[str], str | None]], None]) -> None:
        """Call `done` with the unwatched hosts in the user's SSH config, and their public key."""
        from gpumon.hosts.kinds import ssh

        def read() -> tuple[list[str], str | None]:
            watched, hosts = self._settings.current.machines, ssh.configured_hosts()
            return [host for host in hosts if host not in watched], ssh.public_key()

        self._inbox.in_background(read, done, lambda _: None)

    def make_key(self, done: Callable[[str], None], failed: Callable[[str], None]) -> None:
        from gpumon.hosts.kinds import ssh

        self._inbox.in_background(ssh.make_key, done, failed)

    def remove(self, destination: str) -> None:
        self._save(tuple(name for name in self._settings.current.machines if name != destination))
        self._links.remove(host_named(destination))

    def _save(self, machines: tuple[str, ...]) -> None:
        settings = replace(self._settings.current, machines=tuple(dict.fromkeys(machines)))
        self._settings.change(settings)

    def _add_if_new(self, connection: Connection) -> None:
        if connection.host not in self._links.open:
            self._links.add(connection)
