"""These rules read pasted checks: a Python prompt, nvidia-smi, collect_env and package lists."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from gpumon.analysis.builds import LAST_TENSORFLOW_FOR_WINDOWS
from gpumon.analysis.knowledge import version
from gpumon.analysis.load import FULL_CARD_SHARE
from gpumon.analysis.logs.clues import Claim, Clues, trains_with
from gpumon.analysis.logs.scanner import Hit
from gpumon.model.readings.jobs import FrameworkName
from gpumon.model.results.findings import Severity

_NEXT_PROMPT = re.compile(r"(?m)^\s*(>>>|In ?\[|\$ |\(\w+\) )")
_ANSWER = re.compile(r"(?m)^\s*(?:Out ?\[\d+\]:\s*)?(\[\]|False|True|None|''|\d[\d.]*|\[P.*)\s*$")
_NO = ("[]", "False", "None", "''", "0")
_MEMORY_AND_LOAD = re.compile(r"(\d{1,7})MiB */ *(\d{1,7})MiB[ |]+(\d{1,3})%")
_ROW = re.compile(
    r"(?<![\w./-])(?P<name>(?:py)?torch(?:vision)?|tensorflow(?:[-_]\w+)?|numpy|pywin32)"
    r"(?:==| +)(?P<version>\d[\w.+]*)(?: +(?P<build>(?!torch|tensor)\w+[._]\w[\w.]*))?"
)
_PRINTED_BY_AN_INSTALL = re.compile(
    r"(?i)install|collecting|requir|download|conflict|remov|-->|==>|error"
)
_CPU_BUILD = re.compile(r"\+cpu|(^|[ _])cpu|(?<= )(mkl|eigen)_py")
_FIRST_TENSORFLOW_FOR_NUMPY_2 = (2, 18)


def answered_no(clues: Clues) -> Iterator[Claim]:
    """Find the answer to a check typed at a prompt, which may come after pages of messages."""
    for hit in clues.of("asks-for-gpus"):
        question = hit.message.strip()
        after = clues.tail.rpartition(question)[2] if question in clues.tail else ""
        answer = _ANSWER.search(_NEXT_PROMPT.split(after, maxsplit=1)[0])
        is_typed = _NEXT_PROMPT.match(question) or " -c " in question
        if answer and answer[1] in _NO and (is_typed or answer[1] == "[]"):
            is_about_the_build = re.search(r"is_built_with_cuda|version\.cuda", question)
            name = "cpu-only-build" if is_about_the_build else "gpu-not-listed"
            yield Claim(name, [hit], f"The answer is {answer[1]}.")
    if not clues.of("asks-for-cpus"):
        yield Claim("gpu-not-listed", clues.of("only-cpus-listed"))


def driver_against_the_build(clues: Clues) -> Iterator[Claim]:
    built, symptoms = clues.of("torch-built-for"), clues.of("torch-lists-no-gpu")
    if not (built and symptoms):
        return
    cuda = "{cuda}.{minor}".format(**built[0].values)
    driver, lacks = clues.value("driver", "driver-version"), clues.of("collected-no-driver")
    least = max((r.least_driver for r in clues.releases if r.cuda <= version(cuda)), default=0)
    if driver and version(driver)[0] < least:
        reasoning = f"PyTorch's CUDA {cuda} needs driver {least} or later, and this is {driver}."
        yield Claim("driver-too-old", [*built, *clues.of("driver-version")], reasoning)
    else:
        yield Claim("no-driver", lacks, "PyTorch has CUDA, but finds no driver.", is_guess=True)


def nvidia_smi(clues: Clues) -> Iterator[Claim]:
    missing, without_cuda = clues.of("smi-missing"), clues.of("smi-without-cuda")
    errors, table = clues.of("smi-error"), clues.of("smi-table")
    if not clues.proofs:
        yield Claim("no-driver", missing, "nvidia-smi comes with the driver.", is_guess=True)
        reasoning = "nvidia-smi finds no CUDA in the driver, as in a container without a GPU."
        yield Claim("docker-no-gpu", without_cuda, reasoning, is_guess=True)
    yield Claim("driver-failing", errors, "nvidia-smi cannot read the card.", is_guess=True)
    cards = [tuple(map(int, card)) for card in _MEMORY_AND_LOAD.findall(clues.tail)]
    are_full = all(total and used >= FULL_CARD_SHARE * total for used, total, _ in cards)
    if cards and are_full and all(load == 0 for _, _, load in cards):
        reasoning = "nvidia-smi shows the card's memory full, while the card does no work."
        yield Claim("gpu-memory-held", table, reasoning, Severity.WARNING, is_guess=True)


class _Row(NamedTuple):
    """`pip list`, `pip freeze` or `conda list` has shown a package in this row."""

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
        if _PRINTED_BY_AN_INSTALL.search(hit.message):
            continue
        for found in _ROW.finditer(hit.message):
            name = found["name"].replace("pytorch", "torch").replace("_", "-")
            rows.setdefault(name, []).append(_Row(found["version"], found["build"] or "", hit))
    trainer, works = trains_with(clues), bool(clues.proofs)
    # A list of all packages may name TensorFlow, which does not mean that it does the training.
    trains_otherwise = clues.of("tensorflow-trains", "tensorflow-present", "jax-trains")
    if trainer is FrameworkName.PYTORCH or not trains_otherwise:
        yield from _pytorch_packages(rows, works or bool(clues.of("torch-built-for")))
    has_cuda_torch = any(row.has_cuda for row in rows.get("torch", ()))
    if trainer in (None, FrameworkName.TENSORFLOW) and not works and not has_cuda_torch:
        yield from _tensorflow_packages(rows, clues)


def _pytorch_packages(rows: dict[str, list[_Row]], has_cuda: bool) -> Iterator[Claim]:
    """Report a CPU-only build only if no copy has CUDA, as conda and pip can each have one."""
    torch, vision = rows.get("torch", []), rows.get("torchvision", [])
    has_cuda = has_cuda or any(row.has_cuda for row in torch)
    for_the_cpu = [row.hit for row in torch if row.is_cpu_only]
    if not has_cuda:
        yield Claim("cpu-only-build", for_the_cpu, title="PyTorch is a CPU-only build")
    elif vision and all(row.is_cpu_only for row in vision):
        reasoning = "torchvision is built for the CPU, and PyTorch for CUDA."
        yield Claim("extension-build-mismatch", [row.hit for row in (*torch, *vision)], reasoning)


def _tensorflow_packages(rows: dict[str, list[_Row]], clues: Clues) -> Iterator[Claim]:
    names = ("tensorflow", "tensorflow-gpu", "tensorflow-intel", "tensorflow-cpu")
    main = next((rows[name][0] for name in names if name in rows), None)
    if main is None:
        return
    release, numpy = version(main.version)[:2], rows.get("numpy", [])
    on_windows = clues.on_windows or "tensorflow-intel" in rows or "pywin32" in rows
    only_for_the_cpu = {"tensorflow-cpu"} == rows.keys() & set(names)
    has_numpy_2 = bool(numpy) and all(version(row.version) >= (2,) for row in numpy)
    if has_numpy_2 and release < _FIRST_TENSORFLOW_FOR_NUMPY_2:
        reasoning = "TensorFlow before 2.18 was built for NumPy 1."
        yield Claim("numpy2-abi", [main.hit, numpy[0].hit], reasoning)
    if on_windows and release > LAST_TENSORFLOW_FOR_WINDOWS and not clues.of("on-wsl"):
        reasoning = "The packages are for Windows, and TensorFlow is 2.11 or later."
        yield Claim("windows-native-tf", [main.hit], reasoning)
    elif only_for_the_cpu or (main.is_cpu_only and "tensorflow-gpu" not in rows):
        yield Claim("cpu-only-build", [main.hit], title="TensorFlow is a CPU-only build")
