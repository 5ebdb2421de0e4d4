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

Outcome = Host | NewKey | str
"""Adding a machine ends in its host, a key for the user to accept, or a reason for failure."""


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
        added = map(host_named, self._settings.current.machines)
        return [LOCAL, *in_wsl, *(host for host in added if host.can_run_programs)]

    def note_left(self, name: str) -> None:
        if self._wsl:
            self._wsl.note_left(name)

    def close(self) -> None:
        if self._wsl:
            self._wsl.stop()

    def add(
        self,
        destination: str,
        done: Callable[[Outcome], None],
        accepted: NewKey | None = None,
        may_be_a_cluster: bool = False,
    ) -> Callable[[], None]:
        """Check a machine in the background, and add it. Return a function that cancels this."""
        cancelled = threading.Event()

        def finish(outcome: Outcome) -> None:
            if cancelled.is_set():
                return
            if isinstance(outcome, Host):
                self._save((*self._settings.current.machines, str(outcome)))
                self._links.remove(outcome)  # It may be waiting out a refusal.
                self._links.add(outcome.connect())
            done(outcome)

        check = partial(_checked, host_named(destination), accepted, may_be_a_cluster)
        self._inbox.in_background(check, finish, finish)
        return cancelled.set

    def look_at_ssh(self, done: Callable[[tuple[list[str], str | None]], None]) -> None:
        """Call `done` with the unwatched hosts in the user's SSH config, and their public key."""
        from gpumon.hosts.kinds import ssh

        def read() -> tuple[list[str], str | None]:
            watched, hosts = self._settings.current.machines, ssh.configured_hosts()
            watched = tuple(name.removeprefix("slurm:") for name in watched)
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


def _checked(host: Host, accepted: NewKey | None, may_be_a_cluster: bool) -> Host | NewKey:
    from gpumon.hosts.kinds.slurm import NoSlurmError

    cluster = host_named(host.cluster)
    if may_be_a_cluster and cluster.is_scheduled and not host.is_local:
        try:
            return cluster.check(accepted) or cluster
        except NoSlurmError:
            accepted = None  # It has been saved.
    return host.check(accepted) or host
