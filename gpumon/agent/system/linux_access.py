"""This module reads another process's memory on Linux, explains a refusal, and asks for root."""

import contextlib
import os
import shutil
import socket
import struct
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Callable, Optional

import psutil

from gpumon.model.errors import UserError
from gpumon.model.readings.profiles import Barrier, Refusal

_PTRACE_SCOPE = Path("/proc/sys/kernel/yama/ptrace_scope")
_USUAL_WSL = "/mnt/c/Windows/System32/wsl.exe"
_DISMISSED, _NOT_AUTHORISED = 126, 127
"""pkexec exits with these codes."""


@contextlib.contextmanager
def open_memory(pid: int) -> Iterator[Callable[[int, int], bytes]]:
    if sys.platform == "win32":
        raise NotImplementedError
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        # With pread, several threads can read at once.
        yield lambda address, size: os.pread(memory.fileno(), size, address)


def why_refused(process: psutil.Process, scope_file: Path = _PTRACE_SCOPE) -> Refusal:
    scope, is_ours, is_root = "0", False, False
    with contextlib.suppress(OSError):
        scope = scope_file.read_text().strip()
    if sys.platform != "win32":
        with contextlib.suppress(psutil.Error):
            is_root, is_ours = os.geteuid() == 0, process.uids().real == os.getuid()
    setting = f"kernel.yama.ptrace_scope is {scope}" if scope != "0" else ""
    if scope == "3" or is_root:
        return Refusal(Barrier.FORBIDDEN, setting or "a container needs --cap-add SYS_PTRACE")
    has_desktop = any(os.environ.get(name) for name in ("DISPLAY", "WAYLAND_DISPLAY"))
    in_wsl = _as_root_in_wsl() is not None
    return Refusal(
        Barrier.PTRACE if is_ours else Barrier.OTHER_USER,
        setting if is_ours else "",
        can_prompt=in_wsl or (has_desktop and shutil.which("pkexec") is not None),
        needs_no_password=in_wsl,
        companion_helps=is_ours and scope == "1",
    )


def is_connected_to(descriptor: int, users: Sequence[int]) -> bool:
    if sys.platform != "linux":
        return False
    with socket.fromfd(descriptor, socket.AF_UNIX, socket.SOCK_STREAM) as channel:
        peer = channel.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, struct.calcsize("iII"))
    _pid, user, _group = struct.unpack("iII", peer)
    return user in users


def _as_root_in_wsl() -> Optional[list[str]]:
    """Return the command that runs a program as root through wsl.exe, or None outside WSL."""
    distribution = os.environ.get("WSL_DISTRO_NAME")
    wsl = distribution and (shutil.which("wsl.exe") or shutil.which(_USUAL_WSL))
    if not distribution or not wsl:
        return None
    return [wsl, "--distribution", distribution, "--user", "root", "--exec"]


def run_elevated(command: Sequence[str], cancelled: threading.Event) -> str:
    launcher = _as_root_in_wsl() or ["pkexec", "--disable-internal-agent"]
    try:
        prompt = subprocess.Popen(
            [*launcher, *command],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )
    except OSError as error:
        raise UserError(
            f"gpumon cannot ask for permission through {launcher[0]}: {error.strerror}."
        ) from error
    while True:
        with contextlib.suppress(subprocess.TimeoutExpired):
            printed = prompt.communicate(timeout=0.25)[0]
            break
        if cancelled.is_set():
            with contextlib.suppress(OSError):  # Once it runs as root, it ends by itself.
                prompt.terminate()
    if prompt.returncode in (_DISMISSED, _NOT_AUTHORISED):
        raise UserError("Permission was not given, so nothing was read.")
    return printed.replace("\0", "")  # wsl.exe prints its own messages as UTF-16.
