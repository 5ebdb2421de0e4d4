"""Each check adds its rows to the table on disk, so that parts can be run one at a time."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from enum import StrEnum
from itertools import chain
from pathlib import Path
from typing import Any

from gpumon.atomic_files import write_atomically
from gpumon.model.errors import UserError
from gpumon.monitor.sharing.drafts import names_on_this_computer
from gpumon.reports.redaction import redacted


class Result(StrEnum):
    PASSED = "passed"
    FAILED = "FAILED"
    NOTED = "noted"
    """The row is a measurement, or a difference that is not a fault."""
    SKIPPED = "skipped"


@dataclass(frozen=True)
class Row:
    check: str
    expected: str
    seen: str
    result: Result


def passed_if(condition: bool) -> Result:
    return Result.PASSED if condition else Result.FAILED


def save_check(
    folder: Path, part: str, check: str, set_up: str, rows: Sequence[Row], parts: list[str]
) -> None:
    """Replace the check's rows in results.json and results.md. This may raise OSError."""
    names, stored = names_on_this_computer(), folder / "results.json"
    shareable = [{key: redacted(text, names) for key, text in asdict(row).items()} for row in rows]
    try:
        results = json.loads(stored.read_bytes()) if stored.exists() else {}
        entry = results.setdefault(part, {"checks": {}})
        entry["set_up"], entry["checks"][check] = set_up, shareable
        table = "\n".join(_markdown({name: results[name] for name in parts if name in results}))
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise UserError(
            f"{stored} is not the suite's. Choose another folder with --out."
        ) from error
    write_atomically(stored, json.dumps(results, indent=1).encode())
    write_atomically(folder / "results.md", f"{table}\n".encode())


def _markdown(results: dict[str, Any]) -> Iterator[str]:
    rows = {part: list(chain(*entry["checks"].values())) for part, entry in results.items()}
    counts = Counter(row["result"] for row in chain(*rows.values()))
    yield from ("# gpumon's suite for real cards", "")
    yield ", ".join(f"{counts[result]} {result.lower()}" for result in Result) + "."
    for part, entry in results.items():
        yield from ("", f"## {part}", "", _escaped(entry["set_up"]), "")
        yield from ("| Check | Expected | Seen | Result |", "|---|---|---|---|")
        yield from (f"| {' | '.join(map(_escaped, row.values()))} |" for row in rows[part])


def _escaped(text: str) -> str:
    return re.sub(r"[\\`*\[\]<>|]|__", r"\\\g<0>", " ".join(text.split()))
