"""This module writes CSV: a run's samples, which `gpumon replay` reads too, or a sweep's table."""

import codecs
import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from gpumon.model.results.runs import Reading
from gpumon.model.results.series import STORED
from gpumon.model.results.sweeps import Sweep

_ROWS_AT_ONCE = 2000
_JOB_COLUMN = 10
"""Users' scripts may rely on the order of the columns, so new readings go after this one."""
_OF_A_METRIC = ("best", "best_at", "last", "final", "whole")
_NUMBER = re.compile(r"-?(0|[1-9]\d{0,14})?(\.\d+)?(?<=\d)([eE][-+]?\d{1,2})?")
# A spreadsheet runs what starts like a formula, and turns numbers and dates into values.
_NOT_PLAINLY_TEXT = re.compile(r"\s*[=+\-@\d.(\uff1d\uff0b\uff0d\uff20]|\s|(true|false)$", re.I)


def as_csv(name: str, readings: Iterable[Reading]) -> Iterator[bytes]:
    """Yield the file in pieces, as a month of samples would fill the memory."""
    name = _as_text(name)
    yield codecs.BOM_UTF8  # Without this mark, Excel garbles non-Latin text.
    rows = (_row(reading, name[:200]) for reading in readings)
    piece = [_row(["time", "seconds", *(series.name for series in STORED)], "job")]
    while piece:
        text = io.StringIO()
        csv.writer(text).writerows(piece)
        yield text.getvalue().encode()
        piece = list(islice(rows, _ROWS_AT_ONCE))


def sweep_as_csv(sweep: Sweep) -> bytes:
    """Return a row for each member, with its arguments and with each metric's best and last."""
    names, best = list(sweep.metric_counts), sweep.ranking(sweep.leading_metric)[:1]
    headings = ["name", "run_id", *(name.lstrip("-+") for name in sweep.columns)]
    headings += ["outcome", "seconds", "samples_per_second", "is_best"]
    headings += [f"{name} {part}" for name in names for part in _OF_A_METRIC]
    rows: list[Sequence[object]] = [list(map(_as_text, headings))]
    for index, member in enumerate(sweep.members):
        values = (each[index] for each in sweep.columns.values())
        row: list[object] = [_as_text(member.name), member.run]
        row += [each if _NUMBER.fullmatch(each) else _as_text(each) for each in values]
        timed = (each and round(each, 2) for each in (member.seconds, member.samples_per_second))
        row += [member.outcome, *timed, index in best]
        for metric in map(member.metric, names):
            blank = [None] * len(_OF_A_METRIC)
            row += (
                [metric.best, metric.best_at or None, metric.last, metric.is_final, metric.is_whole]
                if metric
                else blank
            )
        rows.append(row)
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return codecs.BOM_UTF8 + text.getvalue().encode(errors="replace")


def _as_text(cell: str) -> str:
    # In some locales a spreadsheet would start a new cell at a semicolon.
    return re.sub(r"[;\t\r\n]", " ", f"'{cell}" if _NOT_PLAINLY_TEXT.match(cell) else cell)


def _row(cells: Sequence[object], job: str) -> list[object]:
    return [*cells[:_JOB_COLUMN], job, *cells[_JOB_COLUMN:]]
