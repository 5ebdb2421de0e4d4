"""Where a Python environment keeps its parts, on any operating system."""

import os
from pathlib import Path
from typing import Optional, Union

from gpumon.model.selftest.environments import Kind

_INTERPRETERS = ("bin/python", "bin/python3", "Scripts/python.exe", "python.exe")


def python_in(prefix: Path) -> Optional[Path]:
    """A link that leads nowhere still counts, so that the self-test can say so."""
    return next((prefix / name for name in _INTERPRETERS if os.path.lexists(prefix / name)), None)


def prefix_of(python: Path) -> Path:
    """Does not follow links, as a venv's interpreter is a link out of it."""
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


def text_of(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8", errors="replace")
    except OSError:
        return ""
