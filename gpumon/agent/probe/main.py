"""The probe runs the task that its arguments name, and prints reports as marked JSON lines."""

from __future__ import annotations

import ctypes
import json
import os
import signal
import sys
from typing import Any

from . import live, survey

_MARK = "@gpumon "
_PR_SET_PDEATHSIG = 1
_NO_ERROR_DIALOGS = 0x3


def main() -> None:
    sys.dont_write_bytecode = False
    # Reports keep the real standard output, and whatever a framework prints goes to standard error.
    channel = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    _leave_nothing_behind()

    def report(message: Any) -> None:
        channel.write(f"\n{_MARK}{json.dumps(message)}\n")
        channel.flush()

    task, argument = sys.argv[-2], json.loads(sys.argv[-1])
    del sys.argv[1:]  # Some frameworks parse the arguments.
    if task == "live":
        live.run(argument, report)
    else:
        report(survey.TASKS[task](argument))
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(0)  # A framework's shutdown can hang or crash, and is not under test.


def _leave_nothing_behind() -> None:
    """Turn off crash dialogs and core files, and on Linux die together with the agent."""
    if sys.platform == "win32":
        ctypes.windll.kernel32.SetErrorMode(_NO_ERROR_DIALOGS)
    else:
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if sys.platform == "linux":
            ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL))
