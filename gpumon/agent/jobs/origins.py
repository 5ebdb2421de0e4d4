"""This module reads the script, the git commit and the packages that a job has started with."""

import contextlib
import os
import re
import tokenize
from pathlib import Path
from typing import Optional

import psutil

from gpumon.agent.jobs.commands import Command, parse_command
from gpumon.agent.jobs.frameworks import find_loaded
from gpumon.agent.jobs.identity import find_process
from gpumon.agent.jobs.process_table import UNREADABLE
from gpumon.agent.system.interface import System
from gpumon.atomic_files import text_of
from gpumon.model.readings.jobs import SAME_START_S
from gpumon.model.readings.origins import Origin

_LARGEST_CODE_BYTES = 500_000
"""A larger script has data in it, and would swell the history (heuristic)."""
_COMMIT = re.compile(r"[0-9a-f]{40,64}")
_PACKAGE = re.compile(r"([\w.]+)-(\d[\w.+!]*)\.dist-info")


def origin_of(pid: int, started: float, cell_code: str, system: System) -> Origin:
    """Return what is still as it was at the start. A notebook's cell has only just started."""
    try:
        process = find_process(pid, started)
        command, folder = parse_command(process.cmdline()), process.cwd()
        began = process.create_time() + SAME_START_S
    except (psutil.Error, OSError):
        return Origin(cell_code)
    packages = _packages(process, system)
    if command.is_kernel:
        commit = _commit(system.path_in(process, folder), None)
        return Origin(cell_code[:_LARGEST_CODE_BYTES], commit, packages)
    script = system.path_in(process, os.path.join(folder, _script_of(command)))
    return Origin(_code(script, began), _commit(script, began), packages)


def _script_of(command: Command) -> str:
    module = f"{command.module.replace('.', '/')}.py" if command.module else ""
    return command.users_script or module


def _code(script: Path, began: float) -> str:
    with contextlib.suppress(OSError, SyntaxError, ValueError):
        if script.is_file() and script.stat().st_size <= _LARGEST_CODE_BYTES:
            with tokenize.open(script) as file:
                text = file.read()
            return text if script.stat().st_mtime <= began else ""
    return ""


def _commit(inside: Path, began: Optional[float]) -> str:
    """Read git's own files, as running git could run whatever the repository has configured."""
    with contextlib.suppress(OSError, StopIteration):
        marks = (folder / ".git" for folder in (inside, *inside.parents))
        git = next(filter(os.path.exists, marks))
        if git.is_file():  # This is a worktree or a submodule.
            git = git.parent / text_of(git).removeprefix("gitdir:").strip()
        shared, head = git / text_of(git / "commondir").strip(), text_of(git / "HEAD").strip()
        branch = head.removeprefix("ref:").strip()
        changes = (
            each.stat().st_mtime for each in (git / "HEAD", shared / branch) if each.exists()
        )
        if began is not None and max(changes, default=0) > began:
            return ""
        packed = (line.split() for line in text_of(shared / "packed-refs").splitlines())
        listed = "".join(words[0] for words in packed if words[1:] == [branch])
        candidates = (head, text_of(shared / branch).strip(), listed)
        return next(filter(_COMMIT.fullmatch, candidates))
    return ""


def _packages(process: psutil.Process, system: System) -> tuple[str, ...]:
    """List the packages that lie beside the job's framework."""
    with contextlib.suppress(*UNREADABLE):
        for member in (process, *process.children()):  # A launcher may load no framework itself.
            for _, folder in find_loaded(system.mapped_files(member)).package_folders:
                found = map(_PACKAGE.fullmatch, os.listdir(system.path_in(member, folder)))
                return tuple(sorted(f"{each[1].lower()} {each[2]}" for each in found if each))
    return ()
