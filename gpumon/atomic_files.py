"""These functions write private files that are never half written, and read optional ones."""

import contextlib
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Union

PRIVATE, AS_USUAL = 0o600, 0o666
_FOR_OTHERS = 0o077


def make_private(path: Path) -> None:
    """Take all rights to a file or folder away from other users, if it exists and that is allowed.

    On Windows this changes nothing, as a user's profile is private already.
    """
    with contextlib.suppress(OSError):
        mode = path.stat().st_mode & 0o7777
        if os.name != "nt" and mode & _FOR_OTHERS:
            path.chmod(mode & ~_FOR_OTHERS)


def make_private_folder(path: Path) -> None:
    """Make a folder for gpumon, or close an existing one to other users. This can raise OSError."""
    if not path.parent.exists() and path.parent != path:
        make_private_folder(path.parent)
    # On Windows, 0o700 would shut the user out of a folder that they made as administrator.
    path.mkdir(0o777 if os.name == "nt" else 0o700, exist_ok=True)
    make_private(path)


def open_private(name: str, flags: int) -> int:
    """Open a file as the `opener` of `open` does, so that a new one is private from the start."""
    return os.open(name, flags, PRIVATE)


def write_atomically(
    path: Path, content: Union[bytes, Iterable[bytes]], mode: int = PRIVATE
) -> None:
    """Replace a file with the content, which may come in pieces, or raise OSError."""
    draft = path.with_name(f".gpumon-{os.urandom(6).hex()}.tmp")
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.writelines([content] if isinstance(content, bytes) else content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def text_of(path: Path) -> str:
    """Return the file's text, or an empty string if it cannot be read."""
    try:
        return path.read_text(encoding="utf-8", errors="replace")
    except OSError:
        return ""
