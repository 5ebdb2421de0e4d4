"""This module reads the cards, and the processes on them, through a driver reader of its own."""

import contextlib
from collections.abc import Collection

import psutil

from gpumon.agent.gpu.supervisor import GpuSupervisor
from gpumon.agent.jobs.commands import file_name, is_python, parse_command
from gpumon.agent.jobs.identity import start_time
from gpumon.agent.jobs.naming import name_job, printable
from gpumon.agent.system.interface import System
from gpumon.model.readings.gpus import DriverState, Gpu, GpuProcess
from gpumon.model.selftest.facts import Holder, Nvml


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
    runs_python = False
    with contextlib.suppress(psutil.Error, OSError, ValueError, OverflowError):
        process = psutil.Process(listed.pid)
        started = start_time(process)
        name = printable(process.name())
    with contextlib.suppress(psutil.Error, OSError, IndexError):
        argv = process.cmdline() if started else []
        runs_python, name = is_python(argv[0]), name or printable(file_name(argv[0]))
        if runs_python:
            name = name_job(parse_command(argv), process.environ(), None).name
    computes = listed.compute and (runs_python or not listed.graphics)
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
