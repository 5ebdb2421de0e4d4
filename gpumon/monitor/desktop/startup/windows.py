"""On Windows, the user's Run key starts gpumon at login. The installer sets the same value."""

import contextlib
import subprocess
import sys
from pathlib import Path

assert sys.platform == "win32"

import winreg  # noqa: E402

_RUN = r"Software\Microsoft\Windows\CurrentVersion\Run"
_APPROVED = r"Software\Microsoft\Windows\CurrentVersion\Explorer\StartupApproved\Run"
_NAME = "gpumon"


def add_to_menu() -> None:
    """Do nothing, as the installer adds gpumon to the Start menu."""


def starts_at_login() -> bool:
    # Task Manager disables an entry by setting the lowest bit of a value of its own.
    approval = _read(_APPROVED)
    is_off = isinstance(approval, bytes) and approval[:1] != b"" and approval[0] & 1
    return _read(_RUN) is not None and not is_off


def set_start_at_login(wanted: bool) -> None:
    for path in (_RUN, _APPROVED):
        with (
            contextlib.suppress(FileNotFoundError),
            winreg.OpenKey(winreg.HKEY_CURRENT_USER, path, access=winreg.KEY_SET_VALUE) as key,
        ):
            winreg.DeleteValue(key, _NAME)
    if wanted:
        with winreg.CreateKey(winreg.HKEY_CURRENT_USER, _RUN) as key:
            winreg.SetValueEx(key, _NAME, 0, winreg.REG_SZ, _command())


def _command() -> str:
    program = Path(sys.executable)
    if program.name.lower().startswith("gpumon"):
        return f'"{program.with_name("gpumon.exe")}" --hidden'
    windowed = str(program.with_name("pythonw.exe"))
    return subprocess.list2cmdline([windowed, "-P", "-m", "gpumon", "--hidden"])


def _read(path: str) -> object:
    with contextlib.suppress(OSError), winreg.OpenKey(winreg.HKEY_CURRENT_USER, path) as key:
        return winreg.QueryValueEx(key, _NAME)[0]
    return None
