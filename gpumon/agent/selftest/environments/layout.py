"""This module knows where a Python environment keeps its parts, on any operating system.

A Python from the Microsoft Store lies in three places. Its own folder can be neither run from nor
written to, it is started through an alias, and pip installs into the user's data for that app.
"""

import os
import re
from pathlib import Path
from typing import Optional, Union

from gpumon.model.selftest.environments import Kind

_INTERPRETERS = ("bin/python", "bin/python3", "Scripts/python.exe", "python.exe")
_STORE_APP = re.compile(
    r"(PythonSoftwareFoundation\.Python\.3\.\d+)_(?:[^/\\]*_)?([a-z\d]{13})(?=[/\\]|$)"
)


def python_in(prefix: Path) -> Optional[Path]:
    """Return the interpreter, even if it is a broken link, so that the self-test can say so."""
    return next((prefix / name for name in _INTERPRETERS if os.path.lexists(prefix / name)), None)


def prefix_of(python: Path) -> Path:
    """Return the environment's folder without following links, which lead out of a venv."""
    folder = python.parent
    return folder.parent if folder.name.lower() in ("bin", "scripts") else folder


def kind_of(prefix: Path) -> Kind:
    if os.path.isfile(prefix / "pyvenv.cfg"):
        return Kind.VENV
    if not os.path.isdir(prefix / "conda-meta"):
        return Kind.SYSTEM
    is_base = prefix.parent.name != "envs" and any(
        os.path.isdir(prefix / name) for name in ("condabin", "envs", "pkgs")
    )
    return Kind.CONDA_BASE if is_base else Kind.CONDA


def package_folders(prefix: Path) -> list[Path]:
    patterns = ("Lib/site-packages", "lib/python3*/site-packages", "lib/python3*/dist-packages")
    found = [folder for pattern in patterns for folder in sorted(prefix.glob(pattern))]
    return [folder for folder in found if not folder.parent.is_symlink()]


def is_inside(path: Union[str, Path], folder: Union[str, Path]) -> bool:
    inner, outer = (Path(os.path.normcase(os.path.abspath(each))) for each in (path, folder))
    return inner.is_relative_to(outer)


def store_pythons(home: Path) -> list[Path]:
    folders = _store_aliases(home).glob("PythonSoftwareFoundation.Python.3.*")
    return sorted(filter(None, (store_alias(folder, home) for folder in folders)))


def store_alias(place: Path, home: Path) -> Optional[Path]:
    """Return the alias of the Store Python that `place` belongs to, or None if there is none."""
    # Windows redirects its writes under AppData to the app's data, Poetry's environments included.
    is_a_venv = any(os.path.isfile(each / "pyvenv.cfg") for each in (place, *place.parents))
    found = None if is_a_venv else _STORE_APP.search(str(place))
    alias = _store_aliases(home) / f"{found[1]}_{found[2]}" / "python.exe" if found else None
    # An alias is a kind of link that only Windows' own launcher can follow.
    return alias if alias and os.path.lexists(alias) else None


def store_packages(alias: Path, home: Path) -> list[Path]:
    data = home / "AppData/Local/Packages" / alias.parent.name
    return sorted(data.glob("LocalCache/local-packages/Python3*/site-packages"))


def _store_aliases(home: Path) -> Path:
    return home / "AppData/Local/Microsoft/WindowsApps"
