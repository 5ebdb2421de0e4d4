"""A link joins a host's connection, its state and its open questions. `Links` holds them all."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial

from gpumon.hosts.kinds import host_named
from gpumon.model.hosts import Connection, Host
from gpumon.model.readings.samples import Sample
from gpumon.model.results.recordings import Message, topic_of
from gpumon.model.settings import Settings
from gpumon.model.wire.protocol import (
    Answer,
    Cancel,
    Configure,
    Failure,
    FindGpuResets,
    FromAgent,
    ListProcesses,
    Progress,
    ProgressUpdate,
    Question,
    ReadExit,
    Reply,
    Request,
)
from gpumon.monitor.connections.recent import JobRecording, RecentMessages
from gpumon.monitor.inbox import Inbox
from gpumon.monitor.state.host_state import HostState
from gpumon.monitor.state.views import Event, JobView

Answered = Callable[[Answer], None]
Told = Callable[[ProgressUpdate], None]
Record = Callable[[Host, Message], None]
Handle = Callable[["Link", FromAgent], Iterable[Event | None]]
_MOST_CLOSED_NODES = 32
"""A link into a Slurm job is kept for a recording, at least while its job is listed as ended."""


class Link:
    def __init__(self, connection: Connection, configuration: Configure, record: Record) -> None:
        self.connection, self.host = connection, connection.host
        self.configuration = configuration
        self.state = HostState(self.host)
        self._recent = RecentMessages()
        self._recordings_of_ended: dict[str, JobRecording] = {}
        self._record = record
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
        waits = any(isinstance(question, awaited) for *_, question in self._waiting.values())
        return not (waits or self.state.is_missing_a_job)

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
        self._recent.add(message, self.state.sample_number)
        self._record(self.host, message)

    def note_ended(self, view: JobView) -> None:
        """Keep a job's last minutes for as long as it stays in the list of ended jobs."""
        listed = {each.job.id for each in self.state.ended}
        kept = {**self._recordings_of_ended, view.job.id: self._recording_of(view)}
        self._recordings_of_ended = {name: each for name, each in kept.items() if name in listed}
        self._recent.forget(view.job)

    def recent_messages(self, view: JobView) -> Iterator[Message]:
        """Return a job's last minutes as of now. They may be read later, and on any thread."""
        is_running = view.job.id in self.state.jobs
        kept = None if is_running else self._recordings_of_ended.get(view.job.id)
        return (kept or self._recording_of(view)).messages()

    def _recording_of(self, view: JobView) -> JobRecording:
        return self._recent.of_job(view.job, self.state.past_samples(view))

    def _answer(self, reply: Reply) -> None:
        answered, _, question = self._waiting.pop(reply.id)
        topic = topic_of(question)
        if topic:
            self.record(reply)
            self._recent.keep_as_latest(topic, Request(reply.id, question), reply)
        answered(reply.answer)

    def close(self, later: Callable[[Callable[[], None]], None]) -> None:
        """Stop the connection. A page may still ask this link, and then fails by way of `later`."""
        fail = partial(self.fail_all, f"{self.host.label} is no longer watched.")
        self.connection.stop()
        self._refuse = partial(later, fail)
        fail()

    def reopen(self, connection: Connection) -> None:
        self.connection, self._refuse = connection, None


class Links:
    def __init__(
        self, inbox: Inbox, handle: Handle, record: Record, settings: Callable[[], Settings]
    ) -> None:
        """Make an empty set of links. `handle` will get each message, on the monitor's thread."""
        self._inbox, self._handle, self._record = inbox, handle, record
        self._settings = settings
        self.open: dict[Host, Link] = {}
        self._closed: dict[Host, Link] = {}
        self._viewing = False
        self.may_slow_down = False
        """Samples may be seconds apart while nobody looks and every job is well."""

    def get(self, name: str) -> Link:
        """Return a host's link, and start watching it if it is new, or raise UserError."""
        host = host_named(name)
        if host in self._closed:  # A visit would start a WSL distribution that has stopped.
            return self._closed[host]
        if host not in self.open:
            self.add(host.connect())
        return self.open[host]

    def add(self, connection: Connection) -> None:
        self._closed.pop(connection.host, None)
        link = self.open.get(connection.host)
        if link and connection.host.is_scheduled:  # A new step goes on with the last one's jobs.
            link.reopen(connection)
        else:
            link = Link(connection, Configure(self._viewing), self._record)
            self.open[connection.host] = link
        connection.start(lambda message: self._inbox.post(partial(self._handle, link, message)))
        connection.send(link.configuration)

    def remove(self, host: Host) -> None:
        for node in [each for each in self.open if each.machine == host != each]:
            self.remove(node)
        link = self.open.pop(host, None)
        if link:
            self._closed[host] = link
            link.close(self._inbox.post)
        for old in [each for each in self._closed if each.machine != each][:-_MOST_CLOSED_NODES]:
            del self._closed[old]

    def set_viewing(self, viewing: bool) -> None:
        """Note whether someone is looking, in which case everything is read each second."""
        self._viewing = viewing
        for link in self.open.values():
            self.configure(link)

    def configure(self, link: Link) -> None:
        may_slow_down = self.may_slow_down and not self._viewing and link.state.is_calm
        link.configure(
            replace(
                link.configuration,
                keep_gpu_awake=self._viewing,
                may_slow_down=may_slow_down,
                underfed_below_percent=self._settings().thresholds.underfed_below_percent,
            )
        )

    def close(self) -> None:
        while self.open:
            self.open.popitem()[1].connection.stop()
