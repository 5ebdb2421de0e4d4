"""The outbox sends each message to each service once, through outages and restarts."""

import contextlib
import json
import math
import sqlite3
import subprocess
import threading
import time
from collections.abc import Callable, Sequence

from gpumon.children import detached, module_command
from gpumon.model.services import UNANSWERED, Message, NextStep, SendFailure, service_name
from gpumon.monitor.alerts.queue import PRESUMED_ALIVE_S, MessageQueue, Waiting, queue_path

# These times are heuristics. Retries begin quickly, as most outages are short.
_RETRY_AFTER_S = (3, 10, 20, 30, 60, 120, 300)
_GIVE_UP_AFTER_S = 86_400
_CHECK_EVERY_S = 60
"""The queue is checked this often for messages that another gpumon has left behind."""
_SEND_TIMEOUT_S = 120
_CLOSE_TIMEOUT_S = 15
_FILE_ERRORS = (OSError, sqlite3.Error)
_WHAT_NEXT = {
    NextStep.RETRY: "gpumon keeps trying.",
    NextStep.GIVE_UP: "Check it in Settings.",
    NextStep.UNSURE: "gpumon does not send it again.",
    NextStep.PAUSE: "To avoid locking the account, gpumon sends no more until you add it again "
    "in Settings, or a test there succeeds.",
}

TEST = Message("gpumon can reach you", "This is a test. Alerts and endings will come here.")


def send(
    url: str, message: Message, to_retry: tuple[int, int, float] | None = None
) -> SendFailure | None:
    """Send a message from a child process, which takes seconds. Return any failure.

    The URL goes through a pipe, as other users can read a command line. With `to_retry`, the child
    itself puts a failed message back in the file, as it may outlive gpumon.
    """
    words = {"title": message.title, "body": message.body, "kind": message.kind}
    request = json.dumps({"url": url, "to_retry": to_retry, **words}).encode()
    command = module_command("gpumon.monitor.alerts.sender")
    try:
        sent = subprocess.run(
            command, input=request, capture_output=True, timeout=_SEND_TIMEOUT_S, **detached()
        )
        failure = json.loads(sent.stdout.splitlines()[-1])
    except subprocess.TimeoutExpired:
        return UNANSWERED
    except (OSError, ValueError, IndexError):
        return SendFailure("the process that sends messages failed", NextStep.RETRY)
    return SendFailure(failure[0], NextStep(failure[1])) if failure else None


class Outbox:
    """Each service has its own thread, so that one which hangs delays no other."""

    def __init__(
        self,
        urls: Callable[[], Sequence[str]],
        complain: Callable[[str], None],
        clock: Callable[[], float] = time.time,
    ) -> None:
        """`complain` is called on other threads."""
        self._urls, self._complain, self._clock = urls, complain, clock
        self._threads: dict[str, threading.Thread] = {}
        self._check_at: dict[str, float] = {}
        # The second queue is in memory, so that an alert about a full disk still gets out.
        self._queues = MessageQueue(queue_path()), MessageQueue(None)
        self._paused: set[str] = set()
        self._is_closed = False
        self.failures: dict[str, str] = {}
        """This gives the reason for each URL whose last message did not arrive."""

    def add(self, message: Message) -> None:
        stored, in_memory = self._queues
        for url in dict.fromkeys(self._urls()):
            try:
                stored.add(url, message, self._clock())
            except _FILE_ERRORS:
                in_memory.add(url, message, self._clock())
            self._check_at.pop(url, None)

    def test(self, url: str) -> SendFailure | None:
        """Send a test message now, which takes seconds. If it arrives, a pause is over."""
        failure = send(url, TEST)
        if failure is None:
            self._paused.discard(url)
            self.failures.pop(url, None)
        return failure

    def start_sending(self) -> None:
        """Start sending any due messages, without waiting. Call this at each poll."""
        now = self._clock()
        for url in set(self._urls()) - self._paused:
            thread = self._threads.get(url)
            if (thread and thread.is_alive()) or _is_ahead(self._check_at.get(url), now):
                continue
            self._check_at[url] = now + _CHECK_EVERY_S
            self._threads[url] = threading.Thread(target=self._send_all, args=(url,), daemon=True)
            self._threads[url].start()

    @property
    def is_empty(self) -> bool:
        """Return whether no message is being sent, and none waits for another try."""
        if any(thread.is_alive() for thread in self._threads.values()):
            return False
        urls = set(self._urls()) - self._paused
        with contextlib.suppress(*_FILE_ERRORS):
            return all(queue.due_at(url) is None for queue in self._queues for url in urls)
        return True

    def finish(self) -> None:
        """Wait briefly for the messages that are due, as `watch` may end right after a job does."""
        deadline = time.monotonic() + _CLOSE_TIMEOUT_S
        for _round in range(2):  # A message may have come just as a thread was ending.
            self.start_sending()
            for thread in self._threads.values():
                thread.join(max(0.0, deadline - time.monotonic()))

    def close(self) -> None:
        """Stop sending. Unsent messages stay in the file, for the next gpumon to send."""
        if self._threads:  # Commands such as `doctor` send nothing.
            self.finish()
        self._is_closed = True
        with contextlib.suppress(*_FILE_ERRORS):
            self._queues[0].note_running(until=0)

    def _send_all(self, url: str) -> None:
        with contextlib.suppress(*_FILE_ERRORS):
            self._queues[0].note_running(self._clock() + PRESUMED_ALIVE_S)
        for queue in self._queues:
            with contextlib.suppress(*_FILE_ERRORS):
                self._send_what_is_due(url, queue)

    def _send_what_is_due(self, url: str, queue: MessageQueue) -> None:
        while url not in self._paused and not self._is_closed:
            due_at = queue.due_at(url)
            if due_at is None:
                return
            if _is_ahead(due_at, self._clock()):
                self._check_at[url] = min(due_at, self._check_at.get(url, -math.inf))
                return
            waiting = queue.take(url)
            if waiting is None:  # Another gpumon was quicker.
                return
            if self._clock() - waiting.added_at < _GIVE_UP_AFTER_S:
                self._send_one(url, waiting, queue)
            else:
                self._report(url, SendFailure("it could not be delivered for a whole day"))

    def _send_one(self, url: str, waiting: Waiting, queue: MessageQueue) -> None:
        wait_s = _RETRY_AFTER_S[min(waiting.failures, len(_RETRY_AFTER_S) - 1)]
        place, is_stored = (waiting.id, waiting.failures + 1), queue is self._queues[0]
        failure = send(url, waiting.message, (*place, wait_s) if is_stored else None)
        self._report(url, failure)
        if failure and failure.next_step is NextStep.PAUSE:
            self._paused.add(url)
        elif failure and failure.next_step is NextStep.RETRY:
            try:
                queue.put_back(*place, self._clock() + wait_s)
            except _FILE_ERRORS:
                self._queues[1].add(url, waiting.message, waiting.added_at)

    def _report(self, url: str, failure: SendFailure | None) -> None:
        if failure is None:
            self.failures.pop(url, None)
        elif self.failures.get(url) != failure.in_words:
            self.failures[url] = failure.in_words
            was = "was not confirmed" if failure.next_step is NextStep.UNSURE else "was not sent"
            said = f"A message to {service_name(url)} {was}: {failure.reason}."
            self._complain(f"{said} {_WHAT_NEXT[failure.next_step]}")


def _is_ahead(moment: float | None, now: float) -> bool:
    """Return whether a moment is to come. One beyond any wait means the clock was put back."""
    return moment is not None and now < moment <= now + _RETRY_AFTER_S[-1]
