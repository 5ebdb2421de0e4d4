"""What gpumon has added to an environment. It is kept inside it, so Undo outlasts a restart."""

import contextlib
import json
import os
from pathlib import Path

from gpumon.agent.selftest.environments.layout import is_inside, text_of
from gpumon.atomic_files import AS_USUAL, write_atomically
from gpumon.model.selftest.changes import Applied

_FILE = "gpumon-changes.json"
_FORMAT_VERSION = 1

Entries = dict[str, dict[str, str]]
"""For each change, its files, each with its link's target or its text."""


def read(prefix: Path) -> Entries:
    """Only files that are still as gpumon made them, as any other is not gpumon's to remove."""
    with contextlib.suppress(ValueError, KeyError, TypeError, AttributeError):
        entries = {
            name: {
                str(prefix / file): content
                for file, content in files.items()
                if is_inside(prefix / file, prefix) and _content(prefix / file) == content
            }
            for name, files in json.loads(text_of(prefix / _FILE))["changes"].items()
        }
        return {name: files for name, files in entries.items() if files}
    return {}


def write(prefix: Path, entries: Entries) -> None:
    if not entries:
        (prefix / _FILE).unlink(missing_ok=True)
        return
    changes = {
        name: {_within(prefix, Path(file)): content for file, content in files.items()}
        for name, files in entries.items()
    }
    stored = json.dumps({"version": _FORMAT_VERSION, "changes": changes}, indent=2)
    write_atomically(prefix / _FILE, stored.encode(), AS_USUAL)


def applied(prefix: Path) -> tuple[Applied, ...]:
    return tuple(Applied(name, tuple(files)) for name, files in read(prefix).items())


def _within(prefix: Path, file: Path) -> str:
    """Relative, as the same environment can be reached by several paths."""
    return os.path.relpath(file.parent.resolve() / file.name, prefix.resolve())


def _content(file: Path) -> str:
    return os.readlink(file) if file.is_symlink() else text_of(file)
