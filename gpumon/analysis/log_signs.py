"""Signs, and the squeezed form of a log in which they are looked for.

People bring logs wrapped in mid-word, or flattened onto one line. With all white space removed,
these and the clean log are the same text.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from gpumon.model.readings.jobs import FrameworkName

IGNORED = bytes(range(33)) + b"\"'`*>|"
STAMP = b"\x01"
"""Takes the place of a date's first digit, so that no number runs on into it."""
LONGEST_MATCH = 1200
_PLAIN_START = re.compile(r"(?:(?:\\[^\w]|[^\\.\[({?+*|])(?![?*{]))+")
# A squeezed log is one endless word, in which an unbounded repeat would take quadratic time.
_MEANINGS = {"+": "{1,60}", "*": "{0,60}", "…": ".{0,300}?", "§": STAMP.decode()}
_SYNTAX = re.compile(r"\\.|\(\?P<\w+>|.", re.DOTALL)


@dataclass(frozen=True)
class Sign:
    name: str
    start: bytes
    """Plain text that a match begins with. Looking for that first is many times faster."""
    pattern: re.Pattern[bytes]
    frameworks: frozenset[FrameworkName]
    is_proof: bool
    written: str = ""
    """The pattern with its spaces."""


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
