"""A sign is a pattern for one kind of message, and is looked for in a log's squeezed form.

People bring logs that are wrapped in mid-word, or flattened onto one line. Squeezing removes case,
white space and quotes, and so makes those the same text as the clean log.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from gpumon.model.readings.jobs import FrameworkName

IGNORED = bytes(range(33)) + b"\"'`*>|"
STAMP = b"\x01"
"""This byte replaces the first digit of a date, so that a number cannot run on into the date."""
LONGEST_MATCH_CHARS = 1200
"""The scanner's windows overlap by this much, so that no match is cut in two."""
_PLAIN_START = re.compile(r"(?:(?:\\[^\w]|[^\\.\[({?+*|])(?![?*{]))+")
# A squeezed log is one endless word, in which an unbounded repeat would take quadratic time.
_MEANINGS = {"+": "{1,60}", "*": "{0,60}", "…": ".{0,300}?", "§": STAMP.decode()}
_SYNTAX = re.compile(r"\\.|\(\?P<\w+>|.", re.DOTALL)


@dataclass(frozen=True)
class Sign:
    name: str
    start: bytes
    """Every match begins with this plain text, which is many times faster to search for."""
    pattern: re.Pattern[bytes]
    frameworks: frozenset[FrameworkName]
    is_proof: bool
    written: str = ""
    """This is the pattern as the table has it, with its spaces."""


def compile_signs(table: Mapping[str, Mapping[str, Any]]) -> tuple[Sign, ...]:
    return tuple(
        _sign(name, pattern, entry)
        for name, entry in table.items()
        for pattern in entry["patterns"]
    )


def _sign(name: str, written: str, entry: Mapping[str, Any]) -> Sign:
    parts = _SYNTAX.findall(written.replace(" ", ""))
    squeezed = "".join(
        _MEANINGS.get(part, part.lower()) if len(part) == 1 else part for part in parts
    )
    plain = _PLAIN_START.match(squeezed)
    if plain is None:
        raise ValueError(f"a pattern of {name} does not begin with plain text")
    return Sign(
        entry.get("means", name),
        re.sub(r"\\(.)", r"\1", plain[0]).encode(),
        re.compile(squeezed.encode()),
        frozenset(map(FrameworkName, entry.get("of", ()))),
        bool(entry.get("proof")),
        written,
    )
