"""This check measures gpumon's CPU time and memory beside those of nvitop and gpustat."""

import contextlib
import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence

import psutil

from gpumon.children import detached
from gpumon.model.units import MIB
from gpumon.suite.harness import CheckFailedError, Plan
from gpumon.suite.jobs import end_with_children
from gpumon.suite.results import Result, Row

SETTLE_S, MEASURE_S = 130, 120
"""The rules look two minutes back, so gpumon reaches its full cost only then."""
PEERS = {"nvitop": ("--interval", "1"), "gpustat": ("--interval", "1", "--show-all")}
_FOLDERS = ("XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME")
_FOLDERS_ON_WINDOWS = ("WIN_PD_OVERRIDE_APPDATA", "WIN_PD_OVERRIDE_LOCAL_APPDATA")


def check_cost(script: str, plan: Plan) -> Iterator[Row]:
    commands = {"gpumon watch": [sys.executable, "-m", "gpumon", "watch"]}
    for name, flags in PEERS.items():
        program = shutil.which(name)
        if program:
            commands[name] = in_a_terminal([program, *flags])
        else:
            yield Row(f"cost of {name}", "", "It is not on PATH.", Result.SKIPPED)
    settle_s, measure_s = (4, 4) if plan.small else (SETTLE_S, MEASURE_S)
    home = str(plan.workspace.folder / "home")  # This keeps the user's own data out of it.
    variables = {**os.environ, **dict.fromkeys(_FOLDERS + _FOLDERS_ON_WINDOWS, home)}
    with plan.harness("cost") as harness, contextlib.ExitStack() as stack:
        harness.start(script)
        running = {name: _start(command, variables, stack) for name, command in commands.items()}
        harness.watch_for(settle_s)
        before = _cpu_seconds_of(running)
        harness.watch_for(measure_s)
        used = {name: now - before[name] for name, now in _cpu_seconds_of(running).items()}
        for name, process in running.items():
            seen = f"{used[name] * 60 / measure_s:.2f} CPU s a minute"
            if used.get("nvitop"):
                seen += f" ({used[name] / used['nvitop']:.2f} of nvitop)"
            memory = sum(member.memory_info().rss for member in processes_of(process.pid)) / MIB
            yield Row(f"cost of {name}", "", f"{seen}, {memory:.0f} MiB", Result.NOTED)


def in_a_terminal(command: Sequence[str]) -> list[str]:
    """Wrap a command in a terminal, without which nvitop and gpustat print once and exit.

    On Windows, a child process already has a hidden console.
    """
    if sys.platform == "win32":
        return list(command)
    return ["script", "-qc", f"stty cols 120 rows 40; exec {shlex.join(command)}", "/dev/null"]


def processes_of(pid: int) -> list[psutil.Process]:
    """Return a process and its descendants, without the terminal that wraps them."""
    root = psutil.Process(pid)
    return [each for each in (root, *root.children(recursive=True)) if each.name() != "script"]


def cpu_seconds(pid: int) -> float:
    total = 0.0
    for member in processes_of(pid):
        times = member.cpu_times()
        total += times.user + times.system + times.children_user + times.children_system
    return total


def _cpu_seconds_of(running: dict[str, subprocess.Popen[bytes]]) -> dict[str, float]:
    for name, process in running.items():
        if process.poll() is not None:
            raise CheckFailedError(f"{name} ended with code {process.returncode}.")
    return {name: cpu_seconds(process.pid) for name, process in running.items()}


def _start(
    command: list[str], variables: dict[str, str], stack: contextlib.ExitStack
) -> subprocess.Popen[bytes]:
    has_console = sys.platform == "win32"
    output = None if has_console else subprocess.DEVNULL
    process = subprocess.Popen(
        command,
        env={**variables, "TERM": "xterm"},
        stdin=None if has_console else subprocess.PIPE,
        stdout=output,
        stderr=output,
        **detached(),
    )
    stack.enter_context(process)
    stack.callback(end_with_children, process)
    return process
