"""This module decides the order in which findings are shown."""

from collections.abc import Iterable
from dataclasses import replace

from gpumon.model.results.findings import Finding, Stops


def root_cause_first(findings: Iterable[Finding], by_stage: bool = True) -> tuple[Finding, ...]:
    """Return the findings worst first, each followed by its consequences, and otherwise in order.

    With `by_stage`, of two that are equally bad, the one that stops a framework sooner comes first.
    """
    everything = list(findings)
    cause_of = {each.id: each.caused_by for each in reversed(everything)}

    def root_of(finding: Finding) -> str | None:
        name, seen = finding.caused_by, {finding.id}
        while name in cause_of and name not in seen and cause_of[name] in cause_of:
            seen.add(name)
            name = cause_of[name]
        return name if name in cause_of and name not in seen else None

    def urgency(finding: Finding) -> tuple[int, int]:
        stage = list(Stops).index(finding.stops) if finding.stops else len(Stops)
        return finding.severity.rank, stage if by_stage else 0

    linked = [replace(each, caused_by=root_of(each)) for each in everything]
    ordered: list[Finding] = []
    for root in sorted((each for each in linked if each.caused_by is None), key=urgency):
        is_first = all(earlier.id != root.id for earlier in ordered)
        ordered += [root, *(each for each in linked if is_first and each.caused_by == root.id)]
    return tuple(ordered)
