"""This module previews, runs or refuses an install with pip, uv or conda."""

import contextlib
import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import threading
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Callable, Optional

import psutil

from gpumon.agent.jobs.commands import is_python, parse_command
from gpumon.agent.jobs.naming import name_job
from gpumon.agent.selftest import subprocesses
from gpumon.agent.selftest.environments.launch import Launch
from gpumon.agent.selftest.environments.layout import is_inside, prefix_of
from gpumon.agent.selftest.environments.probing import Survey
from gpumon.agent.system.interface import System
from gpumon.children import detached, module_command
from gpumon.model import units
from gpumon.model.errors import UserError
from gpumon.model.selftest.changes import Install, Output, Preview
from gpumon.model.selftest.commands import install_commands, shell_line
from gpumon.model.selftest.environments import Kind
from gpumon.model.units import MIB

_INSTALLER = "gpumon.agent.selftest.changes.installer"
_DRY_RUN_LIMIT_S = 1800  # An older pip downloads every wheel to learn what it needs.
_QUIET = {"PIP_NO_INPUT": "1", "PIP_DISABLE_PIP_VERSION_CHECK": "1", "PIP_PROGRESS_BAR": "off"}
_OWN_ENVIRONMENT = "Make an environment for the project, and install there."
_CONDA_SECTION = re.compile(r"The following (?:NEW )?packages will be (\w+).*?:\n\n((?: .*\n?)+)")
_CONDA_TOTAL = re.compile(r"Total(?: download)?: +([\d.]+) ?([KMG]?)B")
_TO_MIB = {"": 1 / MIB, "K": 1 / 1024, "M": 1, "G": 1024}


def preview(
    change: Install,
    launch: Launch,
    survey: Survey,
    system: System,
    cancelled: threading.Event,
    tell: Callable[[Output], None],
) -> Preview:
    refusal = _refusal(change, survey, system)
    if refusal:
        return Preview(refusal=refusal)
    commands = install_commands(change, survey.interpreter)
    steps = tuple(shell_line(command, sys.platform == "win32") for command in commands)
    dry_run = [*commands[-1], "--dry-run"]
    if any(wanted.split("[")[0].split("=")[0] in change.remove for wanted in change.add):
        dry_run.append("--force-reinstall")  # Otherwise the package would count as installed.
    variables = {**launch.variables, **_QUIET, "PYTHONUNBUFFERED": "1"}
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.json")
        if "-m" in dry_run:  # Only pip writes a report.
            dry_run += ["--report", str(report)]
        code, output = subprocesses.run(
            dry_run, variables, _DRY_RUN_LIMIT_S, cancelled, lambda line: tell(Output(line))
        )
        size = download_mib(output, report)
    if "no such option: --dry-run" in output:
        return Preview(steps, refusal="Its pip is too old to show a dry run. Upgrade pip first.")
    noise = ("Requirement already satisfied", "WARNING: Location")
    shown = "\n".join(line for line in output.splitlines() if not line.startswith(noise))
    if "--force-reinstall" in dry_run:
        shown += "\nAny of these that is already installed is kept, unless it is removed first."
    refusal = None if code == 0 else "The dry run failed, so nothing will be installed."
    added, removed = packages_in(output)
    removed += [name for name in change.remove if name not in (r.split()[0] for r in removed)]
    return Preview(steps, shown.strip(), refusal, (), tuple(added), tuple(removed), size)


def apply(
    change: Install, launch: Launch, survey: Survey, system: System, tell: Callable[[Output], None]
) -> str:
    """Run the install in a process that writes to a file, not a pipe, so it can outlive gpumon."""
    refusal = _refusal(change, survey, system)
    if refusal:
        raise UserError(refusal)
    plan = install_commands(change, survey.interpreter)
    command = [*module_command(_INSTALLER), _environment_tag(survey.prefix), json.dumps(plan)]
    handle, log = tempfile.mkstemp(prefix="gpumon-install-", suffix=".log")
    with (
        os.fdopen(handle, "wb") as output,
        open(log, encoding="utf-8", errors="replace") as printed,
    ):
        installer = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=output, stderr=output, **detached()
        )
        assert installer.stdin
        with installer.stdin:  # Variables may hold secrets, so they are not passed as arguments.
            installer.stdin.write(json.dumps({**launch.variables, **_QUIET}).encode())
        code = None
        while code is None:
            with contextlib.suppress(subprocess.TimeoutExpired):
                code = installer.wait(0.3)
            text = printed.read()
            if text:
                tell(Output(text[-20_000:]))
    if change.remove and code == len(plan):
        raise UserError(
            f"The install failed after {units.listed(change.remove)} had been removed, so the "
            f"environment will not work until it succeeds. Its full output is in {log}. "
            f"To finish it, run: {shell_line(plan[-1], sys.platform == 'win32')}"
        )
    if code:
        raise UserError(f"The install failed. Its full output is in {log}.")
    os.unlink(log)
    return "The install is done."


def _environment_tag(prefix: Path) -> str:
    """Return the argument by which a running installer is matched to its environment."""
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
    users = _processes_using(survey.prefix, system)
    if users:
        return f"The environment is in use by {', '.join(users[:5])}. Let that finish, or end it."
    return None


def _processes_using(prefix: Path, system: System) -> list[str]:
    users = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error, OSError):
            argv = process.cmdline()
            if _INSTALLER in argv and _environment_tag(prefix) in argv:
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


def packages_in(output: str) -> tuple[list[str], list[str]]:
    """Return the packages that a dry run would add, and those that it would remove."""
    added: list[str] = []
    removed: list[str] = []
    for line in re.findall(r"(?m)^Would install (?!\d+ package)(.*)", output):
        added += [" ".join(word.rsplit("-", 1)) for word in line.split()]
    for sign, name, version in re.findall(r"(?m)^ +([-+]) ([\w.-]+)(?:==| +)(\d\S*)", output):
        (added if sign == "+" else removed).append(f"{name} {version}")
    for kind, rows in _CONDA_SECTION.findall(output):
        names = [row.split()[0] for row in rows.splitlines() if row.strip()]
        if kind != "downloaded":
            (removed if kind == "REMOVED" else added).extend(names)
    return added, removed


def download_mib(output: str, pip_report: Path) -> Optional[float]:
    """Return the download's size, or None unless every file's is known. uv reports no sizes."""
    total = _CONDA_TOTAL.search(output)
    if total:
        return float(total[1]) * _TO_MIB[total[2]]
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
        planned = json.loads(pip_report.read_bytes())["install"]
        with ThreadPoolExecutor(8) as pool:
            return sum(pool.map(_size_of, [each["download_info"]["url"] for each in planned])) / MIB
    return None


def _size_of(url: str) -> int:
    """Ask pip's index for a file's size, since a recent pip downloads nothing in a dry run."""
    with urllib.request.urlopen(urllib.request.Request(url, method="HEAD"), timeout=5) as answer:
        return int(answer.headers["Content-Length"])
