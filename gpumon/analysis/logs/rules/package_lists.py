"""What a pasted `pip list`, `pip freeze` or `conda list` shows."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from gpumon.analysis.knowledge import version
from gpumon.analysis.logs.clues import Claim, Clues
from gpumon.analysis.logs.scanner import Hit
from gpumon.analysis.logs.setup import trains_with
from gpumon.model.readings.jobs import FrameworkName

_ROW = re.compile(
    r"(?<![\w./-])(?P<name>(?:py)?torch(?:vision)?|tensorflow(?:[-_]\w+)?|numpy|pywin32)"
    r"(?:==| +)(?P<version>\d[\w.+]*)(?: +(?P<build>(?!torch|tensor)\w+[._]\w[\w.]*))?"
)
_OF_AN_INSTALL = re.compile(r"(?i)install|collecting|requir|download|conflict|remov|-->|==>|error")
_CPU_BUILD = re.compile(r"\+cpu|(^|[ _])cpu|(?<= )(mkl|eigen)_py")
_LAST_FOR_WINDOWS, _FIRST_FOR_NUMPY_2 = (2, 10), (2, 18)


class _Row(NamedTuple):
    version: str
    build: str
    hit: Hit

    @property
    def is_cpu_only(self) -> bool:
        return _CPU_BUILD.search(f"{self.version} {self.build}") is not None

    @property
    def has_cuda(self) -> bool:
        return re.search(r"\+cu\d|cuda|gpu", f"{self.version} {self.build}") is not None


def listed_packages(clues: Clues) -> Iterator[Claim]:
    rows: dict[str, list[_Row]] = {}
    for hit in clues.of("package-row"):
        for found in () if _OF_AN_INSTALL.search(hit.message) else _ROW.finditer(hit.message):
            name = found["name"].replace("pytorch", "torch").replace("_", "-")
            rows.setdefault(name, []).append(_Row(found["version"], found["build"] or "", hit))
    trainer, works = trains_with(clues), any(hit.sign.is_proof for hit in clues.hits)
    # A list of everything names TensorFlow too, which says nothing about who trains.
    trains_otherwise = clues.of("tensorflow-trains", "tensorflow-present", "jax-trains")
    if trainer is FrameworkName.PYTORCH or not trains_otherwise:
        yield from _of_pytorch(rows, works or bool(clues.of("torch-built-for")))
    has_cuda_torch = any(row.has_cuda for row in rows.get("torch", ()))
    if trainer in (None, FrameworkName.TENSORFLOW) and not works and not has_cuda_torch:
        yield from _of_tensorflow(rows, clues)


def _of_pytorch(rows: dict[str, list[_Row]], has_cuda: bool) -> Iterator[Claim]:
    """conda and pip can each have a copy, so all of them have to agree."""
    torch, vision = rows.get("torch", []), rows.get("torchvision", [])
    has_cuda = has_cuda or any(row.has_cuda for row in torch)
    if not has_cuda and (for_the_cpu := [row.hit for row in torch if row.is_cpu_only]):
        yield Claim("cpu-only-build", for_the_cpu, title="PyTorch is a CPU-only build")
    elif has_cuda and vision and all(row.is_cpu_only for row in vision):
        reasoning = "torchvision is built for the CPU, and PyTorch for CUDA."
        yield Claim("extension-build-mismatch", [row.hit for row in (*torch, *vision)], reasoning)


def _of_tensorflow(rows: dict[str, list[_Row]], clues: Clues) -> Iterator[Claim]:
    names = ("tensorflow", "tensorflow-gpu", "tensorflow-intel", "tensorflow-cpu")
    main = next((rows[name][0] for name in names if name in rows), None)
    if main is None:
        return
    release, numpy = version(main.version)[:2], rows.get("numpy", [])
    on_windows = clues.on_windows or "tensorflow-intel" in rows or "pywin32" in rows
    only_for_the_cpu = {"tensorflow-cpu"} == rows.keys() & set(names)
    if (
        numpy
        and all(version(row.version) >= (2,) for row in numpy)
        and release < _FIRST_FOR_NUMPY_2
    ):
        reasoning = "TensorFlow before 2.18 was built for NumPy 1."
        yield Claim("numpy2-abi", [main.hit, numpy[0].hit], reasoning)
    if on_windows and release > _LAST_FOR_WINDOWS and not clues.of("on-wsl"):
        reasoning = "The packages are for Windows, and TensorFlow is 2.11 or later."
        yield Claim("windows-native-tf", [main.hit], reasoning)
    elif only_for_the_cpu or (main.is_cpu_only and "tensorflow-gpu" not in rows):
        yield Claim("cpu-only-build", [main.hit], title="TensorFlow is a CPU-only build")
