"""Prints events, as JSON lines or as lines for people."""

from collections.abc import Callable, Sequence

from gpumon.cli.events import as_json, as_text
from gpumon.monitor.state.views import Event, Sampled


class TerminalSink:
    def __init__(self, json: bool, show: Callable[[str, bool], None]) -> None:
        """`show` takes a line, and whether it is a sample's."""
        self._line_for, self._show = as_json if json else as_text, show

    def send(self, events: Sequence[Event]) -> None:
        for event in events:
            if line := self._line_for(event):
                self._show(line, isinstance(event, Sampled))

    def close(self) -> None:
        """It holds nothing back."""
