"""This module checks a table row by row, and plays it as one job that holds one of its cards."""

import contextlib
import csv
import math
from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import IO

from gpumon.hosts.recordings.tables.cards import CardSeries, TableReader
from gpumon.hosts.recordings.tables.formats import Header, find_header, header_named, plain_name
from gpumon.model.errors import RecordingError
from gpumon.model.readings.gpus import Driver, DriverState, Gpu, GpuProcess
from gpumon.model.readings.jobs import Job, JobReading
from gpumon.model.readings.samples import Machine, Sample
from gpumon.model.results.recordings import Summary, choose_card

_DRIVER = Driver(DriverState.OK, "The readings come from a recording.")
_NO_ROWS = "there are no rows of readings under the header"
_PID = 0
_MOST_TITLE_ROWS = 50
_LONGEST_LINE_CHARS = 100_000
_ROWS_FOR_TIME_FORMAT = 100


def read_table(
    file: IO[str], path: Path, gpu: int | None, columns: Sequence[str]
) -> tuple[Iterator[Sample], Summary]:
    """Read the whole table, so that a bad one raises RecordingError before any verdict."""
    lines = iter(lambda: file.readline(_LONGEST_LINE_CHARS), "")
    first = list(islice(lines, _MOST_TITLE_ROWS))
    if not "".join(first).strip():
        raise RecordingError("the file is empty")
    header = header_named(columns, first) if columns else find_header(first)
    above, saved = header.rows_before_data, max(path.stat().st_mtime, 86_400)
    repeats_header = above > 0 and first[above - 1] in first[above:]
    reader = TableReader(header, date.fromtimestamp(saved), repeats_header)
    walker = _RowWalker(header, reader)
    walker.walk(chain(first[above:], lines))
    are_numbered = all(key.isascii() and key.isdigit() for key in reader.cards)
    cards = {
        int(key[:9]) if are_numbered else number: series
        for number, (key, series) in enumerate(reader.cards.items())
    }
    number = choose_card({n: series.mean_percent for n, series in cards.items()}, gpu)
    series = cards[number or 0]
    summary = Summary(
        abs(series.last - series.first),
        series.mean_percent,
        number,
        len(cards),
        series.has_cpu,
        reader.has_times,
        walker.cut_off,
    )
    return _samples(series, number or 0, path), summary


def _samples(series: CardSeries, index: int, path: Path) -> Iterator[Sample]:
    start = min(series.first, series.last)
    job = Job(f"{_PID}-{start:.2f}", _PID, start, path.name, str(path), known_to_train=True)
    previous = start - 1
    for row in series.oldest_first():
        time = row[0]
        if time == previous:
            continue
        known = (None if math.isnan(value) else value for value in row[1:])
        load, cores, memory, ram, disk, memory_total, ram_total = known
        gpu = Gpu(
            uuid="recorded",
            index=index,
            name=series.name,
            load_percent=load,
            memory_used_mib=memory,
            memory_total_mib=memory_total,
            processes=(GpuProcess(_PID, memory_mib=memory),),
        )
        reading = JobReading(job, (_PID,), cores, ram, disk)
        machine = Machine(ram_total_mib=ram_total)
        yield Sample(time, time - previous, machine, _DRIVER, (gpu,), (reading,))
        previous = time


class _RowWalker:
    """The walker passes the rows of readings to the reader, and names any row that is wrong."""

    def __init__(self, header: Header, reader: TableReader) -> None:
        self.cut_off = 0
        self._header, self._reader, self._is_tool_log = header, reader, header.format.is_tool_log
        self._required = [place for name in header.format.required for place in header.places(name)]
        self._fewest_cells, self._width = max(self._required) + 1, len(header.names)
        self._usual_cells = 0
        """The latest row of readings had this many cells."""
        self._is_unterminated = False
        """The current line has no line break, so the file may have been cut off there."""
        self._too_short: RecordingError | None = None

    def walk(self, lines: Iterable[str]) -> None:
        above, delimiter = self._header.rows_before_data, self._header.delimiter
        lines = iter(lines)
        first = list(islice(lines, _ROWS_FOR_TIME_FORMAT))
        read = partial(csv.reader, delimiter=delimiter, skipinitialspace=True)
        rows, number = read(self._cleaned(chain(first, lines))), above + 1
        try:
            with contextlib.suppress(csv.Error):  # The loop below names the row.
                self._reader.detect_time_format(list(read(self._cleaned(first))))
            for cells in rows:
                self._visit(cells, number)
                number = above + rows.line_num + 1
        except (csv.Error, ValueError) as error:
            raise RecordingError(f"row {number}: {error}") from error
        if not self._usual_cells:
            raise self._too_short or RecordingError(_NO_ROWS)

    def _cleaned(self, lines: Iterable[str]) -> Iterator[str]:
        is_aligned = self._header.delimiter == " "
        for line in lines:
            self._is_unterminated = line[-1] not in "\r\n"
            yield line.strip() if is_aligned else line.rstrip("\0")

    def _visit(self, cells: list[str], number: int) -> None:
        count = len(cells)
        if not count or (count != self._usual_cells and not "".join(cells).strip()):
            return
        if self._too_short:
            raise self._too_short
        if count < self._fewest_cells or (
            count < self._usual_cells and (self._is_unterminated or self._is_tool_log)
        ):
            self._note_short(cells, number)
            return
        try:
            if count > self._width and not self._is_tool_log and any(cells[self._width :]):
                raise ValueError(self._miscounted(cells))
            self._reader.take(cells)
            self._usual_cells = min(count, self._width)
        except ValueError:
            if self._usual_cells and self._is_unterminated:
                self.cut_off += 1
            elif not self._is_the_header_again(cells) and not self._holds_no_readings(cells):
                raise

    def _note_short(self, cells: list[str], number: int) -> None:
        """Note a short row. A tool's log may have one anywhere, but other tables only last."""
        if not self._is_tool_log:
            self._too_short = RecordingError(f"row {number}: {self._miscounted(cells)}")
        if not self._is_the_header_again(cells):
            self.cut_off += cells[0].strip()[:1].isdigit() and (
                len(cells) > 1 or self._is_unterminated
            )

    def _miscounted(self, cells: list[str]) -> str:
        return f"it has {len(cells)} cells, but the header has {self._width}"

    def _is_the_header_again(self, cells: list[str]) -> bool:
        """Return whether a row repeats the header. Raise ValueError if its sensors differ."""
        names = list(map(plain_name, cells[1:] if cells[0] == "#" else cells))
        loads = self._header._replace(names=names).places("gpu_percent")
        if loads and loads != self._header.places("gpu_percent"):
            raise ValueError("another log begins here; save it as a file of its own")
        if loads and self._usual_cells:
            self._reader.note_header_again()
        return bool(loads)

    def _holds_no_readings(self, cells: list[str]) -> bool:
        """Return whether a row is empty, lists units, or is a tool's footer or message."""
        if not "".join(cells).strip() or cells[0].startswith("#"):
            return True
        has_figures = any(cells[place].strip()[:1].isdigit() for place in self._required)
        return not has_figures and (not self._usual_cells or self._is_tool_log)
