"""This module starts the probe in the user's Python, and asks that Python about itself."""

import contextlib
import json
import os
import shutil
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Callable, Optional

from gpumon.agent.selftest.environments.launch import Launch
from gpumon.agent.selftest.environments.layout import kind_of
from gpumon.agent.selftest.subprocesses import BoundedProcess
from gpumon.atomic_files import text_of
from gpumon.children import describe_exit
from gpumon.model.errors import UserError
from gpumon.model.readings.jobs import FrameworkName
from gpumon.model.selftest.environments import Kind
from gpumon.model.selftest.facts import Interpreter

_PROBE = Path(__file__).parents[2] / "probe"
_MARK = b"@gpumon "
# This code loads the probe by its path, so that no other part of gpumon can be imported. It keeps
# the working directory, which may hold a "random.py", off the path. Python 2 can parse it.
_BOOTSTRAP = (
    "import sys; sys.version_info < (3, 7) and sys.exit('the self-test needs Python 3.7 or later');"
    "sys.path[:] = [p for p in sys.path if p]; sys.dont_write_bytecode = True;"
    "import importlib.util as u; spec = u.spec_from_file_location('gpumon_probe', sys.argv[2]);"
    "sys.modules[spec.name] = u.module_from_spec(spec);"
    "__import__('gpumon_probe.main', fromlist=['main']).main()"
)
_ANSWER_LIMIT_S = 20  # This only has to catch a hang, so it is generous.
_MODULES = {
    FrameworkName.TENSORFLOW: "tensorflow",
    FrameworkName.PYTORCH: "torch",
    FrameworkName.JAX: "jax",
}


class NoAnswerError(Exception):
    """The probe sent no report. The message says what it did instead."""


def start_probe(
    launch: Launch, task: str, argument: Any, on_report: Callable[[str], None]
) -> BoundedProcess:
    """Start a task of the probe. Another thread passes each JSON report to `on_report`."""

    def on_line(line: bytes) -> None:
        if line.startswith(_MARK):  # Start-up code may have printed lines of its own.
            on_report(line[len(_MARK) :].decode(errors="replace"))

    # The first argument keeps gpumon from mistaking the probe for a job.
    arguments = ["gpumon.agent.probe", str(_PROBE / "__init__.py"), task, json.dumps(argument)]
    command = [launch.python, "-c", _BOOTSTRAP, *arguments]
    try:
        return BoundedProcess(command, launch.variables, launch.folder, on_line)
    except OSError as error:
        raise UserError(f"{launch.python} cannot be started: {error.strerror}.") from error


def ask_probe(launch: Launch, task: str, argument: Any) -> Any:
    """Run a task of the probe and return its report, or raise NoAnswerError."""
    reports: list[str] = []
    with start_probe(launch, task, argument, reports.append) as probe:
        code = probe.wait(_ANSWER_LIMIT_S)
    with contextlib.suppress(ValueError, IndexError):
        return json.loads(reports[0])
    if code is None:
        raise NoAnswerError(f"it gave no answer in {_ANSWER_LIMIT_S} s")
    lines = [line.strip() for line in probe.transcript.text.splitlines() if line.strip()]
    fatal = [line for line in lines if line.startswith("Fatal")]
    detail = f": {(fatal or lines)[-1][:300]}" if lines else ""
    raise NoAnswerError(f"it ended with {describe_exit(code)}{detail}")


@dataclass(frozen=True)
class Survey:
    interpreter: Interpreter
    program: Path
    search_path: list[str]
    frameworks: dict[FrameworkName, Path]
    """This maps each installed framework to the file that `import` would find."""
    variables: dict[str, str] = field(repr=False)

    @property
    def prefix(self) -> Path:
        return Path(self.interpreter.prefix)


def take_survey(launch: Launch) -> Survey:
    try:
        answer = ask_probe(launch, "python", [*_MODULES.values(), "pip"])
    except NoAnswerError as error:
        raise UserError(f"{launch.python} does not work as a Python: {error}.") from error
    prefix, python, modules = Path(answer["prefix"]), answer["python"], answer["modules"]
    kind = Kind.VENV if answer["is_venv"] else kind_of(prefix)
    interpreter = Interpreter(
        python,
        str(prefix),
        kind,
        answer["version"],
        answer["bits"],
        from_store="PythonSoftwareFoundation.Python" in answer["program"],
        pip=(python, "-m", "pip") if modules["pip"] else _find_uv(launch),
        conda=_find_conda(prefix, launch) if kind in (Kind.CONDA, Kind.CONDA_BASE) else None,
        variables_from=launch.origin,
    )
    frameworks = {name: Path(modules[m]) for name, m in _MODULES.items() if modules[m]}
    return Survey(
        interpreter, Path(answer["program"]), answer["path"], frameworks, answer["variables"]
    )


def _find_uv(launch: Launch) -> tuple[str, ...]:
    """Return the command for uv's pip, if any, since uv makes environments without pip."""
    folders = [launch.variables.get("PATH", ""), os.environ.get("PATH", "")]
    folders += [str(Path.home() / name) for name in (".local/bin", ".cargo/bin")]
    uv = shutil.which("uv", path=os.pathsep.join(folders))
    return (uv, "pip") if uv else ()


def _find_conda(prefix: Path, launch: Launch) -> Optional[str]:
    roots = (prefix, prefix.parent.parent)
    beside = os.pathsep.join(str(root / name) for root in roots for name in ("bin", "Scripts"))
    # An environment's history begins with the command that made it.
    made_by = text_of(prefix / "conda-meta/history").partition("# cmd: ")[2].split(" ")[0]
    candidates = (
        shutil.which("conda", path=beside),
        launch.variables.get("CONDA_EXE"),
        launch.variables.get("MAMBA_EXE"),
        shutil.which(made_by) if made_by and not made_by.endswith(".py") else None,
        *(shutil.which(name) for name in ("conda", "mamba", "micromamba")),
    )
    return next((found for found in candidates if found and os.path.isfile(found)), None)
