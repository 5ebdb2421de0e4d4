"""What the user's Python says about itself."""

import os
import shutil
from dataclasses import dataclass, field
from pathlib import Path
from typing import Optional

from gpumon.agent.selftest.environments.launch import Launch
from gpumon.agent.selftest.environments.layout import kind_of, text_of
from gpumon.agent.selftest.environments.probing import NoAnswerError, ask_probe
from gpumon.model.errors import UserError
from gpumon.model.readings.jobs import FrameworkName
from gpumon.model.selftest.environments import Kind
from gpumon.model.selftest.facts import Interpreter

_MODULES = {
    FrameworkName.TENSORFLOW: "tensorflow",
    FrameworkName.PYTORCH: "torch",
    FrameworkName.JAX: "jax",
}


@dataclass(frozen=True)
class Survey:
    interpreter: Interpreter
    program: Path
    search_path: list[str]
    frameworks: dict[FrameworkName, Path]
    """The file that `import` would find for each."""
    variables: dict[str, str] = field(repr=False)

    @property
    def prefix(self) -> Path:
        return Path(self.interpreter.prefix)


def take_survey(launch: Launch) -> Survey:
    try:
        said = ask_probe(launch, "python", [*_MODULES.values(), "pip"])
    except NoAnswerError as error:
        raise UserError(f"{launch.python} does not work as a Python: {error}.") from error
    prefix, python, modules = Path(said["prefix"]), said["python"], said["modules"]
    kind = Kind.VENV if said["is_venv"] else kind_of(prefix)
    interpreter = Interpreter(
        python,
        str(prefix),
        kind,
        said["version"],
        said["bits"],
        from_store="PythonSoftwareFoundation.Python" in said["program"],
        pip=(python, "-m", "pip") if modules["pip"] else _uv(launch),
        conda=_conda(prefix, launch) if kind in (Kind.CONDA, Kind.CONDA_BASE) else None,
        variables_from=launch.origin,
    )
    frameworks = {name: Path(modules[m]) for name, m in _MODULES.items() if modules[m]}
    return Survey(interpreter, Path(said["program"]), said["path"], frameworks, said["variables"])


def _uv(launch: Launch) -> tuple[str, ...]:
    """uv makes environments with no pip in them."""
    folders = [launch.variables.get("PATH", ""), os.environ.get("PATH", "")]
    folders += [str(Path.home() / name) for name in (".local/bin", ".cargo/bin")]
    uv = shutil.which("uv", path=os.pathsep.join(folders))
    return (uv, "pip") if uv else ()


def _conda(prefix: Path, launch: Launch) -> Optional[str]:
    roots = (prefix, prefix.parent.parent)
    beside = os.pathsep.join(str(root / name) for root in roots for name in ("bin", "Scripts"))
    # An environment's history begins with the command that made it.
    made_by = text_of(prefix / "conda-meta/history").partition("# cmd: ")[2].split(" ")[0]
    candidates = (
        shutil.which("conda", path=beside),
        launch.variables.get("CONDA_EXE"),
        launch.variables.get("MAMBA_EXE"),
        made_by and not made_by.endswith(".py") and shutil.which(made_by),
        *(shutil.which(name) for name in ("conda", "mamba", "micromamba")),
    )
    return next((found for found in candidates if found and os.path.isfile(found)), None)
