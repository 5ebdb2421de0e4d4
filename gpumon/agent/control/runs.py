"""This module keeps a job's launch in a private file, and starts other runs with it.

The launch holds the job's variables, which may be secrets, so it never leaves the job's machine.
"""

import contextlib
import json
import os
import re
import subprocess
import sys
import threading
import time
from pathlib import Path

import psutil

from gpumon.agent.companion.gpumon_companion import notes_folder
from gpumon.agent.endings.output_ends import end_of_log
from gpumon.agent.endings.tracker import is_alive
from gpumon.agent.jobs.commands import parse_command
from gpumon.agent.jobs.identity import find_process, start_time
from gpumon.agent.selftest.environments.launch import Launch, Launcher
from gpumon.agent.system.interface import System
from gpumon.atomic_files import make_private_folder, open_private, text_of, write_atomically
from gpumon.children import detached
from gpumon.model.errors import UserError
from gpumon.model.readings.exits import ExitReport, ProcessExit, Status
from gpumon.model.readings.jobs import SAME_START_S
from gpumon.model.readings.launches import RUN_VARIABLE, JobLaunch, NextRun, StartedRun
from gpumon.model.selftest.changes import Done
from gpumon.model.selftest.environments import Target
from gpumon.model.wire import codec, protocol

# This runs in the job's own Python, so that gpumon can quit or be upgraded meanwhile. It leaves the
# ended run uncollected for a moment, as older kernels show an exit status only until then.
_WAIT_FOR_THE_RUN = """import os, signal, subprocess, sys, time
signal.signal(signal.SIGINT, lambda *_: None)
run = subprocess.Popen(sys.argv[3:], stdout=1, stderr=2)
if hasattr(os, "waitid"): os.waitid(os.P_PID, run.pid, os.WEXITED | os.WNOWAIT); time.sleep(1)
code = run.wait()
with open(sys.argv[2], "w") as file: file.write(str(code))"""
_OF_ONE_PROCESS = re.compile(r"WANDB_SERVICE|(JPY|PYDEVD|DEBUGPY)_.*")
"""A logger, Jupyter or a debugger has set these variables, which would mislead another run."""
_DRAWS_IN_AN_EDITOR = "module://"


class Runs:
    def __init__(self, system: System) -> None:
        self._launcher = Launcher(system)
        self._described: dict[tuple[int, float], tuple[JobLaunch, Launch]] = {}
        """The job may end while the user is still choosing the next run."""

    def answer(self, question: protocol.RunQuestion) -> protocol.Answer:
        """Return the answer to one question, or raise UserError."""
        try:
            if isinstance(question, protocol.DescribeLaunch):
                return self._describe(question.pid, question.started)[0]
            if isinstance(question, protocol.KeepLaunch):
                return self._keep(question)
            if isinstance(question, protocol.StartRun):
                return _start(question.launch, question.run)
            if isinstance(question, protocol.ReadRunExit):
                return _exit_of(question.run)
            for file in _file_of(question.name).parent.glob(f"{question.name}*"):
                file.unlink()
            return Done("")
        except OSError as error:
            raise UserError(f"{error.filename or 'It failed'}: {error.strerror}.") from error

    def _describe(self, pid: int, started: float) -> tuple[JobLaunch, Launch]:
        with contextlib.suppress(psutil.NoSuchProcess):
            launch = self._launcher.resolve(Target(pid=pid, started=started))
            run = _run_in(find_process(pid, started).cmdline())
            job = JobLaunch(launch.python, _folder_of(launch, run), run, sys.platform == "win32")
            self._described = {(pid, started): (job, launch)}
        if (pid, started) not in self._described:
            raise UserError("The job has ended, so its environment can no longer be read.")
        return self._described[pid, started]

    def _keep(self, wanted: protocol.KeepLaunch) -> Done:
        file = _file_of(wanted.name)
        if file.exists():
            kept = json.loads(file.read_bytes())
        else:
            job, launch = self._describe(wanted.pid, wanted.started)
            variables = {
                name: value
                for name, value in launch.variables.items()
                if not (_OF_ONE_PROCESS.fullmatch(name) or value.startswith(_DRAWS_IN_AN_EDITOR))
            }
            kept = {"python": job.python, "folder": job.folder, "variables": variables}
        if wanted.script and not Path(kept["folder"], wanted.script).is_file():
            raise UserError(f"There is no file {Path(kept['folder'], wanted.script)}.")
        make_private_folder(file.parent)
        write_atomically(file, json.dumps(kept).encode())
        return Done("")


def _run_in(argv: list[str]) -> NextRun:
    """Split a command into its launcher, script and arguments. A debugger is left out."""
    command = parse_command(argv)
    program = ("-m", command.module) if command.module else (command.script or "",)
    script, words = command.users_script, command.arguments
    if command.is_kernel or command.code is not None:
        return NextRun()
    if script and script != command.script:
        at = words.index(script)
        launcher = (*program, *words[:at]) if command.starts_ranks else ()
        return NextRun(script, words[at + 1 :], launcher)
    return NextRun(" ".join(program), words)


def _folder_of(launch: Launch, run: NextRun) -> str:
    """Return the folder that the job started in, which it may have left, as Hydra does."""
    folders = [each for each in (launch.folder, launch.variables.get("PWD")) if each]
    if not folders:
        raise UserError("The job's folder no longer exists.")
    return next((each for each in folders if Path(each, run.script).exists()), folders[0])


def _file_of(name: str, suffix: str = ".json") -> Path:
    """Return one of gpumon's files. A run's id begins with the name of its launch."""
    if not re.fullmatch(r"[0-9a-f-]{8,}", name):
        raise UserError("That is not the name of a launch.")
    state = Path(notes_folder(dict(os.environ))).parent
    return state / "launches" / f"{name}{suffix}"


def _start(launch: str, run: NextRun) -> StartedRun:
    record = _file_of(run.id)
    with contextlib.suppress(codec.WireError):
        earlier: StartedRun = codec.decode(text_of(record), StartedRun)
        return earlier
    kept = json.loads(_file_of(launch).read_bytes())
    python, folder = kept["python"], kept["folder"]
    log = Path(folder, f"{Path(run.name).stem}-{time.strftime('%Y%m%d-%H%M%S')}-{run.id[-4:]}.log")
    waiter = [python, "-I", "-S", "-c", _WAIT_FOR_THE_RUN, __name__, _file_of(run.id, ".exit")]
    with open(log, "xb", opener=open_private) as output:
        child = subprocess.Popen(
            [*waiter, python, *run.words],
            cwd=folder,
            env={**kept["variables"], "PYTHONUNBUFFERED": "1", RUN_VARIABLE: run.id},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            **detached(),
        )
    started = StartedRun(run.id, child.pid, start_time(psutil.Process(child.pid)), str(log))
    threading.Thread(target=child.wait, daemon=True).start()  # Otherwise it stays a zombie.
    write_atomically(record, codec.encode(started).encode())
    return started


def _exit_of(run: StartedRun) -> ExitReport:
    if is_alive(run.pid, run.started):
        return ExitReport(ProcessExit(run.pid), is_alive=True)
    status, log_end = None, ""
    with contextlib.suppress(ValueError):
        status = Status.of(int(text_of(_file_of(run.id, ".exit"))))
    with contextlib.suppress(OSError), open(run.log, "rb") as log:
        log_end = end_of_log(log)
    return ExitReport(
        ProcessExit(run.pid, status),
        log_end=log_end,
        was_watched=False,
        machine_restarted=status is None and psutil.boot_time() > run.started + SAME_START_S,
    )
