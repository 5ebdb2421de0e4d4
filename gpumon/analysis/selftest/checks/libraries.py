"""This check asks whether each CUDA library will be found, and offers the smallest fix if not."""

import re
from collections.abc import Sequence
from dataclasses import replace

from gpumon.analysis.knowledge import dotted
from gpumon.analysis.selftest.advice import cuda_libraries
from gpumon.analysis.selftest.context import CheckContext, Result
from gpumon.model import units
from gpumon.model.readings.jobs import FrameworkName
from gpumon.model.results.findings import Finding, Fix, Severity
from gpumon.model.results.self_tests import Outcome
from gpumon.model.selftest.changes import Change, LinkFiles, StartupSetting
from gpumon.model.selftest.commands import prepend_line, shell_line
from gpumon.model.selftest.facts import Library, Via

_NAMES = {
    "cudart": "the CUDA runtime",
    "cublas": "cuBLAS",
    "cublasLt": "cuBLASLt",
    "cufft": "cuFFT",
    "curand": "cuRAND",
    "cusolver": "cuSOLVER",
    "cusparse": "cuSPARSE",
    "cudnn": "cuDNN",
}
_SPECIFIC_FINDINGS = {"cuDNN": "cudnn-missing", "cuSOLVER": "cusolver-missing"}


def libraries(context: CheckContext) -> Result | None:
    everything = context.facts.libraries.wanted
    wanted = [library for library in everything if library.role in _NAMES]
    findings = _shadowed(context, everything)
    if not wanted and not findings:
        unread = context.has_cuda_build and context.uses(FrameworkName.TENSORFLOW)
        return Result("The build does not list them", outcome=Outcome.UNKNOWN) if unread else None
    details = [line for library in wanted for line in _describe(library)]
    missing = [each for each in wanted if not each.loads and not hides_pip_copy(each)]
    if missing:
        findings += _missing(context, missing)
    if findings:
        return Result(findings[0].title, findings, details)
    sure = context.facts.libraries.search_is_known or context.uses(FrameworkName.JAX)
    return Result(f"All {len(wanted)} are found", (), details, None if sure else Outcome.UNKNOWN)


def _describe(library: Library) -> list[str]:
    name = f"{library.file} ({_NAMES[library.role]})"
    if library.loads and library.via:
        return [f"{name}: found in {folder_of(library.path)}, through {library.via.value}"]
    state = f"{library.path} will not load, as {library.fault}" if library.path else "not found"
    unused = [f"A copy lies unused in {folder_of(copy.path)}" for copy in library.copies[:2]]
    others = [f"Another version is at {path}" for path in library.other_versions[:1]]
    return [f"{name}: {state}", *(unused or others)]


def _is_stub(library: Library) -> bool:
    return library.via is Via.VARIABLE and folder_of(library.path).endswith("/stubs")


def hides_pip_copy(library: Library) -> bool:
    return library.via is Via.VARIABLE and any(copy.from_pip for copy in library.copies)


def _shadowed(context: CheckContext, everything: Sequence[Library]) -> list[Finding]:
    wrong = [each for each in everything if _is_stub(each) or hides_pip_copy(each)]
    if not wrong:
        return []
    folders = list(dict.fromkeys(folder_of(each.path) for each in wrong))
    text = f"Take {units.listed(folders)} off {context.search_variable}."
    fix = context.variable_fix(text, context.search_path(without=folders))
    fatal = any(_is_stub(each) or each.fault for each in wrong)
    # JAX checks each library's version, and TensorFlow runs with any of the same major one.
    mild = Severity.WARNING if context.uses(FrameworkName.JAX) else Severity.INFO
    finding = context.finding(
        "cuda-libs-shadowed",
        *(
            f"{each.path} is " + ("only a stub." if _is_stub(each) else "used in place of pip's.")
            for each in wrong
        ),
        *(f"{each.path} will not load, as {each.fault}." for each in wrong if each.fault),
        title=None if fatal else "Another CUDA is used in place of the one that pip installed",
        severity=None if fatal else mild,
        fix=fix,
    )
    return [finding]


def _missing(context: CheckContext, missing: list[Library]) -> list[Finding]:
    """Return the finding for these libraries, after its own cause if that is known."""
    roles = tuple(library.role for library in missing)
    what = f"{len(roles)} of its CUDA libraries"
    if len(roles) <= 3:
        what = units.listed([_NAMES[role] for role in roles])
    name, explanation = _SPECIFIC_FINDINGS.get(what, "cuda-libs-missing"), None
    if not context.windows and all(any(c.from_pip for c in each.copies) for each in missing):
        name, what = "pip-cuda-libs-not-found", f"{what}, which pip installed"
    elif name == "cusolver-missing" and context.built_for >= (12,):
        # The catalogue's explanation is about CUDA 11.
        explanation = "TensorFlow needs all of its CUDA libraries, or else it runs on the CPU."
    evidence = [f"{line}." for library in missing for line in _describe(library)]
    built_for = f"{context.label} is built for CUDA {dotted(context.built_for)}."
    finding = context.finding(
        name,
        *evidence,
        built_for if context.built_for else None,
        title=f"{context.label} cannot find {what}",
        explanation=explanation,
        fix=search_path_fix(context, name, missing) or cuda_libraries(context),
    )
    if context.facts.interpreter.from_store and all(library.copies for library in missing):
        why, fix = "This Python comes from the Microsoft Store.", _store_fix(missing)
        root = context.finding("store-python-dll-search", why, *evidence, fix=fix)
    elif all(library.found_when for library in missing):
        why = f"They are found when {missing[0].found_when}."
        root = context.finding("launcher-env-differs", why, *evidence, fix=finding.fix)
    else:
        return [finding]
    return [root, replace(finding, caused_by=root.id, fix=None)]


def _store_fix(missing: list[Library]) -> Fix:
    folders = tuple(dict.fromkeys(folder_of(library.copies[0].path) for library in missing))
    return Fix(
        "Use Python from python.org, or have these lines run before TensorFlow is imported.",
        "\n".join(["import os", *(f"os.add_dll_directory({folder!r})" for folder in folders)]),
        change=StartupSetting("store-python-dll-search", dll_folders=folders),
    )


def search_path_fix(context: CheckContext, name: str, missing: Sequence[Library]) -> Fix | None:
    """Return the fix that makes unused copies reachable, or None if a library has no copy."""
    if not missing or not all(library.copies for library in missing):
        return None
    copies = [library.copies[0] for library in missing]
    files = tuple(dict.fromkeys(file for copy in copies for file in (copy.path, *copy.companions)))
    folders = tuple(dict.fromkeys(map(folder_of, files)))
    variable, link_folder = context.search_variable, context.facts.libraries.link_folder
    on_the_path = f"{units.listed(folders) if len(folders) <= 2 else 'their folders'} on {variable}"
    text, command = f"Put {on_the_path}.", prepend_line(variable, folders, context.windows)
    change: Change | None = None
    # A link to the driver's own library would go stale when the driver is updated.
    linkable = all(each.role in (*_NAMES, "driver-link") and each.path is None for each in missing)
    if context.windows:
        change = StartupSetting(name, dll_folders=folders)
    elif link_folder and linkable:
        change = LinkFiles(files, link_folder)
        what = units.listed([each.file for each in missing]) if len(missing) <= 2 else "them"
        text = (
            f"Link {what} into a folder that TensorFlow searches. That works however Python is "
            f"started. Putting {'its folder' if len(folders) == 1 else 'their folders'} on "
            f"{variable} does the same for one terminal."
        )
        command = shell_line(["ln", "-s", *files, link_folder + "/"], windows=False)
    return Fix(text, command, (context.search_path(first=folders),), change)


def folder_of(path: str | None) -> str:
    return re.sub(r"[/\\][^/\\]*$", "", path or "")
