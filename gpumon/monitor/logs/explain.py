"""Reads a log, from a file, a stream or pasted text."""

import threading
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import IO

from gpumon.analysis.logs.reader import read_log
from gpumon.model.errors import UserError
from gpumon.model.results.findings import Finding
from gpumon.model.results.logs import LogReport
from gpumon.monitor.knowledge import knowledge
from gpumon.monitor.logs import log_files


def explain(source: Path | IO[bytes] | str, abandoned: threading.Event | None = None) -> LogReport:
    """Takes seconds for a large log, on any thread. Raises UserError."""
    if isinstance(source, str):
        pieces = log_files.from_text([source], "The text")
    elif isinstance(source, Path):
        pieces = log_files.from_file(source)
    else:
        pieces = log_files.from_stream(source, "Standard input")
    return read_log(_until(abandoned or threading.Event(), pieces), knowledge())


def _until(abandoned: threading.Event, pieces: Iterable[str]) -> Iterator[str]:
    for piece in pieces:
        if abandoned.is_set():
            raise UserError("The reading was stopped.")
        yield piece


def with_diagnosis(report: LogReport, known: Finding) -> LogReport:
    """What was found in the running job is surer than what its log lets one guess."""
    others = tuple(each for each in report.findings if each.id != known.id)
    is_alone = not any(each.severity.is_fault for each in report.findings)
    return replace(
        report,
        headline=known.title,
        summary=f"gpumon found that in the job itself.{' Its log adds nothing.' * is_alone}",
        findings=(known, *others),
        undecided=False,
    )
