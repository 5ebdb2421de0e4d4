"""What gpumon can change inside a Python environment, once the user has agreed to it."""

from dataclasses import dataclass
from typing import Optional, Union

from gpumon.model.source_lines import LogSummary


@dataclass(frozen=True)
class Variable:
    name: str
    value: Optional[str]
    """None removes it."""


@dataclass(frozen=True)
class LinkFiles:
    files: tuple[str, ...]
    folder: str


@dataclass(frozen=True)
class StartupSetting:
    """Made each time that the environment's Python starts, whatever launches it."""

    name: str
    """The id of the finding that it mends."""
    defaults: tuple[Variable, ...] = ()
    flags: tuple[Variable, ...] = ()
    """Added to what the variable already holds."""
    dll_folders: tuple[str, ...] = ()


@dataclass(frozen=True)
class Install:
    add: tuple[str, ...]
    remove: tuple[str, ...] = ()
    """Removed first."""
    index_url: Optional[str] = None
    with_conda: bool = False


@dataclass(frozen=True)
class AddCompanion:
    """Lets gpumon read the stacks of the environment's jobs, from their next start."""


COMPANION = "companion"
"""Its name among the changes that can be undone."""
Change = Union[LinkFiles, StartupSetting, Install, AddCompanion]


@dataclass(frozen=True)
class Preview:
    """Exactly what a change would do."""

    steps: tuple[str, ...] = ()
    dry_run: str = ""
    refusal: Optional[str] = None
    files: tuple[tuple[str, str], ...] = ()
    """Each new file with its text, where the steps do not show that."""
    added: tuple[str, ...] = ()
    """Packages, each with its version."""
    removed: tuple[str, ...] = ()
    download_mib: Optional[float] = None


@dataclass(frozen=True)
class Applied:
    """A change that can be undone."""

    name: str
    files: tuple[str, ...]


@dataclass(frozen=True)
class Done:
    summary: str


@dataclass(frozen=True)
class Output:
    """What an installer or a job has printed."""

    text: str
    file: str = ""
    summary: Optional[LogSummary] = None
    """In a recording, where the text is only the phrases that gpumon knows."""
