"""The hosts that are being watched, each through its link."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

from gpumon.hosts.kinds import host_named
from gpumon.model.hosts import Connection, Host
from gpumon.model.wire.protocol import Configure, FromAgent
from gpumon.monitor.connections.link import Link, Record
from gpumon.monitor.inbox import Inbox
from gpumon.monitor.state.views import Event

Handle = Callable[[Link, FromAgent], Iterable[Event | None]]


class Links:
    def __init__(self, inbox: Inbox, handle: Handle, record: Record) -> None:
        """`handle` gets each message of each host, on the monitor's thread."""
        self._inbox, self._handle, self._record = inbox, handle, record
        self.open: dict[Host, Link] = {}
        self._closed: dict[Host, Link] = {}
        self._viewing = False
        self.may_wait = False
        """Whether samples can be late, while nobody looks and all is well."""

    def get(self, name: str) -> Link:
        """Starts watching a host that is new. Raises UserError for a name that is none."""
        host = host_named(name)
        if host in self._closed:  # A visit would start a WSL distribution that has stopped.
            return self._closed[host]
        if host not in self.open:
            self.add(host.connect())
        return self.open[host]

    def add(self, connection: Connection) -> None:
        self._closed.pop(connection.host, None)
        link = self.open[connection.host] = Link(connection, Configure(self._viewing), self._record)
        connection.start(lambda message: self._inbox.post(partial(self._handle, link, message)))
        connection.send(link.configuration)

    def remove(self, host: Host) -> None:
        link = self.open.pop(host, None)
        if link:
            self._closed[host] = link
            link.close(self._inbox.post)

    def set_viewing(self, viewing: bool) -> None:
        """While someone is looking, the cards are read even if no job is busy."""
        self._viewing = viewing
        for link in self.open.values():
            self.configure(link)

    def configure(self, link: Link) -> None:
        now, can_wait = link.configuration, self.may_wait and not self._viewing
        can_wait = can_wait and link.state.is_calm
        has_jobs = bool(link.state.jobs)
        wanted = (self._viewing, can_wait and not has_jobs, can_wait and has_jobs)
        if wanted != (now.keep_gpu_awake, now.may_rest, now.may_hold_samples):
            awake, rests, holds = wanted
            link.configure(
                replace(now, keep_gpu_awake=awake, may_rest=rests, may_hold_samples=holds)
            )

    def close(self) -> None:
        while self.open:
            self.open.popitem()[1].connection.stop()
