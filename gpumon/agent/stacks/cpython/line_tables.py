"""This module decodes a code object's table of lines, in each of CPython's three formats."""

import sys
from collections.abc import Iterator
from typing import Optional

Span = tuple[int, Optional[int]]
"""The instructions before this offset in bytes, back to the last span, are on this line."""
_NO_LINE_IN_3_10 = -128
_FIRST_ONE_LINE_FORM, _NO_COLUMNS_FORM, _NO_LINE_FORM = 10, 13, 15


def line_spans(table: bytes, first_line: int, minor: int) -> Iterator[Span]:
    return _locations(table, first_line) if minor >= 11 else _pairs(table, first_line, minor)


def _pairs(table: bytes, line: int, minor: int) -> Iterator[Span]:
    """Decode pairs of steps. Up to 3.9 the line moves after its bytes, and in 3.10 before them."""
    end = 0
    for size, step in zip(table[::2], memoryview(table).cast("b")[1::2]):
        end += size
        if minor < 10:
            yield end, line
            line += step
        elif step == _NO_LINE_IN_3_10:
            yield end, None
        else:
            line += step
            yield end, line
    if minor < 10:
        yield sys.maxsize, line


def _locations(table: bytes, line: int) -> Iterator[Span]:
    """Decode the entries that began with 3.11. Only the first byte of each has its top bit set."""
    end = 0
    for at, head in enumerate(table):
        if not head & 0x80:
            continue
        form, end = (head >> 3) & 15, end + 2 * ((head & 7) + 1)
        if _NO_COLUMNS_FORM <= form < _NO_LINE_FORM:
            line += _signed_number(table[at + 1 : at + 7])
        elif _FIRST_ONE_LINE_FORM <= form < _NO_COLUMNS_FORM:
            line += form - _FIRST_ONE_LINE_FORM
        yield end, None if form == _NO_LINE_FORM else line


def _signed_number(data: bytes) -> int:
    """Decode six bits from each byte. The lowest bit of the result is its sign."""
    number = 0
    for index, byte in enumerate(data):
        number |= (byte & 63) << 6 * index
        if not byte & 64:
            break
    return -(number >> 1) if number & 1 else number >> 1
