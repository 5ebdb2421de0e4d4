"""Each route to the exit status of a process, as if this were an older kernel."""

import os
import signal
import subprocess
import sys

import pytest

from gpumon.agent.system.linux_exits import LinuxExitStatuses
from gpumon.agent.system.linux_usage import ram_limit_mib
from gpumon.model.readings.exits import Status
from tests.rig.miniature import write

KEPT_BY_PIDFD = tuple(map(int, os.uname().release.split("-")[0].split(".")[:2])) >= (6, 15)


@pytest.mark.parametrize(
    ("release", "is_collected"), [("5.15", False), ("6.8", False), ("6.15", True)]
)
def test_a_code_and_a_signal(processes, release, is_collected):
    if is_collected and not KEPT_BY_PIDFD:
        pytest.skip("needs Linux 6.15")
    command = [sys.executable, "-c", "input(); exit(3)"]
    exits, killed = (processes.start(command, stdin=subprocess.PIPE) for _ in range(2))
    statuses = LinuxExitStatuses(release)
    for job in (exits, killed):
        statuses.watch(job.pid)
    assert statuses.status(exits.pid) is None
    os.write(exits.stdin.fileno(), b"\n")
    os.kill(killed.pid, signal.SIGKILL)
    for job in (exits, killed):
        job.wait() if is_collected else os.waitid(os.P_PID, job.pid, os.WEXITED | os.WNOWAIT)
    found = [statuses.status(job.pid) for job in (exits, killed)]
    statuses.close()
    assert found == [Status(3), Status(signal="SIGKILL")]


def test_the_lowest_limit_of_the_cgroups_above_a_process(tmp_path):
    assert ram_limit_mib(os.getpid(), tmp_path) is None
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        write(tmp_path / name, "max\n")
    assert ram_limit_mib(os.getpid(), tmp_path) is None
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        write(tmp_path / name, f"{2 << 30}\n")
    assert ram_limit_mib(os.getpid(), tmp_path) == 2048
