"""This module tells whether anything but the agent still uses a WSL distribution."""

import contextlib
import os
import re
from pathlib import Path

import psutil

from gpumon.model.hosts import REMOTE_AGENT_PROGRAM

# `login` is the session that WSL keeps open for systemd, and `snapfuse` serves each mounted snap.
_WSL_PROCESSES = re.compile(r"init($|[-(])|SessionLeader|Relay\(|plan9$|systemd|login$|snapfuse$")
# The services, mounts and containers that systemd runs do not keep WSL from stopping.
_STARTED_BY_SYSTEMD = re.compile(r"/system\.slice/|\.service")
# Two agents, such as the tray's and that of `gpumon watch`, must not keep each other running.
_GPUMON_PROGRAMS = frozenset({REMOTE_AGENT_PROGRAM, "gpumon.agent.gpu.reader"})


def has_other_users() -> bool:
    ours = {os.getpid(), *(each.pid for each in psutil.Process().parents())}
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error, OSError):
            if process.pid not in ours and _is_user_process(process):
                return True
    return False


def _is_user_process(process: psutil.Process) -> bool:
    if process.pid == 1 or not process.cmdline() or _WSL_PROCESSES.match(process.name()):
        return False
    if not _GPUMON_PROGRAMS.isdisjoint(process.cmdline()):
        return False
    parent = process.parent()
    if parent and parent.name() == "login":
        return False
    return not _STARTED_BY_SYSTEMD.search(Path(f"/proc/{process.pid}/cgroup").read_text())
