"""This module reads the kernel's count of out-of-memory kills, and a cgroup's limit on RAM."""

import contextlib
import re
from pathlib import Path, PurePosixPath
from typing import Optional

from gpumon.model.units import MIB

_NO_LIMIT = 1 << 60


def kills_for_ram() -> Optional[int]:
    """Return the count since boot. It includes a cgroup's kills, even once that cgroup is gone."""
    with contextlib.suppress(OSError), open("/proc/vmstat", "rb") as file:
        found = re.search(rb"\noom_kill (\d+)", file.read())
        return int(found[1]) if found else None
    return None


def ram_limit_mib(pid: int, groups: Path = Path("/sys/fs/cgroup")) -> Optional[float]:
    """Return the lowest limit among a process's cgroup and those above it, if any has one."""
    files: list[Path] = []
    with contextlib.suppress(OSError, ValueError):
        for line in Path(f"/proc/{pid}/cgroup").read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            own = PurePosixPath(name.lstrip("/"))
            if not controllers:
                files += [groups / each / "memory.max" for each in (own, *own.parents)]
            elif "memory" in controllers.split(","):
                above = (groups / "memory" / each for each in (own, *own.parents))
                files += [folder / "memory.limit_in_bytes" for folder in above]
    limits = []
    for file in files:
        with contextlib.suppress(OSError, ValueError):
            limits.append(int(file.read_text()))
    return min(limits) / MIB if limits and min(limits) < _NO_LIMIT else None
