"""Folders that are slow to make, and so are kept between runs and shared between workers."""

from filelock import FileLock


def made_once(folder, make):
    """Calls `make(folder)` unless some run has finished doing so. Other workers wait for it."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_name(f"{folder.name}.lock")):
        if not (folder / "ready").exists():
            make(folder)
            (folder / "ready").touch()
    return folder
