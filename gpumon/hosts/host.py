from collections.abc import Callable
from typing import Protocol

from gpumon.model.wire.protocol import FromAgent, ToAgent

Deliver = Callable[[FromAgent], None]


class Host(Protocol):
    name: str

    def start(self, deliver: Deliver) -> None:
        """`deliver` is called from another thread."""

    def send(self, message: ToAgent) -> None:
        """Never blocks. A request may go unanswered if an Outage follows it."""

    def stop(self) -> None:
        """Returns once nothing more will be delivered."""
