"""Analysis reads no files, so it is given its texts and tables in these records."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from gpumon.model.readings.jobs import FrameworkName
from gpumon.model.results.findings import Catalogue

IGNORED = bytes(range(33)) + b"\"'`*>|"
STAMP = b"\x01"
"""This byte replaces the first digit of a date, so that a number cannot run on into the date."""
LONGEST_MATCH_CHARS = 1200
"""The scanner's windows overlap by this much, so that no match is cut in two."""
_PLAIN_START = re.compile(r"(?:(?:\\[^\w]|[^\\.\[({?+*|])(?![?*{]))+")
# A squeezed log is one endless word, in which an unbounded repeat would take quadratic time.
_MEANINGS = {"+": "{1,60}", "*": "{0,60}", "…": ".{0,300}?", "§": STAMP.decode()}
_SYNTAX = re.compile(r"\\.|\(\?P<\w+>|.", re.DOTALL)
Version = tuple[int, ...]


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


class CudaRelease(NamedTuple):
    """These limits apply from one CUDA release until the next in the table."""

    cuda: Version
    least_driver: int
    oldest_card: int
    newest_card: int
    cudnn: str
    """TensorFlow's builds for the release were tested with this cuDNN."""


class ScriptError(NamedTuple):
    """This is a common mistake in a script, which has its own text but no id."""

    pattern: str
    title: str
    fix: str


@dataclass(frozen=True)
class Knowledge:
    catalogue: Catalogue
    cuda_releases: tuple[CudaRelease, ...]
    signs: tuple[Sign, ...]
    examples: Mapping[str, Mapping[str, str]]
    """The code that shows each fix is listed by the finding's id, and then by dialect."""
    script_errors: tuple[ScriptError, ...]

    def cuda_release(self, cuda: Version) -> CudaRelease | None:
        """Return the row that covers this version, or None if its major release is unknown."""
        known = [r for r in self.cuda_releases if r.cuda <= (*cuda, 0) and r.cuda[:1] == cuda[:1]]
        return known[-1] if known else None


def version(text: str | None) -> Version:
    """Return the leading numbers of a version, or () if it has none."""
    found = re.match(r"\d{1,9}(\.\d{1,9})*", text or "")
    return tuple(map(int, found[0].split("."))) if found else ()


def dotted(numbers: Version) -> str:
    return ".".join(map(str, numbers))
