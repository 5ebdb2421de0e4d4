"""This module works out the name that a user knows a job, or a card's holder, by."""

import contextlib
import json
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Optional

import psutil

from gpumon.agent.jobs.commands import Command, file_name, is_python, parse_command
from gpumon.agent.jobs.identity import start_time
from gpumon.model.readings.gpus import Gpu, ProcessName
from gpumon.model.safe.arguments import arguments_to_keep
from gpumon.model.units import shortened

# These limits only keep a hostile command line from bloating the samples and the window.
_LONGEST_NAME, _LONGEST_PATH = 255, 1024
_MOST_ARGUMENTS, _LONGEST_ARGUMENT = 80, 100


class JobName(NamedTuple):
    name: str
    script: str


def name_job(command: Command, variables: Mapping[str, str], folder: Optional[str]) -> JobName:
    name, script = _name(command, variables, folder or "")
    return JobName(
        shortened(printable(name), _LONGEST_NAME), shortened(printable(script), _LONGEST_PATH)
    )


def printable(text: str) -> str:
    """Replace the control characters and the undecodable bytes that a file name can hold."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", "\ufffd", text)


def _name(command: Command, variables: Mapping[str, str], folder: str) -> tuple[str, str]:
    if command.is_kernel:
        notebook = variables.get("JPY_SESSION_NAME") or _notebook_in_connection_file(command)
        if notebook:
            return file_name(notebook), _in_folder(folder, notebook)
        return _with_folder("Jupyter kernel", folder)
    if command.users_script:
        return file_name(command.users_script), _in_folder(folder, command.users_script)
    if command.module:
        return command.module, _with_folder(command.module, folder)[1]
    return _with_folder("python -c" if command.code is not None else "Python console", folder)


def _in_folder(folder: str, path: str) -> str:
    return os.path.normpath(os.path.join(folder, path))


def _with_folder(name: str, folder: str) -> tuple[str, str]:
    return name, f"{name} in {folder}" if folder else name


def _notebook_in_connection_file(command: Command) -> Optional[str]:
    """Return the notebook that Jupyter Server has recorded there. The file's key is never kept."""
    for argument in command.arguments:
        path = Path(re.sub(r"^--?f=", "", argument).strip('"'))
        if path.suffix == ".json":
            try:
                session = json.loads(path.read_bytes())["jupyter_session"] if path.is_file() else 0
            except (OSError, ValueError, KeyError, TypeError):
                continue
            if isinstance(session, str):
                return session
    return None


def arguments_of(command: Command) -> tuple[str, ...]:
    """Return the arguments of the user's script, without those of a launcher or a kernel."""
    words, script = command.arguments, command.users_script
    if command.is_kernel:
        return ()
    if script != command.script and script in words:
        words = words[words.index(script) + 1 :]
    safe = arguments_to_keep([word[:1000] for word in words[:_MOST_ARGUMENTS]])
    return tuple(shortened(printable(word), _LONGEST_ARGUMENT) for word in safe)


class HolderNames:
    def __init__(self) -> None:
        self._known: dict[int, Optional[ProcessName]] = {}

    def of(self, gpus: Sequence[Gpu]) -> tuple[ProcessName, ...]:
        pids = dict.fromkeys(process.pid for gpu in gpus for process in gpu.processes or ())
        self._known = {
            pid: self._known[pid] if pid in self._known else _holder(pid) for pid in pids
        }
        return tuple(filter(None, self._known.values()))


def _holder(pid: int) -> Optional[ProcessName]:
    try:
        process = psutil.Process(pid)
        name, started, user = process.name(), start_time(process), None
    except (psutil.Error, OSError, OverflowError):
        return None
    with contextlib.suppress(psutil.Error, OSError, KeyError):
        user = printable(process.username().rpartition("\\")[2])
    with contextlib.suppress(psutil.Error, OSError):
        if is_python(name):
            name = name_job(parse_command(process.cmdline()), {}, None).name
    return ProcessName(pid, printable(name), user, started)
