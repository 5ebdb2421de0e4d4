"""The search for a library, as the operating system would make it for one framework."""

from pathlib import Path
from typing import NamedTuple, Optional, Protocol

from gpumon.model.selftest.facts import Via


class Found(NamedTuple):
    path: Path
    via: Via


class Loader(Protocol):
    folders: list[Path]
    """Those that it searches, as far as they are known."""
    link_folder: Optional[Path]
    search_is_known: bool

    def file_name(self, role: str, version: str) -> str: ...

    def any_version(self, role: str) -> str:
        """A pattern for the names that other releases give this library."""

    def find(self, name: str) -> Optional[Found]: ...

    def damage(self, path: Path) -> Optional[str]:
        """Why the file itself would not load."""

    def unmet_needs(self, path: Path, placed_in: Optional[Path] = None) -> list[str]:
        """Libraries that it needs, and that would not be found if it lay in that folder."""

    def note_loaded(self, name: str) -> None:
        """What is already loaded is found wherever it lies."""

    def version(self, path: Path) -> Optional[str]: ...
