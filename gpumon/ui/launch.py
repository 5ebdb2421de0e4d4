"""Qt aborts the process if it cannot start, so these entry points check what it needs first."""

import ctypes
import gc
import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from gpumon.model.errors import UserError
from gpumon.resource_files import resource


def launch(flags: Sequence[str]) -> int:
    if sys.platform == "linux":
        _check_linux({"QT_QPA_PLATFORM": "offscreen"} if "quit" in flags else os.environ)
    elif Path.cwd() == Path(sys.executable).parent:  # A self-test would find gpumon's DLLs there.
        os.chdir(Path.home())
    gc.disable()  # Imports make next to no garbage, and searching for it slows the start.
    try:
        from gpumon.ui.app import run
    except ImportError as error:
        raise UserError(f"Qt cannot be loaded: {error}") from error
    gc.freeze()
    gc.enable()
    return run(flags)


def draw_png(svg: str) -> bytes:
    """Convert an SVG to a PNG for the command line, which may have no display."""
    if sys.platform == "linux":
        os.environ["QT_QPA_PLATFORM"] = "offscreen"
        _check_linux(os.environ)
    from PySide6.QtGui import QGuiApplication

    from gpumon.ui.pictures import svg_as_png

    application = QGuiApplication(["gpumon"])  # Qt has no fonts without one.
    try:
        return svg_as_png(svg)
    finally:
        application.shutdown()


def _check_linux(variables: Mapping[str, str]) -> None:
    """Raise UserError if Qt lacks a display or system libraries, naming any packages to install."""
    chosen = variables.get("QT_QPA_PLATFORM", "")
    wayland = bool(variables.get("WAYLAND_DISPLAY"))
    uses_x11 = chosen.startswith("xcb") or not (chosen or wayland)
    packages = _missing_packages({"any", "xcb"} if uses_x11 else {"any"})
    if packages:
        raise UserError(
            "the window needs system libraries that are missing. On Debian or Ubuntu, run: "
            f"sudo apt-get install {' '.join(packages)}"
        )
    if uses_x11 and not variables.get("DISPLAY"):
        raise UserError("there is no display for the window. Without one, use: gpumon watch")


def _missing_packages(display_systems: set[str]) -> list[str]:
    lines = resource("qt-libraries.txt").read_text(encoding="utf-8").splitlines()
    rows = [line.split() for line in lines if not line.startswith("#")]
    return [
        package
        for library, package, needed_by in rows
        if needed_by in display_systems and not _loads(library)
    ]


def _loads(library: str) -> bool:
    try:
        ctypes.CDLL(library)
    except OSError:
        return False
    return True
