"""The cards as NVML sees them, through a driver reader of the self-test's own."""

import contextlib
import threading
from collections.abc import Collection
from statistics import fmean
from typing import Optional

import psutil

from gpumon.agent.gpu.supervisor import GpuSupervisor
from gpumon.agent.jobs.commands import file_name, is_python, parse_command
from gpumon.agent.jobs.identity import find_process, start_time
from gpumon.agent.jobs.naming import name_job, printable
from gpumon.agent.system.interface import System
from gpumon.model.errors import UserError
from gpumon.model.readings.gpus import DriverState, Gpu, GpuProcess
from gpumon.model.selftest.facts import Holder, Nvml

_WATCH_EVERY_S = 0.25


def read_cards(system: System, target_pids: Collection[int]) -> Nvml:
    with contextlib.closing(GpuSupervisor(system)) as supervisor:
        while (readings := supervisor.read(0.5)).driver is None:
            pass
        report, driver = supervisor.latest_report, readings.driver
    if report is None:
        return Nvml(fault=driver.reason)
    holders = (_holder(p, gpu, target_pids) for gpu in report.gpus for p in gpu.processes or ())
    return Nvml(
        report.gpus,
        report.driver_version,
        report.cuda_ceiling,
        report.faults[0].code if report.faults else None,
        None if driver.state is DriverState.OK else driver.reason,
        tuple(sorted(holders, key=lambda holder: (-(holder.memory_mib or 0), not holder.computes))),
    )


def _holder(listed: GpuProcess, gpu: Gpu, target_pids: Collection[int]) -> Holder:
    name = started = None
    python = False
    with contextlib.suppress(psutil.Error, OSError, ValueError, OverflowError):
        process = psutil.Process(listed.pid)
        started = start_time(process)
        name = printable(process.name())
    with contextlib.suppress(psutil.Error, OSError, IndexError):
        argv = process.cmdline() if started else []
        python, name = is_python(argv[0]), name or printable(file_name(argv[0]))
        if python:
            name = name_job(parse_command(argv), process.environ(), None).name
    computes = listed.compute and (python or not listed.graphics)
    return Holder(
        listed.pid,
        name,
        started,
        gpu.uuid,
        listed.memory_mib,
        computes,
        listed.pid in target_pids,
        listed.shared_memory_mib,
    )


def end_process(pid: int, started: float) -> str:
    try:
        process = find_process(pid, started)
        process.terminate()
        # One that was stopped with Ctrl+Z acts on nothing until it runs again.
        with contextlib.suppress(psutil.Error, OSError):
            process.resume()
        if not psutil.wait_procs([process], timeout=3)[0] and process.status() != "zombie":
            process.kill()
            psutil.wait_procs([process], timeout=3)
    except psutil.AccessDenied:
        raise UserError(f"Process {pid} belongs to another user, who has to end it.") from None
    except psutil.NoSuchProcess:
        pass
    return f"Process {pid} has ended."


class LoadWatch:
    """Reads one card's load in the background, and files each reading under `phase`."""

    def __init__(self, system: System, uuid: Optional[str]) -> None:
        self.phase: Optional[str] = None
        self._loads: dict[Optional[str], list[float]] = {}
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._watch, args=(system, uuid), daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._stopping.set()
        self._thread.join()

    def mean(self, phase: str) -> Optional[float]:
        return fmean(self._loads[phase]) if phase in self._loads else None

    def peak(self, phase: str) -> Optional[float]:
        return max(self._loads.get(phase, ()), default=None)

    def _watch(self, system: System, uuid: Optional[str]) -> None:
        with contextlib.closing(GpuSupervisor(system)) as supervisor:
            while uuid and not self._stopping.wait(_WATCH_EVERY_S):
                phase = self.phase
                for gpu in supervisor.read(_WATCH_EVERY_S).gpus:
                    if gpu.uuid == uuid and gpu.load_percent is not None and phase == self.phase:
                        self._loads.setdefault(phase, []).append(gpu.load_percent)
