"""A GPU that computes nothing but keeps time. See docs/simulated-card.md.

The unmodified CUDA builds of PyTorch and TensorFlow train on it. Their calls return before the work
ends, and the load that NVML shows follows from what each job does.
"""

import contextlib
import os
import subprocess
import tempfile
import zlib
from pathlib import Path
from typing import NamedTuple

from tests.rig.driver import STANDINS, build_library
from tests.rig.installs import FOLDER, pinned_environment, write_python_launcher
from tests.rig.kept import made_once
from tests.rig.waiting import wait_for

_HERE = Path(__file__).parent
_SOURCES = _HERE / "src"
# Tuning compares results, graphs are not modelled, and a Triton product's cost is not known.
_XLA_FLAGS = (
    "--xla_gpu_autotune_level=0 --xla_gpu_enable_command_buffer= --xla_gpu_enable_triton_gemm=false"
)


class SimulatedCard(NamedTuple):
    variables: dict[str, str]
    """A gpumon that starts with these sees the card, and so do the two Pythons."""
    pytorch: Path
    tensorflow: Path


@contextlib.contextmanager
def simulated_card():
    """Yield a new, idle card. The first use installs both frameworks, which takes 13 GB."""
    built = _built()
    with tempfile.TemporaryDirectory(prefix="card-") as scratch:
        ledger = Path(scratch, "card")
        ledger.mkdir()
        variables = {
            "SIMGPU_CARD": str(ledger),
            "FAKE_GPU_STATE": str(ledger / "state"),
            "LD_LIBRARY_PATH": str(built),
        }
        command = [built / "meter", str(os.getpid())]
        with subprocess.Popen(command, env={**os.environ, **variables}) as meter:
            try:
                wait_for((ledger / "state").exists, "the simulated card")
                yield SimulatedCard(
                    variables, built / "pytorch/python", built / "tensorflow/python"
                )
            finally:
                meter.kill()


def _built():
    """Return the folder with the card's libraries. It is built again when a source changes."""
    pytorch, tensorflow = _environment("pytorch"), _environment("tensorflow")
    sources = [*sorted(_SOURCES.rglob("*.[ch]")), STANDINS / "nvml.c", Path(__file__)]
    stamp = zlib.crc32(b"".join([*map(Path.read_bytes, sources), bytes(pytorch / tensorflow.name)]))

    def build(folder):
        folder.mkdir(exist_ok=True)
        build_library(folder)
        _compile(folder / "meter", "meter.c")
        _build_for_pytorch(folder / "pytorch", pytorch)
        _build_for_tensorflow(folder / "tensorflow", tensorflow)

    return made_once(FOLDER / f"simulated-card-{stamp:x}", build)


def _environment(framework):
    return pinned_environment(f"cuda-{framework}", _HERE / f"{framework}.txt")


def _build_for_pytorch(folder, environment):
    headers = [_SOURCES, *environment.glob("lib/*/site-packages/nvidia/cu13/include")]
    _build_card_library(folder, headers, "runtime.c", "blas.c", "dnn.c")
    _compile(folder / "libcuda.so.1", "-shared", "-Wl,-soname,libcuda.so.1", "driver.c")
    _write_launcher(folder, environment)


def _build_for_tensorflow(folder, environment):
    (wheels,) = environment.glob("lib/*/site-packages/nvidia")
    headers = [wheels / "cuda_runtime/include", wheels / "cuda_nvcc/include"]
    _build_card_library(folder, headers, *_SOURCES.glob("tf_*.c"))
    # This libcuda.so.1 is empty. Whoever opens it finds the functions in the library that it needs.
    needs_the_card = ["-Wl,-soname,libcuda.so.1,--no-as-needed", f"-L{folder}", "-lsimgpu"]
    _compile(folder / "libcuda.so.1", "-shared", *needs_the_card)
    _write_launcher(folder, environment, XLA_FLAGS=_XLA_FLAGS)


def _build_card_library(folder, headers, *sources):
    folder.mkdir(exist_ok=True)
    flags = ["-shared", "-fvisibility=hidden", "-Wl,-soname,libsimgpu.so"]
    flags += [f"-isystem{each}" for each in headers]
    _compile(folder / "libsimgpu.so", *flags, "timeline.c", "kernels.c", *sources)


def _compile(target, *arguments):
    command = ["gcc", "-O2", "-Wall", "-fPIC", "-o", target, *arguments, "-lm", "-ldl", "-lpthread"]
    subprocess.run(command, cwd=_SOURCES, check=True)


def _write_launcher(folder, environment, **more):
    """Write a `python` in which the card's functions take the place of NVIDIA's."""
    variables = {
        "LD_PRELOAD": folder / "libsimgpu.so",
        "LD_LIBRARY_PATH": f"{folder}:{folder.parent}",
        "PYTHONDONTWRITEBYTECODE": "",  # Each job would otherwise compile its framework again.
        **more,
    }
    write_python_launcher(folder, environment, variables)
