"""The rules ask a log's hits what happened, and answer with claims.

The same hits tell which framework does the training, and how the machine is set up.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from gpumon.analysis.knowledge import CudaRelease, Version, dotted
from gpumon.analysis.logs.scanner import Hit
from gpumon.model import units
from gpumon.model.readings.jobs import FrameworkName
from gpumon.model.results.findings import Severity
from gpumon.model.results.logs import Setup

ANY_CUDA_11 = (11, 0)
"""Every release of CUDA 11 names its runtime library after 11.0."""


@dataclass(frozen=True)
class Claim:
    """A rule's statement that these hits show the finding with this id.

    A severity, title or fix replaces the catalogue's. A claim with no hits is dropped.
    """

    id: str
    hits: Sequence[Hit]
    reasoning: str | None = None
    severity: Severity | None = None
    title: str | None = None
    fix: str | None = None
    is_guess: bool = False
    """The same lines can have other causes."""


class Clues:
    def __init__(
        self, hits: Sequence[Hit], tail: str = "", releases: Sequence[CudaRelease] = ()
    ) -> None:
        self.hits, self.releases = hits, releases
        self.tail = tail
        """Some rules need whole lines or the last figures, which they find in the log's end."""
        self._by_name: dict[str, list[Hit]] = defaultdict(list)
        for hit in hits:
            self._by_name[hit.sign.name].append(hit)

    def of(self, *signs: str) -> list[Hit]:
        """Return the hits of any of these signs, in the order of the log."""
        found = (hit for name in signs for hit in self._by_name.get(name, ()))
        return sorted(found, key=lambda hit: hit.position)

    def value(self, group: str, *signs: str) -> str | None:
        """Return the first text that a named group matched in any of these signs."""
        return next((hit.values[group] for hit in self.of(*signs) if group in hit.values), None)

    @property
    def proofs(self) -> list[Hit]:
        """Return the hits that only a usable GPU leads to."""
        return [hit for hit in self.hits if hit.sign.is_proof]

    @property
    def on_windows(self) -> bool:
        return bool(self.of("on-windows")) and not self.of("on-wsl")

    @property
    def capability(self) -> int | None:
        """Return the compute capability of the first card that the log describes."""
        stated = self.of("no-kernel-binaries", "torch-unsupported", "capability")
        return capability_in(stated[0]) if stated else None

    def cuda(self, *signs: str) -> Version:
        """Return the CUDA release that the libraries' file names show, or () if none does."""
        for hit in self.of(*signs):
            name = hit.values["library"]
            dll = re.fullmatch(r"cudart64_(\d+)\.dll", name)
            if dll:
                is_major_only = dll[1] in ("12", "13")
                return (int(dll[1]),) if is_major_only else divmod(int(dll[1]), 10)
            so = re.fullmatch(r"libcu(?:dart|blas)\.so\.(\d+)\.(\d)|libcudart\.so\.(\d+)", name)
            if so:
                return tuple(int(number) for number in so.groups() if number)
        return ()


def capability_in(hit: Hit) -> int:
    """Return the compute capability that a message states, such as 86 for 8.6."""
    values = hit.values
    if "major" in values:
        return int(values["major"]) * 10 + int(values["minor"])
    return int((values.get("sm") or values["capability"]).replace(".", "")[:4])


def trains_with(clues: Clues) -> FrameworkName | None:
    """Return the framework that does the training. Others may only have been imported."""

    def has_printed(name: FrameworkName) -> bool:
        return any(hit.sign.frameworks == {name} for hit in clues.hits)

    if clues.of("tensorflow-trains"):
        return FrameworkName.TENSORFLOW
    if clues.of("torch-trains") or has_printed(FrameworkName.PYTORCH):
        return FrameworkName.PYTORCH
    if clues.of("jax-trains") or has_printed(FrameworkName.JAX):
        return FrameworkName.JAX
    if clues.of("tensorflow-present") or has_printed(FrameworkName.TENSORFLOW):
        return FrameworkName.TENSORFLOW
    return None


def describe_setup(clues: Clues, framework: FrameworkName | None) -> Setup:
    cards, capability = clues.of("card"), clues.capability
    cuda = clues.cuda("library-opened", "library-failed", "library-needed")
    release = clues.value("version", "tensorflow-version")
    name = framework.value if framework else None
    if release and framework is FrameworkName.TENSORFLOW:
        name = f"{name} {release}"
    return Setup(
        framework=name,
        card=cards[0].as_written["card"] if cards else None,
        compute_capability=None if capability is None else units.capability(capability),
        cuda="11" if cuda == ANY_CUDA_11 else dotted(cuda) or None,
        cudnn=_cudnn(clues),
        driver=clues.value("driver", "driver-version"),
        system=_system(clues),
    )


def _cudnn(clues: Clues) -> str | None:
    mismatched = clues.value("cudnn", "cudnn-version-mismatch")
    stated = mismatched or clues.value("cudnn_number", "gpu-at-work")
    if stated:
        return units.cudnn_version(int(stated[:6])) if stated.isdigit() else stated
    files = (hit.values["library"] for hit in clues.of("library-opened", "library-failed"))
    majors = (name.removesuffix(".dll")[-1] for name in files if "cudnn" in name)
    return next(filter(str.isdigit, majors), None)


def _system(clues: Clues) -> str | None:
    if clues.of("on-wsl", "wsl-gpu-not-exposed"):
        return "WSL"
    if clues.of("on-windows"):
        return "Windows"
    if clues.of("in-container", "docker-no-gpu"):
        return "Linux, in a container"
    return "Linux" if clues.of("on-linux") else None
