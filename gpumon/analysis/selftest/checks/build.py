"""These checks ask whether a framework is installed, can be loaded, and contains GPU code."""

import re
from dataclasses import replace

from gpumon.analysis.builds import LAST_TENSORFLOW_FOR_WINDOWS
from gpumon.analysis.knowledge import version
from gpumon.analysis.selftest.advice import right_build, tensorflow_packages
from gpumon.analysis.selftest.context import CheckContext, Result, found
from gpumon.model.readings.jobs import FrameworkName
from gpumon.model.results.findings import Finding, Severity
from gpumon.model.results.self_tests import Outcome
from gpumon.model.selftest.facts import Build

_NON_CUDA_PLUG_IN = re.compile(r".*-(directml.*|metal|rocm)")
_FIRST_TO_NEED_NEW_RUNTIME, _NEW_RUNTIME = (2, 19), (14, 40)
"""TensorFlow 2.19 and later can crash with a Microsoft C++ runtime older than 14.40."""


def build(context: CheckContext) -> Result:
    facts, installed = context.facts, context.facts.build
    python = f"Python {facts.interpreter.version} at {facts.interpreter.python}"
    details = [python, f"Tested with variables: {facts.interpreter.variables_from}"]
    for other in facts.other_frameworks:
        remark = " (CPU-only)" if other.cuda_build is False else ""
        details.append(f"Also installed: {other.label}{remark}")
    if installed is None:
        title = "That framework is not installed here" if facts.other_frameworks else None
        fix = None if facts.other_frameworks else right_build(context)
        return found(context.finding("framework-missing", python, title=title, fix=fix), details)
    notes = []
    names = {each.name for each in (installed.framework, *facts.other_frameworks)}
    if FrameworkName.TENSORFLOW not in names:
        title = f"TensorFlow is not installed here, so {context.label} was tested"
        note = context.finding("framework-missing", title=title, severity=Severity.INFO)
        notes = [replace(note, explanation="That matters only if you meant to use it.", fix=None)]
    finding = _fault(context, installed)
    if finding:
        return Result(finding.title, [finding, *notes], details)
    if installed.framework.cuda_build is None:
        summary = f"The files of {context.label} do not say whether it has GPU code"
        return Result(summary, notes, details, Outcome.UNKNOWN)
    cuda = f" for CUDA {installed.cuda}" if installed.cuda else " with CUDA"
    return Result(f"{context.label}, built{cuda}", notes, details)


def _fault(context: CheckContext, installed: Build) -> Finding | None:
    if installed.unreadable:
        return context.finding("install-unreadable", *installed.unreadable)
    if installed.shadowed_by:
        return context.finding("framework-shadowed", f"The import finds {installed.shadowed_by}.")
    is_tensorflow = context.uses(FrameworkName.TENSORFLOW)
    is_later = context.release[:2] > LAST_TENSORFLOW_FOR_WINDOWS
    too_new = is_tensorflow and context.windows and is_later
    if installed.framework.cuda_build or (installed.framework.cuda_build is None and not too_new):
        return None
    for each in context.facts.packages:
        if _NON_CUDA_PLUG_IN.fullmatch(each.name):
            return context.finding("other-gpu-route", f"{each.name} {each.version} is installed.")
    sources = [
        f"It comes from {each.name} {each.version}"
        + (f", conda build {each.conda_build}." if each.conda_build else ".")
        for each in (tensorflow_packages(context) if is_tensorflow else ())
    ]
    fault = "cannot use a GPU on Windows" if too_new else "is a CPU-only build"
    finding = context.finding(
        "windows-native-tf" if too_new else "cpu-only-build",
        f"The files in {installed.folder} have no CUDA support.",
        *sources,
        title=f"{context.label} {fault}",
        fix=right_build(context, keep_release=True),
    )
    # Drop the advice on what to avoid, as JAX needs only a plug-in beside this build.
    return replace(finding, avoid="") if context.uses(FrameworkName.JAX) else finding


def processor_and_runtime(context: CheckContext) -> Result | None:
    computer = context.facts.computer
    if context.framework is None:
        return None
    needs_avx = not context.uses(FrameworkName.PYTORCH) and computer.processor == "x86_64"
    if needs_avx and computer.has_avx is False:
        from_conda = any(package.conda_build for package in tensorflow_packages(context))
        severity = Severity.WARNING if from_conda else None
        return found(
            context.finding("cpu-no-avx", "The processor reports no AVX.", severity=severity)
        )
    runtime = [each for each in context.facts.libraries.wanted if each.role == "msvcp"]
    broken = [each for each in runtime if not each.loads]
    if broken:
        evidence = (
            f"{e.path}: {e.fault}." if e.path else f"{e.file} is not found." for e in broken
        )
        return found(context.finding("msvc-runtime-missing", *evidence))
    # An unknown version is (), which does not count as old.
    old = [each for each in runtime if () < version(each.version) < _NEW_RUNTIME]
    is_tensorflow = context.uses(FrameworkName.TENSORFLOW)
    if old and is_tensorflow and context.release >= _FIRST_TO_NEED_NEW_RUNTIME:
        evidence = (f"{each.path} is version {each.version}." for each in old)
        return found(context.finding("msvc-runtime-missing", *evidence, severity=Severity.WARNING))
    passed = ["The processor has AVX"] if needs_avx and computer.has_avx else []
    passed += ["Microsoft's C++ runtime is installed"] if runtime else []
    return Result(". ".join(passed)) if passed else None
