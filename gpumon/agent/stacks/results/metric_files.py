"""This module follows the file that a trainer logs to: a CSV table or TensorBoard's events."""

import contextlib
import csv
import os
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

Row = dict[str, float]
_MOST_BYTES_AT_ONCE = 8 << 20
_LARGEST_EVENT_BYTES = 4096
"""A larger event holds a picture or a graph, and is skipped unread."""
_CHECKED_BYTES = 64
_STEP, _SUMMARY, _VALUE, _TAG, _NUMBER = 2, 5, 1, 1, 2
"""These are the numbers of the fields in TensorBoard's Event, Summary and Summary.Value."""


class MetricFile:
    """The file is opened only for a moment, as on Windows an open file cannot be removed."""

    def __init__(self, paths: list[Path]) -> None:
        """Take the paths that may lead to the file. The first works only while the job runs."""
        self._paths = paths
        self._offset = 0
        self._read_last = self._header = b""
        self._row: Row = {}
        self.is_up_to_date = False
        """The last call of `new_rows` reached the end of the same file as before."""

    def new_rows(self) -> list[Row]:
        self.is_up_to_date = False
        path = next(filter(os.path.isfile, self._paths), None)
        with contextlib.suppress(
            OSError, ValueError, TypeError, IndexError, struct.error, csv.Error
        ):
            if path:
                with path.open("rb") as file:
                    return self._read(file, is_a_table=path.suffix == ".csv")
        return []

    def _read(self, file: IO[bytes], is_a_table: bool) -> list[Row]:
        header = file.readline(_MOST_BYTES_AT_ONCE) if is_a_table else b""
        if len(header) > len(self._header) and header.endswith(b"\n"):
            # Lightning writes the table anew whenever it gets another column.
            self._header, self._offset, self._read_last = header, len(header), b""
        file.seek(self._offset - len(self._read_last))
        if header != self._header or file.read(len(self._read_last)) != self._read_last:
            return []  # Another run has replaced the file.
        size = os.fstat(file.fileno()).st_size
        rows = list(self._table_rows(file) if is_a_table else self._event_rows(file, size))
        self.is_up_to_date = self._offset >= size
        start = file.seek(max(0, self._offset - _CHECKED_BYTES))
        self._read_last = file.read(self._offset - start)
        return rows

    def _table_rows(self, file: IO[bytes]) -> Iterator[Row]:
        whole_lines, end, _ = file.read(_MOST_BYTES_AT_ONCE).rpartition(b"\n")
        self._offset += len(whole_lines + end)
        lines = (self._header + whole_lines).decode(errors="replace").splitlines()
        for cells in csv.DictReader(lines):
            row = {}
            for name, cell in cells.items():
                with contextlib.suppress(ValueError, TypeError):
                    row[name.strip()] = float(cell)
            yield row

    def _event_rows(self, file: IO[bytes], size: int) -> Iterator[Row]:
        """Join the numbers of each step into a row. Lightning writes "epoch" after the others."""
        while self._offset + 12 <= size:
            file.seek(self._offset)
            (length,) = struct.unpack("<Q4x", file.read(12))
            if self._offset + length + 16 > size:
                return
            self._offset += length + 16
            event = _fields(file.read(length) if length <= _LARGEST_EVENT_BYTES else b"")
            value = _fields(_fields(event.get(_SUMMARY, b"")).get(_VALUE, b""))
            if _NUMBER not in value:
                continue
            if self._row.get("step") != event.get(_STEP, 0):
                self._row = {"step": event.get(_STEP, 0)}
            name = value.get(_TAG, b"").decode(errors="replace")
            self._row[name] = struct.unpack("<f", value[_NUMBER])[0]
            if name == "epoch":
                row, self._row = self._row, {}
                yield row


def _fields(message: bytes) -> dict[int, Any]:
    """Decode one level of a protocol buffer, as no library for those can travel with the agent."""
    fields: dict[int, Any] = {}
    at = 0
    while at < len(message):
        key, at = _varint(message, at)
        number, kind = divmod(key, 8)
        size, at = _varint(message, at) if kind in (0, 2) else (8 if kind == 1 else 4, at)
        if kind == 0:
            fields[number] = size
        else:
            fields[number], at = message[at : at + size], at + size
    return fields


def _varint(message: bytes, at: int) -> tuple[int, int]:
    """Return the number that begins at an offset, and the offset after it."""
    end = at
    while message[end] & 0x80:
        end += 1
    digits = message[at : end + 1]
    return sum((byte & 0x7F) << 7 * index for index, byte in enumerate(digits)), end + 1
