"""This module knows each tool's column names, and finds a table's header and format by them."""

import csv
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from gpumon.model.errors import RecordingError


class Format(NamedTuple):
    name: str
    columns: Mapping[str, tuple[str, ...]]
    required: tuple[str, ...] = ("gpu_percent",)
    is_tool_log: bool = True
    """A tool's log has local times, and the tool may have been restarted in mid-row."""

    def names_of(self, column: str) -> list[tuple[str, ...]]:
        """Return a column's names in groups. The first group that a header matches is used."""
        names = self.columns.get(column, ())
        if self.name != "HWiNFO" or column != "gpu_percent":
            return [(name,) for name in names]
        # One log can hold cards of several makers, each with its own name for the load.
        return [tuple(name for name in names if name not in _D3D_LOADS), _D3D_LOADS]


QUANTITIES = {
    "gpu_percent": 100,
    "cpu_cores": 4096,
    "gpu_memory_mib": 1e12,
    "ram_mib": 1e12,
    "disk_read_mib_s": 1e12,
    "gpu_memory_total_mib": 1e12,
    "ram_total_mib": 1e12,
}
"""Each quantity has its greatest valid value."""

_D3D_LOADS = (
    *("gpu_d3d_usage", "gpu_d3d_auslastung", "gpu_d3d_使用率"),
    *("utilização_de_d3d_gpu", "использование_d3d_гп"),
)
"""These loads omit CUDA's work, so they are used only if a log has no other load."""

_OWN = Format(
    "gpumon",
    {name: (name,) for name in ("time", "seconds", *QUANTITIES)},
    required=("time", "gpu_percent", "cpu_cores"),
    is_tool_log=False,
)
_FORMATS = (
    _OWN,
    Format(
        "nvidia-smi",
        {
            "time": ("timestamp", "time", "datetime", "date"),
            "card": ("index", "uuid", "gpu_uuid", "pci.bus_id", "gpu_bus_id", "serial"),
            "card_name": ("name", "gpu_name"),
            "gpu_percent": ("utilization.gpu", "utilization_gpu"),
            "gpu_memory_mib": ("memory.used", "memory_used"),
            "gpu_memory_total_mib": ("memory.total", "memory_total"),
        },
    ),
    Format(
        "nvidia-smi dmon",
        {
            "date": ("date",),
            "time": ("time",),
            "card": ("gpu",),
            "gpu_percent": ("sm",),
            "gpu_memory_mib": ("fb",),
        },
        required=("card", "gpu_percent"),
    ),
    Format(
        "HWiNFO",
        {
            "date": ("date",),
            "time": ("time",),
            "gpu_percent": (
                *("gpu_core_load", "gpu_utilization", "gpu_load", "gpu_kernlast"),
                *("gpu_kern_auslastung", "gpu_核心使用率", "carga_do_núcleo_da_gpu"),
                *_D3D_LOADS,
            ),
            "cpu_percent": (
                *("total_cpu_usage", "gesamte_cpu_auslastung", "cpu_总使用率"),
                *("uso_total_da_cpu", "uso_total_de_cpu", "общая_загрузка_цп"),
            ),
            "gpu_memory_mib": ("gpu_memory_allocated", "gpu_d3d_memory_dedicated"),
            "ram_mib": ("physical_memory_used",),
        },
        required=("date", "time", "gpu_percent"),
    ),
    Format(
        "GPU-Z",
        {
            "time": ("date",),
            "gpu_percent": ("gpu_load",),
            "gpu_memory_mib": (
                "memory_used",
                "memory_used_(dedicated)",
                "memory_usage_(dedicated)",
            ),
            "ram_mib": ("system_memory_used",),
        },
        required=("time", "gpu_percent"),
    ),
)
_USER_NAMED = Format(
    "table",
    {
        **{name: (name,) for name in ("date", *QUANTITIES)},
        **{
            column: (column, *names, *_FORMATS[2].columns.get(column, ()))
            for column, names in _FORMATS[1].columns.items()
        },
    },
)
_CPU_THREAD_COLUMN = re.compile(r"(\w\w?_){0,2}(core|cpu)_?#?\d+(_(t|thread_#)\d+)?_(usage|使用率)")
"""HWiNFO has a column for each CPU thread, and gives the CPU's load as a share of them all."""


def plain_name(heading: str) -> str:
    """Turn a heading such as "GPU Load [%]" into a name such as "gpu_load"."""
    return re.sub(r"[\s-]+", "_", re.sub(r"\[.*|\(%\)", "", heading).strip("# \t\ufeff").lower())


_DELIMITERS = ",;\t| "
_NO_HEADER = (
    "row 1: there is no header that gpumon knows, such as time,gpu_percent,cpu_cores. Name its "
    "columns with gpumon replay --columns, as in --columns timestamp,utilization.gpu,memory.used"
)


class Header(NamedTuple):
    format: Format
    names: list[str]
    delimiter: str
    rows_before_data: int

    def places(self, column: str) -> list[int]:
        """Return a column's indices. There are several if each card has its own column."""
        for names in self.format.names_of(column):
            places = [place for place, each in enumerate(self.names) if each in names]
            if places:
                return places
        return []

    def place(self, column: str) -> int | None:
        return next(iter(self.places(column)), None)

    @property
    def cpu_threads(self) -> int:
        return sum(_CPU_THREAD_COLUMN.fullmatch(name) is not None for name in set(self.names))


def find_header(lines: Sequence[str]) -> Header:
    """Find the header among a file's first lines, as a title may stand above it."""
    most_found, complaint = 0, _NO_HEADER
    for number, line in enumerate(lines, start=1):
        for delimiter in _DELIMITERS:
            names = _names_in(line, delimiter)
            for each in _FORMATS:
                header = Header(each, names, delimiter, number)
                if all(header.places(column) for column in each.required):
                    return _checked(header)
            missing = [name for name in _OWN.required if name not in names]
            found = len(_OWN.required) - len(missing)
            is_meant_for_us = "gpu_percent" in names or "cpu_cores" in names
            if found > most_found and is_meant_for_us and delimiter != " ":
                most_found = found
                complaint = f"row {number}: the header has no column named {', '.join(missing)}"
    raise RecordingError(complaint)


def header_named(columns: Sequence[str], lines: Sequence[str]) -> Header:
    """Make a header from the column names that the user gave for a file that has none."""
    names = list(map(plain_name, columns))
    first = next(line for line in lines if line.strip())
    counts = {each: len(_names_in(first, each)) for each in _DELIMITERS}
    delimiter = next((each for each, count in counts.items() if count >= len(names)), None)
    delimiter = next((each for each, count in counts.items() if count == len(names)), delimiter)
    header = Header(_USER_NAMED, names, delimiter or ",", 0)
    if not header.places("gpu_percent"):
        raise RecordingError("--columns has to name the GPU's load: utilization.gpu or gpu_percent")
    if delimiter is None or (delimiter == " " and counts[","] > 1):
        count = max(counts[each] for each in _DELIMITERS.strip(" "))
        raise RecordingError(f"--columns names {len(names)} columns, but its rows have {count}")
    return header


def _names_in(line: str, delimiter: str) -> list[str]:
    line = line.strip("\r\n").lstrip("# ").rstrip(" ")
    try:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:
        return []
    return list(map(plain_name, cells))


def _checked(header: Header) -> Header:
    for name in _OWN.required if header.format is _OWN else ():
        if header.names.count(name) > 1:
            row = header.rows_before_data
            raise RecordingError(f"row {row}: there are two columns named {name}")
    return header
