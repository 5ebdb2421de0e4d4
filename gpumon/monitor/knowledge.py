"""This module loads the texts and tables that analysis works from."""

import csv
import tomllib
from functools import cache
from typing import Any

from gpumon.analysis.knowledge import CudaRelease, Knowledge, ScriptError, compile_signs, version
from gpumon.model.results.findings import Catalogue
from gpumon.resource_files import resource

CATALOGUE_FILES = {
    "setup": "The driver and the install",
    "running": "While a program runs",
    "endings": "Why a job stopped",
    "hangs": "Why a job has stalled",
    "time": "Where a job's time goes",
    "harmless": "Harmless and good lines",
}


@cache
def knowledge() -> Knowledge:
    entries: dict[str, Any] = {}
    for file in CATALOGUE_FILES:
        entries |= table(f"findings/{file}")
    rows = csv.reader(resource("cuda-releases.csv").read_text().splitlines()[1:])
    releases = tuple(
        CudaRelease(version(cuda), int(driver), int(oldest), int(newest), cudnn)
        for cuda, driver, oldest, newest, cudnn in rows
    )
    signs = compile_signs(table("log-signs"))
    errors = tuple(
        ScriptError(entry["pattern"], entry["title"], " ".join(entry["fix"].split()))
        for entry in table("script-errors").values()
    )
    examples = {name: entry["examples"] for name, entry in entries.items() if "examples" in entry}
    return Knowledge(Catalogue(entries), releases, signs, examples, errors)


def table(name: str) -> dict[str, Any]:
    return tomllib.loads(resource(f"{name}.toml").read_text(encoding="utf-8"))
