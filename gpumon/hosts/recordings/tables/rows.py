"""Goes through a table's rows once, and says which row is wrong when one is."""

import contextlib
import csv
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain, islice

from gpumon.hosts.recordings.tables.formats import plain_name
from gpumon.hosts.recordings.tables.header import Header
from gpumon.hosts.recordings.tables.reader import TableReader
from gpumon.model.errors import RecordingError

_FIRST_ROWS = 100


class RowWalker:
    def __init__(self, header: Header, reader: TableReader) -> None:
        self.cut_off = 0
        self._header, self._reader, self._is_a_tool_s = header, reader, header.format.is_a_tool_s
        self._used = [place for name in header.format.required for place in header.places(name)]
        self._fewest, self._width = max(self._used) + 1, len(header.names)
        self._usual = 0
        """The number of cells in the latest row of readings."""
        self._is_last = False
        """The line has no break at its end, and so the file may have been cut off there."""
        self._short: RecordingError | None = None

    def walk(self, lines: Iterable[str]) -> None:
        above, delimiter = self._header.rows_above_the_data, self._header.delimiter
        lines = iter(lines)
        first = list(islice(lines, _FIRST_ROWS))
        read = partial(csv.reader, delimiter=delimiter, skipinitialspace=True)
        rows, number = read(self._cleaned(chain(first, lines))), above + 1
        try:
            with contextlib.suppress(csv.Error):  # The walk says which row that is in.
                self._reader.look_at_first(list(read(self._cleaned(first))))
            for cells in rows:
                self._visit(cells, number)
                number = above + rows.line_num + 1
        except (csv.Error, ValueError) as error:
            raise RecordingError(f"row {number}: {error}") from error
        if not self._usual:
            raise self._short or RecordingError("there are no rows of readings under the header")

    def _cleaned(self, lines: Iterable[str]) -> Iterator[str]:
        is_aligned = self._header.delimiter == " "
        for line in lines:
            self._is_last = line[-1] not in "\r\n"
            yield line.strip() if is_aligned else line.rstrip("\0")

    def _visit(self, cells: list[str], number: int) -> None:
        count = len(cells)
        if not count or (count != self._usual and not "".join(cells).strip()):
            return
        if self._short:
            raise self._short
        if count < self._fewest or (count < self._usual and (self._is_last or self._is_a_tool_s)):
            self._note_short(cells, number)
            return
        try:
            if count > self._width and not self._is_a_tool_s and any(cells[self._width :]):
                raise ValueError(self._miscounted(cells))
            self._reader.take(cells)
            self._usual = min(count, self._width)
        except ValueError:
            if self._usual and self._is_last:
                self.cut_off += 1
            elif not self._is_the_header_again(cells) and not self._holds_no_readings(cells):
                raise

    def _note_short(self, cells: list[str], number: int) -> None:
        """A tool may stop in mid-row and start again. In a spreadsheet only the last can be cut."""
        if not self._is_a_tool_s:
            self._short = RecordingError(f"row {number}: {self._miscounted(cells)}")
        if not self._is_the_header_again(cells):
            self.cut_off += cells[0].strip()[:1].isdigit() and (len(cells) > 1 or self._is_last)

    def _miscounted(self, cells: list[str]) -> str:
        return f"it has {len(cells)} cells, but the header has {self._width}"

    def _is_the_header_again(self, cells: list[str]) -> bool:
        """Raises ValueError if a tool was started again with other sensors."""
        names = list(map(plain_name, cells[1:] if cells[0] == "#" else cells))
        loads = self._header._replace(names=names).places("gpu_percent")
        if loads and loads != self._header.places("gpu_percent"):
            raise ValueError("another log begins here; save it as a file of its own")
        if loads and self._usual:
            self._reader.note_header_again()
        return bool(loads)

    def _holds_no_readings(self, cells: list[str]) -> bool:
        """An empty row, the units under the header, or a tool's footer or message."""
        if not "".join(cells).strip() or cells[0].startswith("#"):
            return True
        has_figures = any(cells[place].strip()[:1].isdigit() for place in self._used)
        return not has_figures and (not self._usual or self._is_a_tool_s)
