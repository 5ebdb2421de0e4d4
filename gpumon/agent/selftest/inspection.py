"""This module gathers the facts about machine, driver and packages for the self-test's checks."""

import contextlib
import getpass
import json
import re
import socket
import sys
import sysconfig
from collections.abc import Collection, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Optional, TypeVar

import psutil

from gpumon.agent.gpu.supervisor import GpuSupervisor
from gpumon.agent.jobs.commands import file_name, is_python, parse_command
from gpumon.agent.jobs.frameworks import describe_install
from gpumon.agent.jobs.identity import start_time
from gpumon.agent.jobs.naming import name_job, printable
from gpumon.agent.selftest.environments import journal
from gpumon.agent.selftest.environments.launch import Launch
from gpumon.agent.selftest.environments.probing import NoAnswerError, ask_probe, take_survey
from gpumon.agent.selftest.environments.variables import gpu_variables
from gpumon.agent.selftest.libraries.builds import read_build
from gpumon.agent.selftest.libraries.needs import BuildNeeds
from gpumon.agent.system.interface import System
from gpumon.model.readings.gpus import DriverState, Gpu, GpuProcess
from gpumon.model.readings.jobs import FrameworkName
from gpumon.model.selftest.changes import Applied
from gpumon.model.selftest.facts import Computer, CudaView, Facts, Holder, Nvml, Package
from gpumon.model.wire import codec

_T = TypeVar("_T")
_AFFECTS_THE_GPU = re.compile(
    r"(intel-|nvidia-)?tensorflow(?!-(estimator|io|datasets|metadata|hub)).*|tf-(nightly.*|keras)"
    r"|keras|(py)?torch(vision|audio|-directml)?|jax(lib|-cuda.*)?|numpy|protobuf"
    r"|nvidia-(cu|nvjit).*|cud(nn|atoolkit)|cuda-(nvcc|version)|cpuonly"
)


def inspect(launch: Launch, wanted: Optional[FrameworkName], system: System) -> Facts:
    """Gather the facts in parallel. A part that fails is noted as a gap, and the rest go on."""
    gaps: list[str] = []

    def result_of(what: str, part: "Future[_T]", fallback: _T) -> _T:
        try:
            return part.result()
        except Exception as error:
            gaps.append(f"Reading {what} failed with {type(error).__name__}: {error}")
            return fallback

    with ThreadPoolExecutor(6) as pool:
        nvml = pool.submit(read_cards, system, launch.pids)
        computer = pool.submit(_computer, system)
        cuda = pool.submit(_cuda, launch, False)
        survey = take_survey(launch)
        masked = "CUDA_VISIBLE_DEVICES" in survey.variables
        unmasked = pool.submit(_cuda, launch, True) if masked else None
        installed = _installed_packages(survey.prefix, survey.search_path)
        added = journal.read(survey.prefix)
        choices = (wanted,) if wanted else (*launch.loaded, *survey.frameworks)
        name = next((name for name in choices if name in survey.frameworks), None)
        facts = Facts(
            result_of("the machine's set-up", computer, Computer(windows=sys.platform == "win32")),
            survey.interpreter,
            gpu_variables(survey.variables),
            installed,
            other_frameworks=tuple(
                describe_install(other, "", origin.parent.parent)
                for other, origin in survey.frameworks.items()
                if other is not name
            ),
            applied=tuple(Applied(change, tuple(files)) for change, files in added.items()),
        )
        if name:
            build = read_build(name, survey.frameworks[name], installed)
            facts = replace(facts, build=build.build)
            part = pool.submit(BuildNeeds(launch, survey, build).add_to, facts)
            facts = result_of("the framework's libraries", part, facts)
        return replace(
            facts,
            nvml=result_of("the cards", nvml, Nvml()),
            cuda=result_of("the CUDA driver", cuda, CudaView()),
            unmasked_cuda=result_of("the CUDA driver", unmasked, CudaView()) if unmasked else None,
            gaps=tuple(gaps),
        )


def _computer(system: System) -> Computer:
    cards, host = system.cards(), socket.gethostname()
    names = [host, host.split(".")[0], Path.home().name]
    with contextlib.suppress(OSError, KeyError, ImportError):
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


def _installed_packages(prefix: Path, search_path: Sequence[str]) -> tuple[Package, ...]:
    """Return the packages that affect the GPU, in the order in which `import` searches."""
    from_conda = {}
    for record in prefix.glob("conda-meta/*-*-*.json"):
        name, version, build = record.stem.rsplit("-", 2)
        from_conda[name] = Package(name, version, conda_build=build)
    found = []
    for folder in dict.fromkeys(search_path):
        for metadata in sorted(Path(folder).glob("*-*.*-info")):
            name, version = metadata.stem.split("-")[:2]
            name = re.sub(r"[_.]+", "-", name).lower()
            in_conda = from_conda.get("pytorch" if name == "torch" else name)
            conda_build = None
            if in_conda and version.startswith(in_conda.version):
                conda_build = in_conda.conda_build
            found.append(Package(name, version, str(metadata), conda_build))
    names = {package.name for package in found}
    found += [package for name, package in sorted(from_conda.items()) if name not in names]
    return tuple(package for package in found if _AFFECTS_THE_GPU.fullmatch(package.name))


def read_cards(system: System, target_pids: Collection[int]) -> Nvml:
    with contextlib.closing(GpuSupervisor(system)) as supervisor:
        while (readings := supervisor.read(0.5)).driver is None:
            pass
        report, driver = supervisor.latest_report, readings.driver
    if report is None:
        return Nvml(fault=driver.reason)
    holders = (_holder(p, gpu, target_pids) for gpu in report.gpus for p in gpu.processes or ())
    return Nvml(
        report.gpus,
        report.driver_version,
        report.cuda_ceiling,
        report.faults[0].code if report.faults else None,
        None if driver.state is DriverState.OK else driver.reason,
        tuple(sorted(holders, key=lambda holder: (-(holder.memory_mib or 0), not holder.computes))),
    )


def _holder(listed: GpuProcess, gpu: Gpu, target_pids: Collection[int]) -> Holder:
    name = started = None
    runs_python = False
    with contextlib.suppress(psutil.Error, OSError, ValueError, OverflowError):
        process = psutil.Process(listed.pid)
        started = start_time(process)
        name = printable(process.name())
    with contextlib.suppress(psutil.Error, OSError, IndexError):
        argv = process.cmdline() if started else []
        runs_python, name = is_python(argv[0]), name or printable(file_name(argv[0]))
        if runs_python:
            name = name_job(parse_command(argv), process.environ(), None).name
    computes = listed.compute and (runs_python or not listed.graphics)
    return Holder(
        listed.pid,
        name,
        started,
        gpu.uuid,
        listed.memory_mib,
        computes,
        listed.pid in target_pids,
        listed.shared_memory_mib,
    )
