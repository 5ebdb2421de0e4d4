"""This module works out the environment variables that the user's own Python would get."""

import contextlib
import json
import os
import re
import shlex
import shutil
import sys
import sysconfig
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Optional

from gpumon.agent.selftest.environments.layout import is_inside, kind_of
from gpumon.agent.selftest.subprocesses import BoundedProcess
from gpumon.agent.system.interface import System
from gpumon.atomic_files import text_of
from gpumon.model.selftest.changes import Variable
from gpumon.model.selftest.environments import Kind

_PATH_LISTS = ("PATH", "LD_LIBRARY_PATH", "PYTHONPATH", "QT_PLUGIN_PATH", "QML2_IMPORT_PATH")
_PREFIX_VARIABLES = ("VIRTUAL_ENV", "CONDA_PREFIX", "PYTHONHOME")
# A script that runs longer than this is taken to hang. Both limits are heuristics.
_ACTIVATION_LIMIT_S = 20
_SHELL_LIMIT_S = 10
_CONDA_FOLDERS_ON_WINDOWS = (
    ".",
    "Library/mingw-w64/bin",
    "Library/usr/bin",
    "Library/bin",
    "Scripts",
    "bin",
)
_AFFECTS_THE_GPU = re.compile(
    r"CUDA_(VISIBLE_DEVICES|DEVICE_ORDER|CACHE_(MAXSIZE|DISABLE)|FORCE_PTX_JIT|HOME|PATH)"
    r"|NVIDIA_VISIBLE_DEVICES|LD_LIBRARY_PATH|PATH|PYTHONPATH|XLA_FLAGS|JAX_PLATFORM(S|_NAME)"
    r"|TF_FORCE_GPU_ALLOW_GROWTH|PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION"
)
_MARK = "@gpumon-variables"


def gpu_variables(variables: Mapping[str, str]) -> tuple[Variable, ...]:
    """Return the variables that may leave the agent. The rest may hold secrets."""
    names = sorted(filter(_AFFECTS_THE_GPU.fullmatch, variables))
    return tuple(Variable(name, variables[name]) for name in names)


def changed(variables: Mapping[str, str], changes: Iterable[Variable]) -> dict[str, str]:
    merged = {**variables, **{change.name: change.value for change in changes}}
    return {name: value for name, value in merged.items() if value is not None}


def without_gpumon_paths(prefix: Path, current: Mapping[str, str]) -> dict[str, str]:
    """Return the variables without the entries that point into gpumon's own install."""
    variables = {n: v for n, v in current.items() if n != "__PYVENV_LAUNCHER__"}
    # On Windows, Qt puts its folder on PATH, and with it a C++ runtime of its own.
    own = [Path(sysconfig.get_path("platlib"), name) for name in ("PySide6", "shiboken6")]
    if kind_of(Path(sys.prefix)) in (Kind.VENV, Kind.CONDA) and not is_inside(prefix, sys.prefix):
        own.append(Path(sys.prefix))
    for name in variables.keys() & {*_PATH_LISTS, *_PREFIX_VARIABLES}:
        entries = variables[name].split(os.pathsep)
        kept = [e for e in entries if not (e and any(is_inside(e, folder) for folder in own))]
        if kept:
            variables[name] = os.pathsep.join(kept)
        else:
            del variables[name]
    return variables


def activated(prefix: Path, variables: Mapping[str, str]) -> dict[str, str]:
    """Return the variables after activation, without calling conda, which may be slow or absent."""
    kind, windows = kind_of(prefix), sys.platform == "win32"
    result = {name: value for name, value in variables.items() if name != "PYTHONHOME"}
    if kind is Kind.SYSTEM:
        return dict(variables)
    if kind is Kind.VENV:
        folders = [prefix / ("Scripts" if windows else "bin")]
        result["VIRTUAL_ENV"] = str(prefix)
        # People append their CUDA variables to this script.
        scripts = list(folders[0].glob("activate.bat" if windows else "activate"))
    else:
        folders = [prefix / name for name in (_CONDA_FOLDERS_ON_WINDOWS if windows else ["bin"])]
        result.update(CONDA_PREFIX=str(prefix), CONDA_DEFAULT_ENV=prefix.name)
        result.update(_conda_settings(prefix))
        scripts = sorted(prefix.glob(f"etc/conda/activate.d/*.{'bat' if windows else 'sh'}"))
    result["PATH"] = os.pathsep.join(filter(None, [*map(str, folders), result.get("PATH")]))
    return _after_scripts(scripts, result) if scripts else result


def _conda_settings(prefix: Path) -> dict[str, str]:
    """Return the variables that packages set, overridden by `conda env config vars set`."""
    settings = {}
    for file in (*sorted(prefix.glob("etc/conda/env_vars.d/*.json")), prefix / "conda-meta/state"):
        with contextlib.suppress(ValueError, KeyError, TypeError, AttributeError):
            stored = json.loads(text_of(file))
            pairs = (stored["env_vars"] if file.name == "state" else stored).items()
            settings.update({name: str(value) for name, value in pairs if value != "***unset***"})
    return settings


def _after_scripts(scripts: list[Path], variables: dict[str, str]) -> dict[str, str]:
    """Return the variables after the scripts have run, or unchanged if the scripts fail."""
    extra: dict[str, str] = {}
    if sys.platform == "win32":
        # The calls go in a variable, since cmd cannot read Python's quoting of an argument.
        extra = {"GPUMON_CALLS": "".join(f'call "{path}" >nul & ' for path in scripts) + "set"}
        command = ["cmd", "/d", "/u", "/c", "%GPUMON_CALLS%"]
        encoding, separator = "utf-16-le", "\r\n"
    else:
        encoding, separator = "utf-8", "\0"
        calls = "".join(f". {shlex.quote(str(path))} >&2; " for path in scripts)
        command = [shutil.which("bash") or "/bin/sh", "-c", calls + "/usr/bin/env -0"]
    code, output = _run_shell(command, {**variables, **extra}, _ACTIVATION_LIMIT_S)
    printed = output.decode(encoding, errors="replace")
    pairs = (entry.split("=", 1) for entry in printed.split(separator) if "=" in entry[1:])
    after = {name: value for name, value in pairs if name not in extra}
    if sys.platform == "win32":
        after = {name.upper(): value for name, value in after.items()}
    return after if code == 0 and "PATH" in after else variables


def current_variables(system: System, for_a_new_terminal: bool) -> dict[str, str]:
    """Return the variables of a terminal opened now, since gpumon's may be stale or incomplete.

    Variables that the user set by hand in the shell that started gpumon are kept.
    """
    variables = dict(os.environ)
    if sys.platform == "win32":
        before, now = system.stored_variables()
        if for_a_new_terminal:  # The agent may have inherited variables older than itself.
            before = {name: value for name, value in before.items() if name in variables}
            own, stored = (each.get("PATH", "").split(os.pathsep) for each in (variables, before))
            before["PATH"] = os.pathsep.join(entry for entry in stored if entry in own)
        return with_changes(variables, before, now, os.pathsep) if now else variables
    is_remote = variables.pop("GPUMON_IS_REMOTE", None) is not None
    skipped_the_shell = for_a_new_terminal and variables.get("SHLVL", "0") == "0"
    return (
        _after_shell_startup(variables, is_remote) if is_remote or skipped_the_shell else variables
    )


def with_changes(
    variables: Mapping[str, str], before: Mapping[str, str], now: Mapping[str, str], separator: str
) -> dict[str, str]:
    """Apply the changes between `before` and `now` to `variables`, and to PATH entry by entry."""
    result = {n: value for n, value in variables.items() if n in now or n not in before}
    result.update({name: value for name, value in now.items() if before.get(name) != value})
    if before.get("PATH") != now.get("PATH"):
        own, old, new = (each.get("PATH", "").split(separator) for each in (variables, before, now))
        added_by_hand = [entry for entry in own if entry not in old and entry not in new]
        result["PATH"] = separator.join(filter(None, [*added_by_hand, *new]))
    return result


def _after_shell_startup(variables: dict[str, str], logs_in: bool) -> dict[str, str]:
    """Return the variables of an interactive shell, since Ubuntu's .bashrc skips any other."""
    flags = ["-l", "-i", "-c"] if logs_in else ["-i", "-c"]
    command = [variables.get("SHELL") or "/bin/bash", *flags, f"echo {_MARK}; /usr/bin/env -0"]
    _, output = _run_shell(command, variables, _SHELL_LIMIT_S)
    printed = os.fsdecode(output).partition(f"{_MARK}\n")[2]
    after = dict(entry.split("=", 1) for entry in printed.split("\0")[:-1] if "=" in entry)
    return after if "PATH" in after else variables


def _run_shell(
    command: list[str], variables: Mapping[str, str], limit_s: float
) -> tuple[Optional[int], bytes]:
    """Return the exit code, or None if the shell hangs or cannot start, and its output."""
    lines: list[bytes] = []
    try:
        with BoundedProcess(command, variables, on_line=lines.append) as shell:
            code = shell.wait(limit_s)
    except OSError:
        return None, b""
    return code, b"".join(lines)
