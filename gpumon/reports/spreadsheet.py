"""This module writes a run's samples as CSV, for a spreadsheet and for `gpumon replay`."""

import codecs
import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from gpumon.model.results.runs import Reading
from gpumon.model.results.series import STORED

_ROWS_AT_ONCE = 2000
_JOB_COLUMN = 10
"""Users' scripts may rely on the order of the columns, so new readings go after this one."""
# A spreadsheet runs what starts like a formula, and turns numbers and dates into values.
_NOT_PLAINLY_TEXT = re.compile(r"\s*[=+\-@\d.(\uff1d\uff0b\uff0d\uff20]|\s|(true|false)$", re.I)


def as_csv(name: str, readings: Iterable[Reading]) -> Iterator[bytes]:
    """Yield the file in pieces, as a month of samples would fill the memory."""
    # In some locales a spreadsheet would start a new cell at a semicolon.
    name = re.sub(r"[;\t\r\n]", " ", f"'{name}" if _NOT_PLAINLY_TEXT.match(name) else name)
    yield codecs.BOM_UTF8  # Without this mark, Excel garbles non-Latin text.
    rows = (_row(reading, name[:200]) for reading in readings)
    piece = [_row(["time", "seconds", *(series.name for series in STORED)], "job")]
    while piece:
        text = io.StringIO()
        csv.writer(text).writerows(piece)
        yield text.getvalue().encode()
        piece = list(islice(rows, _ROWS_AT_ONCE))


def _row(cells: Sequence[object], job: str) -> list[object]:
    return [*cells[:_JOB_COLUMN], job, *cells[_JOB_COLUMN:]]
