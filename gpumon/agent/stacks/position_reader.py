"""This module reads a job's memory to find its position: its current loop, step and epoch."""

import contextlib
import threading
from collections.abc import Sequence
from dataclasses import replace

import psutil

from gpumon.agent.stacks import py_spy
from gpumon.agent.stacks.fingerprints import fingerprint_of
from gpumon.agent.stacks.process_view import ProcessView
from gpumon.agent.stacks.results.watch import ResultsWatch
from gpumon.agent.system.interface import System
from gpumon.model.readings.profiles import MAIN_ENTRY_POINTS
from gpumon.model.readings.progress import Position

_MAX_OPEN_PROCESSES = 8
"""This many processes are kept open, one for each card of a large machine (heuristic)."""


class PositionReader:
    """This reads positions. It caches each process's modules and source, which are costly."""

    def __init__(self, system: System, is_elevated: bool = False) -> None:
        self._system = system
        self._views: dict[int, ProcessView] = {}
        """The view that is to be closed first comes first."""
        self._leaders: dict[int, int] = {}
        """For the pid of a job's first process, this is the process that was last in a loop."""
        self._lock = threading.Lock()
        self.results = ResultsWatch(may_open_files=not is_elevated)

    def read(self, pids: Sequence[int]) -> Position:
        """Return the position of the first process that is in a loop. This skips launchers."""
        position = Position()
        with self._lock:
            # One rank is followed throughout, also when another is busier or all of them rest.
            leaders = [self._leaders.pop(pid) for pid in pids[:1] if pid in self._leaders]
            running = [pid for pid in leaders if self._views[pid].process.is_running()]
            for pid in dict.fromkeys([*running, *pids]):
                with contextlib.suppress(psutil.Error):
                    position = self._read_one(pid, pids[0])
                if position.loop:
                    self._leaders[pids[0]] = pid
                    break
            self._close_unused()
        return position

    def _read_one(self, pid: int, job_pid: int) -> Position:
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
        self.results.take_dump(job_pid, view, dump, position)
        main = max(dump.threads, key=_is_the_main_thread)
        checksum = fingerprint_of(main, view.variables, view.sources).checksum
        samples = view.samples_in_a_step(dump, position.batch_size)
        return replace(position, batch_size=samples, fingerprint=checksum)

    def _close_unused(self) -> None:
        for number, (pid, view) in enumerate(reversed(list(self._views.items()))):
            is_surplus = number >= _MAX_OPEN_PROCESSES and not self.results.reads(pid)
            if is_surplus or not view.process.is_running():
                self._views.pop(pid).close()
        self._leaders = {job: pid for job, pid in self._leaders.items() if pid in self._views}


def _is_the_main_thread(thread: py_spy.Thread) -> bool:
    return any(frame.name in MAIN_ENTRY_POINTS for frame in thread.stack.frames[-1:])
