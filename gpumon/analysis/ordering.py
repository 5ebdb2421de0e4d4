"""The order in which findings are shown."""

from collections.abc import Iterable
from dataclasses import replace

from gpumon.model.results.findings import Finding, Stops


def root_cause_first(findings: Iterable[Finding], by_stage: bool = True) -> tuple[Finding, ...]:
    """Worst first, each followed by its consequences. Otherwise, their order is kept.

    `by_stage`: of two that are as bad, the one that stops a framework sooner comes first.
    """
    everything = list(findings)
    causes = {each.id: each.caused_by for each in reversed(everything)}

    def root_of(finding: Finding) -> str | None:
        name, seen = finding.caused_by, {finding.id}
        while name in causes and name not in seen and causes[name] in causes:
            seen.add(name)
            name = causes[name]
        return name if name in causes and name not in seen else None

    def urgency(finding: Finding) -> tuple[int, int]:
        stage = list(Stops).index(finding.stops) if finding.stops else len(Stops)
        return finding.severity.rank, stage if by_stage else 0

    linked = [replace(each, caused_by=root_of(each)) for each in everything]
    ordered: list[Finding] = []
    for root in sorted((each for each in linked if each.caused_by is None), key=urgency):
        is_first = all(earlier.id != root.id for earlier in ordered)
        ordered += [root, *(each for each in linked if is_first and each.caused_by == root.id)]
    return tuple(ordered)
