"""The demo host plays the simulated machine in real time."""

import itertools
import threading
import time

from gpumon.hosts.simulation import BACKLOG_S, DemoScene
from gpumon.model.hosts import Deliver, Host
from gpumon.model.wire import protocol

_PAST_SECOND_S = 0.003
"""Each second of the backlog takes this long, so that its questions are answered in time."""


class DemoHost(Host):
    is_real = False
    label = "Demo"

    @classmethod
    def accepts(cls, name: str) -> bool:
        return name == "demo"


KIND = DemoHost


class DemoConnection:
    """The user starts the demo from the window. No command can watch it by name."""

    def __init__(self) -> None:
        self.host: Host = DemoHost("demo")
        self._scene = DemoScene(time.time())
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._play, daemon=True)

    def start(self, deliver: Deliver) -> None:
        self._deliver = deliver
        self._thread.start()

    def send(self, message: protocol.ToAgent) -> None:
        if isinstance(message, protocol.Request):
            self._deliver(protocol.Reply(message.id, self._answer(message.question)))

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join()

    def _answer(self, question: protocol.Question) -> protocol.Answer:
        if isinstance(question, protocol.ProfileJob):
            return self._scene.profile(question.pid)
        if isinstance(question, protocol.ReadPosition):
            return self._scene.position(question.job_id)
        if isinstance(question, protocol.ReadExit):
            return self._scene.exit_of(question.pid)
        if isinstance(question, protocol.ReadStacks):
            return self._scene.stacks()
        return protocol.Failure("This job is simulated.")

    def _play(self) -> None:
        opened = time.monotonic()
        for second in itertools.count(-BACKLOG_S):
            if self._stopping.wait(max(_PAST_SECOND_S, opened + second - time.monotonic())):
                return
            self._deliver(self._scene.sample(second))
