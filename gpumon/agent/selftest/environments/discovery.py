"""This module finds the user's Python environments, without running any of them."""

import contextlib
import itertools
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
from gpumon.agent.selftest.environments import journal, layout
from gpumon.atomic_files import text_of
from gpumon.model.readings.jobs import Framework, FrameworkName
from gpumon.model.selftest.changes import COMPANION
from gpumon.model.selftest.environments import Environment, Kind

_CONDA_ROOTS = "anaconda3 miniconda3 miniforge3 mambaforge micromamba conda .conda"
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
_FOLDER_VARIABLES = ("WORKON_HOME", "UV_PYTHON_INSTALL_DIR", "CONDA_ENVS_PATH")
_KERNEL_FOLDERS = (".local/share/jupyter", "AppData/Roaming/jupyter")
_NO_PROJECTS_IN = {"AppData", "node_modules", "snap", "Pictures", "Music", "Videos"}
# A home folder can hold millions of files. These limits are heuristics that keep the search short.
_MAX_FOLDERS = 3000
_MAX_DEPTH = 4
_MAX_ENTRIES_PER_FOLDER = 500
_PACKAGES = {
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
            environment = _describe(place)
            if environment:
                key = os.path.normcase(os.path.realpath(environment.prefix))
                found[key] = replace(found.get(key, environment), **more)  # type: ignore[arg-type]

    for place in remembered:
        path = shutil.which(place) or os.path.expanduser(place)
        add(Path(os.path.abspath(path)), remembered_as=place)
    for place in known_places():
        add(Path(place))
    if on_path:
        add(on_path[0], active=True)
    own = [Path(sys.executable)] if is_python(sys.executable) else []
    candidates = [*on_path, *own, *_conda(home), *_managed(home)]
    candidates += [*_in_projects([Path.cwd(), home]), *_registered(), *layout.store_pythons(home)]
    for candidate in candidates:
        add(candidate)
    for python, kernel, name in _kernels(home):
        add(python, kernel=str(kernel), kernel_name=name)
    return tuple(found.values())


def _describe(place: Path) -> Optional[Environment]:
    alias = layout.store_alias(place, Path.home())
    if alias:
        return _environment(alias, Kind.SYSTEM, layout.store_packages(alias, Path.home()))
    if "WindowsApps" in place.parts:  # Such a Python only opens the Store, or fails to start.
        return None
    python = layout.python_in(place) if place.is_dir() else place
    if python is None or not python.exists():
        return None
    prefix = layout.prefix_of(python)
    kind, folders = layout.kind_of(prefix), layout.package_folders(prefix)
    if kind is Kind.SYSTEM:
        folders = _user_folders(python) + folders + layout.package_folders(prefix / "local")
    return _environment(python, kind, folders)


def _environment(python: Path, kind: Kind, folders: list[Path]) -> Environment:
    prefix = layout.prefix_of(python)
    return Environment(
        str(python),
        str(prefix),
        kind,
        _frameworks(folders),
        changed=max((folder.stat().st_mtime for folder in folders), default=0.0),
        companion_files=tuple(journal.read(prefix).get(COMPANION, ())),
    )


def _user_folders(python: Path) -> list[Path]:
    """Return the folders in which `pip install --user` has put packages."""
    on_linux = Path.home() / f".local/lib/{python.resolve().name}/site-packages"
    on_windows = Path.home() / f"AppData/Roaming/Python/{python.parent.name}/site-packages"
    return [folder for folder in (on_linux, on_windows) if folder.is_dir()]


def _frameworks(folders: list[Path]) -> tuple[Framework, ...]:
    found = []
    for name, package in _PACKAGES.items():
        holders = [folder for folder in folders if (folder / package / "__init__.py").exists()]
        found += [describe_install(name, folder.as_posix(), folder) for folder in holders[:1]]
    return tuple(found)


def _conda(home: Path) -> Iterator[Path]:
    listed = text_of(home / ".conda/environments.txt").splitlines()
    named = [os.environ.get(name, "") for name in ("CONDA_PREFIX", "MAMBA_ROOT_PREFIX")]
    parents = [home, home / "AppData/Local", Path(os.environ.get("PROGRAMDATA", "/opt"))]
    usual = [parent / name for parent in parents for name in _CONDA_ROOTS.split()]
    for root in (*(Path(line.strip()) for line in (*listed, *named) if line.strip()), *usual):
        yield root
        yield from _subfolders(root / "envs")


def _managed(home: Path) -> Iterator[Path]:
    """Yield the environments of tools such as pyenv, uv, Poetry and virtualenvwrapper."""
    folders = [home / name for name in _FOLDERS_OF_ENVIRONMENTS]
    folders += [Path(os.environ[name]) for name in _FOLDER_VARIABLES if os.environ.get(name)]
    if os.environ.get("PYENV_ROOT"):
        folders.append(Path(os.environ["PYENV_ROOT"], "versions"))
    for folder in folders:
        yield from _subfolders(folder)


def _in_projects(roots: list[Path]) -> Iterator[Path]:
    """Yield the environments below `roots`, searching the shallowest folders first."""
    waiting = deque((root, 0) for root in dict.fromkeys(roots) if root.parent != root)
    for _ in range(_MAX_FOLDERS):
        if not waiting:
            return
        folder, depth = waiting.popleft()
        if layout.kind_of(folder) is not Kind.SYSTEM:
            yield folder
        elif depth < _MAX_DEPTH:
            waiting += [
                (child, depth + 1)
                for child in _subfolders(folder)
                if _may_hold_an_environment(child)
            ]


def _may_hold_an_environment(folder: Path) -> bool:
    if folder.name.startswith("."):
        return "env" in folder.name or folder.name == ".conda"
    return folder.name not in _NO_PROJECTS_IN


def _subfolders(folder: Path) -> list[Path]:
    try:
        with os.scandir(folder) as entries:
            first = itertools.islice(entries, _MAX_ENTRIES_PER_FOLDER)
            return sorted(Path(entry.path) for entry in first if entry.is_dir())
    except OSError:
        return []


def _registered() -> list[Path]:
    if sys.platform == "win32":
        from gpumon.agent.system.windows_setup import registered_pythons

        return registered_pythons()
    return []


def _kernels(home: Path) -> Iterator[tuple[Path, Path, str]]:
    """Yield the interpreter, the kernel.json and the name of each Jupyter kernel."""
    folders = [home / name for name in _KERNEL_FOLDERS]
    folders += [Path("/usr/local/share/jupyter"), Path("/usr/share/jupyter")]
    for name in ("JUPYTER_DATA_DIR", "JUPYTER_PATH"):
        folders += map(Path, filter(None, os.environ.get(name, "").split(os.pathsep)))
    kernels = [child / "kernel.json" for each in folders for child in _subfolders(each / "kernels")]
    for kernel in kernels:
        with contextlib.suppress(ValueError, LookupError, TypeError):
            spec = json.loads(text_of(kernel))
            python = Path(spec["argv"][0])
            if python.is_absolute() and python.name.lower().startswith("python"):
                yield python, kernel, str(spec.get("display_name", kernel.parent.name))
