"""What a log tells of the machine, and of which framework does the training."""

from gpumon.analysis.knowledge import dotted
from gpumon.analysis.logs.clues import Clues
from gpumon.model import units
from gpumon.model.readings.jobs import FrameworkName
from gpumon.model.results.logs import Setup


def trains_with(clues: Clues) -> FrameworkName | None:
    def speaks(name: FrameworkName) -> bool:
        return any(hit.sign.frameworks == {name} for hit in clues.hits)

    if clues.of("tensorflow-trains"):
        return FrameworkName.TENSORFLOW
    if clues.of("torch-trains") or speaks(FrameworkName.PYTORCH):
        return FrameworkName.PYTORCH
    if clues.of("jax-trains") or speaks(FrameworkName.JAX):
        return FrameworkName.JAX
    is_tensorflow = clues.of("tensorflow-present") or speaks(FrameworkName.TENSORFLOW)
    return FrameworkName.TENSORFLOW if is_tensorflow else None


def describe_setup(clues: Clues, framework: FrameworkName | None) -> Setup:
    cards, capability = clues.of("card"), clues.capability
    cuda = clues.cuda("library-opened", "library-failed", "library-needed")
    release = clues.value("version", "tensorflow-version")
    name = framework.value if framework else None
    return Setup(
        framework=f"{name} {release}"
        if release and framework is FrameworkName.TENSORFLOW
        else name,
        card=cards[0].as_written["card"] if cards else None,
        compute_capability=None if capability is None else units.capability(capability),
        # Every CUDA 11 gives its runtime the name of 11.0.
        cuda=("11" if cuda == (11, 0) else dotted(cuda)) or None,
        cudnn=_cudnn(clues),
        driver=clues.value("driver", "driver-version"),
        system=_system(clues),
    )


def _cudnn(clues: Clues) -> str | None:
    stated = clues.value("cudnn", "cudnn-version-mismatch") or clues.value(
        "cudnn_number", "gpu-at-work"
    )
    if stated and stated.isdigit():
        return units.cudnn_version(int(stated[:6]))
    files = (hit.values["library"] for hit in clues.of("library-opened", "library-failed"))
    majors = (name.removesuffix(".dll")[-1] for name in files if "cudnn" in name)
    return stated or next(filter(str.isdigit, majors), None)


def _system(clues: Clues) -> str | None:
    if clues.of("on-wsl", "wsl-gpu-not-exposed"):
        return "WSL"
    if clues.of("on-windows"):
        return "Windows"
    if clues.of("in-container", "docker-no-gpu"):
        return "Linux, in a container"
    return "Linux" if clues.of("on-linux") else None
