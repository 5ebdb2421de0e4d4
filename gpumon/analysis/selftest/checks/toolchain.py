"""These checks cover what is needed only once training begins: cuDNN and XLA's compilers."""

from dataclasses import replace

from gpumon.analysis.knowledge import dotted, version
from gpumon.analysis.selftest.checks.libraries import folder_of, hides_pip_copy, search_path_fix
from gpumon.analysis.selftest.context import CheckContext, Result, found
from gpumon.model.readings.jobs import FrameworkName
from gpumon.model.results.findings import Finding, Fix, Severity
from gpumon.model.selftest.changes import Install, StartupSetting, Variable
from gpumon.model.selftest.facts import Compilers, Library

# On Windows, these cuDNN releases need zlib and do not bring it.
_NEEDS_ZLIB_FROM, _NEEDS_ZLIB_BEFORE = (8, 3), (8, 9, 4)
_FIRST_TO_COMPILE_BY_DEFAULT = (2, 11)  # From this release on, Keras's optimisers use XLA.
# This table serves a build with no cuDNN header. A row has a TensorFlow release and its cuDNN.
_COMPILED_AGAINST = (((2, 15), (8, 9)), ((2, 14), (8, 7)), ((2, 12), (8, 6)), ((2, 5), (8, 1)))


def cudnn(context: CheckContext) -> Result | None:
    library, build = context.facts.libraries.of("cudnn"), context.facts.build
    if not (library and library.loads and build and context.uses(FrameworkName.TENSORFLOW)):
        return None
    have, wanted = version(library.version), version(build.cudnn)[:2]
    if wanted == (8,):
        known = (cudnn for since, cudnn in _COMPILED_AGAINST if context.release >= since)
        wanted = next(known, wanted)
    if have and have[:2] < wanted:
        finding = context.finding(
            "cudnn-version-mismatch",
            f"{library.path} is version {library.version}.",
            f"{context.label} was compiled against {dotted(wanted)}.",
            title=f"cuDNN {library.version} is too old for {context.label}",
            fix=_newer_cudnn(context, library, wanted),
        )
        return found(finding)
    zlib = context.facts.libraries.of("zlib")
    if zlib and not zlib.loads and _NEEDS_ZLIB_FROM <= have < _NEEDS_ZLIB_BEFORE:
        state = f"{zlib.path}: {zlib.fault}." if zlib.path else "zlibwapi.dll is not on PATH."
        fix = search_path_fix(context, "zlibwapi-missing", [zlib])
        installed = f"cuDNN is {library.version}."
        return found(context.finding("zlibwapi-missing", installed, state, fix=fix))
    return Result(f"Version {library.version}, which suits the build") if have else None


def _newer_cudnn(context: CheckContext, library: Library, wanted: tuple[int, ...]) -> Fix:
    folder, limits = folder_of(library.path), f">={dotted(wanted)},<{wanted[0] + 1}"
    if hides_pip_copy(library):
        text = f"Take {folder} off {context.search_variable}, so that pip's cuDNN is used."
        return context.variable_fix(text, context.search_path(without=[folder]))
    text = f"Install cuDNN {limits} in this environment, and restart Python or the kernel."
    if folder.replace("\\", "/").rsplit("/", 1)[0].endswith("/nvidia/cudnn"):
        package = f"nvidia-cudnn-cu{context.built_for[0]}{limits}"
        return context.install_fix(text, Install((package,)))
    if context.in_conda and folder.startswith(context.facts.interpreter.prefix):
        return context.install_fix(text, Install((f"cudnn{limits}",), with_conda=True))
    return Fix(f"Replace the cuDNN files in {folder} with those of a version {limits}.")


def compilers(context: CheckContext) -> Result | None:
    tools = context.facts.compilers
    runtime = context.facts.libraries.of("cudart")
    # With no CUDA at all, whatever brings the libraries may bring these too.
    if tools is None or runtime is None or not (runtime.loads or runtime.copies):
        return None
    details = [
        f"ptxas: {tools.ptxas or 'not found'}",
        f"libdevice: {tools.libdevice or 'not found'}",
    ]
    if tools.ptxas and tools.libdevice:
        return Result("ptxas and libdevice are found", details=details)
    if context.release < _FIRST_TO_COMPILE_BY_DEFAULT:
        return Result("Not all found, but needed only with jit_compile=True", details=details)
    return found(_missing_compiler(context, tools), details)


def _missing_compiler(context: CheckContext, tools: Compilers) -> Finding:
    name = "ptxas-missing" if tools.libdevice else "libdevice-missing"
    file = "ptxas" if tools.libdevice else "libdevice.10.bc"
    if tools.unused_root:
        flag = Variable("XLA_FLAGS", f"--xla_gpu_cuda_data_dir={tools.unused_root}")
        flags = " ".join(filter(None, (context.facts.variable("XLA_FLAGS"), flag.value)))
        fix = context.variable_fix(
            f"Tell XLA that it is in {tools.unused_root}.", replace(flag, value=flags)
        )
        fix = replace(fix, change=StartupSetting(name, flags=(flag,)))
    else:
        cuda = context.built_for[0]
        install = Install((f"nvidia-cuda-nvcc-cu{cuda}" if cuda < 13 else "nvidia-cuda-nvcc",))
        fix = context.install_fix("Install NVIDIA's compiler package in this environment.", install)
    return context.finding(
        name,
        f"{file} is in none of the folders XLA searches.",
        f"A copy lies unused in {tools.unused_root}." if tools.unused_root else None,
        severity=Severity.WARNING,  # Some builds carry their own. The live test settles it.
        fix=fix,
    )
