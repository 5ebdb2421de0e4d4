"""This module finds the files under resources/."""

from pathlib import Path


def resource(name: str) -> Path:
    """Return a file's path: inside the package once installed, and beside it in a checkout."""
    package = Path(__file__).parent
    installed = package / "resources" / name
    return installed if installed.exists() else package.parent / "resources" / name
