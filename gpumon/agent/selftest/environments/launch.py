"""This module works out the interpreter, variables and working directory for a test's target."""

import contextlib
import json
import os
import shutil
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from string import Template
from typing import Optional

import psutil

from gpumon.agent.jobs.commands import is_python
from gpumon.agent.jobs.frameworks import find_loaded
from gpumon.agent.jobs.identity import find_process
from gpumon.agent.selftest.environments.layout import kind_of, prefix_of, python_in, store_alias
from gpumon.agent.selftest.environments.variables import (
    activated,
    current_variables,
    without_gpumon_paths,
)
from gpumon.agent.system.interface import System
from gpumon.atomic_files import text_of
from gpumon.model.errors import UserError
from gpumon.model.readings.jobs import FrameworkName
from gpumon.model.selftest.environments import Kind, Target

_JOBS_REMEMBERED = 20


@dataclass(frozen=True)
class Launch:
    python: str
    variables: dict[str, str] = field(repr=False)
    folder: Optional[str]
    origin: str
    """This tells the user where the variables came from."""
    loaded: tuple[FrameworkName, ...] = ()
    pids: tuple[int, ...] = ()


class Launcher:
    """The launcher remembers recent jobs, since people stop a job, fix it and test again."""

    def __init__(self, system: System) -> None:
        self._system = system
        self._of_jobs: dict[tuple[int, Optional[float]], Launch] = {}

    def resolve(self, target: Target) -> Launch:
        if target.pid is None:
            return _of_environment(target, self._system)
        key = (target.pid, target.started)
        try:
            self._of_jobs[key] = self._of_process(target.pid, target.started)
        except psutil.NoSuchProcess:
            if key not in self._of_jobs and target.python is None:
                raise UserError(f"There is no process {target.pid}.") from None
        except psutil.AccessDenied:
            raise UserError(
                f"Process {target.pid} belongs to another user or runs as administrator, so its "
                "environment cannot be tested from here. Run gpumon as that user."
            ) from None
        for old in list(self._of_jobs)[:-_JOBS_REMEMBERED]:
            del self._of_jobs[old]
        return self._of_jobs.get(key) or _of_environment(target, self._system)

    def _of_process(self, pid: int, started: Optional[float]) -> Launch:
        first = find_process(pid, started)
        # Running another user's interpreter would lend them this user's rights.
        if sys.platform != "win32" and first.uids().real != os.getuid():
            raise psutil.AccessDenied(pid)
        members = [first, *first.children(recursive=True)]
        process, folders = self._find_framework_process(members)
        variables = process.environ()
        variables.pop("__PYVENV_LAUNCHER__", None)
        folder = process.cwd()
        if not variables and not folder:  # The process is a zombie.
            raise psutil.NoSuchProcess(pid)
        python = _interpreter(process, variables, folder, list(folders.values()))
        return Launch(
            python,
            variables,
            folder if os.path.isdir(folder) else None,
            f"those of process {process.pid}",
            tuple(folders),
            tuple(member.pid for member in members),
        )

    def _find_framework_process(
        self, members: list[psutil.Process]
    ) -> tuple[psutil.Process, dict[FrameworkName, str]]:
        """Return the first process with a framework loaded, or else the first Python."""
        pythons = []
        for member in members:
            with contextlib.suppress(psutil.NoSuchProcess):
                # Windows lists no libraries while one is being loaded.
                with contextlib.suppress(OSError):
                    folders = find_loaded(self._system.mapped_files(member)).package_folders
                    if folders:
                        return member, dict(folders)
                if any(map(is_python, member.cmdline()[:1])):
                    pythons.append(member)
        if pythons:
            return pythons[0], {}
        if members[0].status() == psutil.STATUS_ZOMBIE:
            raise psutil.NoSuchProcess(members[0].pid)
        raise UserError(f"Process {members[0].pid} is not Python.")


def _interpreter(
    process: psutil.Process, variables: dict[str, str], folder: str, package_folders: list[str]
) -> str:
    """Return the interpreter that started the process.

    The process's own executable will not do: in a venv, that is the base Python.
    """
    prefixes = [up for packages in package_folders for up in list(Path(packages).parents)[1:3]]
    pythons = [python_in(prefix) for prefix in prefixes if kind_of(prefix) is not Kind.SYSTEM]
    in_prefixes = [python for python in pythons if python]
    if sys.platform == "win32":
        candidates = [*_venv_launcher(process), *in_prefixes, Path(process.cmdline()[0])]
        found = next((str(each) for each in candidates if os.path.isabs(each)), None)
        program = Path(found or process.exe())
        return str(store_alias(program, Path.home()) or program)
    running = f"/proc/{process.pid}/exe"
    as_typed = list(_as_typed(process.cmdline()[0], variables, folder))
    # `python` may have been looked up in a PATH that the process did not get.
    typed_venvs = [each for each in as_typed if kind_of(prefix_of(each)) is Kind.VENV]
    for candidate in (*typed_venvs, *in_prefixes, *as_typed, Path(process.exe())):
        with contextlib.suppress(OSError):
            if os.path.samefile(candidate, running):
                return str(candidate)
    raise UserError(
        f"The Python of process {process.pid} cannot be started from here: the job runs in a "
        "container, or its Python has been replaced. Run gpumon doctor where the job runs."
    )


def _as_typed(program: str, variables: dict[str, str], folder: str) -> Iterator[Path]:
    """Yield the paths that the program's name may have meant when it was typed."""
    if os.sep in program:
        # The script may have changed directory since the shell resolved this path from PWD.
        for base in (variables.get("PWD", folder), folder):
            yield Path(os.path.normpath(os.path.join(base, program)))
    else:
        found = shutil.which(program, path=variables.get("PATH", ""))
        if found:
            yield Path(found)


def _venv_launcher(process: psutil.Process) -> Iterator[Path]:
    """Yield the parent's program if it is the launcher that a venv has on Windows."""
    with contextlib.suppress(psutil.Error, OSError):
        parent = process.parent()
        if parent and parent.cmdline()[1:] == process.cmdline()[1:]:
            typed = Path(parent.cmdline()[0])
            launcher = typed if typed.is_absolute() else Path(parent.exe())
            if kind_of(prefix_of(launcher)) is Kind.VENV:
                yield launcher


def _of_environment(target: Target, system: System) -> Launch:
    given = os.path.expanduser(target.python or "")
    path = Path(os.path.abspath(given if os.path.lexists(given) else shutil.which(given) or given))
    alias = store_alias(path, Path.home())
    python = alias or (python_in(path) if os.path.isdir(path) else path)
    if python is None:
        raise UserError(f"There is no Python in the folder {path}.")
    if not os.path.lexists(python):
        raise UserError(f"There is no Python at {python}.")
    if not alias and not os.path.exists(python):
        raise UserError(
            f"{python} is a link to a Python that has been removed. Recreate the environment."
        )
    prefix = prefix_of(python)
    variables = without_gpumon_paths(prefix, current_variables(system, target.activate))
    origin = "your own"
    if target.activate and kind_of(prefix) is not Kind.SYSTEM:
        variables, origin = activated(prefix, variables), "those of the activated environment"
    if target.kernel:
        with contextlib.suppress(ValueError, KeyError, TypeError, AttributeError):
            settings = json.loads(text_of(Path(target.kernel)))["env"]
            variables.update(
                {n: Template(v).safe_substitute(variables) for n, v in settings.items()}
            )
            origin += ", and its Jupyter kernel's"
    return Launch(str(python), variables, None, origin)
