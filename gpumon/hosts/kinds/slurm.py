"""A cluster is reached through its login node, and each node of a job through a step of srun.

The cluster's name is `slurm:HOST`. A job's first node is `slurm:HOST/JOB`, and its second
`slurm:HOST/JOB/2`.
"""

import re
import shlex
import threading
import time
from collections.abc import Iterator, Sequence

from gpumon.children import LineChild
from gpumon.hosts import slurm_commands
from gpumon.hosts.agent_connection import AgentFailure
from gpumon.hosts.kinds.ssh import SshHost, run_command, ssh_command
from gpumon.hosts.remote_connection import RemoteConnection
from gpumon.hosts.slurm_commands import SHELL, LastWords
from gpumon.model.errors import UserError
from gpumon.model.hosts import Deliver, Host, NewKey
from gpumon.model.readings.samples import Machine, Sample
from gpumon.model.readings.slurm import Queue, SlurmJob
from gpumon.model.wire.protocol import Failure, Outage, Reply, Request, ToAgent

_NAME = re.compile(r"slurm:([^/]+)(?:/([\d_+]+)(?:/(\d+))?)?")
_SSH_FAILED = 255
TICK_S = 2.0
_NOTHING_RUNS_THERE = "gpumon runs nothing on a cluster's login node."


class _SlurmHost(Host):
    is_scheduled = True

    @classmethod
    def accepts(cls, name: str) -> bool:
        found = _NAME.fullmatch(name)
        return found is not None and SshHost.accepts(found[1])

    @classmethod
    def named(cls, name: str) -> Host:
        return NodeHost(name) if "/" in name else ClusterHost(name)

    @property
    def machine(self) -> "ClusterHost":
        return ClusterHost(self.partition("/")[0])

    @property
    def login(self) -> SshHost | None:
        """Return the login node, or None if it is this computer."""
        destination = self.machine.removeprefix("slurm:")
        return None if destination == "local" else SshHost(destination)

    @property
    def shell(self) -> list[str]:
        return [*ssh_command(self.login), shlex.join(SHELL)] if self.login else list(SHELL)

    @property
    def private_words(self) -> list[str]:
        return self.login.private_words if self.login else []

    @property
    def vs_code_flags(self) -> list[str]:
        return self.login.vs_code_flags if self.login else []


KIND = _SlurmHost


class ClusterHost(_SlurmHost):
    """The methods that ask the cluster take seconds, and may raise UserError."""

    is_a_login_node = True

    @property
    def label(self) -> str:
        return str(self.login or "This cluster")

    def connect(self) -> "Ticks":
        return Ticks(self)

    def check(self, accepted: NewKey | None = None) -> NewKey | None:
        key = self.login.check(accepted, needs_python=False) if self.login else None
        if key is None:
            self._ask(slurm_commands.FIND_SLURM)
        return key

    def read_queue(self) -> Queue:
        return slurm_commands.queue_in(self._ask(slurm_commands.READ_THE_QUEUE), time.time())

    def read_last_words(self, jobs: Sequence[SlurmJob]) -> list[LastWords]:
        return slurm_commands.last_words_in(self._ask(slurm_commands.read_last_words(jobs)), jobs)

    def node(self, job: SlurmJob, number: int) -> "NodeHost":
        return NodeHost(f"{self}/{job.id}" + (f"/{number + 1}" if number else ""))

    def _ask(self, line: str) -> str:
        ran = run_command(self.shell, line)
        if ran.returncode == _SSH_FAILED and self.login:
            raise self.login.error_in(ran.stderr)
        # When it cannot look the user up, squeue lists no job and still exits with 0.
        if ran.returncode or "error: Invalid user" in ran.stderr:
            where = self.login or "this computer"
            raise NoSlurmError(f"Slurm does not answer on {where}: {_last_line(ran.stderr)}.")
        return ran.stdout


class NoSlurmError(UserError):
    """The machine was reached, but its Slurm is missing or does not work."""


class NodeHost(_SlurmHost):
    @property
    def label(self) -> str:
        _, job, *node = self.split("/")
        return ", node ".join([f"{self.machine.label}, job {job}", *node])

    def connect(self) -> "Step":
        raise UserError(f"gpumon is not inside that job. Give its cluster, {self.machine}.")


class Ticks:
    """A cluster has no agent. These empty samples give the monitor turns to follow the queue."""

    def __init__(self, host: Host) -> None:
        self.host = host
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._tick, daemon=True)

    def start(self, deliver: Deliver) -> None:
        self._deliver = deliver
        self._thread.start()

    def send(self, message: ToAgent) -> None:
        if isinstance(message, Request):
            self._deliver(Reply(message.id, Failure(_NOTHING_RUNS_THERE)))

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join()

    def _tick(self) -> None:
        while not self._stopping.is_set():
            self._deliver(Sample(time.time(), TICK_S, Machine(), None, planned_interval=TICK_S))
            self._stopping.wait(TICK_S)


class Step(RemoteConnection):
    """A step runs its agent only once, as each new try is a request to the controller."""

    def __init__(self, host: NodeHost, job: SlurmJob, node: int, gpus: int) -> None:
        super().__init__(host, host.shell)
        self._line = slurm_commands.start_agent(job, node, gpus)

    def _supervise(self, deliver: Deliver) -> None:
        failure = self._run_once(deliver)
        if not self._stopping.is_set():
            deliver(Outage(time.time(), *failure[:2]) if failure else self._farewell)

    def _handshake(self, agent: LineChild, lines: Iterator[str]) -> AgentFailure | None:
        agent.send(self._line)
        return super()._handshake(agent, lines)

    def _explain(self, code: int | None, errors: str) -> AgentFailure:
        said = self._last_words(errors)
        if self._has_started:
            return AgentFailure("The link into its Slurm job has dropped.", said)
        if "has expired" in said or "already completing" in said:
            return AgentFailure("It may have ended since Slurm said so.", said)
        return AgentFailure(f"gpumon could not start a step in it: {_last_line(said)}.", said)


def _last_line(said: str) -> str:
    lines = said.strip().splitlines()
    errors = (
        [line for line in lines if "error: " in line][:1] or lines[-1:] or ["it gave no reason"]
    )
    return re.sub(r"^.*?(error|line \d+): ", "", errors[0]).rstrip(". ")[:200]
