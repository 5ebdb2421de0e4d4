"""This module chooses the build of a framework that suits the card, the driver and the Python."""

import re
from dataclasses import replace

from gpumon.analysis.knowledge import dotted
from gpumon.analysis.selftest.context import CheckContext
from gpumon.model.readings.gpus import Generation
from gpumon.model.readings.jobs import TENSORFLOW_PACKAGES, FrameworkName
from gpumon.model.results.findings import Fix, Step, Way
from gpumon.model.selftest.changes import Install
from gpumon.model.selftest.facts import Package

_CONTAINER = "nvcr.io/nvidia/tensorflow:25.02-tf2-py3"
_NEW_WINDOWS_ENVIRONMENT = (
    "conda create -y -n tf-gpu -c conda-forge python=3.10 cudatoolkit=11.2 cudnn=8.1 && "
    'conda run -n tf-gpu python -m pip install "tensorflow==2.10.1" "numpy<2"'
)
_IN_WSL = Way(
    "Keep a current TensorFlow: move into WSL2",
    (
        Step("Run this in PowerShell, opened as administrator, and restart.", "wsl --install"),
        Step("Open Ubuntu from the Start menu. It uses Windows' NVIDIA driver, so install none."),
        Step(
            "Make an environment there.",
            "sudo apt update && sudo apt install -y python3-venv && python3 -m venv ~/tf && "
            "~/tf/bin/pip install 'tensorflow[and-cuda]'",
        ),
        Step("Leave Ubuntu open, and test that environment here. gpumon lists it under WSL."),
    ),
)
_ON_WINDOWS = Way(
    "Stay on Windows: go back to TensorFlow 2.10",
    (
        Step("Install Miniforge or Anaconda, if you have neither."),
        Step("Run this in its Prompt, from the Start menu.", _NEW_WINDOWS_ENVIRONMENT),
        Step("Test the environment “tf-gpu” here, and choose it in your editor or notebook."),
    ),
)


def tensorflow_packages(context: CheckContext) -> list[Package]:
    return [
        p for p in context.facts.packages if p.folder and re.fullmatch(TENSORFLOW_PACKAGES, p.name)
    ]


def right_build(context: CheckContext, keep_release: bool = False) -> Fix:
    """Return the fix that installs a suitable build of the framework.

    Pass `keep_release` if the installed release suits the card, and only its build is wrong.
    """
    if context.uses(FrameworkName.PYTORCH):
        return _pytorch(context)
    if context.uses(FrameworkName.JAX):
        return _jax(context)
    installed = tensorflow_packages(context)
    remove = tuple(dict.fromkeys(package.name for package in installed))
    if context.facts.interpreter.bits != 64:
        return Fix("Install a 64-bit Python: there is no TensorFlow for a 32-bit one.")
    if not context.cards and context.facts.computer.nvidia_cards == 0 and not installed:
        text = "Install TensorFlow here. With no NVIDIA card, it will train on the CPU."
        return context.install_fix(text, Install(("tensorflow",)))
    is_blackwell = (context.capability or 0) >= Generation.BLACKWELL
    if is_blackwell or context.facts.computer.processor != "x86_64":
        where = " inside WSL2" if context.windows else ""
        return Fix(
            "No TensorFlow from pip has ready code for this machine, but NVIDIA's container does. "
            f"Run it with Docker{where}.",
            f"docker run --gpus all -it --rm {_CONTAINER}",
        )
    if context.windows:
        return _tensorflow_on_windows(context, remove)
    if any(package.conda_build for package in installed):
        install = Install(("tensorflow=*=cuda*",), with_conda=True)
        return context.install_fix("Install conda-forge's CUDA build of TensorFlow.", install)
    return _tensorflow_on_linux(context, remove, keep_release)


def _tensorflow_on_windows(context: CheckContext, remove: tuple[str, ...]) -> Fix:
    or_wsl = "For a newer TensorFlow, work inside WSL2."
    if context.python > (3, 10):
        text = (
            "Make a new environment with Python 3.10 and TensorFlow 2.10, the last that uses a GPU "
            f"on Windows. It cannot run on this Python {dotted(context.python)}. {or_wsl}"
        )
        return Fix(text, ways=(_IN_WSL, _ON_WINDOWS), command=_NEW_WINDOWS_ENVIRONMENT)
    in_place = context.install_fix(
        "Install TensorFlow 2.10, the last that uses a GPU on Windows. It also needs CUDA 11.2 and "
        f"cuDNN 8.1, which the next test looks for. {or_wsl}",
        Install(("tensorflow==2.10.1", "numpy<2"), remove),
    )
    steps = (
        Step("Click Apply, or run this in a Command Prompt.", in_place.command),
        Step("Test again, and add the CUDA libraries that the test then names."),
    )
    return replace(in_place, ways=(_IN_WSL, replace(_ON_WINDOWS, steps=steps)))


def _tensorflow_on_linux(context: CheckContext, remove: tuple[str, ...], keep_release: bool) -> Fix:
    capability = context.capability or 60
    if capability < 35:
        return Fix(
            "No TensorFlow release supports this card. Train on the CPU, or on another card."
        )
    release, pythons = "", ((3, 9), (3, 99))
    if capability < 50:
        release, pythons = "2.14.1", ((3, 9), (3, 10))
    elif capability < 60:
        release, pythons = "2.15.1", ((3, 9), (3, 11))
    elif keep_release and context.release >= (2, 15) and context.framework:
        release = context.framework.version or ""
    wanted = f"tensorflow[and-cuda]=={release}" if release else "tensorflow[and-cuda]"
    why = f" TensorFlow {release} still supports this card." if capability < 60 else ""
    if capability >= 50:
        why += _driver_advice(context)
    if not pythons[0] <= context.python <= pythons[1]:
        python = dotted(min(pythons[1], (3, 12)))
        return Fix(
            f"Make a new environment with Python {python}, and install {wanted} in it.{why}",
            f"python{python} -m venv tf-gpu && tf-gpu/bin/python -m pip install '{wanted}'",
        )
    verb = "Replace it with" if remove else "Install"
    text = f"{verb} {wanted}, which brings its CUDA libraries."
    return context.install_fix(text + why, Install((wanted,), remove))


def _pytorch(context: CheckContext) -> Fix:
    parts = [p for p in context.facts.packages if re.fullmatch("torch(vision|audio)?", p.name)]
    capability, ceiling = context.capability or 75, context.cuda_ceiling or (12, 6)
    if capability < 37:
        return Fix("No current PyTorch supports this card. Train on the CPU, or on another card.")
    if any(part.conda_build for part in parts):
        install = Install(("pytorch=*=cuda*",), with_conda=True)
        return context.install_fix("Install conda-forge's CUDA build of PyTorch.", install)
    if capability >= Generation.BLACKWELL:
        cuda = "13.0" if ceiling >= (13,) else "12.8"
    else:
        cuda = "12.6" if ceiling >= (12,) and capability >= 50 else "11.8"
    names = tuple(dict.fromkeys(part.name for part in parts)) or ("torch",)
    index = f"https://download.pytorch.org/whl/cu{cuda.replace('.', '')}"
    text = f"Replace it with PyTorch's build for CUDA {cuda}, which suits this card and driver."
    return context.install_fix(text, Install(names, names, index))


def _jax(context: CheckContext) -> Fix:
    if context.windows:
        return Fix('JAX has no CUDA build for Windows. Inside WSL2: pip install "jax[cuda12]"')
    capability = context.capability or 75
    if capability < 52:
        return Fix("No current JAX supports this card. Train on the CPU, or on another card.")
    runs_cuda_13 = capability >= 75 and context.cuda_ceiling >= (13,)
    cuda = 13 if runs_cuda_13 and context.built_for[:1] == (13,) else 12
    packages = context.facts.packages
    other = tuple(p.name for p in packages if re.match(rf"jax-cuda(?!{cuda})", p.name))
    jax = context.facts.package("jax")
    install = Install((f"jax[cuda{cuda}]" + (f"=={jax.version}" if jax else ""),), other)
    text = f"Install JAX's plug-in for CUDA {cuda}.{_driver_advice(context)}"
    return context.install_fix(text, install)


def _driver_advice(context: CheckContext) -> str:
    if () < context.cuda_ceiling < (12,):
        return " Update the NVIDIA driver first, as this one is too old for CUDA 12."
    return ""


def cuda_libraries(context: CheckContext) -> Fix:
    """Return the fix that installs the CUDA libraries that a TensorFlow build needs."""
    build, cuda, known = context.facts.build, dotted(context.built_for), context.cuda_release
    assert build
    cudnn = (known.cudnn if known else "") or build.cudnn
    own = tensorflow_packages(context)
    if own and not context.windows and any("and-cuda" in each for each in build.requires):
        wanted = f"{own[0].name}[and-cuda]=={own[0].version}"
        text = f"Install {wanted}, which brings the libraries for this release (about 3 GB)."
        return context.install_fix(text, Install((wanted,)))
    if context.in_conda and context.built_for < (12,):
        install = Install((f"cudatoolkit={cuda}", f"cudnn={cudnn}"), with_conda=True)
        return context.install_fix(f"Install CUDA {cuda} and cuDNN {cudnn} with conda.", install)
    if (11, 1) <= context.built_for < (12,):
        parts = ("cuda-runtime", "cublas", "cufft", "curand", "cusolver", "cusparse")
        install = Install((*(f"nvidia-{part}-cu11" for part in parts), "nvidia-cudnn-cu11<9"))
        text = "Install NVIDIA's CUDA 11 and cuDNN 8 libraries into this environment."
        return context.install_fix(
            f"{text} The next test then puts them on the search path.", install
        )
    folder = "bin" if context.windows else "lib64"
    return Fix(
        f"Install CUDA {cuda} and cuDNN {cudnn} from NVIDIA's archives at developer.nvidia.com, "
        f"and put their {folder} folders on {context.search_variable}."
    )
