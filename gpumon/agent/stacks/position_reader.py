"""Reads where each job's training is, again and again, at as little cost as it can."""

import contextlib
import threading
from collections.abc import Sequence

import psutil

from gpumon.agent.stacks import py_spy
from gpumon.agent.stacks.process_view import ProcessView
from gpumon.agent.system.interface import System
from gpumon.model.readings.progress import Position

_MOST_KEPT_OPEN = 8
_TRIES = 3


class PositionReader:
    """Finding a process's modules and parsing its script cost far more than a read does."""

    def __init__(self, system: System) -> None:
        self._system = system
        self._views: dict[int, ProcessView] = {}
        self._lock = threading.Lock()

    def read(self, pids: Sequence[int]) -> Position:
        """A launcher comes first, and then the process that does the work."""
        position = Position()
        with self._lock:
            for pid in sorted(pids, key=lambda pid: pid not in self._views):
                with contextlib.suppress(psutil.Error):
                    position = self._of_one(pid)
                if position.loop:
                    break
            self._close_unused()
        return position

    def _of_one(self, pid: int) -> Position:
        # A read that does not pause the job fails now and then.
        dumps = (py_spy.dump(pid, with_variables=True) for _ in range(_TRIES))
        dump = next((d for d in dumps if d.threads or d.denied or d.hopeless), py_spy.Dump())
        if not dump.threads:
            return Position(is_refused=dump.denied or dump.hopeless)
        view = self._views.pop(pid, None)
        if view is None or not view.process.is_running():
            view = ProcessView(psutil.Process(pid), self._system)
        self._views[pid] = view
        position = view.position(dump)
        if not (position.loop and position.steps):  # It may have imported tqdm since.
            view.variables.find_modules(dump.interpreter)
        if not position.loop:
            self._views = {pid: view, **self._views}  # The first to give way.
        return position

    def _close_unused(self) -> None:
        for number, (pid, view) in enumerate(reversed(list(self._views.items()))):
            if number >= _MOST_KEPT_OPEN or not view.process.is_running():
                self._views.pop(pid).close()
