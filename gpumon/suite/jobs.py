"""This module starts the suite's jobs in the user's Python, and reads the speed that they print."""

import contextlib
import os
import shutil
import subprocess
import threading
from collections.abc import Mapping, Sequence
from enum import Enum, auto
from pathlib import Path

import psutil

from gpumon.children import detached
from gpumon.model.errors import UserError
from gpumon.resource_files import resource

_NEEDS = {
    "torchvision": ("torch", "torchvision"),
    "torch_plots": ("torch", "matplotlib"),
    "torch_tensorboard": ("torch", "tensorboard"),
    "torch": ("torch",),
    "transformers": ("torch", "transformers", "accelerate"),
    "lightning": ("torch", "lightning"),
    "tensorflow": ("tensorflow", "keras"),
    "keras": ("keras",),
    "jax": ("jax",),
}
"""A job needs the packages of the first key that begins the part of its name after `__`."""
_VERSIONS_SCRIPT = """
import sys
from importlib import metadata, util
for name in sys.argv[1:]:
    if util.find_spec(name):
        try: print("@has", name, metadata.version(name))
        except Exception: print("@has", name, "")
"""
USE_RESULTS = ("work-between-steps__transformers_evaluation",)
"""These jobs use the card's results, which a simulated card does not compute."""
_FRAMEWORKS = ("tensorflow", "jax", "torch")
"""Keras gets the first of these that is installed as its backend."""


class Device(Enum):
    CARD = auto()
    SIMULATED_CARD = auto()
    CPU = auto()


class Workspace:
    """A workspace holds a copy of the jobs, as files in a package do not count as a user's code."""

    def __init__(self, pythons: Sequence[str], folder: Path, device: Device) -> None:
        """Each job will run in the first of `pythons` that has the packages that it needs."""
        self.folder, self.device = folder, device
        shutil.copytree(resource("suite/jobs"), folder, dirs_exist_ok=True)
        self.versions = {python: _package_versions(python) for python in pythons}
        self._variables = {
            "HF_HUB_OFFLINE": "1",
            # Otherwise the first job would take the whole card, and no second could share it.
            "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
            "TF_FORCE_GPU_ALLOW_GROWTH": "true",
            # With several cards, the Hugging Face Trainer would spread over all of them.
            "CUDA_VISIBLE_DEVICES": os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0],
            **({"OMP_NUM_THREADS": "1", "JAX_PLATFORMS": "cpu"} if self.on_cpu else {}),
        }

    @property
    def on_cpu(self) -> bool:
        return self.device is Device.CPU

    def python_with(self, *packages: str) -> str:
        """Return the first Python that has these packages, or else the one that has the most."""
        return max(self.versions, key=lambda python: len(self.versions[python].keys() & packages))

    def missing(self, *packages: str) -> list[str]:
        return [name for name in packages if name not in self.versions[self.python_with(*packages)]]

    def lacks(self, script: str) -> list[str]:
        if self.device is Device.SIMULATED_CARD and script in USE_RESULTS:
            return ["a card that computes"]
        return self.missing(*_needs_of(script))

    def start(self, script: str, fixed: bool = False, hide_the_gpu: bool = False) -> "Job":
        python = self.python_with(*_needs_of(script))
        command = [python, str(self.folder / f"{script}.py")]
        if fixed:
            command.append("fixed")
        if self.on_cpu or hide_the_gpu:
            command.append("cpu")
        backend = next(name for name in _FRAMEWORKS if name in self.versions[python])
        variables = {"KERAS_BACKEND": backend, **os.environ, **self._variables}
        if hide_the_gpu:
            variables["CUDA_VISIBLE_DEVICES"] = "-1"
        return Job(command, self.folder, variables)


def _needs_of(script: str) -> tuple[str, ...]:
    style = script.partition("__")[2]
    return next(names for start, names in _NEEDS.items() if style.startswith(start))


def _package_versions(python: str) -> dict[str, str]:
    """Return the version of each package that a job may need and the Python has."""
    names = sorted({name for needs in _NEEDS.values() for name in needs})
    try:
        command = [python, "-c", _VERSIONS_SCRIPT, *names]
        ran = subprocess.run(command, capture_output=True, timeout=60, **detached())
    except (OSError, subprocess.TimeoutExpired) as error:
        why = getattr(error, "strerror", "it did not answer")
        raise UserError(f"{python} cannot be run: {why}.") from error
    lines = ran.stdout.decode(errors="replace").splitlines()
    found = dict(line.split(" ")[1:] for line in lines if line.startswith("@has "))
    if found.keys().isdisjoint(_FRAMEWORKS):
        raise UserError(f"{python} has no PyTorch, JAX or TensorFlow. Name one with --python.")
    if found.get("keras", "").startswith("2."):
        del found["keras"]  # The jobs are written for Keras 3.
    return found


class Job:
    def __init__(self, command: list[str], folder: Path, variables: Mapping[str, str]) -> None:
        self._process = subprocess.Popen(
            command,
            cwd=folder,
            env=variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            **detached(),
        )
        self.progress: list[tuple[float, int]] = []
        """Each report has a time on the shared monotonic clock, and the samples so far."""
        self._last_line = ""
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    @property
    def failure(self) -> str | None:
        if self._process.poll() is None:
            return None
        self._reader.join(2)
        return f"The job ended with code {self._process.returncode}. {self._last_line[:200]}"

    def pids(self) -> set[int]:
        """Return the pids of the job and its workers."""
        with contextlib.suppress(psutil.Error):
            children = psutil.Process(self._process.pid).children(recursive=True)
            return {self._process.pid, *(child.pid for child in children)}
        return {self._process.pid}

    def speed_since(self, report: int) -> float:
        """Return the samples a second between the progress report at this index and the latest."""
        (began, before), (ended, after) = self.progress[report], self.progress[-1]
        return (after - before) / (ended - began)

    def close(self) -> None:
        end_with_children(self._process)
        self._reader.join(5)

    def _read(self) -> None:
        assert self._process.stdout
        with self._process.stdout as lines:
            for line in lines:
                # A progress bar may have left its line unfinished.
                words = line.partition("@progress ")[2].split()
                with contextlib.suppress(ValueError, IndexError):
                    self.progress.append((float(words[0]), int(words[1])))
                if line.strip() and not words:
                    self._last_line = line.strip()


def end_with_children(process: subprocess.Popen[str] | subprocess.Popen[bytes]) -> None:
    children = []
    if process.poll() is None:
        with contextlib.suppress(psutil.Error):
            children = psutil.Process(process.pid).children(recursive=True)
        process.kill()
    for child in children:
        with contextlib.suppress(psutil.Error):
            child.kill()
    process.wait()
