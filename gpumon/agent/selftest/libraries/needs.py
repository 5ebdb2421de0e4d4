"""This module lists the libraries and compilers that a build needs, and looks for each one."""

import contextlib
import os
import re
import shutil
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Optional

from gpumon.agent.selftest.environments.launch import Launch
from gpumon.agent.selftest.environments.probing import NoAnswerError, Survey, ask_probe
from gpumon.agent.selftest.environments.variables import activated, without_gpumon_paths
from gpumon.agent.selftest.libraries import search
from gpumon.agent.selftest.libraries.builds import ROLES, InstalledBuild, version_numbers
from gpumon.agent.selftest.libraries.search import LibrarySearch, Loader
from gpumon.model import units
from gpumon.model.readings.jobs import FrameworkName
from gpumon.model.selftest.facts import Compilers, Copy, Facts, Libraries, Library

_WINDOWS = sys.platform == "win32"
_LIBDEVICE = "nvvm/libdevice/libdevice.10.bc"
_FIRST_TO_USE_PIP_CUDA = (2, 14)  # This TensorFlow release introduced the `and-cuda` extra.


class BuildNeeds:
    def __init__(self, launch: Launch, survey: Survey, installed: InstalledBuild) -> None:
        self._launch, self._survey, self._installed = launch, survey, installed
        self._framework = installed.build.framework
        self._folder = Path(launch.folder or os.getcwd())
        self._from_pip = search.pip_folders(survey.search_path)
        self._toolkits = search.toolkits(survey.prefix, survey.variables)

    def add_to(self, facts: Facts) -> Facts:
        """Return `facts` with the libraries and compilers filled in."""
        variables = self._survey.variables
        loader = self._loader(variables)
        also_in = [Path("/usr/lib/wsl/lib")]
        if _WINDOWS:
            also_in = [Path(entry) for entry in variables.get("PATH", "").split(";") if entry]
        finder = LibrarySearch(loader, self._from_pip, self._toolkits, also_in)
        names = self._names(loader, in_wsl=facts.computer.wsl is not None)
        wanted = self._try_other_launches([finder.look_for(role, name) for role, name in names])
        libraries = Libraries(
            tuple(map(self._with_cudnn_version, wanted)),
            str(loader.link_folder) if loader.link_folder else None,
            loader.search_is_known,
        )
        uses_xla = self._framework.name is FrameworkName.TENSORFLOW and self._framework.cuda_build
        return replace(
            facts, libraries=libraries, compilers=self._compilers() if uses_xla else None
        )

    def _names(self, loader: Loader, in_wsl: bool) -> Iterator[tuple[str, str]]:
        """Yield the role and the file name of each library that the build opens."""
        installed = self._installed
        if _WINDOWS:
            yield from (("msvcp", name) for name in installed.runtime_dlls)
        if not self._framework.cuda_build:
            return
        if not _WINDOWS:
            yield from (("driver", "libcuda.so.1"), ("nvml", "libnvidia-ml.so.1"))
        if in_wsl:
            yield "driver-link", "libcuda.so"
        for role, version in installed.library_versions.items():
            yield role, loader.file_name(role, version)
        if _WINDOWS and installed.library_versions.get("cudnn") == "8":
            yield "zlib", "zlibwapi.dll"
        if self._framework.name is FrameworkName.JAX:
            shipped = ((r, search.shipped_by_pip(r, loader, self._from_pip)) for r in ROLES)
            yield from ((role, name) for role, name in shipped if name)

    def _loader(self, variables: Mapping[str, str]) -> Loader:
        program = self._survey.program
        if _WINDOWS:
            from gpumon.agent.selftest.libraries.loader_windows import WindowsLoader

            from_store = self._survey.interpreter.from_store
            return WindowsLoader(variables, self._folder, program, from_store)
        from gpumon.agent.selftest.libraries.loader_linux import LinuxLoader

        is_tensorflow = self._framework.name is FrameworkName.TENSORFLOW
        is_old = is_tensorflow and version_numbers(self._framework.version) < _FIRST_TO_USE_PIP_CUDA
        presumed = [] if is_old else self._from_pip
        return LinuxLoader(variables, self._folder, program, self._installed.opener, presumed)

    def _try_other_launches(self, wanted: list[Library]) -> list[Library]:
        """Mark each missing library that the same Python would find if started in another way."""
        if all(library.path for library in wanted):
            return wanted
        prefix = self._survey.prefix
        launches = {"the environment is activated": activated(prefix, self._launch.variables)}
        if self._launch.pids:
            launches["it is started the way gpumon was"] = without_gpumon_paths(prefix, os.environ)
        for when, variables in launches.items():
            loader = self._loader(variables)
            wanted = [_marked_if_found(library, loader, when) for library in wanted]
        return wanted

    def _with_cudnn_version(self, library: Library) -> Library:
        """Ask cuDNN for its version, since its file name lacks it and its DLL states CUDA's."""
        if library.role != "cudnn" or not library.loads:
            return library
        with contextlib.suppress(NoAnswerError):
            number = ask_probe(self._launch, "cudnn", library.path)
            if number:
                return replace(library, version=units.cudnn_version(number))
        return replace(library, version=None) if _WINDOWS else library

    def _compilers(self) -> Compilers:
        """Look for ptxas and libdevice where XLA does, and then for unused copies of them."""
        installed, variables, folder = self._installed, self._survey.variables, self._folder
        packages = Path(installed.build.folder).parent
        from_pip = [packages / "nvidia/cuda_nvcc", *sorted(packages.glob("nvidia/cu[0-9]*"))]
        flags = variables.get("XLA_FLAGS", "")
        flagged = re.findall(r"--xla_gpu_cuda_data_dir=\"?([^\s\"]+)", flags)
        searched = [folder / root for root in (*flagged, "cuda_sdk_lib")]
        searched += [Path(root) for root in (installed.toolkit, "/usr/local/cuda") if root]
        if any("nvcc" in requirement for requirement in installed.build.requires):
            searched += from_pip
        libdevice = _find(searched, _LIBDEVICE) or _find([folder], os.path.basename(_LIBDEVICE))
        path = [*(str(root / "bin") for root in searched), variables.get("PATH", "")]
        ptxas = shutil.which("ptxas", path=os.pathsep.join(path))
        if ptxas and libdevice:
            return Compilers(ptxas, libdevice)
        roots = [*from_pip, *self._toolkits, self._survey.prefix / "Library"]
        if libdevice:
            unused = [root for root in roots if shutil.which("ptxas", path=str(root / "bin"))]
        else:
            unused = [root for root in roots if os.path.isfile(root / _LIBDEVICE)]
        return Compilers(ptxas, libdevice, str(unused[0]) if unused else None)


def _marked_if_found(library: Library, loader: Loader, when: str) -> Library:
    """If `loader` finds this missing library, record `when` and list that copy first."""
    found = None if library.path or library.found_when else loader.find(library.file)
    if found is None:
        return library
    same = [copy for copy in library.copies if os.path.samefile(copy.path, found.path)]
    copies = dict.fromkeys([*(same or [Copy(str(found.path))]), *library.copies])
    return replace(library, found_when=when, copies=tuple(copies))


def _find(roots: Sequence[Path], name: str) -> Optional[str]:
    return next((str(root / name) for root in roots if os.path.isfile(root / name)), None)
