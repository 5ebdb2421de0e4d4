"""This module names the processes that hold a card, whether or not they are jobs."""

import contextlib
from collections.abc import Sequence
from typing import Optional

import psutil

from gpumon.agent.jobs.commands import is_python, parse_command
from gpumon.agent.jobs.naming import name_job, printable
from gpumon.model.readings.gpus import Gpu, ProcessName


class HolderNames:
    def __init__(self) -> None:
        self._known: dict[int, Optional[ProcessName]] = {}

    def of(self, gpus: Sequence[Gpu]) -> tuple[ProcessName, ...]:
        pids = dict.fromkeys(process.pid for gpu in gpus for process in gpu.processes or ())
        self._known = {pid: self._known[pid] if pid in self._known else _name(pid) for pid in pids}
        return tuple(filter(None, self._known.values()))


def _name(pid: int) -> Optional[ProcessName]:
    try:
        process = psutil.Process(pid)
        name, started, user = process.name(), process.create_time(), None
    except (psutil.Error, OSError, OverflowError):
        return None
    with contextlib.suppress(psutil.Error, OSError, KeyError):
        user = printable(process.username().rpartition("\\")[2])
    with contextlib.suppress(psutil.Error, OSError):
        if is_python(name):
            name = name_job(parse_command(process.cmdline()), {}, None).name
    return ProcessName(pid, printable(name), user, started)
