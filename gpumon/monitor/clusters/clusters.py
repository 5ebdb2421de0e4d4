"""The clusters stand between Slurm's hosts and the monitor. Their code loads only when needed."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from gpumon.model.hosts import Host
from gpumon.model.readings.samples import Sample
from gpumon.model.selftest.changes import Output
from gpumon.model.wire.protocol import FromAgent
from gpumon.monitor.connections.link import Link, Links
from gpumon.monitor.inbox import Inbox
from gpumon.monitor.state.views import Event, JobView

if TYPE_CHECKING:
    from gpumon.monitor.clusters.cluster import Cluster


class Clusters:
    def __init__(
        self, links: Links, inbox: Inbox, pass_on: Callable[[Link, FromAgent], None]
    ) -> None:
        self._links, self._inbox, self._pass_on = links, inbox, pass_on
        self._all: dict[Host, Cluster] = {}
        self.remembers = False
        """The jobs are kept in a file, to give them their endings after a restart."""

    def of(self, host: Host) -> "Cluster | None":
        """Return the cluster that a host is, or is a node of."""
        link = self._links.open.get(host.machine) if host.is_scheduled else None
        if link is None:
            return None
        if link.host not in self._all or self._all[link.host].link is not link:
            from gpumon.monitor.clusters.cluster import Cluster

            cluster = Cluster(link, self._links, self._inbox, self._pass_on, self.remembers)
            self._all[link.host] = cluster
        return self._all[link.host]

    def take(self, link: Link, message: FromAgent) -> FromAgent | None:
        """Return the message that the monitor should act on, if any."""
        cluster = self.of(link.host)
        if cluster:
            return cluster.take(link, message)
        if isinstance(message, Sample) and link.host.cluster in self._links.open:
            # This machine's cluster shows these jobs, and knows better how they end.
            jobs = tuple(each for each in message.jobs if not each.job.is_in_slurm)
            return replace(message, jobs=jobs)
        return message

    def note(self, events: Sequence[Event]) -> None:
        for cluster in self._all.values():
            cluster.note(events)

    def last_output(self, view: JobView) -> Output | None:
        """Return the end of an ended Slurm job's log, which no agent is left to read."""
        cluster, place = self.of(view.host), view.reading.scheduler
        return cluster.outputs.get(place.job_id) if cluster and place and view.ended_at else None
