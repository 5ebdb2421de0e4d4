"""The journal lists what gpumon added to an environment. It is stored there, for a later Undo."""

import contextlib
import json
import os
from pathlib import Path

from gpumon.agent.selftest.environments.layout import is_inside
from gpumon.atomic_files import AS_USUAL, text_of, write_atomically

_FILE = "gpumon-changes.json"
_FORMAT_VERSION = 1

Entries = dict[str, dict[str, str]]
"""This maps each change to its files, and each file to its text or its link's target."""


def read(prefix: Path) -> Entries:
    """Return the files that are still as gpumon made them, since it may remove no others."""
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
        name: {_relative(prefix, Path(file)): content for file, content in files.items()}
        for name, files in entries.items()
    }
    stored = json.dumps({"version": _FORMAT_VERSION, "changes": changes}, indent=2)
    write_atomically(prefix / _FILE, stored.encode(), AS_USUAL)


def _relative(prefix: Path, file: Path) -> str:
    """Return the path from the prefix, since several paths can lead to one environment."""
    return os.path.relpath(file.parent.resolve() / file.name, prefix.resolve())


def _content(file: Path) -> str:
    return os.readlink(file) if file.is_symlink() else text_of(file)
