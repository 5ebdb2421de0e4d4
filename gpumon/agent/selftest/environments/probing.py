"""Starts the probe in the user's Python."""

import contextlib
import json
from pathlib import Path
from typing import Any, Callable

from gpumon.agent.selftest.bounded import Bounded
from gpumon.agent.selftest.environments.launch import Launch
from gpumon.children import describe_exit
from gpumon.model.errors import UserError

_PROBE = Path(__file__).parents[2] / "probe"
_MARK = b"@gpumon "
# Loads the probe by its path, so that nothing else of gpumon's can be imported, and keeps the
# working directory, which may hold a "random.py", off the path. Python 2 can parse it.
_BOOTSTRAP = (
    "import sys; sys.version_info < (3, 7) and sys.exit('the self-test needs Python 3.7 or later');"
    "sys.path[:] = [p for p in sys.path if p]; sys.dont_write_bytecode = True;"
    "import importlib.util as u; spec = u.spec_from_file_location('gpumon_probe', sys.argv[2]);"
    "sys.modules[spec.name] = u.module_from_spec(spec);"
    "__import__('gpumon_probe.main', fromlist=['main']).main()"
)
_SURVEY_LIMIT_S = 20


def start_probe(launch: Launch, task: str, argument: Any, heard: Callable[[str], None]) -> Bounded:
    """`heard` gets each of its reports, as JSON, on another thread."""

    def on_line(line: bytes) -> None:
        if line.startswith(_MARK):  # Start-up code may have printed lines of its own.
            heard(line[len(_MARK) :].decode(errors="replace"))

    # The first argument is what keeps the probe from being taken for a job.
    arguments = ["gpumon.agent.probe", str(_PROBE / "__init__.py"), task, json.dumps(argument)]
    command = [launch.python, "-c", _BOOTSTRAP, *arguments]
    try:
        return Bounded(command, launch.variables, launch.folder, on_line)
    except OSError as error:
        raise UserError(f"{launch.python} cannot be started: {error.strerror}.") from error


def ask_probe(launch: Launch, task: str, argument: Any) -> Any:
    """Raises NoAnswerError."""
    reports: list[str] = []
    with start_probe(launch, task, argument, reports.append) as probe:
        code = probe.wait(_SURVEY_LIMIT_S)
    with contextlib.suppress(ValueError, IndexError):
        return json.loads(reports[0])
    if code is None:
        raise NoAnswerError(f"it gave no answer in {_SURVEY_LIMIT_S} s")
    lines = [line.strip() for line in probe.transcript.text.splitlines() if line.strip()]
    fatal = [line for line in lines if line.startswith("Fatal")]
    said = f": {(fatal or lines)[-1][:300]}" if lines else ""
    raise NoAnswerError(f"it ended with {describe_exit(code)}{said}")


class NoAnswerError(Exception):
    """The message says what the probe did instead."""
