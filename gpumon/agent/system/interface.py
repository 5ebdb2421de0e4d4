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
    """An NVIDIA card on the bus, as seen without its driver and without waking it."""

    awake: bool
    can_sleep: bool


class Usage(NamedTuple):
    """One process's totals so far."""

    birth: float
    """Changes only when the pid has a new owner."""
    cpu_seconds: float
    ram_bytes: int
    read_bytes: Optional[int] = None
    written_bytes: Optional[int] = None
    stopped: bool = False
    waits_on_disk: bool = False


class ExitStatuses(Protocol):
    def watch(self, pid: int) -> None:
        """While it is alive."""

    def status(self, pid: int) -> Optional[Status]:
        """None while it runs, and where the system does not give it."""

    def forget(self, pid: int) -> None: ...

    def close(self) -> None: ...


class System(Protocol):
    forks: bool
    """Whether a process can copy itself, or turn into another program, under one pid."""
    in_wsl: bool
    """There, the driver's process lists are known to leave processes out."""

    def cards(self) -> Optional[list[Card]]:
        """None when the bus cannot be seen."""

    def hides_a_card_that_can_sleep(self) -> bool:
        """In WSL on a laptop, where the bus cannot be seen."""

    def mapped_files(self, process: psutil.Process) -> set[str]:
        """Paths with forward slashes. Raises psutil.Error, or OSError if it is worth a retry."""

    def path_in(self, process: psutil.Process, path: str) -> Path:
        """Where we find the file that the process calls `path`."""

    def usage(self, process: psutil.Process, with_shared_ram: bool = True) -> Usage:
        """Raises psutil.Error, and for a process that has ended, NoSuchProcess."""

    def process_list_stamp(self) -> Optional[bytes]:
        """Changes when a process comes or goes, and is far cheaper than the list."""

    def program_stamp(self, pid: int) -> Optional[bytes]:
        """Changes when another program runs under that pid. None where there is no cheap one."""

    def xla_cpu_seconds(self, process: psutil.Process) -> Optional[float]:
        """CPU time off the main thread, once XLA has started its CPU runtime."""

    def disk_bytes_read(self) -> Optional[int]:
        """By the whole machine. None where a process's own count needs no such check."""

    def gpu_device_open(self, process: psutil.Process) -> Optional[bool]: ...

    def error_log(self, process: psutil.Process) -> Optional[Path]:
        """Its standard error, if that is a regular file. Reading a pipe would take from it."""

    def open_memory(self, pid: int) -> AbstractContextManager[Callable[[int, int], bytes]]:
        """Read-only, and without pausing it. Raises OSError, as each read may."""

    def why_refused(self, process: psutil.Process) -> Refusal: ...

    def run_elevated(self, command: Sequence[str], cancelled: threading.Event) -> str:
        """Asks through the system's own prompt, and gives what it printed. Raises UserError."""

    def channel_address(self, name: str) -> str:
        """For `multiprocessing.connection`, between the agent and an administrator's reader."""

    def is_connected_to(self, descriptor: int, users: Sequence[int]) -> bool:
        """Whether the other end of such a channel belongs to one of these users."""

    def stored_variables(self) -> tuple[dict[str, str], dict[str, str]]:
        """Those that the system keeps for new programs: when the agent started, and now."""

    def default_compile_cache(self, variables: Mapping[str, str]) -> Optional[str]: ...

    def describe_setup(self, general: Computer) -> Computer:
        """Adds what only this operating system has."""

    def gpu_resets(self, within_s: float) -> tuple[str, ...]:
        """When the system lately reset NVIDIA's driver, in words."""

    def exit_statuses(self) -> ExitStatuses: ...

    def kills_for_ram(self) -> Optional[int]:
        """How many processes the kernel has killed for want of RAM, since it started."""

    def ram_limit_mib(self, pid: int) -> Optional[float]:
        """As a container or a scheduler sets it."""

    def with_events(self, report: ExitReport) -> ExitReport:
        """Adds what the system's own log says about a job that has just failed."""
