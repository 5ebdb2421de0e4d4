"""These records show what a job's Python threads are doing. They hold no variables."""

import re
import sys
from dataclasses import dataclass
from functools import lru_cache
from typing import Optional

_NOTEBOOK_CELL = re.compile(r"/ipykernel_\d+/-?\d+\.py$|^<ipython-input-")
_NOT_USER_CODE = re.compile(
    r"(site|dist)-packages/|/lib(64)?/(python|pypy)[\d.]+t?/|python\d+\.zip/|^<|^$"
    r"|__autograph_generated|/(bin|Scripts)/([^/.]+|[^/]+-script\.py|[^/]+\.exe/.*)$"
    r"|/(pydev|debugpy|_pydev_bundle|_pydevd_bundle)/|/torchinductor_"
)
_WINDOWS_LIBRARY = re.compile(r"[A-Za-z]:/.*/[Ll]ib/(\w+)")


@dataclass(frozen=True)
class Frame:
    function: str
    file: str
    """The path always has forward slashes."""
    line: int = 0

    @property
    def name(self) -> str:
        """Return the function's name without its class."""
        return self.function.rsplit(".", 1)[-1]

    @property
    def library_path(self) -> str:
        """Return the path below site-packages, or the whole path of a file that is elsewhere."""
        return self.file.rpartition("-packages")[2]

    @property
    def is_users(self) -> bool:
        return _is_users(self.file)


def is_notebook_cell(file: str) -> bool:
    return _NOTEBOOK_CELL.search(file) is not None


@lru_cache(maxsize=4096)
def _is_users(file: str) -> bool:
    if is_notebook_cell(file) or file in ("<stdin>", "<input>"):
        return True
    in_lib = _WINDOWS_LIBRARY.match(file)
    is_standard = in_lib is not None and in_lib[1] in getattr(sys, "stdlib_module_names", ())
    return not is_standard and _NOT_USER_CODE.search(file) is None


@dataclass(frozen=True)
class ThreadStack:
    frames: tuple[Frame, ...]
    """The innermost frame comes first."""
    active: Optional[bool] = None
    """This is None where the reader cannot tell a running thread from a sleeping one."""


@dataclass(frozen=True)
class StackRead:
    threads: tuple[ThreadStack, ...] = ()
    """This is empty if the read failed, as reads that do not pause the job sometimes do."""
    refused: bool = False
    """Trying again will not help."""
