"""This is the `System` for Windows."""

import contextlib
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Optional

import psutil

from gpumon.agent.system import event_log
from gpumon.agent.system.interface import Card, ExitStatuses, Usage
from gpumon.model.selftest.facts import Computer

assert sys.platform == "win32"

from gpumon.agent.system import windows_access, windows_setup  # noqa: E402
from gpumon.agent.system.windows_devices import display_adapters  # noqa: E402
from gpumon.agent.system.windows_exits import WindowsExitStatuses  # noqa: E402
from gpumon.agent.system.windows_modules import loaded_modules  # noqa: E402
from gpumon.agent.system.windows_streams import standard_error_file  # noqa: E402
from gpumon.agent.system.windows_variables import stored_variables  # noqa: E402


class Windows:
    forks = False
    in_wsl = False

    def __init__(self) -> None:
        self._seen_asleep: set[str] = set()
        self._variables_at_start = stored_variables()

    def cards(self) -> Optional[list[Card]]:
        adapters = display_adapters()
        if not adapters:
            return None
        self._seen_asleep.update(adapter.id for adapter in adapters if not adapter.awake)
        # A laptop with a second adapter for its screen switches the NVIDIA one off when it can.
        hybrid = len(adapters) > 1 and psutil.sensors_battery() is not None
        return [
            Card(awake=adapter.awake, can_sleep=hybrid or adapter.id in self._seen_asleep)
            for adapter in adapters
            if "VEN_10DE" in adapter.id.upper()
        ]

    def hides_a_card_that_can_sleep(self) -> bool:
        return False

    def mapped_files(self, process: psutil.Process) -> set[str]:
        try:
            return {path.replace("\\", "/") for path in loaded_modules(process.pid)}
        except PermissionError as error:
            raise psutil.AccessDenied(process.pid) from error
        except OSError:
            if not process.is_running():
                raise psutil.NoSuchProcess(process.pid) from None
            raise

    def path_in(self, process: psutil.Process, path: str) -> Path:
        return Path(path)

    def usage(self, process: psutil.Process, with_shared_ram: bool = True) -> Usage:
        """Return the totals without the state, which would cost a snapshot of every thread.

        A suspended job therefore shows as idle.
        """
        if not process.is_running():
            raise psutil.NoSuchProcess(process.pid)
        with process.oneshot():
            times = process.cpu_times()
            found = Usage(0, times.user + times.system, process.memory_info().rss)
            with contextlib.suppress(psutil.AccessDenied):
                disk = process.io_counters()
                found = found._replace(read_bytes=disk.read_bytes, written_bytes=disk.write_bytes)
        return found

    def process_list_stamp(self) -> None:
        return None

    def program_stamp(self, pid: int) -> None:
        return None

    def xla_cpu_seconds(self, process: psutil.Process) -> Optional[float]:
        return None

    def disk_bytes_read(self) -> Optional[int]:
        try:
            counters = psutil.disk_io_counters()
        except (OSError, RuntimeError):
            return None
        return counters.read_bytes if counters else None

    def gpu_device_open(self, process: psutil.Process) -> Optional[bool]:
        return None

    def error_log(self, process: psutil.Process) -> Optional[Path]:
        return standard_error_file(process.pid)

    open_memory = staticmethod(windows_access.open_memory)
    why_refused = staticmethod(windows_access.why_refused)
    run_elevated = staticmethod(windows_access.run_elevated)

    def channel_address(self, name: str) -> str:
        return rf"\\.\pipe\{name}"

    def is_connected_to(self, descriptor: int, users: Sequence[int]) -> bool:
        return True  # Windows lets only a pipe's owner and administrators write to it.

    def stored_variables(self) -> tuple[dict[str, str], dict[str, str]]:
        now = stored_variables()
        return (self._variables_at_start, now) if now else ({}, {})

    def default_compile_cache(self, variables: Mapping[str, str]) -> Optional[str]:
        roaming = variables.get("APPDATA")
        return str(Path(roaming, "NVIDIA", "ComputeCache")) if roaming else None

    def describe_setup(self, general: Computer) -> Computer:
        return windows_setup.describe(general)

    def gpu_resets(self, within_s: float) -> tuple[str, ...]:
        return event_log.gpu_resets(within_s)

    def exit_statuses(self) -> ExitStatuses:
        return WindowsExitStatuses()

    def kills_for_ram(self) -> Optional[int]:
        return None

    def ram_limit_mib(self, pid: int) -> Optional[float]:
        return None

    with_events = staticmethod(event_log.with_events)
