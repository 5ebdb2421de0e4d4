"""The bundle is a zip of the agent and its dependencies, for Linux x86-64 with only Python."""

import io
import shutil
import sysconfig
import zipfile
from collections.abc import Iterator
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from gpumon.model.errors import UserError
from gpumon.resource_files import resource

READY_MADE = "agent-bundle.zip"
_OWN_CODE = ("__init__.py", "atomic_files.py", "children.py", "agent", "model")
_LIBRARIES = ("psutil", "pynvml", "elftools")


@cache
def agent_bundle() -> bytes:
    """Return the ready-made bundle or build one. Raise UserError if neither is possible."""
    if resource(READY_MADE).exists():
        return resource(READY_MADE).read_bytes()
    specs = [find_spec(name) for name in _LIBRARIES]
    origins = [Path(spec.origin) for spec in specs if spec and spec.origin]
    if sysconfig.get_platform() != "linux-x86_64" or len(origins) < len(specs):
        raise UserError(
            "This copy of gpumon has no agent for Linux x86-64 to send. On Windows, install gpumon "
            "with its installer, which brings one."
        )
    libraries = [path.parent if path.stem == "__init__" else path for path in origins]
    py_spy = shutil.which("py-spy", path=sysconfig.get_path("scripts")) or shutil.which("py-spy")
    return make_bundle(libraries, Path(py_spy) if py_spy else None)


def make_bundle(libraries: list[Path], py_spy: Path | None) -> bytes:
    """Zip the files reproducibly, as the bundle's hash names its folder on the remote machine."""
    package = Path(__file__).parents[1]
    files = [(file, package.parent) for name in _OWN_CODE for file in _files_in(package / name)]
    files += [(file, library.parent) for library in libraries for file in _files_in(library)]
    named = {file.relative_to(root).as_posix(): file for file, root in files}
    if py_spy:
        named["bin/py-spy"] = py_spy
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as bundle:
        for name in sorted(named):
            content = named[name].read_bytes()
            bundle.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED, 3)
    return packed.getvalue()


def _files_in(path: Path) -> Iterator[Path]:
    for file in path.rglob("*") if path.is_dir() else [path]:
        if file.suffix in (".py", ".so") and "tests" not in file.relative_to(path.parent).parts:
            yield file
