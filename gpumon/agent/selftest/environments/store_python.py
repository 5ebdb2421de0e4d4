"""Python from the Microsoft Store, whose parts lie in three places.

Its own folder cannot be run from, or written to. It is started through an alias, and pip installs
into the user's data for that app.
"""

import os
import re
from pathlib import Path
from typing import Optional

_APP = re.compile(
    r"(PythonSoftwareFoundation\.Python\.3\.\d+)_(?:[^/\\]*_)?([a-z\d]{13})(?=[/\\]|$)"
)


def store_pythons(home: Path) -> list[Path]:
    folders = _aliases(home).glob("PythonSoftwareFoundation.Python.3.*")
    return sorted(filter(None, (alias_for(folder, home) for folder in folders)))


def alias_for(place: Path, home: Path) -> Optional[Path]:
    """The way to start it, from any of its three places. None for any other Python."""
    # What it writes under AppData lands in its own data, and that includes Poetry's environments.
    is_a_venv = any(os.path.isfile(each / "pyvenv.cfg") for each in (place, *place.parents))
    found = None if is_a_venv else _APP.search(str(place))
    alias = _aliases(home) / f"{found[1]}_{found[2]}" / "python.exe" if found else None
    # An alias is a kind of link that only Windows' own launcher can follow.
    return alias if alias and os.path.lexists(alias) else None


def store_packages(alias: Path, home: Path) -> list[Path]:
    data = home / "AppData/Local/Packages" / alias.parent.name
    return sorted(data.glob("LocalCache/local-packages/Python3*/site-packages"))


def _aliases(home: Path) -> Path:
    return home / "AppData/Local/Microsoft/WindowsApps"
