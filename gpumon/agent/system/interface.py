"""The agent reaches everything that differs between operating systems through `System`."""

import threading
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Callable, NamedTuple, Optional, Protocol

import psutil

from gpumon.model.readings.exits import ExitReport, Status
from gpumon.model.readings.profiles import Refusal
from gpumon.model.selftest.facts import Computer


@dataclass(frozen=True)
class Card:
    """This is an NVIDIA card on the bus, as seen without its driver and without waking it."""

    awake: bool
    can_sleep: bool
    is_a_jetson: bool = False
    """It is part of a Jetson's processor, and works without NVML."""


class Usage(NamedTuple):
    """These are one process's totals so far."""

    birth: float
    """This changes only when the pid has a new owner."""
    cpu_seconds: float
    ram_bytes: int
    read_bytes: Optional[int] = None
    written_bytes: Optional[int] = None
    stopped: bool = False
    waits_on_disk: bool = False


class ExitStatuses(Protocol):
    def watch(self, pid: int) -> None:
        """Begin to watch a process, which must still be alive."""

    def status(self, pid: int) -> Optional[Status]:
        """Return the exit status, or None while it runs and where the system does not give it."""

    def forget(self, pid: int) -> None: ...

    def close(self) -> None: ...


class System(Protocol):
    forks: bool
    """A process can copy itself, or turn into another program under the same pid."""
    in_wsl: bool
    """This is WSL, where the driver's lists are known to leave processes out."""

    def cards(self) -> Optional[list[Card]]:
        """Return the NVIDIA cards on the bus, or None if the bus cannot be seen."""

    def hides_a_card_that_can_sleep(self) -> bool:
        """Return whether this is WSL on a laptop, where the bus cannot be seen."""
        return False

    def is_on_battery(self) -> bool: ...

    def interrupt(self, members: Sequence[psutil.Process]) -> None:
        """Send a job's processes what Ctrl+C would, or raise UserError or psutil.Error."""

    def mapped_files(self, process: psutil.Process) -> set[str]:
        """Return paths with forward slashes, or raise psutil.Error, or OSError for a retry."""

    @property
    def restricts_reading(self) -> bool:
        """Return whether Ubuntu's rule keeps gpumon from reading the user's own jobs."""
        return False

    def path_in(self, process: psutil.Process, path: str) -> Path:
        """Return where the agent finds the file that the process calls `path`."""
        return Path(path)

    def usage(self, process: psutil.Process, with_shared_ram: bool = True) -> Usage:
        """Return the totals, or raise psutil.Error, which is NoSuchProcess if it has ended."""

    def process_list_stamp(self) -> Optional[bytes]:
        """Return a cheap value that changes when a process comes or goes, if there is one."""
        return None

    def program_stamp(self, pid: int) -> Optional[bytes]:
        """Return a cheap value that changes when the pid runs another program, if there is one."""
        return None

    def xla_cpu_seconds(self, process: psutil.Process) -> Optional[float]:
        """Return the CPU time outside the main thread, once XLA has started its CPU runtime."""
        return None

    def disk_bytes_read(self) -> Optional[int]:
        """Return the whole machine's count, or None where each process's own count is exact."""
        return None

    def gpu_device_open(self, process: psutil.Process) -> Optional[bool]:
        return None

    def error_log(self, process: psutil.Process) -> Optional[Path]:
        """Return the standard error if it is a regular file, as reading a pipe would empty it."""

    def output_log(self, process: psutil.Process) -> Optional[Path]:
        """Return the standard output if it is a regular file."""

    def open_memory(self, pid: int) -> AbstractContextManager[Callable[[int, int], bytes]]:
        """Open the memory read-only, without pausing the process. Any step may raise OSError."""

    def why_refused(self, process: psutil.Process) -> Refusal: ...

    def run_elevated(self, command: Sequence[str], cancelled: threading.Event) -> str:
        """Run a command after the system's own prompt, and return its output or raise UserError."""

    def channel_address(self, name: str) -> str:
        """Return an address at which the agent and an administrator's reader can connect."""

    def is_connected_to(self, descriptor: int, users: Sequence[int]) -> bool:
        """Return whether the other end of such a connection belongs to one of these users."""

    def stored_variables(self) -> tuple[dict[str, str], dict[str, str]]:
        """Return the variables that new programs got at the agent's start, and get now."""
        return {}, {}

    def default_compile_cache(self, variables: Mapping[str, str]) -> Optional[str]: ...

    def describe_setup(self, general: Computer) -> Computer:
        """Add the facts that only this operating system has."""

    def gpu_resets(self, within_s: float) -> tuple[str, ...]:
        """Return the recent times at which the system reset NVIDIA's driver, in words."""
        return ()

    def exit_statuses(self) -> ExitStatuses: ...

    def kills_for_ram(self) -> Optional[int]:
        """Return how many processes the kernel has killed for lack of RAM since it started."""
        return None

    def ram_limit_mib(self, pid: int) -> Optional[float]:
        """Return the limit that a container or a scheduler has set, if any."""
        return None

    def with_events(self, report: ExitReport) -> ExitReport:
        """Add what the system's own log says about a job that has just failed."""
        return report


def passes_on(parent: Sequence[str], child: Sequence[str]) -> bool:
    """Return whether a parent's command ends as its child's does, as that of `uv run` would."""
    words = list(child[1:])
    return bool(words) and list(parent[1:][-len(words) :]) == words
