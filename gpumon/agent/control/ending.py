"""This module interrupts a job as Ctrl+C would, or forces a process to end."""

import contextlib

import psutil

from gpumon.agent.jobs.identity import find_process
from gpumon.agent.stacks.job_processes import JobProcesses, works_for_it
from gpumon.agent.system.interface import System
from gpumon.model.errors import UserError

_EXIT_WAIT_S = 3
"""A process gets this long to exit before it is killed (heuristic)."""


def end_process(pid: int, started: float, gently: bool, system: System) -> str:
    """Return what has happened, or raise UserError."""
    try:
        process = find_process(pid, started)
        if gently:
            system.interrupt(JobProcesses(pid, started, system).members)
            return f"Process {pid} has been asked to stop."
        _force([process, *_workers_of(process, system)])
    except psutil.AccessDenied:
        raise UserError(f"Process {pid} belongs to another user, who has to end it.") from None
    except psutil.NoSuchProcess:
        pass
    return f"Process {pid} has ended."


def _workers_of(process: psutil.Process, system: System) -> list[psutil.Process]:
    """Return a job's workers, which would otherwise live on and keep its GPU memory."""
    workers = [process]
    for parent in workers:  # Grows as it goes.
        with contextlib.suppress(psutil.Error, OSError):
            workers += [each for each in parent.children() if works_for_it(each, parent, system)]
    return workers[1:]


def _force(processes: list[psutil.Process]) -> None:
    processes[0].terminate()  # Only the first one's refusal is an error.
    for process in processes:
        with contextlib.suppress(psutil.Error, OSError):
            if process is not processes[0]:
                process.terminate()
            process.resume()  # One that was stopped with Ctrl+Z handles no signal until then.
    survivors = psutil.wait_procs(processes, _EXIT_WAIT_S)[1]
    for process in survivors:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()
    for process in psutil.wait_procs(survivors, _EXIT_WAIT_S)[1]:
        with contextlib.suppress(psutil.NoSuchProcess):
            if process.status() != psutil.STATUS_ZOMBIE:
                raise UserError(
                    f"Process {process.pid} has not ended yet, and may be stuck in a driver."
                )
