"""One Python process of a job, opened for reading: its variables and its source files."""

import contextlib
import os
import time
from pathlib import Path

import psutil

from gpumon.agent.jobs.frameworks import find_loaded
from gpumon.agent.jobs.process_table import UNREADABLE
from gpumon.agent.stacks import py_spy
from gpumon.agent.stacks.objects import Objects, python_minor
from gpumon.agent.stacks.progress.position import position_in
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
        self._stack = contextlib.ExitStack()
        objects = None
        with contextlib.suppress(*UNREADABLE):
            self.folder = process.cwd()
            files = system.mapped_files(process)
            self.frameworks = [name for name, _ in find_loaded(files).package_folders]
            if minor := python_minor([*files, *process.cmdline()[:1]]):
                objects = Objects(self._stack.enter_context(system.open_memory(process.pid)), minor)
        self.variables = Variables(objects)
        self.sources = Sources(self._locate, script if script.endswith(".ipynb") else None)

    def position(self, dump: py_spy.Dump) -> Position:
        """Its variables have to be read at once, before the job moves on."""
        clock = time.monotonic()
        if self.variables.lacks_modules:
            self.variables.find_modules(dump.interpreter)
        return position_in(dump.threads, self.variables, self.sources, clock)

    def close(self) -> None:
        self._stack.close()

    def _locate(self, file: str) -> Path:
        return self._system.path_in(self.process, os.path.join(self.folder, file))
