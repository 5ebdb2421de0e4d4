"""What the dry run of pip, uv or conda says would be added, removed and downloaded."""

import contextlib
import json
import re
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Optional

from gpumon.model.units import MIB

_CONDA_SECTION = re.compile(r"The following (?:NEW )?packages will be (\w+).*?:\n\n((?: .*\n?)+)")
_CONDA_TOTAL = re.compile(r"Total(?: download)?: +([\d.]+) ?([KMG]?)B")
_TO_MIB = {"": 1 / MIB, "K": 1 / 1024, "M": 1, "G": 1024}


def packages_in(output: str) -> tuple[list[str], list[str]]:
    """Those added, and those removed."""
    added: list[str] = []
    removed: list[str] = []
    for line in re.findall(r"(?m)^Would install (?!\d+ package)(.*)", output):
        added += [" ".join(word.rsplit("-", 1)) for word in line.split()]
    for sign, name, version in re.findall(r"(?m)^ +([-+]) ([\w.-]+)(?:==| +)(\d\S*)", output):
        (added if sign == "+" else removed).append(f"{name} {version}")
    for kind, rows in _CONDA_SECTION.findall(output):
        names = [row.split()[0] for row in rows.splitlines() if row.strip()]
        if kind != "downloaded":
            (removed if kind == "REMOVED" else added).extend(names)
    return added, removed


def download_mib(output: str, pip_report: Path) -> Optional[float]:
    """None unless every file's size is known. uv gives none."""
    if total := _CONDA_TOTAL.search(output):
        return float(total[1]) * _TO_MIB[total[2]]
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
        planned = json.loads(pip_report.read_bytes())["install"]
        with ThreadPoolExecutor(8) as pool:
            return sum(pool.map(_size_of, [each["download_info"]["url"] for each in planned])) / MIB
    return None


def _size_of(url: str) -> int:
    """A new pip downloads nothing in a dry run, so this asks the index that pip has just asked."""
    with urllib.request.urlopen(urllib.request.Request(url, method="HEAD"), timeout=5) as answer:
        return int(answer.headers["Content-Length"])
