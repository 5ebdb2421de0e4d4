"""The variables to test with: free of gpumon's own, and as activation would set them."""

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

from gpumon.agent.selftest.bounded import Bounded
from gpumon.agent.selftest.environments.layout import is_inside, kind_of, text_of
from gpumon.model.selftest.changes import Variable
from gpumon.model.selftest.environments import Kind

_PATH_LISTS = ("PATH", "LD_LIBRARY_PATH", "PYTHONPATH", "QT_PLUGIN_PATH", "QML2_IMPORT_PATH")
_NAMES_A_PREFIX = ("VIRTUAL_ENV", "CONDA_PREFIX", "PYTHONHOME")
_ACTIVATION_LIMIT_S = 20
_CONDA_FOLDERS_ON_WINDOWS = (
    ".",
    "Library/mingw-w64/bin",
    "Library/usr/bin",
    "Library/bin",
    "Scripts",
    "bin",
)
_BEARING_ON_THE_GPU = re.compile(
    r"CUDA_(VISIBLE_DEVICES|DEVICE_ORDER|CACHE_(MAXSIZE|DISABLE)|FORCE_PTX_JIT|HOME|PATH)"
    r"|NVIDIA_VISIBLE_DEVICES|LD_LIBRARY_PATH|PATH|PYTHONPATH|XLA_FLAGS|JAX_PLATFORM(S|_NAME)"
    r"|TF_FORCE_GPU_ALLOW_GROWTH|PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION"
)


def bearing_on_the_gpu(variables: Mapping[str, str]) -> tuple[Variable, ...]:
    """Only these leave the agent. The rest may hold secrets."""
    names = sorted(filter(_BEARING_ON_THE_GPU.fullmatch, variables))
    return tuple(Variable(name, variables[name]) for name in names)


def changed(variables: Mapping[str, str], changes: Iterable[Variable]) -> dict[str, str]:
    merged = {**variables, **{change.name: change.value for change in changes}}
    return {name: value for name, value in merged.items() if value is not None}


def users_variables(prefix: Path, current: Mapping[str, str]) -> dict[str, str]:
    """Without what points into gpumon's own install."""
    variables = {n: v for n, v in current.items() if n != "__PYVENV_LAUNCHER__"}
    # On Windows, Qt puts its folder on PATH, and with it a C++ runtime of its own.
    own = [Path(sysconfig.get_path("platlib"), name) for name in ("PySide6", "shiboken6")]
    if kind_of(Path(sys.prefix)) in (Kind.VENV, Kind.CONDA) and not is_inside(prefix, sys.prefix):
        own.append(Path(sys.prefix))
    for name in variables.keys() & {*_PATH_LISTS, *_NAMES_A_PREFIX}:
        entries = variables[name].split(os.pathsep)
        kept = [e for e in entries if not (e and any(is_inside(e, folder) for folder in own))]
        if kept:
            variables[name] = os.pathsep.join(kept)
        else:
            del variables[name]
    return variables


def activated(prefix: Path, variables: Mapping[str, str]) -> dict[str, str]:
    """Does what activation does, without conda, which may be slow or not to be found."""
    kind, windows = kind_of(prefix), sys.platform == "win32"
    result = {name: value for name, value in variables.items() if name != "PYTHONHOME"}
    if kind is Kind.SYSTEM:
        return dict(variables)
    if kind is Kind.VENV:
        folders = [prefix / ("Scripts" if windows else "bin")]
        result["VIRTUAL_ENV"] = str(prefix)
        # People add their CUDA variables to the end of this.
        scripts = list(folders[0].glob("activate.bat" if windows else "activate"))
    else:
        folders = [prefix / name for name in (_CONDA_FOLDERS_ON_WINDOWS if windows else ["bin"])]
        result.update(CONDA_PREFIX=str(prefix), CONDA_DEFAULT_ENV=prefix.name)
        result.update(_conda_settings(prefix))
        scripts = sorted(prefix.glob(f"etc/conda/activate.d/*.{'bat' if windows else 'sh'}"))
    result["PATH"] = os.pathsep.join(filter(None, [*map(str, folders), result.get("PATH")]))
    return _after_scripts(scripts, result) if scripts else result


def _conda_settings(prefix: Path) -> dict[str, str]:
    """From packages, and then from `conda env config vars set`."""
    settings = {}
    for file in (*sorted(prefix.glob("etc/conda/env_vars.d/*.json")), prefix / "conda-meta/state"):
        with contextlib.suppress(ValueError, KeyError, TypeError, AttributeError):
            stored = json.loads(text_of(file))
            pairs = (stored["env_vars"] if file.name == "state" else stored).items()
            settings.update({name: str(value) for name, value in pairs if value != "***unset***"})
    return settings


def _after_scripts(scripts: list[Path], variables: dict[str, str]) -> dict[str, str]:
    """If they fail, the variables stay as they were, as they would in a shell."""
    extra: dict[str, str] = {}
    if sys.platform == "win32":
        # Through a variable, as cmd cannot read the quotes that Python puts in an argument.
        extra = {"GPUMON_CALLS": "".join(f'call "{path}" >nul & ' for path in scripts) + "set"}
        command, encoding, separator = (
            ["cmd", "/d", "/u", "/c", "%GPUMON_CALLS%"],
            "utf-16-le",
            "\r\n",
        )
    else:
        encoding, separator = "utf-8", "\0"
        calls = "".join(f". {shlex.quote(str(path))} >&2; " for path in scripts)
        command = [shutil.which("bash") or "/bin/sh", "-c", calls + "/usr/bin/env -0"]
    chunks: list[bytes] = []
    try:
        with Bounded(command, {**variables, **extra}, on_line=chunks.append) as shell_run:
            code = shell_run.wait(_ACTIVATION_LIMIT_S)
    except OSError:
        return variables
    printed = b"".join(chunks).decode(encoding, errors="replace")
    pairs = (entry.split("=", 1) for entry in printed.split(separator) if "=" in entry[1:])
    after = {_as_python_spells(name): value for name, value in pairs if name not in extra}
    return after if code == 0 and "PATH" in after else variables


def _as_python_spells(name: str) -> str:
    return name.upper() if sys.platform == "win32" else name
