"""This module keeps an agent on each node of the user's running jobs, within a guest's limits."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from gpumon.hosts.kinds.slurm import ClusterHost, NodeHost, Step
from gpumon.model.hosts import Host
from gpumon.model.readings.slurm import RUNNING, Queue, SlurmJob
from gpumon.model.wire.protocol import AgentLeft, Outage
from gpumon.monitor.connections.link import Link, Links
from gpumon.monitor.inbox import Inbox

MOST_STEPS = 8
"""Each step takes one of the ten sessions that sshd allows on a shared connection by default."""
_SHARES_EVERYTHING_FROM = (22, 5)
_SMALLEST_JOB_MIB = 256
_MOST_QUEUES_SKIPPED = 32
"""After each failed try the wait doubles, up to about a quarter of an hour."""
_TOO_OLD = "Before Slurm 22.05, a step of gpumon's could keep the job's own from starting."
_TOO_SMALL = "It has too little RAM to spare any for gpumon's agent."
_TOO_MANY = f"gpumon looks into at most {MOST_STEPS} nodes at a time, to spare the login node."
_SLURM_WILL_SAY = "Slurm has ended gpumon's step in its job, and will say why within a minute."


@dataclass
class Node:
    host: NodeHost
    job: SlurmJob
    number: int
    is_running: bool = False
    """An agent is there, or is on its way."""
    has_sampled: bool = False
    failures: int = 0
    queues_to_skip: int = 0
    why_unseen: str = ""
    farewell: AgentLeft = field(default_factory=AgentLeft)


class Steps:
    def __init__(self, host: ClusterHost, links: Links, inbox: Inbox) -> None:
        self._host, self._links, self._inbox = host, links, inbox
        self.nodes: dict[Host, Node] = {}

    def of(self, job: SlurmJob) -> list[Node]:
        return [node for node in self.nodes.values() if node.job.key == job.key]

    def follow(self, queue: Queue, is_wanted: Callable[[SlurmJob], bool]) -> None:
        """Start the agents that are missing, on each job's first node before any second one."""
        running = {job.key: job for job in queue.jobs if job.place.state == RUNNING}
        for job in filter(is_wanted, running.values()):
            for number in range(min(job.node_count, MOST_STEPS)):
                host = self._host.node(job, number)
                node = self.nodes.setdefault(host, Node(host, job, number))
                node.job = job if node.job.key == job.key else node.job
        missing = (n for n in self.nodes.values() if n.job.key in running and not n.is_running)
        for node in sorted(missing, key=lambda node: (node.number, node.failures)):
            if node.queues_to_skip:
                node.queues_to_skip -= 1
                continue
            node.why_unseen = self._obstacle(node, queue)
            if not node.why_unseen:
                self._start(node)

    def note_gone(self, link: Link, message: Outage | AgentLeft) -> Outage | None:
        """Return the outage to show, or None if the node has no job to show it for."""
        node = self.nodes[link.host]
        node.is_running = False
        link.close(self._inbox.post)
        if isinstance(message, AgentLeft):
            node.farewell = message
            reason = _TOO_SMALL if message.made_room else _SLURM_WILL_SAY
            message = Outage(time.time(), reason, is_a_fault=False)
        elif not node.has_sampled:
            node.queues_to_skip = min(2**node.failures - 1, _MOST_QUEUES_SKIPPED)
            node.failures += 1
        node.why_unseen = message.reason
        return message if link.state.jobs else None

    def forget(self, nodes: Iterable[Node]) -> None:
        for node in list(nodes):
            del self.nodes[node.host]

    def _obstacle(self, node: Node, queue: Queue) -> str:
        if queue.version < _SHARES_EVERYTHING_FROM:
            return _TOO_OLD
        if node.farewell.made_room or 0 < node.job.ram_mib < _SMALLEST_JOB_MIB:
            return _TOO_SMALL
        is_full = sum(each.is_running for each in self.nodes.values()) >= MOST_STEPS
        return _TOO_MANY if is_full else ""

    def _start(self, node: Node) -> None:
        # Slurm does not say how it has spread an odd number of GPUs, so the tries take turns.
        job = node.job
        gpus, odd = divmod(job.gpus_in_all, job.node_count)
        gpus += bool(odd) and node.failures % 2 == 0
        node.is_running, node.has_sampled, node.farewell = True, False, AgentLeft()
        self._links.add(Step(node.host, job, node.number, gpus))
