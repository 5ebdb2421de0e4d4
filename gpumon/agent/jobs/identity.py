"""A process is known by its pid and its start time, which must not move when the clock is set."""

import sys
from typing import Optional

import psutil

from gpumon.model.readings.jobs import SAME_START_S

_BOOTED = psutil.boot_time()
_ORIGIN = _BOOTED if sys.platform == "linux" else 0.0


def start_time(process: psutil.Process) -> float:
    """Return when a process started, or raise psutil.Error.

    The Process must be a new one, as psutil caches the time from before any change of the clock.
    """
    # Linux counts from a boot time that follows the clock, which WSL2 sets after every sleep.
    shift = psutil.boot_time() - _BOOTED if sys.platform == "linux" else 0.0
    return process.create_time() - shift


def portable_start(process: psutil.Process) -> float:
    """Return the start time in a form that another of gpumon's processes can use."""
    return start_time(process) - _ORIGIN


def from_portable_start(started: float) -> float:
    return started + _ORIGIN


def find_process(pid: int, started: Optional[float]) -> psutil.Process:
    """Return the process, or raise psutil.NoSuchProcess, also when its pid has a new owner."""
    if not 0 < pid < 1 << 31:
        raise psutil.NoSuchProcess(0)
    process = psutil.Process(pid)
    if started is not None and abs(start_time(process) - started) > SAME_START_S:
        raise psutil.NoSuchProcess(pid)
    return process
