"""The watch reads the jobs' metrics between dumps, and adds what is new to the next sample."""

import contextlib
import threading
import time
import traceback
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Optional

import psutil

from gpumon.agent.endings.notes import NotedResults, note_of, notes_in
from gpumon.agent.jobs.process_table import UNREADABLE
from gpumon.agent.stacks.process_view import ProcessView
from gpumon.agent.stacks.progress.position import scopes_of_threads
from gpumon.agent.stacks.py_spy import Dump
from gpumon.agent.stacks.results.job_results import JobResults
from gpumon.agent.stacks.results.kernel import SHELL_MODULE, Kernel
from gpumon.agent.stacks.results.noted import Noted
from gpumon.model.readings.jobs import JobReading
from gpumon.model.readings.progress import Position
from gpumon.model.readings.results import Fit

_KEPT_S = 60
"""A job's last values wait this long after its last sample, for the app to ask how it ended."""
_LOCK_WAIT_S = 0.2
"""A sample waits only this long for a read, which may be of a large file or a slow disk."""


@contextlib.contextmanager
def _contained() -> Iterator[None]:
    """Keep a fault in reading metrics from costing a sample, a position or an ending."""
    try:
        yield
    except Exception:
        traceback.print_exc()


@dataclass
class _Job:
    results: JobResults
    seen_at: float
    pid: int = 0
    """The sources lie in this one of the job's processes."""
    kernel: Optional[Kernel] = None
    """A script has one too if it has merely imported IPython, as Keras does."""
    cell: Optional[int] = None


class ResultsWatch:
    """Jobs are known by the pid of their first process. Any thread may call any method."""

    def __init__(self, may_open_files: bool) -> None:
        """An administrator's reader opens no file whose path the job has chosen."""
        self._may_open_files = may_open_files
        self._jobs: dict[int, _Job] = {}
        self._changed = threading.Condition()
        self._is_polling = False

    def reads(self, pid: int) -> bool:
        """Return whether a process's memory has to stay open."""
        with self._changed:
            jobs = (job for job in self._jobs.values() if job.pid == pid)
            return any(job.kernel or job.results.due_at is not None for job in jobs)

    def take_dump(self, job_pid: int, view: ProcessView, dump: Dump, position: Position) -> None:
        pid, variables = view.process.pid, view.variables
        with self._changed, _contained():
            job = self._jobs.get(job_pid)
            if job is None:
                results = JobResults(partial(self._ask_companion, job_pid))
                job = self._jobs[job_pid] = _Job(results, position.clock)
            if pid == job_pid and job.kernel is None and variables.module(SHELL_MODULE):
                job.kernel, job.pid = Kernel(variables), job.pid or pid
            if dump.is_whole and (position.loop or job.pid == pid):
                job.pid = pid
                threads = scopes_of_threads(dump.threads, variables, view.sources)
                locate = view.locate if self._may_open_files else None
                job.results.look_into(threads, position, locate, position.clock)
                job.results.poll(time.monotonic())
            self._changed.notify()
            if not self._is_polling and job.results.due_at is not None:
                self._is_polling = True
                threading.Thread(target=self._poll, daemon=True).start()

    def amend(self, readings: Sequence[JobReading]) -> list[JobReading]:
        """Add each job's new values and a notebook's cells, and forget jobs that are long gone."""
        # A notebook's reading must wait, as its run would end if it came without its cell.
        has_a_notebook = any(each.job.is_notebook for each in readings)
        if not self._changed.acquire(timeout=-1 if has_a_notebook else _LOCK_WAIT_S):
            return list(readings)
        try:
            now, amended = time.monotonic(), list(readings)
            for index, reading in enumerate(readings):
                with _contained():
                    amended[index] = self._amended(reading, now)
            self._jobs = {p: job for p, job in self._jobs.items() if now - job.seen_at < _KEPT_S}
        finally:
            self._changed.release()
        return amended

    def news(self, job_pid: int) -> tuple[Fit, ...]:
        with self._changed:
            return self._jobs[job_pid].results.take_news() if job_pid in self._jobs else ()

    def last_news(self, job_pid: int, noted: NotedResults, has_succeeded: bool) -> tuple[Fit, ...]:
        """Return the last values of a job that has ended, given what its companion has noted."""
        with self._changed:
            job = self._jobs.pop(job_pid, None)
            self._changed.notify()
        results = job.results if job else JobResults(lambda _: None)
        with _contained():
            results.take_exit(list(map(Noted, noted.objects)), has_succeeded, noted.folder)
        return results.take_news()

    def code_of_cell(self, job_pid: int, number: int) -> str:
        job = self._jobs.get(job_pid)
        return job.kernel.code_of(number) if job and job.kernel and number else ""

    def _amended(self, reading: JobReading, now: float) -> JobReading:
        job = self._jobs.get(reading.job.pid)
        if job is None:
            return reading
        job.seen_at = now
        if job.kernel and reading.job.is_notebook:
            reading = job.kernel.amend(reading)
            end, has_left = reading.cell_end, job.cell and reading.cell != job.cell
            if has_left:
                job.results.finish(bool(end and end.is_outcome_known and not end.traceback))
                job.results.forget()
            job.cell = reading.cell
        news = job.results.take_news()
        return replace(reading, results=news) if news else reading

    def _ask_companion(self, job_pid: int, paths: Sequence[str]) -> None:
        job = self._jobs[job_pid]
        with contextlib.suppress(*UNREADABLE):
            process = psutil.Process(job.pid)
            note = note_of(job.pid, process.create_time(), notes_in(process.environ()))
            if note and self._may_open_files and job.cell is None:
                note.ask_for(paths)

    def _poll(self) -> None:
        with self._changed, _contained():
            try:
                while True:
                    for job in self._jobs.values():
                        job.results.poll(time.monotonic())
                    due = (job.results.due_at for job in self._jobs.values())
                    next_at = min((each for each in due if each is not None), default=None)
                    if next_at is None:
                        return
                    self._changed.wait(next_at - time.monotonic())
            finally:
                self._is_polling = False
