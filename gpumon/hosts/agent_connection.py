"""This connection keeps an agent running, and restarts it when it dies or goes silent."""

import contextlib
import logging
import queue
import threading
import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gpumon.children import LineChild, describe_exit
from gpumon.model.hosts import Deliver, Host
from gpumon.model.wire import codec
from gpumon.model.wire.protocol import AgentLeft, Configure, FromAgent, Outage, ToAgent
from gpumon.model.wire.rows import RowReader

_log = logging.getLogger(__name__)


class Timeouts(NamedTuple):
    silent_ticks: int = 8
    """Ticks are counted and not timed, so that the machine's own sleep is not taken for a hang."""
    starting_ticks: int = 60
    tick_s: float = 1.0
    restart_delays_s: tuple[float, ...] = (0.5, 2, 5, 10)


class AgentFailure(NamedTuple):
    reason: str
    detail: str = ""
    wait_s: float | None = None
    """The next try waits this long, if trying soon would not help."""


class _Line(NamedTuple):
    text: str | None
    run: int


class AgentConnection:
    def __init__(
        self, host: Host, command: Sequence[str], timeouts: Timeouts | None = None
    ) -> None:
        self.host = host
        self._command = command
        self._timeouts = timeouts or Timeouts()
        self._inbox: queue.SimpleQueue[ToAgent | _Line | None] = queue.SimpleQueue()
        self._stopping = threading.Event()
        self._thread: threading.Thread | None = None
        self._agent: LineChild | None = None
        self._configuration = Configure()
        self._held: list[ToAgent] | None = None
        """These messages were sent before the agent was ready for them."""
        self._ticks_left = 0
        self._failures = 0
        self._runs = 0
        self._farewell = AgentLeft()

    def start(self, deliver: Deliver) -> None:
        self._thread = threading.Thread(target=self._supervise, args=(deliver,), daemon=True)
        self._thread.start()

    def send(self, message: ToAgent) -> None:
        self._inbox.put(message)

    def stop(self) -> None:
        self._stopping.set()
        self._inbox.put(None)
        if self._thread:
            self._thread.join(2)
            if self._thread.is_alive() and self._agent:
                self._agent.kill()
            self._thread.join()

    @property
    def _tick_s(self) -> float:
        """An agent that may sample slowly gets long enough to miss two samples."""
        is_slow = self._configuration.may_slow_down and self._held is None
        return self._timeouts.tick_s * (3 if is_slow else 1)

    def _handshake(self, agent: LineChild, lines: Iterator[str]) -> AgentFailure | None:
        """Exchange whatever has to pass before the protocol begins."""
        return None

    def _adjusted(self, message: FromAgent) -> FromAgent:
        return message

    def _explain(self, code: int | None, errors: str) -> AgentFailure:
        """Say why the agent failed, given its exit code, or None if it went silent."""
        how = "stopped answering" if code is None else f"ended ({describe_exit(code)})"
        return AgentFailure(
            f"The process that takes the readings {how}. gpumon is restarting it.", errors
        )

    def _is_there(self) -> bool:
        return True

    def _supervise(self, deliver: Deliver) -> None:
        delays = self._timeouts.restart_delays_s
        while True:
            failure = self._run_once(deliver)
            if failure is None or not self._should_go_on():
                break
            _log.warning("%s: %s %s", self.host, failure.reason, failure.detail)
            deliver(Outage(time.time(), failure.reason, failure.detail or None))
            self._stopping.wait(failure.wait_s or delays[min(self._failures, len(delays) - 1)])
            self._failures += 1
            if not self._should_go_on():
                break
        if not self._stopping.is_set():
            deliver(self._farewell)

    def _should_go_on(self) -> bool:
        return not self._stopping.is_set() and self._is_there()

    def _run_once(self, deliver: Deliver) -> AgentFailure | None:
        """Run one agent, and return its failure, or None if it has left by itself."""
        run = self._runs = self._runs + 1
        try:
            agent = LineChild(self._command, lambda text: self._inbox.put(_Line(text, run)))
        except OSError as error:
            return AgentFailure(f"{self._command[0]} could not be started: {error.strerror}.")
        self._agent, self._held, self._ticks_left = agent, [], self._timeouts.starting_ticks
        lines = self._lines(agent)
        failure = self._handshake(agent, lines)
        has_left = failure is None and self._relay(agent, lines, deliver)
        went_silent, code = self._ticks_left <= 0, agent.close(timeout_s=1.0)
        if has_left:
            return None
        return failure or self._explain(None if went_silent else code, agent.errors)

    def _relay(self, agent: LineChild, lines: Iterator[str], deliver: Deliver) -> bool:
        held, self._held = self._held or [], None
        for sent in (self._configuration, *held):
            agent.send(codec.encode(sent))
        rows = RowReader()
        for line in lines:
            with contextlib.suppress(codec.WireError):  # Noise is skipped, and counts as silence.
                message = rows.decode(line)
                if isinstance(message, AgentLeft):
                    self._farewell = message
                    return True
                self._ticks_left, self._failures = self._timeouts.silent_ticks, 0
                if message is not None:
                    deliver(self._adjusted(message))
        return False

    def _lines(self, agent: LineChild) -> Iterator[str]:
        """Yield the agent's lines until it ends or goes silent, and pass it the app's messages."""
        ticked_at = time.monotonic()
        while self._ticks_left > 0 and not self._stopping.is_set():
            if time.monotonic() >= ticked_at + self._tick_s:
                self._ticks_left, ticked_at = self._ticks_left - 1, time.monotonic()
            try:
                item = self._inbox.get(timeout=self._tick_s)
            except queue.Empty:
                continue
            if item is None:  # This only ends the wait.
                continue
            if not isinstance(item, _Line):
                self._pass_on(item, agent)
            elif item.run == self._runs:
                if item.text is None:
                    return
                yield item.text

    def _pass_on(self, message: ToAgent, agent: LineChild) -> None:
        if isinstance(message, Configure):
            self._configuration = message
        if self._held is None:
            agent.send(codec.encode(message))
        else:
            self._held.append(message)
