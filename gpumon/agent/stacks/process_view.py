"""A view holds one Python process open, with its variables and its source files."""

import contextlib
import os
import time
from dataclasses import replace
from pathlib import Path
from typing import Optional

import psutil

from gpumon.agent.jobs.frameworks import find_loaded
from gpumon.agent.jobs.process_table import UNREADABLE
from gpumon.agent.stacks import py_spy
from gpumon.agent.stacks.cpython.layouts import possible_layouts
from gpumon.agent.stacks.cpython.objects import Objects
from gpumon.agent.stacks.progress.position import position_in
from gpumon.agent.stacks.ranks import Rank, rank_of, splits_its_data
from gpumon.agent.stacks.sources import Sources
from gpumon.agent.stacks.variables import Variables
from gpumon.agent.system.interface import System
from gpumon.model.readings.jobs import FrameworkName
from gpumon.model.readings.progress import Position


class ProcessView:
    def __init__(self, process: psutil.Process, system: System, script: str = "") -> None:
        self.process, self._system = process, system
        self.folder = ""
        self.frameworks: list[FrameworkName] = []
        self.variables = Variables()
        self.rank: Optional[Rank] = None
        self.loop = ""
        """This is the id of the loop that the process was last seen in."""
        self._has_looked_for_a_rank = self._splits_its_data = False
        self.sources = Sources(self.locate, script if script.endswith(".ipynb") else None)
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

    def locate(self, file: str) -> Path:
        return self._system.path_in(self.process, os.path.join(self.folder, file))
