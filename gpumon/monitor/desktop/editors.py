"""The commands that open a line of a job's code in an editor of this computer."""

import os
import re
import shutil
import sys
from pathlib import Path

from gpumon.model.hosts import DEMO, LOCAL, WSL_PREFIX
from gpumon.model.source_lines import Location

_PYCHARM = ("pycharm", "pycharm-professional", "pycharm-community", "pycharm.sh", "pycharm64.exe")


def editor_commands(where: Location, host: str) -> dict[str, list[str]]:
    """By the editor's name. Empty if none can reach the file."""
    if host == DEMO or not re.match(r"/|[A-Za-z]:[/\\]", where.file):
        return {}
    line = 1 if where.in_notebook else where.line  # A notebook's lines count from each cell.
    commands = {}
    if code := _vs_code():
        commands["VS Code"] = [code, *_remote_flags(host), "--goto", f"{where.file}:{line}"]
    if path := _path_here(where.file, host):
        if pycharm := _pycharm():
            commands["PyCharm"] = [pycharm, "--line", str(line), path]
        # What Windows itself does with a .py file is to run it.
        if plain := shutil.which("notepad.exe" if sys.platform == "win32" else "xdg-open"):
            commands["The system's editor"] = [plain, path]
    return commands


def _remote_flags(host: str) -> list[str]:
    if host.startswith(WSL_PREFIX):
        return ["--remote", f"wsl+{host.removeprefix(WSL_PREFIX)}"]
    return [] if host == LOCAL else ["--remote", f"ssh-remote+{host}"]


def _path_here(file: str, host: str) -> str | None:
    if not host.startswith(WSL_PREFIX):
        return os.path.normpath(file) if host == LOCAL else None
    drive = re.match(r"/mnt/([a-z])(/.*)", file)
    path = f"{drive[1].upper()}:{drive[2]}" if drive else f"//wsl$/{host[len(WSL_PREFIX) :]}{file}"
    return path.replace("/", "\\")


def _vs_code() -> str | None:
    found = shutil.which("code")
    if found and sys.platform == "win32":
        # That is a batch file, whose shell would act on an "&" in a file's name.
        return shutil.which(str(Path(found).parent.parent / "Code.exe"))
    return found


def _pycharm() -> str | None:
    homes = (("PROGRAMFILES", "JetBrains"), ("LOCALAPPDATA", "Programs"))
    folders = [Path(os.environ[name], part) for name, part in homes if name in os.environ]
    installed = sorted(str(p) for each in folders for p in each.glob("PyCharm*/bin/pycharm64.exe"))
    return next(filter(None, map(shutil.which, _PYCHARM)), installed[-1] if installed else None)
