"""The tracker keeps each job's processes and log open, so that it can tell how the job ended.

It also finds each process's note, a file in which gpumon's companion records the exit.
"""

import contextlib
import math
import os
import threading
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import IO, Callable, Optional

import psutil

from gpumon.agent.endings.notes import NotedResults, NoteFile, note_of, notes_in
from gpumon.agent.endings.output_ends import OutputFile, end_of, end_of_log, output_files
from gpumon.agent.jobs.grouping import Group
from gpumon.agent.jobs.identity import find_process
from gpumon.agent.jobs.process_table import UNREADABLE, Entry
from gpumon.agent.system.interface import System
from gpumon.model.errors import UserError
from gpumon.model.readings.exits import SAVES_WITHIN_S, ExitReport, ProcessExit, Status
from gpumon.model.readings.jobs import SAME_START_S, JobReading
from gpumon.model.selftest.changes import Output

_KEPT_S = 45
"""An ended process is remembered this long, as a launcher may outlive a failed worker by 30 s."""
_COUNT_KILLS_EVERY_S = 4
_KILLED_FOR_RAM_WITHIN_S = _COUNT_KILLS_EVERY_S + 2
"""An exit this close to an out-of-memory kill is attributed to it, as either may be seen late."""
# These limits bound the size of a report, and the number of files that the agent holds open.
_MOST_WORKERS_REPORTED = 4
_MOST_OPEN_LOGS = 200
_MOST_OUTPUTS_KEPT = 32


@dataclass
class _Process:
    pid: int
    note: Optional[NoteFile]
    gone_at: Optional[float] = None
    exit: Optional[ProcessExit] = None
    results: NotedResults = field(default_factory=NotedResults)


@dataclass
class _Job:
    pid: int
    started: float
    variables: Mapping[str, str]
    log: Optional[IO[bytes]] = None
    log_start: int = 0
    """The log is read only from this offset, as earlier text may be from another run."""
    log_end: str = ""
    outputs: list[OutputFile] = field(default_factory=list)
    pids: tuple[int, ...] = ()
    processes: dict[int, _Process] = field(default_factory=dict)
    times_busiest: Counter[int] = field(default_factory=Counter)
    gone_at: Optional[float] = None
    ended_by_user_at: float = -math.inf
    is_notebook: bool = False


class ExitTracker:
    """The sampler calls `follow` and `sweep` for each sample. Any thread may call `report`."""

    def __init__(self, system: System, clock: Callable[[], float]) -> None:
        self._system, self._clock = system, clock
        self._statuses = system.exit_statuses()
        self._jobs: dict[str, _Job] = {}
        self._last_outputs: dict[int, Output] = {}
        """The output of each job that has ended is kept, as the next may write over its file."""
        self._lock = threading.Lock()
        self._kills: Optional[int] = None
        self._kills_counted_at = 0.0
        self._needs_a_count = False
        """A process has come or gone since the kills were last counted."""
        self._killed_for_ram_at: list[float] = []

    def follow(self, group: Group, reading: JobReading, busiest: int) -> JobReading:
        """Track a job's processes, and return its reading with any notebook cell that has ended."""
        with self._lock:
            job = self._jobs.get(reading.job.id)
            if job is None or job.gone_at is not None:
                self._forget_job(reading.job.id)
                job = self._jobs[reading.job.id] = self._begin(group.root)
                job.is_notebook = reading.job.is_notebook
            if job.pids != reading.pids:
                job.pids, self._needs_a_count = reading.pids, True
                self._update_members(job, group)
            job.times_busiest[busiest] += 1
            job.outputs = [each.measured() for each in job.outputs]
            note = job.processes[job.pid].note
        if note is None or not reading.job.is_notebook:
            return reading
        return replace(reading, notes_its_cells=True, cell_end=note.newest_cell())

    def sweep(self, running: Mapping[str, object]) -> None:
        """Note the jobs that are no longer running, and forget those that ended long ago."""
        now = self._clock()
        with self._lock:
            for job_id, job in list(self._jobs.items()):
                if job.gone_at is None and job_id not in running:
                    self._note_gone(job)
                elif job.gone_at is None and len(job.processes) > 1:
                    self._forget_old_workers(job, now)
                elif job.gone_at is not None and now - job.gone_at > _KEPT_S:
                    self._forget_job(job_id)
            if self._needs_a_count or now >= self._kills_counted_at + _COUNT_KILLS_EVERY_S:
                self._count_kills(now)

    @contextlib.contextmanager
    def ended_by_user(self, pid: int, gently: bool) -> Iterator[None]:
        """Note that the user is ending a job, unless that fails or only interrupts a cell."""
        with self._lock:
            jobs = [job for job in self._jobs.values() if pid in job.pids]
        jobs = [job for job in jobs if not (gently and job.is_notebook)]
        for job in jobs:
            job.ended_by_user_at = self._clock()
        try:
            yield
        except UserError:
            for job in jobs:
                job.ended_by_user_at = -math.inf
            raise

    def followed(self) -> list[tuple[int, float]]:
        """Return the pid and the start of each job that runs, or has only just ended."""
        with self._lock:
            return [(job.pid, job.started) for job in self._jobs.values()]

    def report(self, pid: int, started: float) -> ExitReport:
        """Return how a job ended. For a failed job on Windows, this takes a few seconds."""
        if is_alive(pid, started):
            return ExitReport(ProcessExit(pid), is_alive=True)
        with self._lock:
            job = self._job_of(pid, started)
            report = self._report_on(job) if job else None
        if report is None:
            return _from_notes_alone(pid, started)
        return report if report.main.status == Status(0) else self._system.with_events(report)

    def noted_results(self, pid: int, started: float) -> NotedResults:
        """Return the metrics in an ended job's notes. Call this first, as `report` removes them."""
        with self._lock:
            job = self._job_of(pid, started)
            if job:
                noted = [
                    p.results if p.exit or not p.note else p.note.results()
                    for p in job.processes.values()
                ]
            else:
                noted = [
                    each.results() for each in notes_in(os.environ) if each.is_of(pid, started)
                ]
        # The ranks of one job have the same metrics, so only the first of them counts.
        return next((each for each in noted if each.objects), NotedResults())

    def output_end(self, pid: int, started: float) -> Output:
        with self._lock:
            job = self._job_of(pid, started)
            if job is None or job.gone_at is not None:
                return self._last_outputs.get(pid, Output(""))
        return end_of(job.outputs)

    def close(self) -> None:
        with self._lock:
            for job in self._jobs.values():
                if job.log:
                    job.log.close()
            self._statuses.close()

    def _job_of(self, pid: int, started: float) -> Optional[_Job]:
        jobs = (job for job in self._jobs.values() if abs(job.started - started) <= SAME_START_S)
        return next((job for job in jobs if job.pid == pid), None)

    def _begin(self, root: Entry) -> _Job:
        variables = {}
        with contextlib.suppress(*UNREADABLE):
            variables = root.process.environ()
        wanted = ("HOME", "XDG_STATE_HOME", "LOCALAPPDATA")
        job = _Job(root.pid, root.started, {k: variables[k] for k in wanted if k in variables})
        job.outputs = output_files(root.process, self._system)
        path = self._system.error_log(root.process)
        if path and sum(each.log is not None for each in self._jobs.values()) < _MOST_OPEN_LOGS:
            with contextlib.suppress(OSError):
                job.log = path.open("rb")
                job.log_start = job.log.seek(0, os.SEEK_END)
        return job

    def _update_members(self, job: _Job, group: Group) -> None:
        new = [m.pid for m in group.members if m.command and m.pid not in job.processes]
        notes = notes_in(job.variables) if new else []
        for pid in new:
            note = note_of(pid, job.started, notes)
            is_ours = note is not None and note.mark(job.pid, job.started)
            job.processes[pid] = _Process(pid, note if is_ours else None)
            self._statuses.watch(pid)
        for process in job.processes.values():
            if process.pid not in job.pids:
                self._read_note(process)

    def _read_note(self, process: _Process) -> None:
        """Read an ended process's note at once, as another gpumon may soon remove it."""
        if process.gone_at is None:
            note, status = process.note.read() if process.note else (None, None)
            process.results = process.note.results() if process.note else NotedResults()
            self._needs_a_count = True
            process.gone_at, process.exit = self._clock(), ProcessExit(process.pid, status, note)

    def _note_gone(self, job: _Job) -> None:
        job.gone_at = self._clock()
        earlier = list(self._last_outputs.items())[1 - _MOST_OUTPUTS_KEPT :]
        self._last_outputs = dict([*earlier, (job.pid, end_of(job.outputs))])
        for process in job.processes.values():
            self._read_note(process)
        if job.log:
            with contextlib.suppress(OSError), job.log as log:
                job.log_end = end_of_log(log, job.log_start)
            job.log = None

    def _count_kills(self, now: float) -> None:
        self._kills_counted_at, self._needs_a_count = now, False
        before = self._kills
        self._kills = self._system.kills_for_ram() if self._jobs else None
        if before is not None and self._kills is not None and self._kills > before:
            self._killed_for_ram_at = [*self._killed_for_ram_at[-9:], now]

    def _report_on(self, job: _Job) -> ExitReport:
        if job.gone_at is None:
            self._note_gone(job)
            self._count_kills(self._clock())
        exits = [self._exit_of(job, process) for process in job.processes.values()]
        main = next(each for each in exits if each.pid == job.pid)
        failed = [each for each in exits if each is not main and _has_failed(each)]
        failed.sort(key=lambda each: (-each.seconds_before, _noted_time(each)))
        deaths = [(job.gone_at or 0) - each.seconds_before for each in (main, *failed)]
        gaps = (abs(death - kill) for death in deaths for kill in self._killed_for_ram_at)
        note = job.processes[job.pid].note
        last_cell = note.newest_cell() if note else None
        for process in job.processes.values():
            if process.note:
                process.note.remove()
        return ExitReport(
            main,
            tuple(failed[:_MOST_WORKERS_REPORTED]),
            "" if main.status == Status(0) and not failed else job.log_end,
            None if self._kills is None else any(gap <= _KILLED_FOR_RAM_WITHIN_S for gap in gaps),
            was_ended_by_user=(job.gone_at or 0) - job.ended_by_user_at < SAVES_WITHIN_S,
            cell_end=last_cell,
        )

    def _exit_of(self, job: _Job, process: _Process) -> ProcessExit:
        noted = process.exit or ProcessExit(process.pid)
        return replace(
            noted,
            status=self._statuses.status(process.pid) or noted.status,
            seconds_before=(job.gone_at or 0) - (process.gone_at or 0),
            did_the_work=job.times_busiest[process.pid] > job.times_busiest[job.pid],
        )

    def _forget_old_workers(self, job: _Job, now: float) -> None:
        for process in list(job.processes.values()):
            if process.gone_at is not None and now - process.gone_at > _KEPT_S:
                self._statuses.forget(process.pid)
                if process.note:
                    process.note.remove()
                del job.processes[process.pid], job.times_busiest[process.pid]

    def _forget_job(self, job_id: str) -> None:
        """Forget a job but leave its notes, as the app may ask for them after a restart."""
        job = self._jobs.pop(job_id, None)
        if job:
            # A job can turn out to be another one's worker.
            kept = {pid for other in self._jobs.values() for pid in other.processes}
            for pid in job.processes.keys() - kept:
                self._statuses.forget(pid)


def _has_failed(worker: ProcessExit) -> bool:
    """Return whether a worker failed. SIGTERM does not count, as a job ends its workers with it."""
    if worker.note and worker.note.traceback:
        return True
    return worker.status not in (None, Status(0), Status(signal="SIGTERM"))


def _noted_time(process: ProcessExit) -> float:
    return (process.note.time or 0) if process.note else 0


def is_alive(pid: int, started: float) -> bool:
    try:
        return find_process(pid, started).status() != psutil.STATUS_ZOMBIE
    except psutil.AccessDenied:
        return True
    except psutil.Error:
        return False


def _from_notes_alone(pid: int, started: float) -> ExitReport:
    """Report on a job that ended while this agent was not watching."""
    exits = []
    for file in notes_in(os.environ):
        if file.is_of(pid, started):
            note, status = file.read()
            exits.append(ProcessExit(file.pid, status, note))
            file.remove()
    failed = [each for each in exits if each.pid != pid and _has_failed(each)]
    failed.sort(key=_noted_time)
    return ExitReport(
        next((each for each in exits if each.pid == pid), ProcessExit(pid)),
        tuple(failed[:_MOST_WORKERS_REPORTED]),
        was_watched=False,
        machine_restarted=psutil.boot_time() > started + SAME_START_S,
    )
