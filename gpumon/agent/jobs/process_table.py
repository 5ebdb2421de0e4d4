"""The process table knows every process on the machine, by comparing lists of pids.

A tick is one second, whatever the pace of the samples.
"""

import contextlib
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import Optional

import psutil

from gpumon.agent.jobs.allocation import Allocation, Task, task_of
from gpumon.agent.jobs.commands import Command, file_name, is_python, parse_command
from gpumon.agent.jobs.frameworks import Loaded, find_loaded
from gpumon.agent.jobs.identity import start_time
from gpumon.agent.system.interface import System, Usage, passes_on
from gpumon.model.units import MIB

# A process can go, or be refused to us, between any two calls.
UNREADABLE = (psutil.Error, OSError)

_SHELLS = frozenset({"sh", "bash", "dash", "zsh", "ksh", "fish", "csh", "tcsh"})
_YOUNG_FOR_TICKS = 10
"""A new process is checked at every refresh for this long, as launchers soon run their program."""
_TRUST_THE_STAMP_FOR_TICKS = 4
"""The pids are listed at least this often, as some sandboxes never change the stamp."""
_CLOSE_WATCH_TICKS = 2
"""Pythons and shells are checked this often, to find a late import within 5 s."""
_LOOSE_WATCH_TICKS = 60
"""Other programs hardly ever become a Python, so they are checked only every minute or two."""
# Loading a framework changes a process's size by far more, and its size is cheap to read.
_GROWTH_WORTH_A_LOOK = 2 * MIB


class Entry:
    """An entry is one process. The constructor raises one of UNREADABLE if it has already gone."""

    def __init__(self, pid: int, first_tick: int) -> None:
        self.process = psutil.Process(pid)
        self.pid = pid
        self.first_tick = first_tick
        self.started = 0.0
        self.parent_pid = 0
        with contextlib.suppress(psutil.AccessDenied):
            self.started = start_time(self.process)
            self.parent_pid = self.process.ppid()
        self.id = f"{pid}-{self.started:.2f}"
        self.argv: tuple[str, ...] = ()
        self.command: Optional[Command] = None
        """This is None unless the process is a Python."""
        self.loaded = Loaded()
        self.is_protected = False
        """The libraries cannot be seen, as the process is another user's or an administrator's."""
        self.was_active = True
        """The process used some resource between the last two checks."""
        self._usage: Optional[Usage] = None
        self._program: Optional[bytes] = None
        self._size_at_last_look = (0, 0)

    @property
    def name(self) -> str:
        script = self.command.users_script if self.command else None
        return file_name(script or (self.argv[0].split(" -")[0] if self.argv else ""))[:60]

    @cached_property
    def is_distributed_rank(self) -> bool:
        with contextlib.suppress(*UNREADABLE):
            return "LOCAL_RANK" in self.process.environ()
        return False

    @cached_property
    def task(self) -> Optional[Task]:
        return task_of(self.process)

    def may_have_changed(self, system: System) -> bool:
        """Return whether to check it closely. A Python that did nothing has imported nothing."""
        if self.command is None:
            last, self._program = self._program, system.program_stamp(self.pid)
            return last is None or last != self._program
        before, self._usage = self._usage, None
        with contextlib.suppress(*UNREADABLE):
            self._usage = system.usage(self.process)
        self.was_active = before is None or before != self._usage
        return self.was_active

    def identify(self) -> None:
        argv: tuple[str, ...] = ()
        try:
            argv = tuple(self.process.cmdline())
        except psutil.AccessDenied:
            with contextlib.suppress(psutil.AccessDenied):
                argv = self.argv or (self.process.name(),)
        if argv and argv != self.argv:
            self.argv = argv
            self.command = self._python_command()
            self._size_at_last_look = (0, 0)
            if self.command is None:
                self.loaded = Loaded()

    def look_at_libraries(self, system: System) -> None:
        with contextlib.suppress(psutil.AccessDenied):
            memory = self.process.memory_info()
            size, before = (memory.rss, memory.vms), self._size_at_last_look
            if max(abs(size[0] - before[0]), abs(size[1] - before[1])) >= _GROWTH_WORTH_A_LOOK:
                try:
                    self.loaded = find_loaded(system.mapped_files(self.process))
                except psutil.AccessDenied:
                    self.is_protected = True
                self._size_at_last_look = size

    @property
    def ram_mib(self) -> float:
        """Return the size of the process at the last check of its libraries."""
        return self._size_at_last_look[0] / MIB

    def _python_command(self) -> Optional[Command]:
        if is_python(self.argv[0]):
            return parse_command(self.argv)
        with contextlib.suppress(*UNREADABLE):
            if is_python(psutil.Process(self.pid).exe()):  # It has given itself another title.
                return Command(module=self.argv[0])
        return None


class ProcessTable:
    def __init__(self, system: System, allocation: Optional[Allocation] = None) -> None:
        """Make a table, which inside a Slurm job looks into none but that job's processes."""
        self._system, self.allocation = system, allocation
        self._entries: dict[int, Entry] = {}
        self._children: dict[int, set[int]] = defaultdict(set)
        self._pythons: dict[int, Entry] = {}
        self._due: dict[int, list[Entry]] = defaultdict(list)
        self._tick = 0
        self._stamp: Optional[bytes] = None
        self._stamp_lapses_at = 0

    def __contains__(self, pid: int) -> bool:
        return pid in self._entries

    @property
    def pythons(self) -> list[Entry]:
        return list(self._pythons.values())

    @property
    def programs(self) -> list[Entry]:
        """Return all processes but the kernel's own threads."""
        return [entry for entry in self._entries.values() if entry.argv]

    def refresh(self, ticks: int = 1) -> None:
        """Bring the table up to date, this many seconds after the last refresh."""
        due = [entry for n in range(ticks) for entry in self._due.pop(self._tick + n, [])]
        self._tick += ticks - 1
        stamp, known, pids = self._system.process_list_stamp(), self._entries.keys(), None
        if not stamp or stamp != self._stamp or self._tick >= self._stamp_lapses_at:
            self._stamp, self._stamp_lapses_at = stamp, self._tick + _TRUST_THE_STAMP_FOR_TICKS
            pids = set(psutil.pids())
        for pid in known - pids if pids else ():
            self.forget(self._entries[pid])
        for entry in due:
            if self._entries.get(entry.pid) is entry:
                self._look_at(entry)
        for pid in pids - known if pids else ():
            with contextlib.suppress(*UNREADABLE):
                entry = self._entries[pid] = Entry(pid, self._tick)
                self._children[entry.parent_pid].add(pid)
                self._look_at(entry)
        self._tick += 1

    def forget(self, entry: Entry) -> None:
        """Drop an entry. If its pid is in use again, the next refresh finds the new owner."""
        if self._entries.get(entry.pid) is entry:
            del self._entries[entry.pid]
            self._stamp = None
            self._pythons.pop(entry.pid, None)
            self._children.pop(entry.pid, None)
            self._children.get(entry.parent_pid, set()).discard(entry.pid)

    def is_newborn(self, entry: Entry) -> bool:
        """Return whether the process began between the last two refreshes."""
        return 0 < entry.first_tick == self._tick - 1

    def parent(self, entry: Entry) -> Optional[Entry]:
        parent = self._entries.get(entry.parent_pid)
        # A parent that is younger than its child has only inherited the pid.
        if parent is None or parent is entry or parent.started > entry.started:
            return None
        return parent

    def private_ram_mib(self) -> float:
        total = 0
        for entry in self.programs:
            with contextlib.suppress(*UNREADABLE):
                total += self._system.usage(entry.process, with_shared_ram=False).ram_bytes
        return total / MIB

    def launchers_of(self, entry: Entry) -> tuple[int, ...]:
        parent = self.parent(entry)
        if parent and passes_on(parent.argv, entry.argv):
            return (parent.pid, *self.launchers_of(parent))
        return ()

    def children(self, entry: Entry) -> Iterator[Entry]:
        for pid in self._children.get(entry.pid, ()):
            if self.parent(self._entries[pid]) is entry:
                yield self._entries[pid]

    def _look_at(self, entry: Entry) -> None:
        try:
            if entry.may_have_changed(self._system):
                if not entry.process.is_running():  # Also false when the pid has a new owner.
                    raise psutil.NoSuchProcess(entry.pid)
                if self.allocation is None or entry.argv or self.allocation.holds(entry.process):
                    entry.identify()
                if entry.command is not None and not entry.command.is_never_a_job:
                    entry.look_at_libraries(self._system)
        except psutil.ZombieProcess:
            entry.command = None
        except psutil.NoSuchProcess:
            self.forget(entry)
            return
        except UNREADABLE:
            pass
        if entry.command is None:
            self._pythons.pop(entry.pid, None)
        else:
            self._pythons[entry.pid] = entry
        self._due[self._tick + self._ticks_until_next_look(entry)].append(entry)

    def _ticks_until_next_look(self, entry: Entry) -> int:
        """Return the wait. Any Python may import a framework later, and a shell may exec Python."""
        if entry.first_tick and self._tick - entry.first_tick < _YOUNG_FOR_TICKS:
            return 1
        if entry.loaded.package_folders:
            return _YOUNG_FOR_TICKS
        program = file_name(entry.argv[0]).lstrip("-") if entry.argv else ""
        if entry.command is not None or (self._system.forks and program in _SHELLS):
            return _CLOSE_WATCH_TICKS
        return _LOOSE_WATCH_TICKS + entry.pid % _LOOSE_WATCH_TICKS
