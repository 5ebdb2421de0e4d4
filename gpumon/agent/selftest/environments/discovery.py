"""Finds the user's Python environments, without running any of them."""

import contextlib
import json
import os
import shutil
import sys
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Optional

from gpumon.agent.companion.files import known_places
from gpumon.agent.jobs.commands import is_python
from gpumon.agent.jobs.frameworks import describe_install
from gpumon.agent.selftest.environments import journal
from gpumon.agent.selftest.environments.layout import (
    kind_of,
    package_folders,
    prefix_of,
    python_in,
    text_of,
)
from gpumon.agent.selftest.environments.store_python import alias_for, store_packages, store_pythons
from gpumon.model.readings.jobs import Framework, FrameworkName
from gpumon.model.selftest.changes import COMPANION
from gpumon.model.selftest.environments import Environment, Kind

_CONDA_ROOTS = [
    "anaconda3",
    "miniconda3",
    "miniforge3",
    "mambaforge",
    "micromamba",
    "conda",
    ".conda",
]
_FOLDERS_OF_ENVIRONMENTS = (
    ".virtualenvs",
    ".venvs",
    "Envs",
    ".pyenv/versions",
    ".pyenv/pyenv-win/versions",
    ".cache/pypoetry/virtualenvs",
    ".local/share/virtualenvs",
    ".local/share/uv/python",
    ".local/share/mamba/envs",
    "AppData/Local/pypoetry/Cache/virtualenvs",
    "AppData/Roaming/uv/python",
)
_NAMES_A_FOLDER_OF_THEM = ("WORKON_HOME", "UV_PYTHON_INSTALL_DIR", "CONDA_ENVS_PATH")
_KERNEL_FOLDERS = (".local/share/jupyter", "AppData/Roaming/jupyter")
_NO_PROJECTS_IN = {"AppData", "node_modules", "snap", "Pictures", "Music", "Videos"}
_FOLDERS_SEARCHED = 3000
_DEEPEST = 4
PACKAGES = {
    FrameworkName.TENSORFLOW: "tensorflow",
    FrameworkName.PYTORCH: "torch",
    FrameworkName.JAX: "jaxlib",
}


def find_environments(remembered: Sequence[str]) -> tuple[Environment, ...]:
    home = Path.home()
    found: dict[str, Environment] = {}
    on_path = [Path(each) for each in map(shutil.which, ("python", "python3")) if each]
    # A shim only forwards to a Python that is listed anyway, or opens the Microsoft Store.
    on_path = [p for p in on_path if p.parent.name not in ("shims", "WindowsApps")]

    def add(place: Path, **more: object) -> None:
        with contextlib.suppress(OSError, ValueError):
            if environment := _describe(place):
                key = os.path.normcase(os.path.realpath(environment.prefix))
                found[key] = replace(found.get(key, environment), **more)  # type: ignore[arg-type]

    for place in remembered:
        add(
            Path(os.path.abspath(shutil.which(place) or os.path.expanduser(place))),
            remembered_as=place,
        )
    for place in known_places():
        add(Path(place))
    for python in on_path[:1]:
        add(python, active=True)
    for candidate in (
        *on_path,
        *[Path(sys.executable)] * is_python(sys.executable),
        *_conda(home),
        *_managed(home),
    ):
        add(candidate)
    for candidate in (*_in_projects([Path.cwd(), home]), *_registered(), *store_pythons(home)):
        add(candidate)
    for python, kernel, name in _kernels(home):
        add(python, kernel=str(kernel), kernel_name=name)
    return tuple(found.values())


def _describe(place: Path) -> Optional[Environment]:
    if alias := alias_for(place, Path.home()):
        return _environment(alias, Kind.SYSTEM, store_packages(alias, Path.home()))
    if "WindowsApps" in place.parts:  # It would only open the Store, or refuse to start.
        return None
    python = python_in(place) if place.is_dir() else place
    if python is None or not python.exists():
        return None
    prefix = prefix_of(python)
    kind, folders = kind_of(prefix), package_folders(prefix)
    if kind is Kind.SYSTEM:
        folders = _user_folders(python) + folders + package_folders(prefix / "local")
    return _environment(python, kind, folders)


def _environment(python: Path, kind: Kind, folders: list[Path]) -> Environment:
    prefix = prefix_of(python)
    return Environment(
        str(python),
        str(prefix),
        kind,
        _frameworks(folders),
        changed=max((folder.stat().st_mtime for folder in folders), default=0.0),
        companion_files=tuple(journal.read(prefix).get(COMPANION, ())),
    )


def _user_folders(python: Path) -> list[Path]:
    """Where `pip install --user` puts packages."""
    patterns = (
        f".local/lib/{python.resolve().name}/site-packages",
        f"AppData/Roaming/Python/{python.parent.name}/site-packages",
    )
    return [folder for pattern in patterns if (folder := Path.home() / pattern).is_dir()]


def _frameworks(folders: list[Path]) -> tuple[Framework, ...]:
    found = []
    for name, package in PACKAGES.items():
        holders = [folder for folder in folders if (folder / package / "__init__.py").exists()]
        found += [describe_install(name, folder.as_posix(), folder) for folder in holders[:1]]
    return tuple(found)


def _conda(home: Path) -> Iterator[Path]:
    listed = text_of(home / ".conda/environments.txt").splitlines()
    named = [os.environ.get(name, "") for name in ("CONDA_PREFIX", "MAMBA_ROOT_PREFIX")]
    parents = [home, home / "AppData/Local", Path(os.environ.get("PROGRAMDATA", "/opt"))]
    usual = [parent / name for parent in parents for name in _CONDA_ROOTS]
    for root in (*(Path(line.strip()) for line in (*listed, *named) if line.strip()), *usual):
        yield root
        yield from _children(root / "envs")


def _managed(home: Path) -> Iterator[Path]:
    folders = [home / name for name in _FOLDERS_OF_ENVIRONMENTS]
    folders += [Path(os.environ[name]) for name in _NAMES_A_FOLDER_OF_THEM if os.environ.get(name)]
    if root := os.environ.get("PYENV_ROOT"):
        folders.append(Path(root, "versions"))
    for folder in folders:
        yield from _children(folder)


def _in_projects(roots: list[Path]) -> Iterator[Path]:
    """Shallow folders first, and only so many, as a home can hold millions."""
    waiting = deque((root, 0) for root in dict.fromkeys(roots) if root.parent != root)
    for _ in range(_FOLDERS_SEARCHED):
        if not waiting:
            return
        folder, depth = waiting.popleft()
        if kind_of(folder) is not Kind.SYSTEM:
            yield folder
        elif depth < _DEEPEST:
            waiting += [(child, depth + 1) for child in _children(folder) if _may_hold_one(child)]


def _may_hold_one(folder: Path) -> bool:
    if folder.name.startswith("."):
        return "env" in folder.name or folder.name == ".conda"
    return folder.name not in _NO_PROJECTS_IN


def _children(folder: Path) -> list[Path]:
    """A data set's folder may hold millions of files, so only the first are looked at."""
    try:
        with os.scandir(folder) as entries:
            first = [entry for entry, _ in zip(entries, range(500))]
            return sorted(Path(entry.path) for entry in first if entry.is_dir())
    except OSError:
        return []


def _registered() -> list[Path]:
    if sys.platform == "win32":
        from gpumon.agent.system.windows_setup import registered_pythons

        return registered_pythons()
    return []


def _kernels(home: Path) -> Iterator[tuple[Path, Path, str]]:
    folders = [home / name for name in _KERNEL_FOLDERS]
    folders += [Path("/usr/local/share/jupyter"), Path("/usr/share/jupyter")]
    for name in ("JUPYTER_DATA_DIR", "JUPYTER_PATH"):
        folders += map(Path, filter(None, os.environ.get(name, "").split(os.pathsep)))
    for kernel in (
        child / "kernel.json" for each in folders for child in _children(each / "kernels")
    ):
        with contextlib.suppress(ValueError, LookupError, TypeError):
            spec = json.loads(text_of(kernel))
            python = Path(spec["argv"][0])
            if python.is_absolute() and python.name.lower().startswith("python"):
                yield python, kernel, str(spec.get("display_name", kernel.parent.name))
