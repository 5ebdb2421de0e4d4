"""This module keeps the last ten minutes of one agent's messages, for "Save a recording".

A recording holds these raw messages and not the timeline's rows, as a replay judges them anew.
"""

from collections.abc import Iterator
from dataclasses import replace

from gpumon.hosts.recordings.packed import Packed, PackedList
from gpumon.model.readings.jobs import Job
from gpumon.model.readings.profiles import StackRead
from gpumon.model.readings.samples import Sample
from gpumon.model.results.recordings import Message, Topic, topic_of
from gpumon.model.wire.protocol import Failure, Reply, Request

KEPT_S = 600
"""A saved recording spans this long, which shows the slowest alert and what led to it."""


class RecentMessages:
    def __init__(self) -> None:
        self._groups: PackedList[list[Message]] = PackedList(KEPT_S)
        """Each group is a sample and the messages that followed it."""
        self._newest_group: list[Message] = []
        self._asked: dict[int, Request] = {}
        self._latest: dict[Topic, Packed[tuple[Request, Reply]]] = {}
        """The latest answers are kept apart, as those behind a standing alert may be hours old."""

    def add(self, message: Message) -> None:
        if isinstance(message, Sample):
            self._groups.append(
                self._newest_group, len(message.jobs), _seconds_in(self._newest_group)
            )
            self._newest_group = []
        elif isinstance(message, Request):
            self._asked[message.id] = message
        elif isinstance(message, Reply) and message.id in self._asked:
            request = self._asked.pop(message.id)
            topic = topic_of(request.question)
            has_failed = isinstance(message.answer, Failure) or message.answer == StackRead()
            if topic and not has_failed:
                self._latest[topic] = Packed((request, message))
        self._newest_group.append(message)

    def forget(self, job: Job) -> None:
        self._latest = {topic: kept for topic, kept in self._latest.items() if topic.pid != job.pid}

    def copy(self) -> "RecentMessages":
        """Return a cheap copy that is safe to hand to another thread."""
        twin = RecentMessages()
        twin._groups, twin._latest = self._groups.copy(), dict(self._latest)
        twin._groups.append(list(self._newest_group))
        return twin

    def of_job(self, job: Job) -> Iterator[Message]:
        """Yield the messages without the other jobs, whose load on the cards stays in."""
        groups = [*self._groups, self._newest_group]
        left_s = sum(map(_seconds_in, groups))
        while left_s > KEPT_S:
            left_s -= _seconds_in(groups.pop(0))
        messages = [message for group in groups for message in group]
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


def _seconds_in(messages: list[Message]) -> int:
    return messages[0].seconds_covered if messages and isinstance(messages[0], Sample) else 0


def _is_about(job: Job, request: Request) -> bool:
    topic = topic_of(request.question)
    return topic is not None and topic.pid == job.pid
