"""A link joins a host's connection, its state, and the questions that await its answers."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from gpumon.model.hosts import Connection, Host
from gpumon.model.readings.jobs import Job
from gpumon.model.readings.samples import Sample
from gpumon.model.results.recordings import Message, topic_of
from gpumon.model.wire.protocol import (
    Answer,
    Cancel,
    Configure,
    Failure,
    FindGpuResets,
    ListProcesses,
    Progress,
    ProgressUpdate,
    Question,
    ReadExit,
    Reply,
    Request,
)
from gpumon.monitor.connections.recent import RecentMessages
from gpumon.monitor.state.host_state import HostState

Answered = Callable[[Answer], None]
Told = Callable[[ProgressUpdate], None]
Record = Callable[[Host, Message], None]


class Link:
    def __init__(self, connection: Connection, configuration: Configure, record: Record) -> None:
        self.connection, self.host = connection, connection.host
        self.configuration = configuration
        self.state = HostState(self.host)
        self._recent = RecentMessages()
        self._recent_of_ended: dict[str, RecentMessages] = {}
        self._record = record
        self._recorded_requests: set[int] = set()
        self._ids = itertools.count(1)
        self._waiting: dict[int, tuple[Answered, Told | None, Question]] = {}
        self._refuse: Callable[[], None] | None = None

    def configure(self, configuration: Configure) -> None:
        if configuration != self.configuration:
            self.configuration = configuration
            self.connection.send(configuration)

    def ask(self, question: Question, answered: Answered, told: Told | None = None) -> int:
        """Ask the agent, and return the request's id. `answered` is always called exactly once."""
        request = Request(next(self._ids), question)
        self._waiting[request.id] = (answered, told, question)
        if topic_of(question):
            self._recorded_requests.add(request.id)
            self.record(request)
        if self._refuse:
            self._refuse()
        else:
            self.connection.send(request)
        return request.id

    def take_last_sample(self) -> None:
        """Have a slow agent sample now. `is_settled` says when that sample has come."""
        if self.configuration.may_slow_down:
            self.configure(replace(self.configuration, may_slow_down=False))
            # The agent answers in order, so any answer comes after the sample.
            self.ask(ListProcesses(), lambda _: None)

    @property
    def is_settled(self) -> bool:
        """Return whether no last sample and no ending is on its way."""
        awaited = ReadExit | FindGpuResets | ListProcesses
        return not any(isinstance(question, awaited) for *_, question in self._waiting.values())

    def cancel(self, request_id: int) -> None:
        if request_id in self._waiting:
            self.connection.send(Cancel(request_id))

    def take_response(self, response: Reply | Progress) -> None:
        if response.id not in self._waiting:
            return
        _, told, _ = self._waiting[response.id]
        if isinstance(response, Reply):
            self._answer(response)
        elif told:
            told(response.update)

    def fail_all(self, reason: str) -> None:
        for request_id in list(self._waiting):
            self._answer(Reply(request_id, Failure(reason)))

    def record(self, message: Message) -> None:
        if isinstance(message, Sample) and not (message.jobs or self.state.jobs):
            self._recent = RecentMessages()  # There is no job to save a recording of.
        else:
            self._recent.add(message)
        self._record(self.host, message)

    def note_ended(self, job: Job) -> None:
        """Keep a job's last minutes for as long as it stays in the list of ended jobs."""
        listed = {view.job.id for view in self.state.ended}
        kept = {**self._recent_of_ended, job.id: self._recent.copy()}
        self._recent_of_ended = {name: each for name, each in kept.items() if name in listed}
        self._recent.forget(job)

    def recent_messages(self, job: Job) -> Iterator[Message]:
        """Return a job's last minutes as of now. They may be read later, and on any thread."""
        is_running = job.id in self.state.jobs
        kept = None if is_running else self._recent_of_ended.get(job.id)
        return (kept or self._recent.copy()).of_job(job)

    def _answer(self, reply: Reply) -> None:
        answered, *_ = self._waiting.pop(reply.id)
        if reply.id in self._recorded_requests:
            self._recorded_requests.remove(reply.id)
            self.record(reply)
        answered(reply.answer)

    def close(self, later: Callable[[Callable[[], None]], None]) -> None:
        """Stop the connection. A page may still ask this link, and then fails by way of `later`."""
        fail = partial(self.fail_all, f"{self.host.label} is no longer watched.")
        self.connection.stop()
        self._refuse = partial(later, fail)
        fail()
