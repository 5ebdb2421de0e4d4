"""The sampler reads the machine, its cards and its jobs into one sample."""

import contextlib
import getpass
import sys
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Callable, Optional

import psutil

from gpumon.agent.capacity import CapacityMeter
from gpumon.agent.endings.tracker import ExitTracker
from gpumon.agent.gpu.report import Wanted
from gpumon.agent.gpu.supervisor import GpuReadings, GpuSupervisor, RestPolicy
from gpumon.agent.jobs.allocation import Allocation
from gpumon.agent.jobs.frameworks import Loaded
from gpumon.agent.jobs.grouping import Group, Grouper, computing_pids
from gpumon.agent.jobs.meter import ACTIVE_CORES, JobMeter
from gpumon.agent.jobs.naming import HolderNames, name_job, printable
from gpumon.agent.jobs.process_table import UNREADABLE, ProcessTable
from gpumon.agent.system.interface import System
from gpumon.model.readings.gpus import Driver, DriverState, Gpu, GpuProcess
from gpumon.model.readings.jobs import JobReading, PythonProcess
from gpumon.model.readings.samples import Machine, Sample
from gpumon.model.units import MIB
from gpumon.model.wire.protocol import SLOW_SAMPLE_EVERY_S, Configure

_NO_CARD_FROM_SLURM = Driver(DriverState.ABSENT, "Slurm has given this job no GPU.")
_GPU_WAIT_S = 0.5
"""A sample waits this long for the driver. A later answer goes into the next sample."""
_POWER_EVERY_S = 30
"""The power supply is read this often, as a laptop's firmware can be slow to answer."""
_MAY_SWAP_PERCENT = 85
"""Swap is read only once RAM is this full, which saves a read in most runs (heuristic)."""


class Sampler:
    def __init__(self, system: System, clock: Callable[[], float] = time.monotonic) -> None:
        self._system = system
        self._clock = clock
        self._gpus = GpuSupervisor(system, clock)
        self._rest = RestPolicy(system)
        self.allocation = Allocation.of_this_agent()
        self._table = ProcessTable(system, self.allocation)
        self._grouper = Grouper(self._table, system.forks)
        self._holders = HolderNames()
        self._capacity = CapacityMeter(system)
        self.exits = ExitTracker(system, clock)
        self._meters: dict[str, JobMeter] = {}
        self._groups: list[Group] = []
        self._cpu_count = psutil.cpu_count()
        self._user: Optional[str] = None
        with contextlib.suppress(OSError, KeyError, ImportError):
            self._user = printable(getpass.getuser())
        self._sampled_at: Optional[float] = None
        self._refreshed_at = clock()
        self._job_is_busy = self._list_is_in_doubt = False
        self._pythons: dict[int, Loaded] = {}
        self._list_has_shown_ours = False
        self._disk_bytes: Optional[int] = None
        self._is_on_battery, self._power_due_at = False, clock()

    @property
    def can_slow_down(self) -> bool:
        """Return whether the driver answers, and slow samples would lose none of a job's load."""
        report = self._gpus.latest_report
        lacks_buffers = report is not None and bool(report.gpus) and not report.has_buffers
        return self._gpus.is_settled and not (lacks_buffers and self._job_is_busy)

    def sample(
        self, configuration: Configure, is_profiling: bool = False, planned_s: int = 1
    ) -> Sample:
        self._refresh_table()
        readings = self._read_gpus(configuration, is_profiling, planned_s)
        gpus = tuple(self._unmark_graphics_only(gpu) if gpu.wddm else gpu for gpu in readings.gpus)
        self._groups = self._grouper.groups(gpus, configuration.watched)
        driver = readings.driver
        if self.allocation and gpus:
            gpus = self.allocation.own_cards(gpus, {entry.pid for entry in self._table.programs})
            driver = driver if gpus else _NO_CARD_FROM_SLURM
        now, previous = self._clock(), self._sampled_at
        interval = 1.0 if previous is None else max(now - previous, 1e-3)
        self._sampled_at = now
        machine = self._machine(previous is None, interval)
        if configuration.keep_gpu_awake and not self.allocation:
            machine = replace(machine, gpu_holders=self._holders.of(gpus))
        jobs = self._measure_jobs(gpus, interval, configuration.underfed_below_percent)
        if self.allocation:
            machine = self.allocation.own_share(machine, jobs, self._table.private_ram_mib)
        is_complete = self._gpu_pids_complete(gpus)
        self._list_is_in_doubt = is_complete and _has_a_busy_unlisted_job(jobs, gpus)
        return Sample(
            time=time.time(),
            interval=interval,
            machine=machine,
            driver=driver,
            gpus=gpus,
            jobs=self._only_disk_reads(jobs, interval),
            gpu_pids_complete=is_complete,
            planned_interval=planned_s,
        )

    def finds_a_job(self, configuration: Configure) -> bool:
        """Return whether there may be a job. With none, this is far cheaper than a sample."""
        if self._groups:
            return True
        self._refresh_table()
        return bool(self._grouper.groups((), configuration.watched)) or self._may_be_unlisted()

    def close(self) -> None:
        self._gpus.close()
        self.exits.close()

    def stack_targets(self, job_id: str) -> list[int]:
        meter = self._meters.get(job_id)
        entries = meter.stack_targets if meter else []
        return [entry.pid for entry in entries if entry.process.is_running()]

    def python_processes(self) -> tuple[PythonProcess, ...]:
        in_jobs = {member for group in self._groups for member in group.members}
        roots = dict(self._groups)
        return tuple(
            PythonProcess(
                entry.id,
                entry.pid,
                name_job(entry.command, {}, None).name,
                printable(" ".join(entry.argv))[:500],
                is_job=entry in roots,
                started_by=self._table.launchers_of(entry),
                workers=tuple(member.pid for member in roots.get(entry, ())[1:]),
            )
            for entry in sorted(self._table.pythons, key=lambda entry: -entry.started)
            if entry.command and not entry.command.is_never_a_job
            if not (entry.command.is_worker and entry in in_jobs)
        )

    def _refresh_table(self) -> None:
        now = self._clock()
        self._table.refresh(max(1, min(round(now - self._refreshed_at), 2 * SLOW_SAMPLE_EVERY_S)))
        self._refreshed_at = now

    def _read_gpus(self, configuration: Configure, is_profiling: bool, span_s: int) -> GpuReadings:
        is_needed = configuration.keep_gpu_awake or self._job_is_busy
        is_needed = is_needed or (self._system.in_wsl and self._may_be_unlisted())
        if self._rest.should_rest(self._clock(), is_needed):
            return self._gpus.sleep()
        before = self._pythons
        self._pythons = {entry.pid: entry.loaded for entry in self._table.pythons}
        wanted = Wanted(
            span_s=span_s,
            by_process=bool(self._groups),
            in_detail=configuration.keep_gpu_awake or is_profiling,
            fresh_list=self._list_is_in_doubt or self._pythons != before,
        )
        return self._gpus.read(_GPU_WAIT_S, wanted)

    def _may_be_unlisted(self) -> bool:
        """Return whether a Python with no known framework may use CUDA. Only NVML can tell."""
        in_jobs = {member for group in self._groups for member in group.members}
        return any(
            entry.loaded.cuda_driver and entry.was_active and entry not in in_jobs
            for entry in self._table.pythons
        )

    def _unmark_graphics_only(self, gpu: Gpu) -> Gpu:
        """Unmark the programs that only draw a window, which WDDM lists as computing too."""
        pythons = {entry.pid: entry for entry in self._table.pythons}

        def computes(process: GpuProcess) -> bool:
            entry = pythons.get(process.pid)
            if not (process.compute and process.graphics and entry):
                return process.compute and not process.graphics
            with contextlib.suppress(*UNREADABLE):
                entry.look_at_libraries(self._system)
            return entry.loaded.cuda_driver or entry.is_protected

        if gpu.processes is None:
            return gpu
        return replace(gpu, processes=tuple(replace(p, compute=computes(p)) for p in gpu.processes))

    def _measure_jobs(
        self, gpus: Sequence[Gpu], interval: float, underfed_below_percent: Optional[int]
    ) -> tuple[JobReading, ...]:
        on_loaded_card = {
            process.pid
            for gpu in gpus
            if underfed_below_percent and (gpu.load_percent or 0) >= underfed_below_percent
            for process in gpu.processes or ()
        }
        meters, readings, self._job_is_busy = {}, [], False
        for group in self._groups:
            root = group.root
            meter = self._meters.get(root.id) or JobMeter(root, self._table, self._system)
            is_on_a_busy_gpu = any(member.pid in on_loaded_card for member in group.members)
            reading = meter.measure(group, interval, is_on_a_busy_gpu)
            if reading:
                meters[root.id] = meter
                readings.append(self.exits.follow(group, reading, meter.busiest_pid))
                self._job_is_busy |= is_on_a_busy_gpu or (reading.cpu_cores or 0) >= ACTIVE_CORES
        self._meters = meters
        self.exits.sweep(meters)
        return tuple(readings)

    def _only_disk_reads(
        self, jobs: tuple[JobReading, ...], interval: float
    ) -> tuple[JobReading, ...]:
        """Cap each job's reads at the disks' own, as Windows counts pipes and cached reads too."""
        before = self._disk_bytes
        self._disk_bytes = self._system.disk_bytes_read() if jobs else None
        if before is None or self._disk_bytes is None:
            return jobs
        most = max(0, self._disk_bytes - before) / MIB / interval
        return tuple(
            replace(job, disk_read_mib_s=most) if (job.disk_read_mib_s or 0) > most else job
            for job in jobs
        )

    def _gpu_pids_complete(self, gpus: Sequence[Gpu]) -> bool:
        """Return whether a job that the cards do not list surely holds no GPU.

        In a container the driver lists the host's pids, which do not exist here. In WSL some
        drivers list nothing, so the list counts only once it has shown one of our jobs.
        """
        if self._system.in_wsl:
            listed = computing_pids(gpus)
            in_jobs = (member for group in self._groups for member in group.members)
            self._list_has_shown_ours |= any(member.pid in listed for member in in_jobs)
            return self._list_has_shown_ours and all(gpu.processes is not None for gpu in gpus)
        return all(
            gpu.processes is not None
            and all(gpu.wddm or p.pid in self._table for p in gpu.processes if p.compute)
            for gpu in gpus
        )

    def _machine(self, first: bool, interval: float) -> Machine:
        cpu_percent, memory = psutil.cpu_percent(), psutil.virtual_memory()
        folders = {m.stack_targets[0].pid: m.folder for m in self._meters.values() if m.folder}
        disks = self._capacity.disks(folders, interval) if self._meters else ()
        if self._clock() >= self._power_due_at:
            self._power_due_at = self._clock() + _POWER_EVERY_S
            self._is_on_battery = self._system.is_on_battery()
        used_mib = (memory.total - memory.available) / MIB
        return Machine(
            cpu_count=self._cpu_count,
            cpu_percent=None if first else cpu_percent,
            ram_used_mib=used_mib,
            ram_total_mib=memory.total / MIB,
            windows=sys.platform == "win32",
            wsl=self._system.in_wsl,
            user=self._user,
            swap_used_mib=_swap_used_mib() if memory.percent >= _MAY_SWAP_PERCENT else None,
            on_battery=self._is_on_battery,
            disks=disks,
            ram_holders=self._capacity.ram_holders(self._table, used_mib) if self._meters else (),
        )


def _has_a_busy_unlisted_job(jobs: Sequence[JobReading], gpus: Sequence[Gpu]) -> bool:
    """Return whether a busy job is missing from the cards' process lists, which may be stale."""
    listed = computing_pids(gpus)
    return any((job.cpu_cores or 0) >= ACTIVE_CORES and listed.isdisjoint(job.pids) for job in jobs)


def _swap_used_mib() -> Optional[float]:
    with contextlib.suppress(OSError, RuntimeError):  # Windows' counters can be switched off.
        return psutil.swap_memory().used / MIB
    return None
