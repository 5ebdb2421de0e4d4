"""The machines beside this one: WSL's distributions, and those that the user has added."""

import shutil
import threading
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from gpumon.hosts.host import Host
from gpumon.model.errors import UserError
from gpumon.model.hosts import LOCAL, WSL_PREFIX, NewKey
from gpumon.monitor.connections.links import Links, host_named
from gpumon.monitor.inbox import Inbox
from gpumon.monitor.settings.store import SettingsStore

if TYPE_CHECKING:
    from gpumon.hosts.wsl import WslWatcher

Outcome = NewKey | str | None
"""A key for the user to accept, or why it failed, or None when the machine was added."""


class Machines:
    """Imports WSL's and SSH's code only where it is used."""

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
            from gpumon.hosts.wsl import WslWatcher, find_wsl

            if program := find_wsl():
                self._wsl = WslWatcher(
                    program, lambda host: self._inbox.post(partial(self._add_if_new, host))
                )
                self._wsl.start()

    def all_names(self) -> list[str]:
        """Return this machine, each WSL distribution whether or not it runs, and the added ones."""
        from gpumon.hosts.wsl import distributions, find_wsl

        program = find_wsl()
        in_wsl = [WSL_PREFIX + name for name in distributions(program)] if program else []
        return [LOCAL, *in_wsl, *self._settings.current.machines]

    def note_left(self, name: str) -> None:
        if self._wsl:
            self._wsl.note_left(name)

    def close(self) -> None:
        if self._wsl:
            self._wsl.stop()

    def add(
        self, destination: str, done: Callable[[Outcome], None], accepted: NewKey | None = None
    ) -> Callable[[], None]:
        """Gives the way to call it off."""
        from gpumon.hosts import ssh

        called_off = threading.Event()

        def attempt() -> Outcome:
            if accepted:
                ssh.trust(destination, accepted)
            return ssh.try_machine(destination)

        def finish(outcome: Outcome) -> None:
            if called_off.is_set():
                return
            if outcome is None:
                self._keep((*self._settings.current.machines, destination))
                self._links.remove(destination)  # It may be waiting out a refusal.
                self._links.add(host_named(destination))
            done(outcome)

        self._inbox.in_background(attempt, finish, finish)
        return called_off.set

    def look_at_ssh(self, done: Callable[[tuple[list[str], str | None]], None]) -> None:
        """`done` gets the hosts of the user's SSH config that are not watched, and their key."""
        from gpumon.hosts import ssh_setup

        def look() -> tuple[list[str], str | None]:
            watched, hosts = self._settings.current.machines, ssh_setup.configured_hosts()
            return [host for host in hosts if host not in watched], ssh_setup.public_key()

        self._inbox.in_background(look, done, lambda _: None)

    def make_key(self, done: Callable[[str], None], failed: Callable[[str], None]) -> None:
        from gpumon.hosts import ssh_setup

        self._inbox.in_background(ssh_setup.make_key, done, failed)

    def remove(self, destination: str) -> None:
        self._keep(tuple(name for name in self._settings.current.machines if name != destination))
        self._links.remove(destination)

    def _keep(self, machines: tuple[str, ...]) -> None:
        settings = replace(self._settings.current, machines=tuple(dict.fromkeys(machines)))
        self._settings.change(settings)

    def _add_if_new(self, host: Host) -> None:
        if host.name not in self._links.open:
            self._links.add(host)
