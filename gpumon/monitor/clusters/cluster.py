"""A cluster follows Slurm's queue, and gives each job its start and its ending exactly once."""

import contextlib
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Optional

from gpumon.atomic_files import text_of
from gpumon.hosts.kinds.slurm import ClusterHost
from gpumon.hosts.slurm_commands import LastWords
from gpumon.model.readings.exits import ExitReport
from gpumon.model.readings.gpus import Driver, DriverState
from gpumon.model.readings.jobs import Job, JobReading
from gpumon.model.readings.samples import Sample
from gpumon.model.readings.slurm import PENDING, RUNNING, Fate, Queue, SlurmJob
from gpumon.model.results.endings import Outcome
from gpumon.model.results.verdicts import Assessment
from gpumon.model.selftest.changes import Output
from gpumon.model.source_lines import as_a_terminal_shows
from gpumon.model.wire import codec
from gpumon.model.wire.protocol import AgentLeft, FromAgent, Outage
from gpumon.monitor.clusters.endings import needs_its_own_ending, report_on, unwatched_ending
from gpumon.monitor.clusters.listed_jobs import has_started, listed_view, reading_of
from gpumon.monitor.clusters.queue_reader import Asked, QueueReader, file_for, store
from gpumon.monitor.clusters.steps import Node, Steps
from gpumon.monitor.connections.link import Link, Links
from gpumon.monitor.inbox import Inbox
from gpumon.monitor.state.views import (
    Event,
    JobEnded,
    JobStarted,
    JobView,
    PastRunEnded,
    VerdictChanged,
    view_without_readings,
)

_MOST_LOGS_AT_ONCE = 50
_MOST_OUTPUTS_KEPT = 32
_STARTS_AT_ONCE_S = 10
_REMEMBERS_S = 60
"""Slurm is taken to list an ended job for at least this long. Its default is five times that."""
_ANSWERS = Driver(DriverState.OK, "Slurm answers.")


@dataclass(frozen=True)
class Known:
    """gpumon remembers this of a Slurm job, as Slurm forgets it minutes after its end."""

    job: SlurmJob
    running: tuple[Job, ...] = ()
    """These Python jobs were seen in it, and have no ending yet."""
    last_outcome: Optional[Outcome] = None  # noqa: UP045 (the codec)
    is_told: bool = False


@dataclass(frozen=True)
class Memory:
    known: tuple[Known, ...]
    version: int = 1


class Cluster:
    def __init__(
        self,
        link: Link,
        links: Links,
        inbox: Inbox,
        pass_on: Callable[[Link, FromAgent], None],
        remembers: bool,
    ) -> None:
        """`pass_on` has the monitor take a message as if that link had sent it."""
        self.link, self.host = link, ClusterHost(link.host)
        self._links, self._inbox, self._pass_on = links, inbox, pass_on
        self._reader, self._steps = QueueReader(self.host), Steps(self.host, links, inbox)
        self._file = file_for(self.host, "jobs") if remembers else None
        self._stored: Memory | None = None
        if self._file:
            with contextlib.suppress(codec.WireError):
                self._stored = codec.decode(text_of(self._file), Memory)
        self.known = {each.job.key: each for each in self._stored.known} if self._stored else {}
        self._is_first_visit = self._stored is None
        self.asked = Asked()
        self.wanted = ""
        """A command gives the id that it is about. If a job has it, the others are left alone."""
        self.has_the_wanted_job = False
        self.outputs: dict[str, Output] = {}
        self._is_asking = False

    def take(self, link: Link, message: FromAgent) -> FromAgent | None:
        """Return the message that the monitor should act on, if any."""
        if link is self.link:
            return self._tick(message) if isinstance(message, Sample) else None
        node = self._steps.nodes.get(link.host)
        if node is None or not node.is_running:
            return None
        if isinstance(message, Sample):
            return self._placed(node, message)
        assert isinstance(message, Outage | AgentLeft)
        outage = self._steps.note_gone(link, message)
        if outage is None:
            self._pass_on(link, AgentLeft())
        return outage

    def note(self, events: Sequence[Event]) -> None:
        """Note the Python jobs that have ended while their Slurm job goes on."""
        for event in events:
            if isinstance(event, JobEnded | PastRunEnded):
                job = event.job.identity if isinstance(event, JobEnded) else event.job
                if job.host == self.host and not event.ending.is_of_a_cell:
                    self._note_ending(job.pid, event.ending.outcome)

    @property
    def is_looking(self) -> bool:
        """Return whether the queue or some agent's first sample is still to come."""
        nodes = self._steps.nodes.values()
        return not self.asked.time or any(n.is_running and not n.has_sampled for n in nodes)

    def _is_wanted(self, job: SlurmJob) -> bool:
        return not self.has_the_wanted_job or job.place.answers_to(self.wanted)

    def _tick(self, tick: Sample) -> Sample | None:
        if self._reader.is_due and not self._is_asking:
            self._is_asking = True
            self._inbox.in_background(self._reader.read, self._answered, self._failed)
        if self.asked.queue is None:
            return None
        self._list_jobs()
        self._remember()
        return replace(tick, driver=_ANSWERS)

    def _failed(self, reason: str) -> None:
        self._answered(Asked(time.time(), failure=reason))

    def _answered(self, asked: Asked) -> None:
        self._is_asking = False
        is_closed = self._links.open.get(self.host) is not self.link
        if is_closed or asked == self.asked or not (asked.queue or asked.failure):
            return
        is_unbroken = self.asked.queue is not None and asked.time - self.asked.time < _REMEMBERS_S
        self.asked = asked
        if asked.queue is None:
            self.link.state.listed = {}
            self._pass_on(self.link, Outage(time.time(), asked.failure))
            return
        self._take_queue(asked.queue)
        self._steps.follow(asked.queue, self._is_wanted)
        self._read_endings(self._over(asked.queue, is_unbroken))

    def _take_queue(self, queue: Queue) -> None:
        begun = {k.job.place.array for k in self.known.values() if k.job.place.state != PENDING}
        self.has_the_wanted_job |= any(job.place.answers_to(self.wanted) for job in queue.jobs)
        for job in filter(self._is_wanted, queue.jobs):
            before = self.known.get(job.key)
            # What had ended before gpumon ever looked is no news, unless a command asks for it.
            is_old = self._is_first_visit and job.fate is not None and not self.has_the_wanted_job
            self.known[job.key] = replace(before, job=job) if before else Known(job, is_told=is_old)
            has_waited = before is not None and _has_waited(before.job, job)
            is_first = not job.place.array or job.place.array not in begun
            if has_waited and is_first and job.place.state == RUNNING:
                begun.add(job.place.array)
                view = listed_view(self.host, [job], "")
                self._inbox.tell(JobStarted(time.time(), view, has_started(job)))
        listed = {job.key for job in queue.jobs}
        self.known = {k: each for k, each in self.known.items() if k in listed or not each.is_told}
        self._is_first_visit = False

    def _over(self, queue: Queue, is_unbroken: bool) -> list[SlurmJob]:
        """Return the jobs that need an ending, with the state of any that has left the queue."""
        listed, ids = {job.key for job in queue.jobs}, {job.id for job in queue.jobs}
        over = []
        for job in (each.job for each in self.known.values() if not each.is_told):
            if job.fate:
                over.append(job)
            elif job.key not in listed:
                state = Fate.REQUEUED.value if job.id in ids else job.place.state
                # A waiting task has no record of its own, so none is left when it is cancelled.
                if is_unbroken and job.place.array and state == PENDING:
                    state = Fate.CANCELLED.value
                over.append(replace(job, place=replace(job.place, state=state)))
        return over

    def _read_endings(self, over: list[SlurmJob]) -> None:
        jobs = over[:_MOST_LOGS_AT_ONCE]

        def read(found: list[LastWords]) -> None:
            if self._links.open.get(self.host) is self.link:
                for job, last_words in zip(jobs, found, strict=True):
                    self._end(job, last_words)
                self._remember()
                self._read_endings(over[len(jobs) :])

        if jobs:  # After a failure, the next queue brings another try.
            self._inbox.in_background(
                partial(self.host.read_last_words, jobs), read, lambda _: None
            )

    def _end(self, job: SlurmJob, last_words: LastWords) -> None:
        known = self.known.get(job.key)
        if known is None or known.is_told:
            return
        self.known[job.key] = Known(known.job, is_told=True)
        output = Output(as_a_terminal_shows(last_words.log), job.log)
        self.outputs = dict([*self.outputs.items(), (job.id, output)][-_MOST_OUTPUTS_KEPT:])
        self.link.state.listed.pop(job.key, None)
        nodes = self._steps.of(job)
        reports: dict[int, ExitReport] = {}
        for node in (node for node in nodes if node.host in self._links.open):
            link = self._links.open[node.host]
            exits = {
                v.job: report_on(v.job, node.farewell, last_words) for v in link.state.jobs.values()
            }
            reports |= {each.pid: exits[each] for each in exits if not each.is_on_a_further_node}
            self._pass_on(link, AgentLeft(tuple(exits.values())))
        self._steps.forget(nodes)
        for each in (each for each in known.running if each.pid not in reports):
            reports[each.pid] = report_on(each, AgentLeft(), last_words)
            self._end_unwatched(job, JobReading(each, (), scheduler=job.place), reports[each.pid])
        if needs_its_own_ending(last_words.end.fate, list(reports.values()), known.last_outcome):
            script = reading_of(job)
            self._end_unwatched(job, script, report_on(script.job, AgentLeft(), last_words))

    def _end_unwatched(self, job: SlurmJob, reading: JobReading, report: ExitReport) -> None:
        ending = unwatched_ending(job, reading.job, report, time.time())
        view = view_without_readings(self.host, reading, Assessment("", "", ""), ending)
        if ending.was_training:
            self.link.state.keep_ended([view])
        self._inbox.tell(JobEnded(time.time(), view, ending))

    def _note_ending(self, pid: int, outcome: Outcome) -> None:
        for key, known in self.known.items():
            if any(job.pid == pid for job in known.running):
                running = tuple(job for job in known.running if job.pid != pid)
                self.known[key] = replace(known, running=running, last_outcome=outcome)

    def _placed(self, node: Node, sample: Sample) -> Sample:
        """Note a node's Python jobs, and give each of them its place in Slurm."""
        node.has_sampled, node.failures, known = True, 0, self.known[node.job.key]
        pids = {job.pid for job in known.running}
        jobs = (reading.job for reading in sample.jobs if not reading.job.is_on_a_further_node)
        new = tuple(job for job in jobs if job.pid not in pids)
        if new:
            self.known[node.job.key] = replace(known, running=known.running + new)
        if sample.jobs:
            self.link.state.listed.pop(node.job.key, None)
        readings = (replace(reading, scheduler=node.job.place) for reading in sample.jobs)
        return replace(sample, jobs=tuple(readings))

    def _list_jobs(self) -> None:
        """List each job that no agent shows, with the waiting tasks of an array as one."""
        groups: dict[str, list[SlurmJob]] = defaultdict(list)
        for job in (each.job for each in self.known.values() if not each.is_told):
            links = (self._links.open.get(node.host) for node in self._steps.of(job))
            if job.place.state == PENDING:
                groups[job.place.array or job.key].append(job)
            elif not any(link and link.state.jobs for link in links):
                groups[job.key].append(job)
        views = (
            listed_view(self.host, jobs, self._why_unseen(jobs[0])) for jobs in groups.values()
        )
        before, self.link.state.listed = self.link.state.listed, {v.job.id: v for v in views}
        for key, view in self.link.state.listed.items():
            if _is_news(before.get(key), view):
                self._inbox.tell(VerdictChanged(time.time(), view))

    def _why_unseen(self, job: SlurmJob) -> str:
        return next((node.why_unseen for node in self._steps.of(job)), "")

    def _remember(self) -> None:
        memory = Memory(tuple(self.known.values()))
        if self._file and memory != self._stored:
            self._stored = memory
            store(self._file, memory)


def _has_waited(before: SlurmJob, now: SlurmJob) -> bool:
    """Return whether a job was waiting, and not just caught in the moment before its start."""
    if before.place.state not in (PENDING, "CONFIGURING"):
        return False
    return bool(before.place.reason) or (now.started_at or 0) - now.submitted > _STARTS_AT_ONCE_S


def _is_news(before: JobView | None, now: JobView) -> bool:
    """Return whether to tell of a listed job. A passing state such as COMPLETING is no news."""
    has_changed = before is None or before.assessment != now.assessment
    return has_changed and now.assessment.id != "slurm-state"
