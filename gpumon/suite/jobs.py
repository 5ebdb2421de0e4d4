"""Starts the suite's jobs in the user's Python, and follows their own account of their speed."""

import contextlib
import os
import shutil
import subprocess
import threading
from collections import deque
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
"""By how a job's style begins. The first that fits counts."""
_SURVEY = """
import sys
from importlib import metadata, util
for name in sys.argv[1:]:
    if util.find_spec(name):
        try: print("@has", name, metadata.version(name))
        except Exception: print("@has", name, "")
"""
USE_RESULTS = ("work-between-steps__transformers_evaluation",)
"""These jobs go by what the card has worked out, so they cannot run on a simulated one."""
_FRAMEWORKS = ("tensorflow", "jax", "torch")
"""In the order in which Keras is given one as its backend."""


class Device(Enum):
    """What the jobs run on."""

    CARD = auto()
    SIMULATED_CARD = auto()
    CPU = auto()


class Workspace:
    """A folder with a copy of the jobs, which inside a package would not count as a user's code."""

    def __init__(self, pythons: Sequence[str], folder: Path, device: Device) -> None:
        """Each job runs in the first of the Pythons that has what it needs. Raises UserError."""
        self.folder, self.device = folder, device
        shutil.copytree(resource("suite/jobs"), folder, dirs_exist_ok=True)
        self.versions = {python: _survey(python) for python in pythons}
        self._variables = {
            "HF_HUB_OFFLINE": "1",
            # Or the first job would take the whole card, and no second could share it.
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
        command += ["fixed"] if fixed else []
        command += ["cpu"] if self.on_cpu or hide_the_gpu else []
        backend = next(name for name in _FRAMEWORKS if name in self.versions[python])
        variables = {"KERAS_BACKEND": backend, **os.environ, **self._variables}
        if hide_the_gpu:
            variables["CUDA_VISIBLE_DEVICES"] = "-1"
        return Job(command, self.folder, variables)


def _needs_of(script: str) -> tuple[str, ...]:
    style = script.partition("__")[2]
    return next(names for start, names in _NEEDS.items() if style.startswith(start))


def _survey(python: str) -> dict[str, str]:
    """Return the version of each package that a job may need and the Python has."""
    names = sorted({name for needs in _NEEDS.values() for name in needs})
    try:
        command = [python, "-c", _SURVEY, *names]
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
        """The monotonic clock, which all processes share, and the samples trained on by then."""
        self._output: deque[str] = deque(maxlen=1)
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    @property
    def failure(self) -> str | None:
        if self._process.poll() is None:
            return None
        self._reader.join(2)
        return f"The job ended with code {self._process.returncode}. {''.join(self._output)[:200]}"

    def pids(self) -> set[int]:
        """Its own, and those of its workers."""
        with contextlib.suppress(psutil.Error):
            children = psutil.Process(self._process.pid).children(recursive=True)
            return {self._process.pid, *(child.pid for child in children)}
        return {self._process.pid}

    def speed_since(self, report: int) -> float:
        """In samples a second, from that report of its progress to the latest."""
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
                    self._output.append(line.strip())


def end_with_children(process: "subprocess.Popen[str] | subprocess.Popen[bytes]") -> None:
    children = []
    if process.poll() is None:
        with contextlib.suppress(psutil.Error):
            children = psutil.Process(process.pid).children(recursive=True)
        process.kill()
    for child in children:
        with contextlib.suppress(psutil.Error):
            child.kill()
    process.wait()
