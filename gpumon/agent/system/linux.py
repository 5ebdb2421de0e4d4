"""This is the `System` for Linux, WSL included."""

import contextlib
import os
import re
import signal
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Optional

import psutil

from gpumon.agent.system import linux_access, linux_setup, linux_usage
from gpumon.agent.system.interface import Card, ExitStatuses, System
from gpumon.atomic_files import text_of
from gpumon.model.errors import UserError

_NVIDIA_VENDOR = "0x10de"
_DISPLAY_CLASS = "0x03"
_JETSON_LOAD_FILES = ("gpu.0/load", "platform/gpu.0/load")
_GPU_DEVICE = re.compile(r"/dev/(nvidia\d+|nvidia-uvm|dxg|nvhost-[\w-]*gpu|nvgpu/.+)$")
_MAPPED_PATH = re.compile(rb" (/.*?)(?: \(deleted\))?$", re.MULTILINE)


class Linux(System):
    forks = True

    def __init__(
        self,
        pci_devices: Path = Path("/sys/bus/pci/devices"),
        power_supplies: Path = Path("/sys/class/power_supply"),
        devices: Path = Path("/sys/devices"),
    ) -> None:
        self.in_wsl = (
            "microsoft" in _text(Path("/proc/sys/kernel/osrelease")).lower()
            or "WSL_DISTRO_NAME" in os.environ
        )
        self._pci_devices = pci_devices
        self._power_supplies = power_supplies
        self._is_a_jetson = any((devices / name).exists() for name in _JETSON_LOAD_FILES)

    def cards(self) -> Optional[list[Card]]:
        if self._is_a_jetson:
            return [Card(awake=True, can_sleep=False, is_a_jetson=True)]
        devices = list(self._pci_devices.glob("*"))
        if self.in_wsl or not devices:  # WSL's bus shows a Microsoft adapter for any card.
            return None
        return [
            Card(
                awake=_text(device / "power/runtime_status") != "suspended",
                # A desktop card may be allowed to sleep, yet never does: it drives the screen.
                can_sleep=_text(device / "power/runtime_suspended_time") not in ("", "0"),
            )
            for device in devices
            if _text(device / "vendor") == _NVIDIA_VENDOR
            and _text(device / "class").startswith(_DISPLAY_CLASS)
        ]

    def hides_a_card_that_can_sleep(self) -> bool:
        batteries = self._power_supplies.glob("*/type") if self.in_wsl else ()
        return any(_text(kind) == "Battery" for kind in batteries)

    def is_on_battery(self) -> bool:
        # psutil would take a wireless mouse's battery for the computer's.
        supplies = [
            each for each in self._power_supplies.glob("*") if _text(each / "scope") != "Device"
        ]
        is_plugged_in = any(_text(each / "online") not in ("", "0") for each in supplies)
        return not is_plugged_in and any(_text(e / "status") == "Discharging" for e in supplies)

    def interrupt(self, members: Sequence[psutil.Process]) -> None:
        if sys.platform == "win32":
            raise NotImplementedError
        ignored = re.search(r"SigIgn:\s*(\w+)", _text(Path(f"/proc/{members[0].pid}/status")))
        if ignored and int(ignored[1], 16) >> (signal.SIGINT - 1) & 1:
            raise UserError("It ignores Ctrl+C, as a job that a script put in the background does.")
        pids, groups = {member.pid for member in members}, set()
        for member in members:
            with contextlib.suppress(psutil.NoSuchProcess, ProcessLookupError):
                if member.ppid() not in pids:
                    groups.add(os.getpgid(member.pid))
                # As in a terminal, ranks in a group of their own hear of it from their launcher.
                if os.getpgid(member.pid) in groups:
                    member.send_signal(signal.SIGINT)
                    member.resume()

    def mapped_files(self, process: psutil.Process) -> set[str]:
        # psutil reads smaps, which takes some 25 times as long on a TensorFlow process.
        try:
            maps = Path(f"/proc/{process.pid}/maps").read_bytes()
        except PermissionError as error:
            raise psutil.AccessDenied(process.pid) from error
        except OSError as error:
            raise psutil.NoSuchProcess(process.pid) from error
        return {os.fsdecode(path) for path in set(_MAPPED_PATH.findall(maps))}

    @property
    def restricts_reading(self) -> bool:
        return linux_setup.restricts_reading()

    def path_in(self, process: psutil.Process, path: str) -> Path:
        """Return a path through the process's own root, which may be a container's."""
        return Path(f"/proc/{process.pid}/root", path.lstrip("/"))

    usage = staticmethod(linux_usage.usage)
    process_list_stamp = staticmethod(linux_usage.process_list_stamp)
    program_stamp = staticmethod(linux_usage.program_stamp)

    def xla_cpu_seconds(self, process: psutil.Process) -> Optional[float]:
        try:
            names = Path(f"/proc/{process.pid}/task").glob("*/comm")
            if not any(_text(name).startswith("tf_XLA") for name in names):
                return None
            others = (thread for thread in process.threads() if thread.id != process.pid)
            return sum(thread.user_time + thread.system_time for thread in others)
        except (OSError, psutil.Error):
            return None

    def gpu_device_open(self, process: psutil.Process) -> Optional[bool]:
        try:
            descriptors = list(Path(f"/proc/{process.pid}/fd").iterdir())
        except OSError:
            return None
        for descriptor in descriptors:
            with contextlib.suppress(OSError):
                if _GPU_DEVICE.match(os.readlink(descriptor)):
                    return True
        return False

    def error_log(self, process: psutil.Process) -> Optional[Path]:
        return next(filter(os.path.isfile, [Path(f"/proc/{process.pid}/fd/2")]), None)

    def output_log(self, process: psutil.Process) -> Optional[Path]:
        return next(filter(os.path.isfile, [Path(f"/proc/{process.pid}/fd/1")]), None)

    open_memory = staticmethod(linux_access.open_memory)
    why_refused = staticmethod(linux_access.why_refused)
    run_elevated = staticmethod(linux_access.run_elevated)
    is_connected_to = staticmethod(linux_access.is_connected_to)

    def channel_address(self, name: str) -> str:
        return f"\0{name}"  # An abstract socket, which leaves no file behind.

    def default_compile_cache(self, variables: Mapping[str, str]) -> Optional[str]:
        home = variables.get("HOME")
        return f"{home}/.nv/ComputeCache" if home else None

    describe_setup = staticmethod(linux_setup.describe)

    def exit_statuses(self) -> ExitStatuses:
        if sys.platform == "linux":  # Its module cannot even be imported elsewhere.
            from gpumon.agent.system.linux_exits import LinuxExitStatuses

            return LinuxExitStatuses()
        raise NotImplementedError

    kills_for_ram = staticmethod(linux_usage.kills_for_ram)
    ram_limit_mib = staticmethod(linux_usage.ram_limit_mib)


def _text(path: Path) -> str:
    return text_of(path).strip()
