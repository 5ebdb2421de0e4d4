"""A player acts as a host. It plays a recording, and answers with the recorded answers."""

from bisect import bisect_left
from collections import defaultdict
from dataclasses import dataclass

from gpumon.hosts.kinds import host_named
from gpumon.hosts.recordings.packed import Packed
from gpumon.model.hosts import Deliver
from gpumon.model.readings.samples import Sample
from gpumon.model.results.recordings import Message, Topic, topic_of
from gpumon.model.wire.protocol import Answer, Failure, FromAgent, Question, Reply, Request, ToAgent

_NOT_RECORDED = Failure("The recording holds no such reading, so gpumon cannot tell.")
_REACH_S = 600
"""An answer is served only this near its own time, or it may be of other work (heuristic)."""
_COUNTER_REACH_S = 30
"""A step count is served only this near its own time, as it goes stale soon (heuristic)."""


@dataclass
class _Exchange:
    """This is a recorded question and its answer. Its times are seconds into the recording."""

    asked_at: int
    took: int = 0
    answer: Packed[Answer] | None = None
    was_used: bool = False


class Player:
    """Call `learn` with each of a host's messages first, and then `play` them in order."""

    def __init__(self, name: str) -> None:
        self.host = host_named(name)
        self._exchanges: dict[Topic, list[_Exchange]] = defaultdict(list)
        self._unanswered: dict[int, _Exchange] = {}
        self._learned_s = 0
        self._played_s = 0
        self._replies_due: list[tuple[int, Reply]] = []

    def learn(self, message: Message) -> None:
        if isinstance(message, Sample):
            self._learned_s += message.seconds_covered
        elif isinstance(message, Request) and (topic := topic_of(message.question)):
            asked = self._unanswered[message.id] = _Exchange(self._learned_s)
            self._exchanges[topic].append(asked)
        elif isinstance(message, Reply) and (exchange := self._unanswered.pop(message.id, None)):
            exchange.took = self._learned_s - exchange.asked_at
            exchange.answer = Packed(message.answer)

    def play(self, message: FromAgent) -> None:
        if isinstance(message, Sample):
            self._played_s += message.seconds_covered
        self._deliver(message)
        self._deliver_replies()

    def start(self, deliver: Deliver) -> None:
        self._deliver = deliver

    def send(self, message: ToAgent) -> None:
        """Answer a request after its recorded delay, so that alerts keep their times."""
        if not isinstance(message, Request):
            return
        exchange = self._exchange_for(message.question)
        if exchange is None:
            self._deliver(Reply(message.id, _NOT_RECORDED))
        elif exchange.answer:
            exchange.was_used = True
            reply = Reply(message.id, exchange.answer.unpack())
            self._replies_due.append((self._played_s + exchange.took, reply))
            self._deliver_replies()

    def stop(self) -> None:
        self._replies_due = []

    def _deliver_replies(self) -> None:
        waiting, self._replies_due = self._replies_due, []
        for due, reply in waiting:
            if due <= self._played_s:
                self._deliver(reply)
            else:
                self._replies_due.append((due, reply))

    def _exchange_for(self, question: Question) -> _Exchange | None:
        topic = topic_of(question)
        if topic is None:
            return None
        short = Topic("short profile", topic.pid)
        if topic == short or topic.kind == "position":
            # The same step count, served twice, would look like a stall.
            nearby = self._nearby(topic, _COUNTER_REACH_S)
            candidates = [each for each in nearby if not each.was_used]
        else:
            candidates = self._nearby(topic, _REACH_S)
        if topic.kind == "profile" and not candidates:
            candidates = self._nearby(short, _REACH_S)
        now = self._played_s
        return min(
            candidates, key=lambda each: (abs(each.asked_at - now), each.was_used), default=None
        )

    def _nearby(self, topic: Topic, reach: int) -> list[_Exchange]:
        """Return the exchanges within reach. An unanswered one counts only at its own moment."""
        exchanges, now = self._exchanges.get(topic, []), self._played_s
        first = bisect_left(exchanges, now - reach, key=lambda each: each.asked_at)
        end = bisect_left(exchanges, now + reach + 1, key=lambda each: each.asked_at)
        return [each for each in exchanges[first:end] if each.answer or each.asked_at == now]
