"""From a Target to the interpreter, variables and working directory to test with."""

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
from gpumon.agent.selftest.environments.current_variables import current_variables
from gpumon.agent.selftest.environments.layout import kind_of, prefix_of, python_in, text_of
from gpumon.agent.selftest.environments.store_python import alias_for
from gpumon.agent.selftest.environments.variables import activated, users_variables
from gpumon.agent.system.interface import System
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
    """Whose variables they are, in words."""
    loaded: tuple[FrameworkName, ...] = ()
    pids: tuple[int, ...] = ()


class Launcher:
    """Remembers a job's launch, since people stop the job before they mend it and test again."""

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
            raise _not_ours(target.pid) from None
        for old in list(self._of_jobs)[:-_JOBS_REMEMBERED]:
            del self._of_jobs[old]
        return self._of_jobs.get(key) or _of_environment(target, self._system)

    def _of_process(self, pid: int, started: Optional[float]) -> Launch:
        first = find_process(pid, started)
        # Running another user's interpreter would lend them this user's rights.
        if sys.platform != "win32" and first.uids().real != os.getuid():
            raise _not_ours(pid)
        members = [first, *first.children(recursive=True)]
        process, folders = self._with_a_framework(members)
        variables = process.environ()
        variables.pop("__PYVENV_LAUNCHER__", None)
        folder = process.cwd()
        if not variables and not folder:  # It has ended, and not yet been reaped.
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

    def _with_a_framework(
        self, members: list[psutil.Process]
    ) -> tuple[psutil.Process, dict[FrameworkName, str]]:
        """Sees through launchers. With no framework loaded yet, the first Python will do."""
        pythons = []
        for member in members:
            with contextlib.suppress(psutil.NoSuchProcess):
                if folders := find_loaded(self._system.mapped_files(member)).package_folders:
                    return member, dict(folders)
                if any(map(is_python, member.cmdline()[:1])):
                    pythons.append(member)
        if pythons:
            return pythons[0], {}
        if members[0].status() == psutil.STATUS_ZOMBIE:
            raise psutil.NoSuchProcess(members[0].pid)
        raise UserError(f"Process {members[0].pid} is not Python.")


def _not_ours(pid: int) -> UserError:
    return UserError(
        f"Process {pid} belongs to another user or runs as administrator, so its environment "
        "cannot be tested from here. Run gpumon as that user."
    )


def _interpreter(
    process: psutil.Process, variables: dict[str, str], folder: str, package_folders: list[str]
) -> str:
    """A venv's process runs the base Python's file, which knows nothing of the venv."""
    in_prefixes = [
        python
        for packages in package_folders
        for prefix in list(Path(packages).parents)[1:3]
        if kind_of(prefix) is not Kind.SYSTEM and (python := python_in(prefix))
    ]
    if sys.platform == "win32":
        candidates = [*_venv_launcher(process), *in_prefixes, Path(process.cmdline()[0])]
        found = next((str(each) for each in candidates if os.path.isabs(each)), None)
        program = Path(found or process.exe())
        return str(alias_for(program, Path.home()) or program)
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
    if os.sep in program:
        # A script may have changed its directory, and then the shell's is the one that counted.
        for base in (variables.get("PWD", folder), folder):
            yield Path(os.path.normpath(os.path.join(base, program)))
    elif found := shutil.which(program, path=variables.get("PATH", "")):
        yield Path(found)


def _venv_launcher(process: psutil.Process) -> Iterator[Path]:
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
    alias = alias_for(path, Path.home())
    python = alias or (python_in(path) if os.path.isdir(path) else path)
    if python is None:
        raise UserError(f"There is no Python in the folder {path}.")
    if not os.path.lexists(python):
        raise UserError(f"There is no Python at {python}.")
    if not alias and not os.path.exists(python):
        raise UserError(
            f"{python} is a link to a Python that has been removed. Make the environment anew."
        )
    prefix = prefix_of(python)
    variables = users_variables(prefix, current_variables(system, target.activate))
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
