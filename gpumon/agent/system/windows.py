"""This is the `System` for Windows."""

import contextlib
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Optional

import psutil

from gpumon.agent.system import event_log
from gpumon.agent.system.interface import Card, ExitStatuses, System, Usage

assert sys.platform == "win32"

from gpumon.agent.system import windows_access, windows_processes, windows_setup  # noqa: E402


class Windows(System):
    forks = False
    in_wsl = False

    def __init__(self) -> None:
        self._seen_asleep: set[str] = set()
        self._variables_at_start = windows_setup.stored_variables()

    def cards(self) -> Optional[list[Card]]:
        adapters = windows_setup.display_adapters()
        if not adapters:
            return None
        self._seen_asleep.update(name for name, awake in adapters.items() if not awake)
        # A laptop with a second adapter for its screen switches the NVIDIA one off when it can.
        hybrid = len(adapters) > 1 and psutil.sensors_battery() is not None
        return [
            Card(awake, can_sleep=hybrid or name in self._seen_asleep)
            for name, awake in adapters.items()
            if "VEN_10DE" in name.upper()
        ]

    def is_on_battery(self) -> bool:
        battery = psutil.sensors_battery()
        return battery is not None and battery.power_plugged is False

    def interrupt(self, members: Sequence[psutil.Process]) -> None:
        from gpumon.agent.system import windows_console

        windows_console.interrupt(members)

    def mapped_files(self, process: psutil.Process) -> set[str]:
        try:
            return {
                path.replace("\\", "/") for path in windows_processes.loaded_modules(process.pid)
            }
        except PermissionError as error:
            raise psutil.AccessDenied(process.pid) from error
        except OSError:
            if not process.is_running():
                raise psutil.NoSuchProcess(process.pid) from None
            raise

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

    def disk_bytes_read(self) -> Optional[int]:
        try:
            counters = psutil.disk_io_counters()
        except (OSError, RuntimeError):
            return None
        return counters.read_bytes if counters else None

    def error_log(self, process: psutil.Process) -> Optional[Path]:
        return windows_processes.standard_file(process.pid, windows_processes.STANDARD_ERROR)

    def output_log(self, process: psutil.Process) -> Optional[Path]:
        return windows_processes.standard_file(process.pid, windows_processes.STANDARD_OUTPUT)

    open_memory = staticmethod(windows_access.open_memory)
    why_refused = staticmethod(windows_access.why_refused)
    run_elevated = staticmethod(windows_access.run_elevated)

    def channel_address(self, name: str) -> str:
        return rf"\\.\pipe\{name}"

    def is_connected_to(self, descriptor: int, users: Sequence[int]) -> bool:
        return True  # Windows lets only a pipe's owner and administrators write to it.

    def stored_variables(self) -> tuple[dict[str, str], dict[str, str]]:
        now = windows_setup.stored_variables()
        return (self._variables_at_start, now) if now else ({}, {})

    def default_compile_cache(self, variables: Mapping[str, str]) -> Optional[str]:
        roaming = variables.get("APPDATA")
        return str(Path(roaming, "NVIDIA", "ComputeCache")) if roaming else None

    describe_setup = staticmethod(windows_setup.describe)
    gpu_resets = staticmethod(event_log.gpu_resets)

    def exit_statuses(self) -> ExitStatuses:
        return windows_processes.WindowsExitStatuses()

    with_events = staticmethod(event_log.with_events)
