"""This module reads from an installed framework's own files what it was built for."""

import contextlib
import mmap
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Optional

from gpumon.agent.jobs.frameworks import CUDA_CONFIG, describe_install, tensorflow_root
from gpumon.atomic_files import text_of
from gpumon.model.readings.jobs import TENSORFLOW_PACKAGES, FrameworkName
from gpumon.model.selftest.facts import Build, Package

# TensorFlow opens the CUDA libraries in this order.
ROLES = ("cudart", "cublas", "cublasLt", "cufft", "curand", "cusolver", "cusparse", "cudnn")
# This table serves an install with no CUDA header. A row has a release and each role's version.
_VERSIONS_BY_CUDA = (
    ((12, 0), ("12", "12", "12", "11", "10", "11", "12")),
    ((11, 1), ("11.0", "11", "11", "10", "10", "11", "11")),
    ((11, 0), ("11.0", "11", "11", "10", "10", "10", "11")),
    ((10, 1), ("10.1", "10", "", "10", "10", "10", "10")),
    ((10, 0), ("10.0", "10.0", "", "10.0", "10.0", "10.0", "10.0")),
)
# These are TensorFlow releases.
_LAST_TO_NEED_CURAND = (2, 12)
_FIRST_TO_NEED_CUBLAS_LT = (2, 4)
_ARCHITECTURES = re.compile(rb"\0((?:sm|compute)_\d+[af]?(?: (?:sm|compute)_\d+[af]?)+)\0")


@dataclass(frozen=True)
class InstalledBuild:
    build: Build
    library_versions: dict[str, str] = field(default_factory=dict)
    """This maps each CUDA library that the build opens to the version in its file name."""
    opener: Optional[Path] = None
    """This binary opens the CUDA libraries, so its search path is the one that counts."""
    toolkit: Optional[str] = None
    """CUDA was in this folder on the build machine, and XLA still looks there."""
    runtime_dlls: tuple[str, ...] = ()


def read_build(name: FrameworkName, origin: Path, packages: Sequence[Package]) -> InstalledBuild:
    """Describe the framework whose `import` finds the file `origin`."""
    is_package = origin.stem == "__init__"
    folder = origin.parent.parent if is_package else origin.parent
    framework = describe_install(name, folder.as_posix(), folder)
    build = Build(
        framework,
        str(origin.parent),
        unreadable=tuple(str(f) for f in (origin.parent, origin) if not os.access(f, os.R_OK)),
        shadowed_by=None if is_package else str(origin),
    )
    if name is FrameworkName.TENSORFLOW:
        return _tensorflow(build, tensorflow_root(folder), packages)
    if name is FrameworkName.PYTORCH:
        return InstalledBuild(_pytorch(build))
    plugins = (re.fullmatch(r"jax-cuda(\d+)-plugin|jaxlib", package.name) for package in packages)
    cuda = next((f"{found[1]}.0" for found in plugins if found and found[1]), None)
    tag = re.search(r"\+cuda(\d\d)", framework.version or "")
    return InstalledBuild(replace(build, cuda=cuda or (f"{tag[1]}.0" if tag else None)))


def version_numbers(version: Optional[str]) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version or "")[:3]))


def _tensorflow(build: Build, root: Path, packages: Sequence[Package]) -> InstalledBuild:
    info = text_of(root / "python/platform/build_info.py")
    header = dict(re.findall(r'#define TF_(\w+) "([^"]+)"', text_of(root / CUDA_CONFIG)))
    cuda = _dotted_version(
        header.get("CUDA_VERSION") or _build_info_value(info, "cuda_version(?:_number)?")
    )
    cudnn = (
        header.get("CUDNN_VERSION") or _build_info_value(info, "cudnn_version(?:_number)?") or ""
    )
    cudnn = cudnn.removeprefix("64_")
    exact = re.findall(
        r"#define CUDNN_(?:MAJOR|MINOR|PATCHLEVEL) (\d+)",
        text_of(root / "include/third_party/gpus/cudnn/include/cudnn_version.h"),
    )
    own = [p for p in packages if re.fullmatch(TENSORFLOW_PACKAGES, p.name) and p.folder]
    metadata = "".join(
        text_of(Path(p.folder, "METADATA")) for p in own if p.version == build.framework.version
    )
    binaries = sorted(root.glob("libtensorflow_framework.so*"))
    build = replace(
        build,
        cuda=cuda,
        cudnn=".".join(exact) or cudnn or None,
        requires=tuple(re.findall(r"(?m)^Requires-Dist: (.*)", metadata)),
        unreadable=(*build.unreadable, *(str(f) for f in binaries if not os.access(f, os.R_OK))),
    )
    return InstalledBuild(
        build,
        _library_versions(build, header, cudnn) if build.framework.cuda_build and cuda else {},
        next(iter(binaries), None),
        header.get("CUDA_TOOLKIT_PATH"),
        tuple(filter(None, (_build_info_value(info, "msvcp_dll_names?") or "").split(","))),
    )


def _library_versions(build: Build, header: dict[str, str], cudnn: str) -> dict[str, str]:
    release = version_numbers(build.framework.version)[:2]
    cuda = (*version_numbers(build.cuda), 0)[:2]
    if cuda == (10, 0) and release in ((2, 1), (2, 2)) and "CUDA_VERSION" not in header:
        cuda = (10, 1)  # These releases write "10" for 10.1.
    usual = next((row for since, row in _VERSIONS_BY_CUDA if cuda >= since), ())
    versions = {**dict(zip(ROLES, usual)), "cudnn": cudnn.split(".")[0]}
    if "CUDA_LIB_VERSION" in header:  # Up to 2.2, all but the runtime share one version.
        versions.update(dict.fromkeys(ROLES[1:-1], header["CUDA_LIB_VERSION"]))
        versions["cudart"] = header.get("CUDA_VERSION", "")
    for role in ROLES[:-1]:
        stated = header.get(f"{role.removesuffix('Lt').upper()}_VERSION")
        versions[role] = stated or versions.get(role, "")
    if release > _LAST_TO_NEED_CURAND:
        del versions["curand"]
    if release and release < _FIRST_TO_NEED_CUBLAS_LT:
        del versions["cublasLt"]
    return {role: versions[role].removeprefix("64_") for role in ROLES if versions.get(role)}


def _build_info_value(build_info: str, name: str) -> Optional[str]:
    found = re.search(rf"\b{name}['\"]?\s*[,:=]\s*['\"]([^'\"]+)", build_info)
    return found[1] if found else None


def _dotted_version(cuda: Optional[str]) -> Optional[str]:
    """Return a CUDA version such as 11.2, which Windows builds write as 64_112."""
    windows = re.fullmatch(r"64_(\d+)(\d)", cuda or "")
    return f"{windows[1]}.{windows[2]}" if windows else cuda


def _pytorch(build: Build) -> Build:
    root = Path(build.folder)
    cuda = re.search(r"(?m)^cuda\b[^=]*=\s*['\"]([\d.]+)", text_of(root / "version.py"))
    targets: list[tuple[str, str]] = []
    for binary in root.glob("lib/*torch_python.*") if cuda else ():
        # The list that torch.cuda.get_arch_list() gives is a string in this binary.
        with contextlib.suppress(OSError, ValueError), binary.open("rb") as file:
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
                found = _ARCHITECTURES.search(content)
                listed = found[1].decode() if found else ""
                del found  # The match would keep the mapping from closing.
            targets += re.findall(r"(sm|compute)_(\d+)", listed)
    framework = replace(
        build.framework,
        machine_code=tuple(sorted({int(number) for kind, number in targets if kind == "sm"})),
        portable_code=tuple(sorted(int(number) for kind, number in targets if kind == "compute")),
    )
    return replace(build, framework=framework, cuda=cuda[1] if cuda else None)
