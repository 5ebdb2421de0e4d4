"""Reads what a job has printed, when that went to a file."""

import os
from typing import Optional

import psutil

from gpumon.agent.jobs.identity import find_process
from gpumon.agent.system.interface import System
from gpumon.model.errors import UserError
from gpumon.model.selftest.changes import Output

_EACH_END = 256 * 1024


def read_job_log(pid: int, started: Optional[float], system: System) -> Output:
    """Its start, where the GPU is set up, and its end, where a failure is."""
    try:
        process = find_process(pid, started)
        path = system.error_log(process)
        if path is None:
            raise UserError("The job's messages do not go to a file. Paste them here instead.")
        with path.open("rb") as file:
            start = file.read(_EACH_END)
            rest_from = max(len(start), file.seek(0, os.SEEK_END) - _EACH_END)
            file.seek(rest_from)
            gap = b"\n[...]\n" if rest_from > len(start) else b""
            text = (start + gap + file.read(_EACH_END)).decode(errors="replace")
        return Output(text, os.readlink(path) if path.is_symlink() else str(path))
    except (psutil.Error, ValueError, OverflowError):
        raise UserError("The job has ended. Open its log file instead.") from None
    except OSError as error:
        raise UserError(f"The job's log cannot be read: {error.strerror}.") from error
