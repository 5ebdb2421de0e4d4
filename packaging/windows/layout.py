"""The program's folder: a Windows Python, the wheels, gpumon, and everyone's licences."""

import json
import re
import shutil
import subprocess
import sys
import tomllib
from collections.abc import Sequence
from pathlib import Path

from gpumon.hosts.remote_connection import READY_MADE, make_bundle

HERE = Path(__file__).resolve().parent
CHECKOUT = HERE.parents[1]
PINS = CHECKOUT / "packaging/constraints.txt"

_BESIDE_PYTHON = "python3 python312 zlib vcruntime140 vcruntime140_1 msvcp140 msvcp140_1 msvcp140_2"
_IN_LIBRARY = "ffi-8 sqlite3 libbz2 liblzma libexpat libssl-3-x64 libcrypto-3-x64"
_UNUSED_IN_PYTHON = shutil.ignore_patterns(
    *("site-packages", "test", "idlelib", "tkinter", "turtle*", "ensurepip", "lib2to3", "venv"),
    *("pydoc_data", "__pycache__", "_test*", "_ctypes_test*", "_tkinter*", "_msi*", "xx*", "*.ico"),
    "_wmi*",  # A query that times out can crash Python 3.12, and it does well without.
)
_QT_MODULES = "Core|Gui|Widgets|Network|Svg|OpenGL|OpenGLWidgets|Test"
_KEPT_OF_QT = re.compile(
    rf"Qt6?({_QT_MODULES})\.(dll|pyd)|pyside6\.abi3\.dll|(msvcp|vcruntime).*|[^/]*\.py|support/.*"
    r"|plugins/(platforms/qwindows|iconengines/.*|imageformats/q(svg|ico))\.dll"
)
_UNUSED_IN_WHEELS = ("pyqtgraph/examples", "numpy/**/tests", "numpy/_core/include", "numpy/f2py")
_QT_NOTICE = """Qt and PySide6 are used under the GNU Lesser General Public License, version 3.
They are separate files in Lib\\site-packages, which you may replace.
Their source is at download.qt.io.
"""


def lay_out(program: Path, scratch: Path) -> None:
    packages, licences = program / "Lib/site-packages", program / "Licences"
    _copy_python(_fetch_python(scratch), program, licences)
    _install(_requirements(), "win_amd64", packages)
    _trim(packages)
    shutil.copy(program / "vcruntime140.dll", packages / "bin")  # For py-spy.
    ignoring = shutil.ignore_patterns("__pycache__")
    shutil.copytree(CHECKOUT / "gpumon", packages / "gpumon", ignore=ignoring)
    shutil.copytree(CHECKOUT / "resources", packages / "gpumon/resources")
    linux = scratch / "linux"
    _install(["psutil", "py-spy", "nvidia-ml-py", "pyelftools"], "manylinux2014_x86_64", linux)
    libraries = [linux / name for name in ("psutil", "pynvml.py", "elftools")]
    bundle = make_bundle(libraries, linux / "bin/py-spy")
    (packages / "gpumon/resources" / READY_MADE).write_bytes(bundle)
    _copy_licences([*packages.glob("*.dist-info"), *linux.glob("*.dist-info")], licences)
    shutil.copy(HERE / "gpumon.ico", program)
    # With this file, Python ignores the registry and the user's PYTHONPATH and PYTHONHOME.
    (program / "python312._pth").write_text("Lib\nDLLs\nLib\\site-packages\n")


def _fetch_python(scratch: Path) -> Path:
    options = "create -q -y --no-deps --platform win-64 -c conda-forge --override-channels"
    places = ["-r", str(scratch / "mamba"), "-p", str(scratch / "python")]
    command = ["micromamba", *options.split(), *places, "-f", str(HERE / "conda-packages.txt")]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return scratch / "python"


def _copy_python(python: Path, program: Path, licences: Path) -> None:
    for folder in ("Lib", "DLLs"):
        shutil.copytree(python / folder, program / folder, ignore=_UNUSED_IN_PYTHON)
    for name in _BESIDE_PYTHON.split():
        shutil.copy(python / f"{name}.dll", program)
    for name in _IN_LIBRARY.split():
        shutil.copy(python / f"Library/bin/{name}.dll", program)
    for record in python.glob("conda-meta/*.json"):
        about = json.loads(record.read_text())
        texts = Path(about["extracted_package_dir"], "info/licenses")
        target = licences / f"{about['name']}-{about['version']}"
        shutil.copytree(texts, target) if texts.is_dir() else target.mkdir(parents=True)
        (target / "LICENCE-NAME.txt").write_text(f"{about['license']}\n")


def _requirements() -> list[str]:
    """pip would judge their markers by the machine that it runs on."""
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
    wanted = [each for each in project["dependencies"] if "'linux'" not in each]
    return [each.partition(";")[0] for each in wanted] + ["colorama", "tzdata"]


def _install(requirements: Sequence[str], platform: str, target: Path) -> None:
    options = f"-q --no-compile --only-binary=:all: --python-version 3.12 --platform {platform}"
    command = [sys.executable, "-m", "pip", "install", *options.split(), "-c", str(PINS)]
    subprocess.run([*command, "--target", str(target), *requirements], check=True)
    pins = (line.partition("==") for line in PINS.read_text().lower().split())
    pinned = [f"{re.sub(r'[-_.]', '_', name)}-{version}" for name, _, version in pins]
    if loose := [
        each.stem for each in target.glob("*.dist-info") if each.stem.lower() not in pinned
    ]:
        sys.exit(f"Pin these in {PINS.name}: {', '.join(loose)}")


def _trim(packages: Path) -> None:
    for pattern in _UNUSED_IN_WHEELS:
        for folder in list(packages.glob(pattern)):
            shutil.rmtree(folder)
    qt = packages / "PySide6"
    unused = [f for f in qt.rglob("*") if not _KEPT_OF_QT.fullmatch(f.relative_to(qt).as_posix())]
    unused += [f for f in packages.glob("bin/*") if f.name != "py-spy.exe"]
    for path in sorted([*unused, *packages.rglob("*.pyi")], reverse=True):
        if path.is_file():
            path.unlink()
        elif path.is_dir() and not any(path.iterdir()):
            path.rmdir()


def _copy_licences(distributions: Sequence[Path], licences: Path) -> None:
    """Some wheels carry no text, and then their metadata names the licence."""
    for distribution in distributions:
        files = (
            file.relative_to(distribution) for file in distribution.rglob("*") if file.is_file()
        )
        texts = [file for file in files if re.search("licen[cs]e|copying|notice", str(file), re.I)]
        for text in texts or [Path("METADATA")]:
            target = licences / distribution.stem / text
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(distribution / text, target)
    (licences / "Qt").mkdir()
    (licences / "Qt/NOTICE.txt").write_text(_QT_NOTICE)
    for name in ("LGPL-3", "GPL-3"):
        shutil.copy(f"/usr/share/common-licenses/{name}", licences / f"Qt/{name}.txt")
