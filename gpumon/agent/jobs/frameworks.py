"""This module finds the frameworks that a process has loaded, without importing any of them."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Callable, Optional

from gpumon.atomic_files import text_of
from gpumon.model.readings.jobs import TENSORFLOW_PACKAGES, Framework, FrameworkName

CUDA_CONFIG = "include/external/local_config_cuda/cuda/cuda/cuda_config.h"
# The first group is the folder that holds the package. Conda keeps some libraries outside it.
_MARKERS = {
    FrameworkName.TENSORFLOW: re.compile(
        r"(.*)/tensorflow(?:_core)?/(?:.*/)?(?:_pywrap_tensorflow_internal|libtensorflow_framework)"
    ),
    FrameworkName.PYTORCH: re.compile(r"(.*)/torch/(?:_C\.|lib/(?:lib)?torch_python\.)"),
    FrameworkName.JAX: re.compile(r"(.*)/jaxlib/(?:_jax|xla_extension|(?:lib)?jax_common)\."),
}
_OTHER_ROUTES = {
    "DirectML": re.compile(r"/(?:lib)?tfdml_plugin\.|/torch_directml"),
    "ROCm": re.compile(r"/(?:lib)?amdhip64"),
}
_CUDA_DRIVER = re.compile(r"/(?:nvcuda\.dll|libcuda\.so)", re.IGNORECASE)
_WORTH_A_LOOK = re.compile(r"tensorflow|torch|jaxlib|tfdml|amdhip|cuda", re.IGNORECASE)
_PACKAGES_FOLDER = re.compile(r"/lib(?:64)?/(?:python[^/]*/)?(?:site|dist)-packages$", re.I)


@dataclass(frozen=True)
class Loaded:
    """The files that are mapped into a process show this much about it."""

    package_folders: tuple[tuple[FrameworkName, str], ...] = ()
    other_gpu_route: Optional[str] = None
    cuda_driver: bool = False


def find_loaded(mapped_files: Iterable[str]) -> Loaded:
    paths = sorted(filter(_WORTH_A_LOOK.search, mapped_files))
    folders = {}
    for name, marker in _MARKERS.items():
        found = next(filter(None, map(marker.match, paths)), None)
        if found:
            folders[name] = found[1]
    routes = (name for name, marker in _OTHER_ROUTES.items() if any(map(marker.search, paths)))
    return Loaded(tuple(folders.items()), next(routes, None), any(map(_CUDA_DRIVER.search, paths)))


def describe_install(name: FrameworkName, folder: str, readable_at: Path) -> Framework:
    """Describe the install that the job finds in `folder`, and the agent at `readable_at`."""
    return _READERS[name](readable_at, _PACKAGES_FOLDER.sub("", folder))


def tensorflow_root(packages: Path) -> Path:
    core = packages / "tensorflow_core"  # 1.15 to 2.1
    return core if os.path.isdir(core) else packages / "tensorflow"


def _tensorflow(packages: Path, environment: str) -> Framework:
    root = tensorflow_root(packages)
    build_info = text_of(root / "python/platform/build_info.py")
    cuda_build = _search(r"is_cuda_build['\"]?\s*[,:=]\s*(True|False)", build_info)
    targets = re.findall(r"\b(sm|compute)_(\d+)", build_info)
    machine_code = sorted({int(number) for _, number in targets})
    portable_code = sorted(int(number) for kind, number in targets if kind == "compute")
    if not targets:  # Before 2.3 and from 2.22, only the header lists them. The newest has PTX.
        header = text_of(root / CUDA_CONFIG)
        listed = _search(r"define TF_CUDA_(?:COMPUTE_)?CAPABILITIES (.*)", header) or ""
        machine_code = sorted(map(int, re.findall(r"\d+", listed.replace(".", ""))))
        portable_code = machine_code[-1:]
    return Framework(
        FrameworkName.TENSORFLOW,
        _distribution_version(packages, TENSORFLOW_PACKAGES),
        environment,
        None if cuda_build is None else cuda_build == "True",
        tuple(machine_code),
        tuple(portable_code),
    )


def _pytorch(packages: Path, environment: str) -> Framework:
    text = text_of(packages / "torch/version.py")
    cuda = _search(r"(?m)^cuda\b[^=]*=\s*(\S+)", text)
    version = _search(r"__version__\s*=\s*['\"]([^'\"]+)", text)
    return Framework(
        FrameworkName.PYTORCH, version, environment, None if cuda is None else cuda != "None"
    )


def _jax(packages: Path, environment: str) -> Framework:
    # CUDA support is a plug-in, or in old releases a folder of libraries inside jaxlib.
    signs = ("jax_cuda*", "jax_plugins/xla_cuda*", "jaxlib/cuda/*.so")
    cuda_build = any(any(packages.glob(sign)) for sign in signs)
    version = _distribution_version(packages, "jaxlib")
    return Framework(FrameworkName.JAX, version, environment, cuda_build if version else None)


_READERS: dict[FrameworkName, Callable[[Path, str], Framework]] = {
    FrameworkName.TENSORFLOW: _tensorflow,
    FrameworkName.PYTORCH: _pytorch,
    FrameworkName.JAX: _jax,
}


def _distribution_version(packages: Path, names: str) -> Optional[str]:
    pattern = re.compile(rf"(?:{names})-(?P<version>\d[^-]*)\.dist-info$", re.IGNORECASE)
    found = (pattern.match(folder.name) for folder in sorted(packages.glob("*.dist-info")))
    return next((match["version"] for match in found if match), None)


def _search(pattern: str, text: str) -> Optional[str]:
    found = re.search(pattern, text)
    return found[1] if found else None
