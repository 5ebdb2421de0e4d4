"""This module presses Ctrl+C in a job's console, which is the only way that Windows offers.

Every program in that console gets it, so gpumon refuses if any has other work to lose. A child
process does the pressing, as it has to join that console.
"""

import contextlib
import ctypes
import subprocess
import sys
from collections.abc import Sequence
from ctypes import wintypes

import psutil

from gpumon.agent.system.interface import passes_on
from gpumon.children import detached, module_command
from gpumon.model.errors import UserError

assert sys.platform == "win32"

_SHELLS = ("cmd.exe", "powershell.exe", "pwsh.exe", "bash.exe", "sh.exe", "conhost.exe")
_CTRL_C, _MOST_PROCESSES = 0, 1024
_NO_CONSOLE, _IS_SHARED = 3, 4
_REFUSALS = {
    _NO_CONSOLE: "It has no console that gpumon may send Ctrl+C to.",
    _IS_SHARED: "Ctrl+C would also reach other programs in its console, such as Jupyter. Use the "
    "stop button of the program that started it.",
}


def interrupt(members: Sequence[psutil.Process]) -> None:
    allowed = [member.pid for member in members]
    for parent in members[0].parents():
        with contextlib.suppress(psutil.Error, OSError):
            only_passes_it_on = passes_on(parent.cmdline(), members[0].cmdline())
            if only_passes_it_on or parent.name().lower() in _SHELLS:
                allowed.append(parent.pid)
    command = [*module_command(__name__), *map(str, allowed)]
    code = subprocess.run(command, input=b"", capture_output=True, **detached()).returncode
    if code:
        raise UserError(_REFUSALS.get(code, "Ctrl+C could not be sent to it."))


def main() -> None:
    """Press Ctrl+C in the console of the first pid given, if it has only the pids given."""
    allowed = [int(word) for word in sys.argv[3:]]
    kernel = ctypes.WinDLL("kernel32")
    kernel.FreeConsole()
    if not kernel.AttachConsole(allowed[0]):
        sys.exit(_NO_CONSOLE)
    listed = (wintypes.DWORD * _MOST_PROCESSES)()
    count = kernel.GetConsoleProcessList(listed, _MOST_PROCESSES)
    if set(listed[:count]) - {*allowed, kernel.GetCurrentProcessId()}:
        sys.exit(_IS_SHARED)
    kernel.SetConsoleCtrlHandler(None, True)
    sys.exit(0 if kernel.GenerateConsoleCtrlEvent(_CTRL_C, 0) else 1)
