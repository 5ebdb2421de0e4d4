"""These records describe the user's Python environments."""

import re
from dataclasses import dataclass
from enum import Enum
from typing import Optional

from gpumon.model.readings.jobs import Framework, FrameworkName

SYSTEM_PYTHON = "system Python"


class Kind(str, Enum):
    VENV = "venv"
    CONDA = "conda"
    CONDA_BASE = "conda base"
    SYSTEM = "system"
    """This covers any Python that is not an environment, including pyenv's and uv's."""


@dataclass(frozen=True)
class Target:
    """A target says which Python to test, and with which variables."""

    python: Optional[str] = None
    """This is an interpreter or an environment's folder. It is used if `pid` is absent or ended."""
    pid: Optional[int] = None
    started: Optional[float] = None
    """The start time tells the process from a later one with the same pid."""
    activate: bool = False
    kernel: Optional[str] = None
    """This is the path of a Jupyter kernel.json, which may set variables."""
    framework: Optional[FrameworkName] = None


@dataclass(frozen=True)
class Environment:
    python: str
    prefix: str
    kind: Kind
    frameworks: tuple[Framework, ...] = ()
    active: bool = False
    """The active environment is the one that `python` runs where gpumon was started."""
    remembered_as: Optional[str] = None
    kernel: Optional[str] = None
    kernel_name: Optional[str] = None
    changed: float = 0.0
    """A package was last installed at this Unix time."""
    companion_files: tuple[str, ...] = ()
    needs_the_companion: bool = False
    """Its machine has Ubuntu's rule, or is WSL, where an exit status is easily missed too."""

    @property
    def target(self) -> Target:
        return Target(self.python, activate=True, kernel=self.kernel)


@dataclass(frozen=True)
class EnvironmentList:
    environments: tuple[Environment, ...]


def environment_name(prefix: str) -> str:
    parts = [part for part in re.split(r"[/\\]", prefix) if part]
    if parts in ([], ["usr"], ["usr", "local"]):
        return SYSTEM_PYTHON
    if store := re.search(r"PythonSoftwareFoundation\.Python\.(3\.\d+)_", prefix):
        return f"Microsoft Store Python {store[1]}"
    # Half the world's environments are called "venv", so name the project too.
    generic = parts[-1].lstrip(".") in ("venv", "env", "conda", "local") or parts[-1][0].isdigit()
    return "/".join(parts[-2:]) if generic else parts[-1]
