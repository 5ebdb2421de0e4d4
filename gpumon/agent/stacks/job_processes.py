"""This module finds a job's processes, and measures what they use during a profile."""

import contextlib
import time
from typing import Optional

import psutil

from gpumon.agent.jobs.allocation import task_of
from gpumon.agent.jobs.commands import is_python, parse_command
from gpumon.agent.jobs.grouping import works_for
from gpumon.agent.jobs.identity import find_process
from gpumon.agent.jobs.naming import JobName, name_job
from gpumon.agent.jobs.process_table import UNREADABLE, Entry
from gpumon.agent.system.interface import System, Usage
from gpumon.model.errors import UserError
from gpumon.model.readings.profiles import ProcessUse, Profile
from gpumon.model.units import MIB

_SAME_IN_ALL_RANKS = ("MASTER_ADDR", "MASTER_PORT", "WORLD_SIZE")


class JobProcesses:
    """The whole job is found even from a worker's pid. UserError is raised if there is none."""

    def __init__(self, pid: int, started: Optional[float], system: System) -> None:
        self._system = system
        self._pids = set(psutil.pids())
        try:
            root = find_process(pid, started or None)
            if not _is_alive(root):
                raise psutil.NoSuchProcess(pid)
            parent = root.parent()
            while parent and works_for_it(root, parent, system):
                root, parent = parent, parent.parent()
            self.members = [root, *root.children(recursive=True)]
            self.members += _other_tasks(root) or _other_ranks(root, parent)
        except psutil.NoSuchProcess:
            raise UserError(f"There is no process {pid}.") from None
        except psutil.AccessDenied:
            self.members = [psutil.Process(pid)]
        self.pythons = [member for member in self.members if _is_python(member)]
        if not self.pythons:
            raise UserError(f"Process {pid} is not Python.")
        self._began = time.monotonic()
        self._first = self._last = self._totals()
        self._ended = self._began
        self._first_core_times = psutil.cpu_times(percpu=True)
        self._first_traffic = _network_bytes()
        self._updates = self._disk_waits = 0

    @property
    def is_alive(self) -> bool:
        return any(map(_is_alive, self.pythons))

    def name(self) -> JobName:
        process, variables, folder = self.pythons[0], {}, None
        with contextlib.suppress(*UNREADABLE):
            variables, folder = process.environ(), process.cwd()
        return name_job(parse_command(_argv(process)), variables, folder)

    def update(self) -> None:
        """Measure the processes again, including new workers, which each epoch may start."""
        for child in self._new_children():
            self.members.append(child)
            if _is_python(child):
                self.pythons.append(child)
            self._first = {**self._first, child: Usage(0, 0.0, 0, 0, 0)}
        latest = self._totals()
        self._last, self._ended = {**self._last, **latest}, time.monotonic()
        self._updates += 1
        self._disk_waits += any(latest[m].waits_on_disk for m in self.pythons if m in latest)

    def usage_profile(self, reads: dict[int, int]) -> Profile:
        """Return a profile with no stacks yet, given the number of reads for each pid."""
        seconds = max(self._ended - self._began, 1e-3)
        pairs = {m: (self._first[m], self._last[m]) for m in self._first.keys() & self._last.keys()}
        cores = {
            m: max(0.0, b.cpu_seconds - a.cpu_seconds) / seconds for m, (a, b) in pairs.items()
        }
        ram_growth = sum(b.ram_bytes - a.ram_bytes for a, b in pairs.values() if a.ram_bytes)
        allowed = self._allowed_cores()

        def mib_per_second(field: str) -> Optional[float]:
            both = [(getattr(a, field), getattr(b, field)) for a, b in pairs.values()]
            known = [b - a for a, b in both if a is not None and b is not None]
            return max(0, sum(known)) / MIB / seconds if known else None

        return Profile(
            self.name().name,
            seconds,
            tuple(ProcessUse(m.pid, reads.get(m.pid, 0), cores.get(m)) for m in self.members),
            read_mib_s=mib_per_second("read_bytes"),
            written_mib_s=mib_per_second("written_bytes"),
            ram_growth_mib=ram_growth / MIB,
            disk_wait_share=self._disk_waits / max(self._updates, 1),
            allowed_cores=len(allowed),
            cpu_percent=self._busy_percent(allowed),
            age_s=self._age_s(),
            network_mib_s=max(0, _network_bytes() - self._first_traffic) / MIB / seconds,
        )

    def _age_s(self) -> Optional[float]:
        with contextlib.suppress(*UNREADABLE):
            return time.time() - self.members[0].create_time()
        return None

    def _new_children(self) -> list[psutil.Process]:
        """Return the new children. Listing them is slow, so this waits until a new pid appears."""
        before, self._pids = self._pids, set(psutil.pids())
        if not self._pids - before:
            return []
        with contextlib.suppress(*UNREADABLE):
            children = self.members[0].children(recursive=True)
            return [child for child in children if child not in self.members]
        return []

    def _allowed_cores(self) -> list[int]:
        with contextlib.suppress(*UNREADABLE):
            return self.pythons[0].cpu_affinity()
        return list(range(len(self._first_core_times)))

    def _busy_percent(self, cores: list[int]) -> Optional[float]:
        every_core = enumerate(zip(self._first_core_times, psutil.cpu_times(percpu=True)))
        pairs = [pair for core, pair in every_core if core in cores]
        total = sum(sum(after) - sum(before) for before, after in pairs)
        idle = sum(after.idle - before.idle for before, after in pairs)
        on_disk = sum(getattr(b, "iowait", 0) - getattr(a, "iowait", 0) for a, b in pairs)
        return 100 * (1 - (idle + on_disk) / total) if total > 0 else None

    def _totals(self) -> dict[psutil.Process, Usage]:
        totals = {}
        for member in self.members:
            with contextlib.suppress(*UNREADABLE):
                totals[member] = self._system.usage(member)
        return totals


def _other_ranks(root: psutil.Process, parent: Optional[psutil.Process]) -> list[psutil.Process]:
    """Return the ranks that a shell started beside this one, with their workers."""
    found, own = [], _rendezvous(root)
    with contextlib.suppress(*UNREADABLE):
        for sibling in parent.children() if own and parent else ():
            if sibling != root and _rendezvous(sibling) == own:
                found += [sibling, *sibling.children(recursive=True)]
    return found


def _other_tasks(root: psutil.Process) -> list[psutil.Process]:
    """Return the tasks that srun started beside this one on this node, with their workers."""
    found: list[psutil.Process] = []
    own = task_of(root)
    for process in psutil.process_iter() if own else ():
        with contextlib.suppress(*UNREADABLE):
            is_new = process not in found and process.cmdline() == root.cmdline()
            task = task_of(process) if is_new else None
            if own and task and task != own and task._replace(number_here=own.number_here) == own:
                found += [process, *process.children(recursive=True)]
    return list(dict.fromkeys(found))


def _rendezvous(process: psutil.Process) -> Optional[list[Optional[str]]]:
    """Return what all the ranks of one job have in common, or None if the process is no rank."""
    with contextlib.suppress(*UNREADABLE):
        variables = process.environ()
        if "RANK" in variables and variables.get("WORLD_SIZE", "1") != "1":
            return [process.username(), *map(variables.get, _SAME_IN_ALL_RANKS)]
    return None


def _network_bytes() -> int:
    """Return the whole machine's traffic so far, as no system counts it for each process."""
    with contextlib.suppress(*UNREADABLE):
        counters = psutil.net_io_counters()
        return counters.bytes_sent + counters.bytes_recv if counters else 0
    return 0


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
    except UNREADABLE:
        return True


def _argv(process: psutil.Process) -> list[str]:
    try:
        return process.cmdline()
    except UNREADABLE:
        return []


def _is_python(process: psutil.Process) -> bool:
    argv = _argv(process)
    command = parse_command(argv)
    if command.is_never_a_job or "resource_tracker" in (command.code or ""):
        return False
    with contextlib.suppress(*UNREADABLE):
        return any(map(is_python, argv[:1])) or is_python(process.exe())
    with contextlib.suppress(*UNREADABLE):
        return is_python(process.name())
    return False


def works_for_it(process: psutil.Process, parent: psutil.Process, system: System) -> bool:
    entry, parent_entry = Entry(process.pid, 0), Entry(parent.pid, 0)
    entry.identify()
    parent_entry.identify()
    with contextlib.suppress(OSError):  # Windows lists no libraries while one is being loaded.
        parent_entry.look_at_libraries(system)
    return _is_python(parent) and works_for(entry, parent_entry, system.forks)
