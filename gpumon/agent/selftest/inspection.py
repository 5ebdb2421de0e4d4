"""Gathers the facts for the quick checks. A part that fails costs only its own facts."""

import getpass
import json
import os
import socket
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Optional, TypeVar

from gpumon.agent.jobs.frameworks import describe_install
from gpumon.agent.selftest.cards import read_cards
from gpumon.agent.selftest.environments import journal, packages
from gpumon.agent.selftest.environments.launch import Launch
from gpumon.agent.selftest.environments.probing import NoAnswerError, ask_probe
from gpumon.agent.selftest.environments.survey import Survey, take_survey
from gpumon.agent.selftest.environments.variables import (
    activated,
    bearing_on_the_gpu,
    users_variables,
)
from gpumon.agent.selftest.libraries import lookup
from gpumon.agent.selftest.libraries.builds import ROLES, Installed, numbers, read_build
from gpumon.agent.selftest.libraries.compilers import find_compilers
from gpumon.agent.selftest.libraries.loader import Loader
from gpumon.agent.system.interface import System
from gpumon.model import units
from gpumon.model.readings.jobs import FrameworkName
from gpumon.model.selftest.facts import Computer, Copy, CudaView, Facts, Libraries, Library, Nvml
from gpumon.model.wire import codec

_T = TypeVar("_T")
_WINDOWS = sys.platform == "win32"


def inspect(launch: Launch, wanted: Optional[FrameworkName], system: System) -> Facts:
    gaps: list[str] = []

    def gathered(what: str, part: "Future[_T]", otherwise: _T) -> _T:
        try:
            return part.result()
        except Exception as error:
            gaps.append(f"Reading {what} failed with {type(error).__name__}: {error}")
            return otherwise

    with ThreadPoolExecutor(6) as pool:
        nvml = pool.submit(read_cards, system, launch.pids)
        computer = pool.submit(_computer, system)
        cuda = pool.submit(_cuda, launch, False)
        survey = take_survey(launch)
        masked = "CUDA_VISIBLE_DEVICES" in survey.variables
        unmasked = pool.submit(_cuda, launch, True) if masked else None
        installed = packages.installed(survey.prefix, survey.search_path)
        choices = (wanted,) if wanted else (*launch.loaded, *survey.frameworks)
        name = next((name for name in choices if name in survey.frameworks), None)
        facts = Facts(
            gathered("the machine's set-up", computer, Computer(windows=_WINDOWS)),
            survey.interpreter,
            bearing_on_the_gpu(survey.variables),
            installed,
            other_frameworks=tuple(
                describe_install(other, "", origin.parent.parent)
                for other, origin in survey.frameworks.items()
                if other is not name
            ),
            applied=journal.applied(survey.prefix),
        )
        if name:
            build = read_build(name, survey.frameworks[name], installed)
            facts = replace(facts, build=build.build)
            part = pool.submit(_Needs(launch, survey, build, facts).add_to, facts)
            facts = gathered("the framework's libraries", part, facts)
        return replace(
            facts,
            nvml=gathered("the cards", nvml, Nvml()),
            cuda=gathered("the CUDA driver", cuda, CudaView()),
            unmasked_cuda=gathered("the CUDA driver", unmasked, CudaView()) if unmasked else None,
            gaps=tuple(gaps),
        )


def _computer(system: System) -> Computer:
    cards, host = system.cards(), socket.gethostname()
    names = [host, host.split(".")[0], Path.home().name]
    with suppress(OSError, KeyError):
        names.append(getpass.getuser())
    general = Computer(
        # platform.machine() asks WMI on Windows, which can crash Python 3.12.
        processor=sysconfig.get_platform().rpartition("-")[2].replace("amd64", "x86_64"),
        nvidia_cards=None if cards is None else len(cards),
        private_words=tuple(dict.fromkeys(filter(None, names))),
    )
    return system.describe_setup(general)


def _cuda(launch: Launch, unmask: bool) -> CudaView:
    try:
        return codec.decode(json.dumps(ask_probe(launch, "cuda", unmask)), CudaView)  # type: ignore[no-any-return]
    except NoAnswerError as error:
        return CudaView(no_answer=str(error))


class _Needs:
    """The libraries and compilers of one build, in one environment."""

    def __init__(self, launch: Launch, survey: Survey, installed: Installed, facts: Facts) -> None:
        self._launch, self._survey, self._installed = launch, survey, installed
        self._in_wsl = facts.computer.wsl is not None
        self._folder = Path(launch.folder or os.getcwd())
        self._from_pip = lookup.pip_folders(survey.search_path)
        self._toolkits = lookup.toolkits(survey.prefix, survey.variables)

    def add_to(self, facts: Facts) -> Facts:
        variables, framework = self._survey.variables, self._installed.build.framework
        loader = self._loader(variables)
        also_in = [Path("/usr/lib/wsl/lib")]
        if _WINDOWS:
            also_in = [Path(entry) for entry in variables.get("PATH", "").split(";") if entry]
        search = lookup.LibrarySearch(loader, self._from_pip, self._toolkits, also_in)
        wanted = [search.look_for(role, name) for role, name in self._names(loader)]
        wanted = [self._with_version(library) for library in self._elsewhere(wanted)]
        compiles = framework.name is FrameworkName.TENSORFLOW and framework.cuda_build
        folder = loader.link_folder
        return replace(
            facts,
            libraries=Libraries(
                tuple(wanted), str(folder) if folder else None, loader.search_is_known
            ),
            compilers=find_compilers(self._installed, variables, self._folder, self._toolkits)
            if compiles
            else None,
        )

    def _names(self, loader: Loader) -> Iterator[tuple[str, str]]:
        installed, framework = self._installed, self._installed.build.framework
        if _WINDOWS:
            yield from (("msvcp", name) for name in installed.runtime_dlls)
        if not framework.cuda_build:
            return
        if not _WINDOWS:
            yield from (("driver", "libcuda.so.1"), ("nvml", "libnvidia-ml.so.1"))
        if self._in_wsl:
            yield "driver-link", "libcuda.so"
        for role, version in installed.library_versions.items():
            yield role, loader.file_name(role, version)
        if _WINDOWS and installed.library_versions.get("cudnn") == "8":
            yield "zlib", "zlibwapi.dll"
        if framework.name is FrameworkName.JAX:
            shipped = ((r, lookup.shipped_by_pip(r, loader, self._from_pip)) for r in ROLES)
            yield from ((role, name) for role, name in shipped if name)

    def _loader(self, variables: Mapping[str, str]) -> Loader:
        survey = self._survey
        if _WINDOWS:
            from gpumon.agent.selftest.libraries.loader_windows import WindowsLoader

            from_store = survey.interpreter.from_store
            return WindowsLoader(variables, self._folder, survey.program, from_store)
        from gpumon.agent.selftest.libraries.loader_linux import LinuxLoader

        framework = self._installed.build.framework
        is_old = framework.name is FrameworkName.TENSORFLOW and numbers(framework.version) < (2, 14)
        presumed = [] if is_old else self._from_pip
        return LinuxLoader(
            variables, self._folder, survey.program, self._installed.opener, presumed
        )

    def _elsewhere(self, wanted: list[Library]) -> list[Library]:
        """Whether what is missing would be found if the same Python were started otherwise."""
        if all(library.path for library in wanted):
            return wanted
        prefix = self._survey.prefix
        others = {"the environment is activated": activated(prefix, self._launch.variables)}
        if self._launch.pids:
            others["it is started the way gpumon was"] = users_variables(prefix, os.environ)
        for when, variables in others.items():
            loader = self._loader(variables)
            wanted = [
                replace(library, found_when=when, copies=_first_of(library, found.path))
                if not (library.path or library.found_when) and (found := loader.find(library.file))
                else library
                for library in wanted
            ]
        return wanted

    def _with_version(self, library: Library) -> Library:
        """cuDNN's file name does not say it, and the DLL's own version is CUDA's."""
        if library.role != "cudnn" or not library.loads:
            return library
        try:
            number = ask_probe(self._launch, "cudnn", library.path)
        except NoAnswerError:
            number = None
        if not number:
            return replace(library, version=None) if _WINDOWS else library
        return replace(library, version=units.cudnn_version(number))


def _first_of(library: Library, path: Path) -> tuple[Copy, ...]:
    """Its copies, led by the one at `path`."""
    same = [copy for copy in library.copies if os.path.samefile(copy.path, path)]
    return tuple(dict.fromkeys([*(same or [Copy(str(path))]), *library.copies]))
