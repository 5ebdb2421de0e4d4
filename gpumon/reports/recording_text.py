"""This module lists the text in a recording, for the user to read before it is saved."""

from collections.abc import Iterable
from dataclasses import is_dataclass, replace

from gpumon.model.readings.jobs import Job
from gpumon.model.readings.profiles import Source
from gpumon.model.readings.stacks import Frame
from gpumon.model.selftest.changes import Output
from gpumon.model.selftest.facts import Facts
from gpumon.model.source_lines import Line, LogSummary

_HEADINGS: dict[str, tuple[type, ...]] = {
    "The job": (Job,),
    "What gpumon made of its output": (LogSummary, Output),
    "Your code": (Line,),
    "Your files and functions": (Source,),
    "Its environment": (Facts,),
}
_OTHER, _LIBRARIES = "The machine, and other readings", "Libraries' files and functions"


def texts_in(records: Iterable[object]) -> str:
    """Return each text of a recording once, under headings. All else in it is numbers."""
    found: dict[str, dict[str, None]] = {title: {} for title in (*_HEADINGS, _OTHER, _LIBRARIES)}

    def visit(value: object, heading: str, label: str = "") -> None:
        if isinstance(value, Frame):
            heading = "Your files and functions" if value.is_users else _LIBRARIES
            value, label = f"{value.file}: {value.function}", ""
        elif isinstance(value, Job) and value.arguments:
            value = replace(value, arguments=(" ".join(value.arguments),))
        if type(value) is str and value.strip():
            found[heading][label + value.strip()] = None
        elif isinstance(value, tuple):
            for item in value:
                visit(item, heading, label)
        elif is_dataclass(value):
            own = next((t for t, kinds in _HEADINGS.items() if isinstance(value, kinds)), heading)
            for name, item in vars(value).items():
                visit(item, own, "" if name in ("text", "file") else f"{name.replace('_', ' ')}: ")

    visit(tuple(records), _OTHER)
    parts = ([title, *(f"  {text}" for text in texts)] for title, texts in found.items() if texts)
    return "\n\n".join(map("\n".join, parts))
