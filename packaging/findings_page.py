"""This script prints docs/findings.md from the catalogue."""

import re
import sys
from collections.abc import Iterator

from gpumon.monitor.knowledge import CATALOGUE_FILES, knowledge, table

_INTRODUCTION = """# Findings

<!-- Made by packaging/findings_page.py. Edit resources/findings/ instead. -->

Each finding that gpumon can report, in general words. A report adds the evidence and a fix that is
exact for your machine, and may change the severity to suit the case."""


def lines() -> Iterator[str]:
    entries = knowledge().catalogue.entries
    yield _INTRODUCTION
    for file, heading in CATALOGUE_FILES.items():
        yield from ("", f"## {heading}", "")
        yield from ("| Id | Severity | What it means | What to do |", "|---|---|---|---|")
        for finding in map(entries.__getitem__, table(f"findings/{file}")):
            meaning = f"**{_cell(finding.title)}.** {_cell(finding.explanation)}"
            advice = _cell(f"{finding.fix.text if finding.fix else ''} {finding.avoid}".strip())
            yield f"| `{finding.id}` | {finding.severity.value} | {meaning} | {advice} |"


def _cell(text: str) -> str:
    return re.sub(r"[|*<]", r"\\\g<0>", text)


if __name__ == "__main__":
    sys.stdout.buffer.write("".join(f"{line}\n" for line in lines()).encode())
