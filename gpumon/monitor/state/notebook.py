"""This module cuts the life of a notebook's kernel into trainings, each of which is a run."""

from dataclasses import replace
from typing import NamedTuple

from gpumon.analysis.endings.last_seen import READINGS_LAG_S, LastSeen, cell_seems_over, last_seen
from gpumon.analysis.endings.outcomes import ending_of_cell
from gpumon.analysis.live.activity.training import Training
from gpumon.analysis.live.snapshot import Snapshot
from gpumon.analysis.load import Cores
from gpumon.model.readings.exits import CellEnd
from gpumon.model.results.endings import Ending
from gpumon.monitor.log_reader import LOG_READER

_SHORTEST_TRAINING_S = 3
"""A cell with no sign of a loop counts as a training after this much work on a model."""
_NOTE_COMES_WITHIN_S = 3
"""The companion notes a cell's end a moment after the kernel's memory shows it."""


class CellRun(NamedTuple):
    part: int
    """This is the cell's execution count. If that is unknown, it is the negative of `began`."""
    began: float
    """This is in Unix seconds."""
    is_over: bool = False


class Notebook:
    """Ages are the job's, in seconds since gpumon first saw it."""

    def __init__(self) -> None:
        self.run: CellRun | None = None
        """This is the training that is under way, or else the last one."""
        self._cell: int | None = None
        self._began: float | None = None
        """The current cell began at this age. Where cells cannot be seen, its work began then."""
        self._counts_from = -1.0
        """Any load before this age belongs to the training before."""
        self._trained_s = self._overdue_s = 0.0

    @property
    def is_training(self) -> bool:
        return self.run is not None and not self.run.is_over

    def has_begun_a_cell(self, job: Snapshot) -> bool:
        """Note where the current cell began, and return whether that was in the latest sample."""
        cell, start = job.reading.cell, job.age - job.sample.seconds_covered
        if self.is_training or job.reading.cell_end:
            return False
        is_new = cell is not None and self._cell is not None and cell != self._cell
        is_resting = not job.readings.gives_gpu_work and (job.reading.cpu_cores or 0) < Cores.QUIET
        if is_new or cell == 0 or (cell is None and is_resting):
            self._began, self._trained_s = None, 0.0
        if self._began is None and (cell or (cell is None and not is_resting)):
            self._began = start
        self._cell = cell
        return is_new and bool(cell)

    def follow(self, job: Snapshot) -> Ending | None:
        """Begin a run once a cell is seen to train, and return its ending once it is over."""
        reading, began = job.reading, self._began
        is_at_work = job.stretch.last_at == job.age and job.age > self._counts_from
        if is_at_work and (job.training >= Training.LIKELY or job.readings.gives_gpu_work):
            self._trained_s += job.sample.seconds_covered
        has_trained = bool(reading.results) or self._trained_s >= _SHORTEST_TRAINING_S
        if began is not None and (has_trained or self._has_a_loop(job, began)):
            self._begin(job, began)
        end = reading.cell_end
        if self.is_training and self._cell and reading.cell not in (None, self._cell):
            self._overdue_s += job.sample.seconds_covered
            if self._overdue_s > _NOTE_COMES_WITHIN_S:
                end = end or CellEnd(is_outcome_known=False)
        if end is None and not (self.is_training and cell_seems_over(job)):
            return None
        return self._end(job, end)

    def last_seen(self, job: Snapshot, xids: tuple[int, ...] = ()) -> LastSeen:
        """Return the facts of the current cell, or of the kernel if it is not training."""
        seen = last_seen(job, max(self._counts_from, self._began or job.age), xids)
        seen = replace(seen, notebook=job.reading.job.script, was_training=self.is_training)
        if not self.is_training or self._began is None:
            return replace(seen, is_idle_kernel=not job.reading.cell)
        name = f"Cell [{self._cell}] of {seen.name}" if self._cell else f"A cell of {seen.name}"
        until = job.age if job.reading.notes_its_cells else job.stretch.last_at or job.age
        return replace(seen, name=name, ran_for_s=until - self._began)

    def _has_a_loop(self, job: Snapshot, began: float) -> bool:
        loop = job.loop
        is_of_this_cell = loop.read_at > max(began + 1, self._counts_from) or loop.has_moved_on
        return loop.was_surely_training and is_of_this_cell

    def _begin(self, job: Snapshot, began: float) -> None:
        if not self.is_training:
            time = job.sample.time - (job.age - began)
            self._began, self.run = began, CellRun(self._cell or -round(time), time)

    def _end(self, job: Snapshot, end: CellEnd | None) -> Ending | None:
        if end and not self.is_training:
            began = job.age - end.seconds - job.sample.seconds_covered
            seen = last_seen(job, max(began, self._counts_from))
            # An error such as a full card shows a training that was too short for any other sign.
            seen = replace(seen, was_training=seen.was_training and self._cell is None)
            if ending_of_cell(end, seen, LOG_READER).was_training:
                self._begin(job, self._began or began)
        ending = None
        if self.run and self.is_training:
            ending = ending_of_cell(end, self.last_seen(job), LOG_READER)
            self.run, self._counts_from = self.run._replace(is_over=True), job.age + READINGS_LAG_S
        self._began, self._trained_s, self._overdue_s = None, 0.0, 0.0
        self._cell = None if job.reading.cell is None else 0
        return ending
