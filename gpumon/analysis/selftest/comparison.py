"""This module compares the self-tests of two environments, row by row."""

from gpumon.model.results.self_tests import ComparedRow, SelfTestReport

_NONE = "none"


def compare(left: SelfTestReport, right: SelfTestReport) -> list[ComparedRow]:
    on_left, on_right = _describe(left), _describe(right)
    prefixes = left.facts.interpreter.prefix, right.facts.interpreter.prefix
    rows = []
    for section in on_left:
        for name in {**on_left[section], **on_right[section]}:
            one, other = on_left[section].get(name, _NONE), on_right[section].get(name, _NONE)
            # Each environment has a folder of its own, which is not worth pointing out.
            differs = one.replace(prefixes[0], "") != other.replace(prefixes[1], "")
            rows.append(ComparedRow(section, name, one, other, differs))
    return rows


def _describe(report: SelfTestReport) -> dict[str, dict[str, str]]:
    facts, build = report.facts, report.facts.build
    faults = [finding.title for finding in report.findings if finding.severity.is_fault]
    expected = {True: "yes", False: "no", None: "cannot tell"}[report.lists_gpu]
    cuda = build.cuda if build else None
    if build and build.framework.cuda_build is False:
        cuda = "CPU only"
    return {
        "Result": {"Will list the GPU": expected, "Main finding": faults[0] if faults else _NONE},
        "Build": {
            "Python": f"{facts.interpreter.version} ({facts.interpreter.kind.value})",
            "Framework": build.framework.label if build else _NONE,
            "Built for CUDA": cuda or _NONE,
        },
        "Libraries": {
            library.file: f"{library.path}: {library.fault}"
            if library.fault
            else library.path or "not found"
            for library in facts.libraries.wanted
        },
        "Packages": {package.name: package.version for package in reversed(facts.packages)},
        "Variables": {variable.name: variable.value or '""' for variable in facts.variables},
    }
