"""The last ten minutes of what passed between the app and one agent, for "Save a recording"."""

from collections.abc import Iterator
from dataclasses import replace

from gpumon.hosts.recordings.packed import Packed, PackedList
from gpumon.model.readings.jobs import Job
from gpumon.model.readings.samples import Sample
from gpumon.model.readings.stacks import StackRead
from gpumon.model.results.recordings import Message, Topic, topic_of
from gpumon.model.wire.protocol import Failure, Reply, Request

KEPT_SAMPLES = 600


class RecentMessages:
    def __init__(self) -> None:
        self._seconds: PackedList[list[Message]] = PackedList(KEPT_SAMPLES)
        """Each is a sample, and what followed it."""
        self._this_second: list[Message] = []
        self._asked: dict[int, Request] = {}
        self._latest: dict[Topic, Packed[tuple[Request, Reply]]] = {}
        """Reads stop once an alert stands, so the ones behind it may be hours old."""

    def add(self, message: Message) -> None:
        if isinstance(message, Sample):
            self._seconds.append(self._this_second, len(message.jobs))
            self._this_second = []
        elif isinstance(message, Request):
            self._asked[message.id] = message
        elif isinstance(message, Reply) and (request := self._asked.pop(message.id, None)):
            has_failed = isinstance(message.answer, Failure) or message.answer == StackRead()
            if not has_failed and (topic := topic_of(request.question)):
                self._latest[topic] = Packed((request, message))
        self._this_second.append(message)

    def forget(self, job: Job) -> None:
        self._latest = {topic: kept for topic, kept in self._latest.items() if topic.pid != job.pid}

    def copy(self) -> "RecentMessages":
        """Cheap, and safe to hand to another thread."""
        twin = RecentMessages()
        twin._seconds, twin._latest = self._seconds.copy(), dict(self._latest)
        twin._seconds.append(list(self._this_second))
        return twin

    def of_job(self, job: Job) -> Iterator[Message]:
        """Leaves out the other jobs, but not their load on the cards."""
        seconds = [*self._seconds, self._this_second]
        seconds = [second for second in seconds if second][-KEPT_SAMPLES:]
        messages = [message for second in seconds for message in second]
        requests = {m.id for m in messages if isinstance(m, Request) and _is_about(job, m)}
        for packed in self._latest.values():
            request, reply = packed.unpack()
            if request.id not in requests and _is_about(job, request):
                yield from (request, reply)
        has_begun = False
        for message in messages:
            if isinstance(message, Sample):
                own = tuple(reading for reading in message.jobs if reading.job.id == job.id)
                has_begun = has_begun or bool(own)
                message = replace(message, jobs=own)
            is_anothers = isinstance(message, Request | Reply) and message.id not in requests
            if has_begun and not is_anothers:
                yield message


def _is_about(job: Job, request: Request) -> bool:
    topic = topic_of(request.question)
    return topic is not None and topic.pid == job.pid
