"""A sink is anywhere that events go: the desktop, a terminal, Prometheus or the history."""

from collections.abc import Sequence
from typing import Protocol

from gpumon.monitor.state.views import Event


class Sink(Protocol):
    def send(self, events: Sequence[Event]) -> None:
        """Called on the monitor's thread after each poll, so it must not wait for anything.

        A sink that tells the user acts on `AlertRaised` alone, which the policy has let through.
        """

    def close(self) -> None: ...
