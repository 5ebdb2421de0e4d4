"""Two environments, side by side."""

from gpumon.model.results.self_tests import ComparedRow, SelfTestReport

_NONE = "none"


def compare(left: SelfTestReport, right: SelfTestReport) -> list[ComparedRow]:
    sides = [_describe(report) for report in (left, right)]
    rows = []
    for section in sides[0]:
        names = dict.fromkeys(name for side in sides for name in side[section])
        for name in names:
            values = [side[section].get(name, _NONE) for side in sides]
            # Each has a folder of its own, which is no difference worth pointing out.
            prefixes = (report.facts.interpreter.prefix for report in (left, right))
            alike = {
                value.replace(prefix, "") for value, prefix in zip(values, prefixes, strict=True)
            }
            rows.append(ComparedRow(section, name, values[0], values[1], differs=len(alike) > 1))
    return rows


def _describe(report: SelfTestReport) -> dict[str, dict[str, str]]:
    facts, build = report.facts, report.facts.build
    faults = [finding.title for finding in report.findings if finding.severity.is_fault]
    expected = {True: "yes", False: "no", None: "cannot tell"}[report.lists_gpu]
    is_cpu_only = build is not None and build.framework.cuda_build is False
    return {
        "Result": {"Will list the GPU": expected, "Main finding": faults[0] if faults else _NONE},
        "Build": {
            "Python": f"{facts.interpreter.version} ({facts.interpreter.kind.value})",
            "Framework": build.framework.label if build else _NONE,
            "Built for CUDA": "CPU only" if is_cpu_only else (build and build.cuda) or _NONE,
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
