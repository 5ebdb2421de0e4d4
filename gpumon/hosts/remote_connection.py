"""This connection sends the agent to another machine, over the pipe that it then speaks on."""

import base64
import hashlib
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from gpumon.children import LineChild
from gpumon.hosts.agent_connection import AgentConnection, AgentFailure
from gpumon.hosts.bundle import agent_bundle
from gpumon.model.errors import UserError
from gpumon.model.hosts import REMOTE_AGENT_PROGRAM
from gpumon.model.readings.samples import Sample
from gpumon.model.wire.protocol import FromAgent

PYTHON = ("python3", "-c", REMOTE_AGENT_PROGRAM)
AFTER_A_REFUSAL_S = 120.0
"""A refused login is retried this seldom, as servers ban an address that fails often."""
_MARK = "@gpumon "
_BOOTSTRAP = Path(__file__).parents[1] / "agent" / "bootstrap.py"


class RemoteConnection(AgentConnection):
    def _handshake(self, agent: LineChild, lines: Iterator[str]) -> AgentFailure | None:
        self._noise: deque[str] = deque(maxlen=10)
        self._has_started = False
        try:
            bundle = agent_bundle()
        except UserError as error:
            return AgentFailure(str(error), wait_s=AFTER_A_REFUSAL_S)
        # The home folder, which is the working directory there, may hold a "random.py".
        program = f"sys.path[:] = filter(None, sys.path)\n{_BOOTSTRAP.read_text(encoding='utf-8')}"
        agent.send(f"exec({program!a}); bootstrap({hashlib.sha256(bundle).hexdigest()!a})")
        for line in lines:
            word, _, rest = line.partition(_MARK)[2].partition(" ")
            if word == "need":
                agent.send(base64.b64encode(bundle).decode())
            elif word == "refused":
                return AgentFailure(rest, wait_s=AFTER_A_REFUSAL_S)
            elif word == "ready":
                self._has_started = True
                break
            else:
                self._noise.append(line.replace("\0", "").strip())
        return None

    def _adjusted(self, message: FromAgent) -> FromAgent:
        """Give a sample this machine's time, by which everything is shown and stored."""
        if not isinstance(message, Sample):
            return message
        now = time.time()
        return replace(message, time=now, clock_ahead_s=message.time - now)

    def _last_words(self, errors: str) -> str:
        lines = [line.strip() for line in (*self._noise, *errors.replace("\0", "").splitlines())]
        return "\n".join(filter(None, lines))
