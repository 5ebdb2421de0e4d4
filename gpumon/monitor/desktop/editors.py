"""This module builds the commands that open a line of a job's code in a local editor."""

import os
import re
import shutil
import sys
from pathlib import Path

from gpumon.model.hosts import Host
from gpumon.model.source_lines import Location

_PYCHARM = ("pycharm", "pycharm-professional", "pycharm-community", "pycharm.sh", "pycharm64.exe")


def editor_commands(where: Location, host: Host) -> dict[str, list[str]]:
    """Return a command for each installed editor that can reach the file, by the editor's name."""
    if not re.match(r"/|[A-Za-z]:[/\\]", where.file):
        return {}
    line = 1 if where.in_notebook else where.line  # A notebook's lines count from each cell.
    commands = {}
    code = _vs_code()
    if code and host.vs_code_flags is not None:
        commands["VS Code"] = [code, *host.vs_code_flags, "--goto", f"{where.file}:{line}"]
    path, pycharm = host.path_here(where.file), _pycharm()
    if path and pycharm:
        commands["PyCharm"] = [pycharm, "--line", str(line), path]
    # Windows' default action would run a .py file.
    editor = shutil.which("notepad.exe" if sys.platform == "win32" else "xdg-open")
    if path and editor:
        commands["The system's editor"] = [editor, path]
    return commands


def _vs_code() -> str | None:
    found = shutil.which("code")
    if found and sys.platform == "win32":
        # `code` is a batch file, whose shell would act on an "&" in a file's name.
        return shutil.which(str(Path(found).parent.parent / "Code.exe"))
    return found


def _pycharm() -> str | None:
    homes = (("PROGRAMFILES", "JetBrains"), ("LOCALAPPDATA", "Programs"))
    folders = [Path(os.environ[name], part) for name, part in homes if name in os.environ]
    installed = sorted(str(p) for each in folders for p in each.glob("PyCharm*/bin/pycharm64.exe"))
    return next(filter(None, map(shutil.which, _PYCHARM)), installed[-1] if installed else None)
