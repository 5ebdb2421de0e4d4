"""Installs with pip, uv or conda: when one is refused, its dry run, and following it."""

import contextlib
import hashlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import threading
from pathlib import Path
from typing import Callable, Optional

import psutil

from gpumon.agent.jobs.commands import is_python, parse_command
from gpumon.agent.jobs.naming import name_job
from gpumon.agent.selftest import bounded
from gpumon.agent.selftest.changes import dry_run
from gpumon.agent.selftest.environments.launch import Launch
from gpumon.agent.selftest.environments.layout import is_inside, prefix_of
from gpumon.agent.selftest.environments.survey import Survey
from gpumon.agent.system.interface import System
from gpumon.children import detached, module_command
from gpumon.model import units
from gpumon.model.errors import UserError
from gpumon.model.selftest.changes import Install, Output, Preview
from gpumon.model.selftest.commands import install_commands, shell_line
from gpumon.model.selftest.environments import Kind

_INSTALLER = "gpumon.agent.selftest.changes.installer"
_DRY_RUN_LIMIT_S = 1800  # An older pip downloads every wheel to learn what it needs.
_QUIET = {"PIP_NO_INPUT": "1", "PIP_DISABLE_PIP_VERSION_CHECK": "1", "PIP_PROGRESS_BAR": "off"}
_OWN_ENVIRONMENT = "Make an environment for the project, and install there."


def preview(
    change: Install,
    launch: Launch,
    survey: Survey,
    system: System,
    cancelled: threading.Event,
    tell: Callable[[Output], None],
) -> Preview:
    if refusal := _refusal(change, survey, system):
        return Preview(refusal=refusal)
    commands = install_commands(change, survey.interpreter)
    steps = tuple(shell_line(command, sys.platform == "win32") for command in commands)
    rehearsal = [*commands[-1], "--dry-run"]
    if any(wanted.split("[")[0].split("=")[0] in change.remove for wanted in change.add):
        rehearsal.append("--force-reinstall")  # Or it would count what is about to be removed.
    variables = {**launch.variables, **_QUIET, "PYTHONUNBUFFERED": "1"}
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.json")
        rehearsal += ["--report", str(report)] if "-m" in rehearsal else []
        ran = bounded.run(
            rehearsal, variables, _DRY_RUN_LIMIT_S, cancelled, lambda line: tell(Output(line))
        )
        size = dry_run.download_mib(ran.output, report)
    if "no such option: --dry-run" in ran.output:
        return Preview(steps, refusal="Its pip is too old to show a dry run. Upgrade pip first.")
    noise = ("Requirement already satisfied", "WARNING: Location")
    said = "\n".join(line for line in ran.output.splitlines() if not line.startswith(noise))
    if "--force-reinstall" in rehearsal:
        said += "\nOf these, what is already installed and is not removed first will be kept."
    refusal = None if ran.code == 0 else "The dry run failed, so nothing will be installed."
    added, removed = dry_run.packages_in(ran.output)
    removed += [name for name in change.remove if name not in (r.split()[0] for r in removed)]
    return Preview(steps, said.strip(), refusal, (), tuple(added), tuple(removed), size)


def apply(
    change: Install, launch: Launch, survey: Survey, system: System, tell: Callable[[Output], None]
) -> str:
    """The installer owes nothing to the agent, not even a pipe, so that it outlives gpumon."""
    if refusal := _refusal(change, survey, system):
        raise UserError(refusal)
    plan = install_commands(change, survey.interpreter)
    command = [*module_command(_INSTALLER), _tag(survey.prefix), json.dumps(plan)]
    handle, log = tempfile.mkstemp(prefix="gpumon-install-", suffix=".log")
    with (
        os.fdopen(handle, "wb") as output,
        open(log, encoding="utf-8", errors="replace") as printed,
    ):
        installer = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=output, stderr=output, **detached()
        )
        assert installer.stdin
        with installer.stdin:  # The variables may hold secrets, which arguments would show.
            installer.stdin.write(json.dumps({**launch.variables, **_QUIET}).encode())
        code = None
        while code is None:
            with contextlib.suppress(subprocess.TimeoutExpired):
                code = installer.wait(0.3)
            if text := printed.read():
                tell(Output(text[-20_000:]))
    if change.remove and code == len(plan):
        raise UserError(
            f"The install failed after {units.listed(change.remove)} had been removed, so the "
            f"environment will not work until it succeeds. All that it printed is in {log}. "
            f"To finish it, run: {shell_line(plan[-1], sys.platform == 'win32')}"
        )
    if code:
        raise UserError(f"The install failed. All that it printed is in {log}.")
    os.unlink(log)
    return "The install is done."


def _tag(prefix: Path) -> str:
    return hashlib.sha256(os.fsencode(prefix)).hexdigest()[:16]


def _refusal(change: Install, survey: Survey, system: System) -> Optional[str]:
    interpreter = survey.interpreter
    if interpreter.kind is Kind.SYSTEM:
        return (
            f"gpumon does not install into a system Python, which others share. {_OWN_ENVIRONMENT}"
        )
    if interpreter.kind is Kind.CONDA_BASE:
        return f"gpumon does not install into conda's base, which conda needs. {_OWN_ENVIRONMENT}"
    if change.with_conda and not interpreter.conda:
        return "conda was not found. Run the command in the Anaconda Prompt or your usual terminal."
    if not change.with_conda and not interpreter.pip:
        return "The environment has no pip, and uv was not found."
    if is_inside(sys.prefix, survey.prefix):
        return "gpumon itself runs in this environment. Quit gpumon, and run the command yourself."
    if users := _users_of(survey.prefix, system):
        return f"The environment is in use by {', '.join(users[:5])}. Let that finish, or end it."
    return None


def _users_of(prefix: Path, system: System) -> list[str]:
    users = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error, OSError):
            argv = process.cmdline()
            if _INSTALLER in argv and _tag(prefix) in argv:
                users.append("another install")
            elif argv and is_python(argv[0]) and _uses(process, argv[0], prefix, system):
                name = name_job(parse_command(argv), process.environ(), None).name
                users.append(f"{name} (process {process.pid})")
    return users


def _uses(process: psutil.Process, program: str, prefix: Path, system: System) -> bool:
    if not os.path.dirname(program):
        program = shutil.which(program, path=process.environ().get("PATH", "")) or program
    if prefix_of(Path(os.path.normpath(os.path.join(process.cwd(), program)))) == prefix:
        return True
    real = os.path.realpath(prefix)
    return any(is_inside(file, real) for file in system.mapped_files(process))
