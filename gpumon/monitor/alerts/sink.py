"""A sink is anywhere that events go: the desktop, a terminal, Prometheus or the history."""

from collections.abc import Sequence
from typing import Protocol

from gpumon.monitor.state.views import Event


class Sink(Protocol):
    def send(self, events: Sequence[Event]) -> None:
        """Take the events of one poll. This runs on the monitor's thread, so it must not block.

        A sink that tells the user acts only on `AlertRaised`, which the policy has let through.
        """

    def close(self) -> None: ...
