"""A host is a place where jobs run. Each kind of host is a subclass, in `hosts/kinds/`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Optional, Protocol

from gpumon.model.errors import UserError
from gpumon.model.wire.protocol import FromAgent, ToAgent

REMOTE_AGENT_PROGRAM = "import sys; exec(sys.stdin.buffer.readline())"
"""This runs the first line of its input, so that the real program needs no quoting for a shell."""

Deliver = Callable[[FromAgent], None]


@dataclass(frozen=True)
class NewKey:
    """This is a machine's SSH host key that the user has yet to accept."""

    kind: str
    fingerprint: str
    known_hosts_line: str


class Connection(Protocol):
    """A connection carries messages between the monitor and one host."""

    host: "Host"

    def start(self, deliver: Deliver) -> None:
        """Begin to pass the host's messages to `deliver`, from another thread."""

    def send(self, message: ToAgent) -> None:
        """Send without blocking. A request may go unanswered if an Outage follows it."""

    def stop(self) -> None:
        """Close the connection, and return once nothing more will be delivered."""


class Host(str):
    """A host is its own name, so it is stored, printed and used as a key like any string.

    This base class stands for a name of no known kind, which can be shown but not reached.
    """

    is_local = False
    """The host is the system that the app itself runs on."""
    is_on_this_computer = False
    """The host shares this computer's cards, as WSL does."""
    is_real = True
    """A host that is only simulated gets no history, messages or self-test."""
    is_scheduled = False
    """Slurm hands out the host's resources, so gpumon starts no run and no self-test there."""

    is_a_login_node = False
    """The host has no agent, and its jobs are the lines of Slurm's queue."""

    @classmethod
    def accepts(cls, name: str) -> bool:
        return False

    @classmethod
    def named(cls, name: str) -> "Host":
        return cls(name)

    def connect(self) -> Connection:
        """Return a connection that is not started yet, or raise UserError."""
        raise self._not_a_machine()

    def check(self, accepted: Optional[NewKey] = None) -> Optional[NewKey]:
        """Log in to a machine that the user wants to add, which takes seconds.

        Return None on success, or a key that the user must accept first. Raise UserError otherwise.
        """
        raise self._not_a_machine()

    @property
    def label(self) -> str:
        return str(self)

    @property
    def machine(self) -> "Host":
        """Return the host that the user added, which for a Slurm job's node is its cluster."""
        return self

    @property
    def cluster(self) -> str:
        """Return the name of the Slurm cluster that this host would be the login node of."""
        return f"slurm:{self}"

    @property
    def can_run_programs(self) -> bool:
        return self.is_real and not self.is_scheduled

    @property
    def private_words(self) -> list[str]:
        """Return the parts of the name that must stay out of anything that is shared."""
        return [] if self.is_on_this_computer or not self.is_real else [str(self)]

    @property
    def vs_code_flags(self) -> Optional[list[str]]:
        """Return the flags with which VS Code reaches the host's files, or None if it cannot."""
        return None

    def path_here(self, file: str) -> Optional[str]:
        """Return the path at which this computer sees a file of the host, if it does."""
        return None

    def path_there(self, file: str) -> str:
        """Return the host's own path for a file that this computer sees."""
        return file

    def prefixed(self, text: str) -> str:
        """Put the host's label before the text, unless the host is local."""
        return text if self.is_local else f"{self.label}: {text}"

    def _not_a_machine(self) -> UserError:
        return UserError(
            f"“{self[:60]}” is not an SSH host. Give a name from your SSH config, or "
            "user@host, or user@host:port."
        )
