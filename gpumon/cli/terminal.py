"""This module prints output and failures. The tray app uses it too, so it avoids Typer."""

import errno
import io
import os
import re
import sys
from collections.abc import Callable, Iterable

from gpumon.model.errors import UserError
from gpumon.monitor.error_log import note_unexpected, start_logging

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")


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
