"""This module makes the companion's files, and lists the Pythons that this user added them to."""

import contextlib
import json
import os
from pathlib import Path

from gpumon.atomic_files import make_private, make_private_folder, write_atomically

_MODULE = "gpumon_companion"
MODULE_FILE = f"{_MODULE}.py"
_FORMAT_VERSION = 1
# Without the guard, a failure would print its error in every Python of the environment.
_GUARDED_START = f"try:\n import {_MODULE}; {_MODULE}.start()\nexcept Exception:\n pass"


def module_text() -> str:
    return Path(__file__).with_name(MODULE_FILE).read_text(encoding="ascii")


def companion_files(python_version: str) -> dict[str, str]:
    """Return each file's text by its name, in the order in which to add the files."""
    files = {
        MODULE_FILE: module_text(),
        f"{_MODULE}.pth": f"import sys; exec({_GUARDED_START!a})\n",
    }
    # Python 3.18 runs only .start files. The three releases before it run either kind, and take
    # several milliseconds longer over a .start file.
    if not python_version.startswith(("3.15.", "3.16.", "3.17.")):
        files[f"{_MODULE}.start"] = f"{_MODULE}:start\n"
    return files


def known_places() -> list[str]:
    """Return the Pythons that got the companion. Their journals say if it is still there."""
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        places = json.loads(_list_path().read_bytes())["places"]
        return [place for place in places if isinstance(place, str)]
    return []


def note_place(python: str, has_companion: bool) -> None:
    places = [place for place in known_places() if place != python]
    if has_companion:
        places.append(python)
    with contextlib.suppress(OSError):
        make_private_folder(_list_path().parent)
        stored = json.dumps({"version": _FORMAT_VERSION, "places": places}, indent=2)
        write_atomically(_list_path(), stored.encode())


def make_list_private() -> None:
    for path in (_list_path().parent, _list_path()):
        make_private(path)


def _list_path() -> Path:
    state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    return Path(state, "gpumon", "companions.json")
