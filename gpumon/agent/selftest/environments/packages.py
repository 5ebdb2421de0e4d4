"""The installed packages that bear on the GPU, from their metadata."""

import re
from collections.abc import Sequence
from pathlib import Path

from gpumon.model.selftest.facts import Package

_BEARING_ON_THE_GPU = re.compile(
    r"(intel-|nvidia-)?tensorflow(?!-(estimator|io|datasets|metadata|hub)).*|tf-(nightly.*|keras)"
    r"|keras|(py)?torch(vision|audio|-directml)?|jax(lib|-cuda.*)?|numpy|protobuf"
    r"|nvidia-(cu|nvjit).*|cud(nn|atoolkit)|cuda-(nvcc|version)|cpuonly"
)


def installed(prefix: Path, search_path: Sequence[str]) -> tuple[Package, ...]:
    """In the order in which `import` would meet them."""
    from_conda = {}
    for record in prefix.glob("conda-meta/*-*-*.json"):
        name, version, build = record.stem.rsplit("-", 2)
        from_conda[name] = Package(name, version, conda_build=build)
    found = []
    for folder in dict.fromkeys(search_path):
        for metadata in sorted(Path(folder).glob("*-*.*-info")):
            name, version = metadata.stem.split("-")[:2]
            name = re.sub(r"[_.]+", "-", name).lower()
            twin = from_conda.get("pytorch" if name == "torch" else name)
            same = twin is not None and version.startswith(twin.version)
            found.append(
                Package(name, version, str(metadata), twin.conda_build if twin and same else None)
            )
    names = {package.name for package in found}
    found += [package for name, package in sorted(from_conda.items()) if name not in names]
    return tuple(package for package in found if _BEARING_ON_THE_GPU.fullmatch(package.name))
