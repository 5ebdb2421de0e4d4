"""This module prints output and failures. The tray app uses it too, so it avoids Typer."""

import contextlib
import errno
import io
import os
import queue
import re
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from functools import partial

import typer

from gpumon.model.errors import UserError
from gpumon.monitor.error_log import note_unexpected, start_logging

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")
MAX_BACKLOG_CHARS = 4_000_000
"""Samples are dropped beyond this backlog, and all lines beyond twice it, to bound the memory."""
_LAST_LINES_WAIT_S = 2
"""After Ctrl+C, the last lines get this long to be printed (heuristic)."""


def _without_controls(text: str) -> str:
    """Replace control characters, so that a log or a file name cannot steer the terminal."""
    return _CONTROLS.sub("\ufffd", text)


def show(lines: Iterable[str]) -> bool:
    """Print each item as one line. Return False if the reader, such as `head`, has gone."""
    safe_lines = (_without_controls(line).replace("\n", "\ufffd") for line in lines)
    try:
        print(*safe_lines, sep="\n", flush=True)
    except OSError as error:
        if error.errno not in (errno.EPIPE, errno.EINVAL):  # Windows reports EINVAL.
            raise
        _discard_output()
        return False
    return True


def _discard_output() -> None:
    """Send standard output to the null device, so that the flush at exit cannot fail again."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)


def warn(message: str | None) -> None:
    if message:
        print("gpumon:", *_without_controls(message).splitlines(), file=sys.stderr)


def say(text: str) -> None:
    """Print a question or progress on standard error, to keep it apart from the result."""
    print(_without_controls(text.rstrip("\n")), file=sys.stderr, flush=True)


def exit_code_of(program: Callable[[], int], show_failure: Callable[[str], None]) -> int:
    """Run the program, and turn any failure into a one-line message and the exit code 2.

    The message goes to `show_failure` if there is no console.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):  # A job's name may not fit the console's codec.
        sys.stdout.reconfigure(errors="replace")
    start_logging()
    try:
        return program()
    except KeyboardInterrupt:
        return 130
    except UserError as error:
        failure = str(error)
    except OSError as error:
        _discard_output()
        failure = f"cannot go on: {error}"
    except Exception as error:
        failure = note_unexpected(error)
    report = warn if sys.stderr else show_failure
    report(failure)
    return 2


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
