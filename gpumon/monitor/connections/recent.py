"""This module keeps one agent's recent answers and outages, for "Save a recording".

The samples between them are not kept here, as they are read back from the timelines.
"""

import heapq
from collections.abc import Iterator
from operator import itemgetter
from typing import NamedTuple

from gpumon.hosts.recordings.packed import Packed, PackedList
from gpumon.model.readings.jobs import Job
from gpumon.model.readings.profiles import StackRead
from gpumon.model.readings.samples import Sample
from gpumon.model.results.past_samples import PastSamples
from gpumon.model.results.recordings import Message, Topic, topic_of
from gpumon.model.results.timeline import MOST_OUTAGE_ROWS, RECENT_S
from gpumon.model.wire.protocol import Failure, Outage, Reply, Request


class RecentMessages:
    def __init__(self) -> None:
        self._messages: PackedList[tuple[int, Message]] = PackedList()
        """Each message comes with the number of the sample that it followed."""
        self._latest: dict[Topic, Packed[tuple[Request, Reply]]] = {}
        """The latest answers are kept apart, as those behind a standing alert may be hours old."""
        self._outages_in_a_row = 0

    def add(self, message: Message, sample_number: int) -> None:
        if isinstance(message, Sample):
            self._messages.drop_before(sample_number - RECENT_S)
            self._outages_in_a_row = 0
            return
        if isinstance(message, Outage):
            self._outages_in_a_row += 1
            # Only a sample drops old messages, and later tries would add no rows to a replay.
            if self._outages_in_a_row > MOST_OUTAGE_ROWS:
                return
        self._messages.append((sample_number, message), sample_number)

    def keep_as_latest(self, topic: Topic, request: Request, reply: Reply) -> None:
        has_failed = isinstance(reply.answer, Failure) or reply.answer == StackRead()
        if not has_failed:
            self._latest[topic] = Packed((request, reply))

    def forget(self, job: Job) -> None:
        self._latest = {topic: kept for topic, kept in self._latest.items() if topic.pid != job.pid}

    def of_job(self, job: Job, samples: PastSamples) -> "JobRecording":
        return JobRecording(job, samples, self._messages.copy(), list(self._latest.values()))


class JobRecording(NamedTuple):
    """These are one job's last minutes. They never change, and may be read on any thread."""

    job: Job
    samples: PastSamples
    others: PackedList[tuple[int, Message]]
    latest: list[Packed[tuple[Request, Reply]]]

    def messages(self) -> Iterator[Message]:
        """Yield the samples, and the other messages that concern the job, in their order."""
        samples = self.samples.read()
        others = [each for each in self.others if samples and each[0] >= samples[0][0]]
        requests = {m.id for _, m in others if isinstance(m, Request) and self._is_own(m)}
        for packed in self.latest:
            request, reply = packed.unpack()
            if request.id not in requests and self._is_own(request):
                yield from (request, reply)
        for _, message in heapq.merge(samples, others, key=itemgetter(0)):
            if not isinstance(message, Request | Reply) or message.id in requests:
                yield message

    def _is_own(self, request: Request) -> bool:
        topic = topic_of(request.question)
        return topic is not None and topic.pid == self.job.pid
