"""These records describe lines of the user's code, and what a log says happened at one."""

import re
from dataclasses import dataclass
from typing import Optional

_MOST_LINES, _LONGEST_LINE = 12, 300
_CONTROLS = re.compile(r"\x1b\[[\d;?]*[A-Za-z]|[\x00-\x07\x0b\x0c\x0e-\x1f\x7f]")


@dataclass(frozen=True)
class Line:
    number: int
    text: str
    begins_in_a_string: bool = False


@dataclass(frozen=True)
class Location:
    """A location is a line of the user's own code."""

    file: str
    line: int
    function: str = ""
    source: str = ""
    in_notebook: bool = False
    """In a notebook, `line` counts from the top of a cell."""
    cell: Optional[int] = None
    """This is the cell's place in the saved notebook, from 1."""
    neighbours: tuple[Line, ...] = ()
    execution_count: Optional[int] = None
    """The notebook shows this number beside the cell, as in [7]."""

    @property
    def place(self) -> str:
        name = self.file.replace("\\", "/").rpartition("/")[2]
        if self.execution_count:
            return f"{name}, cell [{self.execution_count}], line {self.line}"
        if self.cell:
            return f"{name}, cell {self.cell}, line {self.line}"
        if self.in_notebook:
            return f"{name}, line {self.line} of a cell"
        return f"{name} line {self.line}"

    @property
    def in_words(self) -> str:
        named = self.function and not self.function.startswith("<")
        return f"{self.function}, {self.place}" if named else self.place


@dataclass(frozen=True)
class LogSummary:
    """A recording holds this summary of a job's output in place of the text itself."""

    was_interrupted: bool = False
    cause: Optional[str] = None
    """This is the id of the finding that `title` and `fix` belong to."""
    title: str = ""
    fix: str = ""
    error: str = ""
    location: Optional[Location] = None


def as_a_terminal_shows(text: str) -> str:
    """Return the last lines that a terminal would show, where a progress bar redraws itself."""
    lines = _CONTROLS.sub("", text).split("\n")
    shown = (re.split(r"[\r\b]", line.rstrip("\r\b "))[-1][:_LONGEST_LINE] for line in lines)
    return "\n".join(list(filter(str.strip, shown))[-_MOST_LINES:])
