"""Output is printed on its own thread, so that watching goes on while nobody reads it."""

import contextlib
import os
import queue
import threading
from collections.abc import Callable, Iterator
from functools import partial

import typer

from gpumon.cli.terminal import show, warn

MAX_BACKLOG_CHARS = 4_000_000
"""Sample lines are dropped above this backlog, and all lines above twice as much."""
_LAST_LINES_WAIT_S = 2
"""After Ctrl+C, the last lines get this long to be printed (heuristic)."""


class BackgroundPrinter:
    def __init__(self) -> None:
        self._waiting = queue.SimpleQueue[tuple[int, Callable[[], None]] | None]()
        # Only one thread writes each counter, so they need no lock.
        self._queued_chars = self._printed_chars = self._dropped_lines = 0
        self._failure: Exception | None = None
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    def show(self, line: str, is_sample: bool) -> None:
        backlog = self._queued_chars - self._printed_chars
        if backlog < MAX_BACKLOG_CHARS / 2:
            self._report_dropped_lines()
        if backlog > MAX_BACKLOG_CHARS * (1 if is_sample else 2):
            self._dropped_lines += 1
        else:
            self._queued_chars += len(line)
            self._waiting.put((len(line), partial(show_or_exit, line)))

    def warn(self, message: str) -> None:
        self._waiting.put((0, partial(warn, message)))

    def raise_if_failed(self) -> None:
        if self._failure:
            raise self._failure

    def finish(self, timeout_s: float | None) -> bool:
        """Wait for the remaining lines, and return whether all were printed in time."""
        self._report_dropped_lines()
        self._waiting.put(None)
        self._thread.join(timeout_s)
        return not self._thread.is_alive()

    def _report_dropped_lines(self) -> None:
        if self._dropped_lines:
            count, self._dropped_lines = self._dropped_lines, 0
            self.warn(f"{count:,} lines were left out, as nobody was reading the output.")

    def _work(self) -> None:
        try:
            for size, print_line in iter(self._waiting.get, None):
                print_line()
                self._printed_chars += size
        except (OSError, typer.Exit) as failure:
            self._failure = failure


@contextlib.contextmanager
def background_printer() -> Iterator[BackgroundPrinter]:
    """Wait for a slow reader at a normal exit, but only briefly after Ctrl+C or an error."""
    printer = BackgroundPrinter()
    try:
        yield printer
        printer.finish(None)
        printer.raise_if_failed()
    except KeyboardInterrupt:
        if not printer.finish(_LAST_LINES_WAIT_S):
            os._exit(0)  # All else is closed, and a normal exit would wait to flush the output.
    except Exception:
        printer.finish(_LAST_LINES_WAIT_S)
        raise


def show_or_exit(line: str) -> None:
    if not show([line]):
        raise typer.Exit
