"""Looks for ptxas and libdevice where XLA does."""

import os
import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Optional

from gpumon.agent.selftest.libraries.builds import Installed
from gpumon.model.selftest.facts import Compilers

_LIBDEVICE = "nvvm/libdevice/libdevice.10.bc"


def find_compilers(
    installed: Installed, variables: Mapping[str, str], folder: Path, toolkits: Sequence[Path]
) -> Compilers:
    packages = Path(installed.build.folder).parent
    from_pip = [packages / "nvidia/cuda_nvcc", *sorted(packages.glob("nvidia/cu[0-9]*"))]
    flagged = re.findall(r"--xla_gpu_cuda_data_dir=\"?([^\s\"]+)", variables.get("XLA_FLAGS", ""))
    searched = [folder / root for root in (*flagged, "cuda_sdk_lib")]
    searched += [Path(root) for root in (installed.toolkit, "/usr/local/cuda") if root]
    if any("nvcc" in requirement for requirement in installed.build.requires):
        searched += from_pip
    libdevice = _first(searched, _LIBDEVICE) or _first([folder], os.path.basename(_LIBDEVICE))
    path = os.pathsep.join([*(str(root / "bin") for root in searched), variables.get("PATH", "")])
    ptxas = shutil.which("ptxas", path=path)
    candidates = [*from_pip, *toolkits, *(root / "Library" for root in toolkits[:1])]
    unused = [
        root
        for root in candidates
        if (libdevice or os.path.isfile(root / _LIBDEVICE))
        and (libdevice is None or shutil.which("ptxas", path=str(root / "bin")))
    ]
    return Compilers(
        ptxas, libdevice, str(unused[0]) if unused and not (ptxas and libdevice) else None
    )


def _first(roots: Sequence[Path], name: str) -> Optional[str]:
    return next((str(root / name) for root in roots if os.path.isfile(root / name)), None)
