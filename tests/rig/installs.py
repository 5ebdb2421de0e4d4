"""Real environments, made once and kept in GPUMON_INSTALLS_FOLDER or the user's cache."""

import os
import shlex
import subprocess
import sys
import zlib
from pathlib import Path

import platformdirs

from tests.rig.kept import made_once

FOLDER = Path(
    os.environ.get("GPUMON_INSTALLS_FOLDER", platformdirs.user_cache_path("gpumon-tests") / "envs")
)
_RECIPES = {
    "cuda-2.22": (None, "tensorflow[and-cuda]==2.22.0"),
    "cuda-2.21": (None, "tensorflow[and-cuda]==2.21.0"),
    "plain-2.22": (None, "tensorflow==2.22.0"),
    "cpu-2.22": (None, "tensorflow-cpu==2.22.0"),
    "plain-2.10": ("3.10", "tensorflow==2.10.1", "numpy<2"),
}


def real_environment(name):
    prefix = made_once(FOLDER / name, lambda prefix: make_environment(prefix, *_RECIPES[name]))
    return prefix / "bin/python"


def pinned_environment(name, requirements):
    """Return the prefix of a venv with the packages in this file. A changed file gets a new one."""

    def install(prefix):
        subprocess.run([sys.executable, "-m", "venv", prefix], check=True)
        pip = [prefix / "bin/python", "-m", "pip", "install", "-q", "--no-compile"]
        subprocess.run([*pip, "-r", requirements], check=True)

    return made_once(FOLDER / f"{name}-{zlib.crc32(requirements.read_bytes()):x}", install)


def real_programs_python():
    """Return a Python with the libraries of `real_programs.txt`. They take 7 GB at first use.

    Its jobs use one thread, and neither report on their use nor look for updates.
    """
    prefix = pinned_environment("real-programs", Path(__file__).with_name("real_programs.txt"))

    def write_launcher(folder):
        folder.mkdir(exist_ok=True)
        variables = {
            "OMP_NUM_THREADS": 1,
            "KERAS_BACKEND": "torch",
            "HF_HUB_OFFLINE": 1,
            "YOLO_OFFLINE": "true",
            "YOLO_AUTOINSTALL": "false",
            "PYTHONDONTWRITEBYTECODE": "",  # Each job would otherwise compile its framework again.
        }
        write_python_launcher(folder, prefix, variables)

    return made_once(prefix / "launcher", write_launcher) / "python"


def write_python_launcher(folder, prefix, variables):
    """Write a `python` in the folder that starts the environment's own with these variables."""
    command = ["env", *(f"{name}={value}" for name, value in variables.items())]
    launcher = folder / "python"
    launcher.write_text(f'#!/bin/sh\nexec {shlex.join([*command, f"{prefix}/bin/python"])} "$@"\n')
    launcher.chmod(0o755)


def make_environment(prefix, version, *requirements):
    """uv links each file from its cache, so a second copy of CUDA costs no space."""
    base = (
        conda_environment(f"python-{version}", f"python={version}") if version else sys.executable
    )
    uv = [sys.executable, "-m", "uv", "-q"]
    subprocess.run([*uv, "venv", "--seed", "--clear", "--python", base, prefix], check=True)
    subprocess.run([*uv, "pip", "install", "--python", prefix, *requirements], check=True)
    return prefix / "bin/python"


def conda_environment(name, *packages):
    def make(prefix):
        options = "create -q -y -c conda-forge --override-channels"
        command = ["micromamba", *options.split(), "-r", FOLDER / "mamba", "-p", prefix, *packages]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)

    return made_once(FOLDER / "mamba/envs" / name, make) / "bin/python"
