"""This module gives the log reader the text of a file, a stream or a paste, a piece at a time."""

import codecs
import json
import re
import stat
import threading
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import IO, Any

from gpumon.analysis.logs.reader import read_log
from gpumon.model.errors import UserError
from gpumon.model.results.findings import Finding
from gpumon.model.results.logs import LogReport
from gpumon.monitor.knowledge import knowledge
from gpumon.text_files import encoding_of

LARGEST_LOG_MB = 200
"""This only bounds the wait, as a log is read a piece at a time."""
LARGEST_NOTEBOOK_MB = 60
"""This limit is lower because a notebook is loaded whole."""
_BLOCK_BYTES = 1 << 18
_NOT_TEXT = {
    b"\x1f\x8b": "is compressed. Unpack it first",
    b"PK\x03\x04": "is a zip archive or an office document. Copy the log out of it",
    b"\x89PNG": "is a picture. Copy the log as text instead",
    b"\xff\xd8\xff": "is a picture. Copy the log as text instead",
    b"%PDF": "is a PDF. Copy the log out of it",
}
_BYTE_ORDER_MARKS = b"\xef\xbb\xbf\xff\xfe"
_CONTROL = re.compile("[\x01-\x06\x0e-\x19\x1c-\x1f]")
_NOTEBOOK = re.compile(r'\s*\{\s*"(cells|metadata|nbformat\w*)"\s*:')


def explain(source: Path | IO[bytes] | str, abandoned: threading.Event | None = None) -> LogReport:
    """Return the report on a log, or raise UserError. A large log takes seconds, on any thread."""
    if isinstance(source, str):
        pieces = _from_text([source], "The text")
    elif isinstance(source, Path):
        pieces = _from_file(source)
    else:
        pieces = _from_stream(source, "Standard input")
    return read_log(_until(abandoned or threading.Event(), pieces), knowledge())


def _until(abandoned: threading.Event, pieces: Iterable[str]) -> Iterator[str]:
    for piece in pieces:
        if abandoned.is_set():
            raise UserError("The reading was stopped.")
        yield piece


def with_diagnosis(report: LogReport, known: Finding) -> LogReport:
    """Put a finding from the running job first, as it is more certain than anything in its log."""
    others = tuple(each for each in report.findings if each.id != known.id)
    summary = "gpumon found that in the job itself."
    if not any(each.severity.is_fault for each in report.findings):
        summary += " Its log adds nothing."
    return replace(
        report, headline=known.title, summary=summary, findings=(known, *others), undecided=False
    )


def _from_file(path: Path) -> Iterator[str]:
    try:
        status = path.stat()
        if stat.S_ISDIR(status.st_mode):
            raise UserError(f"{path} is a folder, not a log.")
        if status.st_size > LARGEST_LOG_MB << 20:
            raise _too_large(path.name)
        with path.open("rb") as file:
            yield from _from_stream(file, path.name)
    except OSError as error:
        raise UserError(f"{path} cannot be read: {error.strerror}.") from error


def _from_stream(stream: IO[bytes], name: str) -> Iterator[str]:
    first = stream.read(_BLOCK_BYTES)
    for signature, complaint in _NOT_TEXT.items():
        if first.startswith(signature):
            raise UserError(f"{name} {complaint}.")
    decoder = codecs.getincrementaldecoder(encoding_of(first))(errors="replace")
    start = decoder.decode(first)
    # Text can hold zeros: PowerShell's >> appends UTF-16 to a file of any encoding.
    content = start.replace("\0", "")
    is_binary = not content or len(_CONTROL.findall(content)) > len(content) / 50 + 2
    if is_binary and first.strip(_BYTE_ORDER_MARKS):
        raise UserError(f"{name} is not a text file.")
    yield from _from_text(chain([start], map(decoder.decode, _blocks(stream, name))), name)


def _from_text(pieces: Iterable[str], name: str) -> Iterator[str]:
    rest = iter(pieces)
    start = next((piece for piece in rest if piece.strip("\ufeff \t\r\n")), "")
    if not start:
        raise UserError(f"{name} is empty.")
    if _NOTEBOOK.match(start) and ('"cells"' in start or name.endswith(".ipynb")):
        yield from _notebook_outputs(chain([start], rest), name)
    else:
        yield from chain([start], rest)


def _blocks(stream: IO[bytes], name: str) -> Iterator[bytes]:
    for _ in range((LARGEST_LOG_MB << 20) // _BLOCK_BYTES):
        block = stream.read(_BLOCK_BYTES)
        if not block:
            return
        yield block
    raise _too_large(name)


def _too_large(name: str) -> UserError:
    return UserError(
        f"{name} is larger than {LARGEST_LOG_MB} MB, the most that gpumon reads. The first and "
        "last few thousand lines are enough."
    )


def _notebook_outputs(pieces: Iterable[str], name: str) -> Iterator[str]:
    """Yield only what the cells printed, as their code may quote an error that never happened."""
    kept, size = [], 0
    for piece in pieces:
        kept.append(piece)
        size += len(piece)
        if size > LARGEST_NOTEBOOK_MB << 20:
            raise UserError(
                f"{name} is larger than {LARGEST_NOTEBOOK_MB} MB, the most that gpumon reads of a "
                "notebook. Paste the output of its first cells instead."
            )
    try:
        cells = json.loads("".join(kept))["cells"]
        printed = [_printed(output) for cell in cells for output in cell.get("outputs", ())]
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        where = f" at line {error.lineno}" if isinstance(error, json.JSONDecodeError) else ""
        raise UserError(f"{name} is a notebook, but is damaged{where}.") from error
    if not any(text.strip() for text in printed):
        raise UserError(f"{name} has no saved output. Run its cells and save it first.")
    yield from printed


def _printed(output: dict[str, Any]) -> str:
    if output.get("output_type") == "stream":  # One line may be split over several of these.
        return "".join(output.get("text", ""))
    if output.get("output_type") == "error":
        last = f"{output.get('ename', '')}: {output.get('evalue', '')}"
        return "\n".join(["", *output.get("traceback", ()), last, ""])
    return "\n" + "".join(output.get("data", {}).get("text/plain", "")) + "\n"
