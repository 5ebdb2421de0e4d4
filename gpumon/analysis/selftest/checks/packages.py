"""This check asks whether the other installed packages are compatible with the framework."""

import contextlib
from collections.abc import Iterator

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from gpumon.analysis.knowledge import dotted, version
from gpumon.analysis.selftest.advice import right_build, tensorflow_packages
from gpumon.analysis.selftest.checks.libraries import folder_of
from gpumon.analysis.selftest.context import CheckContext, Result
from gpumon.model import units
from gpumon.model.readings.jobs import FrameworkName
from gpumon.model.results.findings import Finding, Fix, Severity
from gpumon.model.selftest.changes import Install
from gpumon.model.selftest.facts import Package

# These are the first releases that work with NumPy 2, and with protobuf 4.
_FIRST_FOR_NUMPY_2 = {FrameworkName.TENSORFLOW: (2, 18), FrameworkName.PYTORCH: (2, 3)}
_FIRST_FOR_PROTOBUF_4 = (2, 12)
# From here on, generated code refuses a protobuf that is older than itself.
_FIRST_STRICT_PROTOBUF = (5, 26)


def packages(context: CheckContext) -> Result | None:
    findings = [*_clashes(context), *_retired_name(context), *_numpy(context), *_protobuf(context)]
    if context.framework is None and not findings:
        return None
    details = [f"{package.name} {package.version}" for package in context.facts.packages]
    return Result(findings[0].title if findings else "They are compatible", findings, details)


def _clashes(context: CheckContext) -> Iterator[Finding]:
    if context.uses(FrameworkName.JAX):
        jaxlib = context.facts.package("jaxlib")
        plug_ins = [p for p in context.facts.packages if p.name.startswith("jax-cuda")]
        if jaxlib and any(version(p.version) != version(jaxlib.version) for p in plug_ins):
            yield context.finding(
                "clashing-packages",
                _named([jaxlib, *plug_ins]),
                title="JAX's CUDA plug-in and jaxlib have different versions",
                explanation="JAX ignores such a plug-in, and runs on the CPU.",
                severity=Severity.WARNING,
                fix=right_build(context),
            )
    if not context.uses(FrameworkName.TENSORFLOW):
        return
    everywhere = tensorflow_packages(context)
    rivals = [p for p in everywhere if folder_of(p.folder) == folder_of(everywhere[0].folder)]
    # On Windows, `tensorflow` only pulls in `tensorflow-intel`.
    names = {package.name for package in rivals} - {"tensorflow-intel"}
    one_version = len({package.version for package in rivals}) <= 1
    if len(names) > 1 or not one_version:
        mild = one_version and context.has_cuda_build
        yield context.finding(
            "clashing-packages",
            f"{_named(rivals)} are all installed.",
            severity=Severity.WARNING if mild else None,
            fix=right_build(context, keep_release=True),
        )


def _retired_name(context: CheckContext) -> Iterator[Finding]:
    old = context.facts.package("tensorflow-gpu")
    if not (old and old.folder and version(old.version) >= (2, 1)):
        return
    severity: Severity | None = Severity.INFO
    fix = Fix("It is the same as tensorflow, and can stay.")
    if version(old.version) >= (2, 12):  # This release is only a stub that fails.
        severity, fix = Severity.WARNING if context.framework else None, right_build(context)
    evidence = f"{_named([old])} is installed."
    yield context.finding("tensorflow-gpu-package", evidence, severity=severity, fix=fix)


def _numpy(context: CheckContext) -> Iterator[Finding]:
    numpy, framework = context.facts.package("numpy"), context.framework
    if numpy is None or framework is None:
        return
    wanted = _wanted(context, "numpy")
    evidence = f"NumPy {numpy.version} is installed with {context.label}."
    needs_numpy_1 = () < context.release < _FIRST_FOR_NUMPY_2.get(framework.name, ())
    if needs_numpy_1 and version(numpy.version) >= (2,):
        yield context.finding(
            "numpy2-abi",
            evidence,
            title=f"{context.label} does not work with NumPy 2",
            severity=Severity.WARNING if framework.name is FrameworkName.PYTORCH else None,
            fix=_install(context, numpy, SpecifierSet("<2") if wanted.contains("2.0") else wanted),
        )
    elif not _allows(wanted, numpy):
        fix = _install(context, numpy, wanted)
        yield context.finding("numpy-mismatch", evidence, f"It asks for numpy{wanted}.", fix=fix)


def _protobuf(context: CheckContext) -> Iterator[Finding]:
    protobuf = context.facts.package("protobuf")
    if protobuf is None or not context.uses(FrameworkName.TENSORFLOW):
        return
    wanted, have = _wanted(context, "protobuf"), version(protobuf.version)
    too_new = have >= (3, 21) and () < context.release < _FIRST_FOR_PROTOBUF_4
    is_allowed = _allows(wanted, protobuf)
    if is_allowed and not too_new:
        return
    least = max((version(each.version) for each in wanted if each.operator == ">="), default=())
    too_old = least >= _FIRST_STRICT_PROTOBUF and have < least
    is_pure_python = context.facts.variable("PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION") == "python"
    severity = None if too_old or (too_new and not is_pure_python) else Severity.WARNING
    if have[:2] == (3, 20) and not too_old:  # TensorFlow 2.7 to 2.11 exclude it, yet it works.
        severity = Severity.INFO
    yield context.finding(
        "protobuf-mismatch",
        f"protobuf {protobuf.version} is installed with {context.label}.",
        None if is_allowed else f"It asks for protobuf{wanted}.",
        severity=severity,
        fix=_install(context, protobuf, SpecifierSet("<3.21") if is_allowed else wanted),
    )


def _wanted(context: CheckContext, name: str) -> SpecifierSet:
    """Return the versions of a package that the framework's metadata allows."""
    python = context.facts.interpreter.version
    here = {"python_version": dotted(context.python), "python_full_version": python, "extra": ""}
    here["platform_system"] = "Windows" if context.windows else "Linux"
    wanted = SpecifierSet()
    for line in context.facts.build.requires if context.facts.build else ():
        with contextlib.suppress(ValueError):
            requirement = Requirement(line)
            marker = requirement.marker
            if requirement.name.lower() == name and (marker is None or marker.evaluate(here)):
                wanted &= requirement.specifier
    return wanted


def _allows(wanted: SpecifierSet, package: Package) -> bool:
    return wanted.contains(dotted(version(package.version)) or "0")


def _install(context: CheckContext, package: Package, wanted: SpecifierSet) -> Fix:
    install = Install((f"{package.name}{wanted}",), with_conda=package.conda_build is not None)
    return context.install_fix(f"Install {install.add[0]} in this environment.", install)


def _named(installed: list[Package]) -> str:
    return units.listed([f"{package.name} {package.version}" for package in installed])
