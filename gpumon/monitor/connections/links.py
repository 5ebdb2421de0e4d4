"""This module opens and closes the link to each host, and sets each agent's pace."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

from gpumon.hosts.kinds import host_named
from gpumon.model.hosts import Connection, Host
from gpumon.model.settings import Settings
from gpumon.model.wire.protocol import Configure, FromAgent
from gpumon.monitor.connections.link import Link, Record
from gpumon.monitor.inbox import Inbox
from gpumon.monitor.state.views import Event

Handle = Callable[[Link, FromAgent], Iterable[Event | None]]


class Links:
    def __init__(
        self, inbox: Inbox, handle: Handle, record: Record, settings: Callable[[], Settings]
    ) -> None:
        """Make an empty set of links. `handle` will get each message, on the monitor's thread."""
        self._inbox, self._handle, self._record = inbox, handle, record
        self._settings = settings
        self.open: dict[Host, Link] = {}
        self._closed: dict[Host, Link] = {}
        self._viewing = False
        self.may_slow_down = False
        """Samples may be seconds apart while nobody looks and every job is well."""

    def get(self, name: str) -> Link:
        """Return a host's link, and start watching it if it is new, or raise UserError."""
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
        """Note whether someone is looking, in which case everything is read each second."""
        self._viewing = viewing
        for link in self.open.values():
            self.configure(link)

    def configure(self, link: Link) -> None:
        may_slow_down = self.may_slow_down and not self._viewing and link.state.is_calm
        link.configure(
            replace(
                link.configuration,
                keep_gpu_awake=self._viewing,
                may_slow_down=may_slow_down,
                underfed_below_percent=self._settings().thresholds.underfed_below_percent,
            )
        )

    def close(self) -> None:
        while self.open:
            self.open.popitem()[1].connection.stop()
