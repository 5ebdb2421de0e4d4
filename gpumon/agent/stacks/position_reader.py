"""This module reads a job's memory to find its position: its current loop, step and epoch."""

import contextlib
import os
import threading
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Optional

import psutil

from gpumon.agent.jobs.frameworks import find_loaded
from gpumon.agent.jobs.process_table import UNREADABLE
from gpumon.agent.stacks import py_spy
from gpumon.agent.stacks.cpython.layouts import possible_layouts
from gpumon.agent.stacks.cpython.objects import Objects
from gpumon.agent.stacks.fingerprints import fingerprint_of
from gpumon.agent.stacks.progress.position import position_in
from gpumon.agent.stacks.ranks import Rank, rank_of, splits_its_data
from gpumon.agent.stacks.sources import Sources
from gpumon.agent.stacks.variables import Variables
from gpumon.agent.system.interface import System
from gpumon.model.readings.jobs import FrameworkName
from gpumon.model.readings.profiles import MAIN_ENTRY_POINTS
from gpumon.model.readings.progress import Position

_MAX_OPEN_PROCESSES = 8
"""This many processes are kept open, one for each card of a large machine (heuristic)."""


class ProcessView:
    """This holds one Python process open, with its variables and its source files."""

    def __init__(self, process: psutil.Process, system: System, script: str = "") -> None:
        self.process, self._system = process, system
        self.folder = ""
        self.frameworks: list[FrameworkName] = []
        self.variables = Variables()
        self.rank: Optional[Rank] = None
        self.loop = ""
        """This is the id of the loop that the process was last seen in."""
        self._has_looked_for_a_rank = self._splits_its_data = False
        self.sources = Sources(self._locate, script if script.endswith(".ipynb") else None)
        self._stack = contextlib.ExitStack()
        with contextlib.suppress(*UNREADABLE):
            self.folder = process.cwd()
            files = system.mapped_files(process)
            self.frameworks = [name for name, _ in find_loaded(files).package_folders]
            layouts = possible_layouts([*files, *process.cmdline()[:1]])
            read = self._stack.enter_context(system.open_memory(process.pid))
            self.variables = Variables([Objects(read, layout) for layout in layouts])

    def position(self, dump: py_spy.Dump) -> Position:
        """Call this straight after the dump, before the job changes its variables."""
        clock = time.monotonic()
        if not self.variables.has_modules:
            self.variables.find_modules(dump.interpreter)
        position = position_in(dump.threads, self.variables, self.sources)
        # A trainer may set the variables that tell the rank only as its loop begins.
        if not self._has_looked_for_a_rank or position.loop not in ("", self.loop):
            self.rank = rank_of(self.process, dump.threads, self.environment_variable)
            self._splits_its_data = False
        self._has_looked_for_a_rank, self.loop = True, position.loop or self.loop
        return replace(position, clock=clock)

    def samples_in_a_step(self, dump: py_spy.Dump, batch_size: Optional[int]) -> Optional[int]:
        """Return the samples of all ranks together, or None if ranks may share one batch."""
        if not (self.rank and batch_size):
            return batch_size
        if not self._splits_its_data:
            self._splits_its_data = splits_its_data(dump.threads, self.variables)
        return batch_size * self.rank.total if self._splits_its_data else None

    def environment_variable(self, name: str) -> Optional[str]:
        value = self.variables.environment_variable(name)
        with contextlib.suppress(*UNREADABLE):
            value = value or self.process.environ().get(name)
        return value

    def close(self) -> None:
        self._stack.close()

    def _locate(self, file: str) -> Path:
        return self._system.path_in(self.process, os.path.join(self.folder, file))


class PositionReader:
    """This reads positions. It caches each process's modules and source, which are costly."""

    def __init__(self, system: System) -> None:
        self._system = system
        self._views: dict[int, ProcessView] = {}
        """The view that is to be closed first comes first."""
        self._leaders: dict[int, int] = {}
        """For the pid of a job's first process, this is the process that was last in a loop."""
        self._lock = threading.Lock()

    def read(self, pids: Sequence[int]) -> Position:
        """Return the position of the first process that is in a loop. This skips launchers."""
        position = Position()
        with self._lock:
            # One rank is followed throughout, also when another is busier or all of them rest.
            leaders = [self._leaders.pop(pid) for pid in pids[:1] if pid in self._leaders]
            running = [pid for pid in leaders if self._views[pid].process.is_running()]
            for pid in dict.fromkeys([*running, *pids]):
                with contextlib.suppress(psutil.Error):
                    position = self._read_one(pid)
                if position.loop:
                    self._leaders[pids[0]] = pid
                    break
            self._close_unused()
        return position

    def _read_one(self, pid: int) -> Position:
        dump = py_spy.whole_dump(pid)
        if not dump.threads:
            return Position(is_refused=dump.is_refused)
        view = self._views.pop(pid, None)
        if view is None or not view.process.is_running():
            view = ProcessView(psutil.Process(pid), self._system)
        self._views[pid] = view
        position = view.position(dump)
        if not (position.loop and position.steps):  # It may have imported tqdm since.
            view.variables.find_modules(dump.interpreter)
        if not position.loop:
            self._views = {pid: view, **self._views}
        main = max(dump.threads, key=_is_the_main_thread)
        checksum = fingerprint_of(main, view.variables, view.sources).checksum
        samples = view.samples_in_a_step(dump, position.batch_size)
        return replace(position, batch_size=samples, fingerprint=checksum)

    def _close_unused(self) -> None:
        for number, (pid, view) in enumerate(reversed(list(self._views.items()))):
            if number >= _MAX_OPEN_PROCESSES or not view.process.is_running():
                self._views.pop(pid).close()
        self._leaders = {job: pid for job, pid in self._leaders.items() if pid in self._views}


def _is_the_main_thread(thread: py_spy.Thread) -> bool:
    return any(frame.name in MAIN_ENTRY_POINTS for frame in thread.stack.frames[-1:])
