"""This module works out from a job's install and variables whether it can reach the GPU."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from gpumon.model import units
from gpumon.model.readings.gpus import Gpu
from gpumon.model.readings.jobs import Framework, FrameworkName
from gpumon.model.readings.samples import Sample

LAST_TENSORFLOW_FOR_WINDOWS = (2, 10)
"""No later TensorFlow uses a GPU on native Windows."""


class Obstacle(NamedTuple):
    cause: str
    advice: str


def obstacle(
    frameworks: Sequence[Framework], visible_devices: str | None, sample: Sample
) -> Obstacle | None:
    """Return why the job certainly cannot reach the GPU. None does not prove that it can."""
    if visible_devices is not None and _hides_every_card(visible_devices, sample.gpus):
        return Obstacle(
            f'It was started with CUDA_VISIBLE_DEVICES="{visible_devices[:40]}", which hides '
            "every GPU.",
            "Remove that variable, then start the job again.",
        )
    if frameworks and all(framework.cuda_build is False for framework in frameworks):
        framework = frameworks[0]
        return Obstacle(
            f"Its {framework.label} is a CPU-only build.",
            _gpu_build_advice(framework.name, sample.machine.windows),
        )
    if sample.gpus and len(frameworks) == 1:
        framework = frameworks[0]
        if all(_too_old(gpu, framework) for gpu in sample.gpus):
            return Obstacle(
                f"Its {framework.label} no longer supports the {sample.gpus[0].short_name}.",
                f"Use an older {framework.name.value}, in an environment of its own.",
            )
    return None


def missing_code(frameworks: Sequence[Framework], cards: Sequence[Gpu]) -> str | None:
    """Describe the card that the driver must compile kernels for, or return None if none."""
    for framework in frameworks:
        for gpu in cards:
            must_compile = lacks_code(gpu.capability, framework) and not _too_old(gpu, framework)
            if must_compile and gpu.capability:
                return (
                    f"{framework.label} has no ready code for the {gpu.short_name} "
                    f"(compute capability {units.capability(gpu.capability)})"
                )
    return None


def lacks_code(capability: int | None, framework: Framework) -> bool:
    """Return whether the build has no machine code for a card of this compute capability.

    Code built for X.y runs on X.z when z >= y, and never on another major version.
    """
    if capability is None or not framework.machine_code:
        return False
    return not any(
        code // 10 == capability // 10 and code <= capability for code in framework.machine_code
    )


def _too_old(gpu: Gpu, framework: Framework) -> bool:
    can_compile = any(code <= (gpu.capability or 0) for code in framework.portable_code)
    return lacks_code(gpu.capability, framework) and not can_compile


def visible_gpus(value: str | None, gpus: Sequence[Gpu]) -> list[Gpu]:
    """Return the cards that CUDA would see with this value of CUDA_VISIBLE_DEVICES.

    CUDA stops reading at the first entry that names no card, and sees none if one is repeated.
    """
    if value is None or value.strip().startswith("MIG-"):
        return list(gpus)
    visible: list[Gpu] = []
    by_uuid = value.strip().startswith("GPU-")
    for entry in map(str.strip, value.split(",")):
        index = re.match(r"\+?\d{1,9}", entry)
        if by_uuid:
            named = [gpu for gpu in gpus if entry.startswith("GPU-") and gpu.uuid.startswith(entry)]
        else:
            named = [gpu for gpu in gpus if index and gpu.index == int(index[0])]
        if len(named) != 1:
            break
        if named[0] in visible:
            return []
        visible += named
    return visible


def _hides_every_card(value: str, gpus: Sequence[Gpu]) -> bool:
    if gpus:
        return not visible_gpus(value, gpus)
    return re.match(r"\s*(\+?\d|GPU-|MIG-)", value) is None  # Such a value names no card.


def _gpu_build_advice(name: FrameworkName, windows: bool) -> str:
    if name is FrameworkName.PYTORCH:
        return "Install a CUDA build of PyTorch in its environment; pytorch.org gives the command."
    if name is FrameworkName.JAX:
        in_wsl = "inside WSL2, as it has no CUDA build for Windows"
        where = in_wsl if windows else "in its environment"
        return f'Install JAX with CUDA support {where}: pip install "jax[cuda12]"'
    if windows:
        return (
            "On Windows, TensorFlow 2.10 was the last release that can use the GPU. "
            "Use that one, or run a newer one inside WSL2."
        )
    return "Replace that TensorFlow with a GPU build. The self-test gives the exact command."
