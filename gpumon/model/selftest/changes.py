"""These records describe what gpumon can change in an environment, once the user has agreed."""

from dataclasses import dataclass
from typing import Optional, Union

from gpumon.model.source_lines import LogSummary


@dataclass(frozen=True)
class Variable:
    name: str
    value: Optional[str]
    """A value of None removes the variable."""


@dataclass(frozen=True)
class LinkFiles:
    files: tuple[str, ...]
    folder: str


@dataclass(frozen=True)
class StartupSetting:
    """This setting is made each time the environment's Python starts, whatever launches it."""

    name: str
    """This is the id of the finding that the setting fixes."""
    defaults: tuple[Variable, ...] = ()
    flags: tuple[Variable, ...] = ()
    """Each flag is added to what its variable already holds."""
    dll_folders: tuple[str, ...] = ()


@dataclass(frozen=True)
class Install:
    add: tuple[str, ...]
    remove: tuple[str, ...] = ()
    """These packages are removed before the others are added."""
    index_url: Optional[str] = None
    with_conda: bool = False


@dataclass(frozen=True)
class AddCompanion:
    """The companion lets gpumon read the stacks of an environment's jobs, from their next start."""


COMPANION = "companion"
"""The companion has this name among the changes that can be undone."""
Change = Union[LinkFiles, StartupSetting, Install, AddCompanion]


@dataclass(frozen=True)
class Preview:
    steps: tuple[str, ...] = ()
    dry_run: str = ""
    refusal: Optional[str] = None
    files: tuple[tuple[str, str], ...] = ()
    """This pairs each new file with its text, where the steps do not show the text."""
    added: tuple[str, ...] = ()
    """Each entry names a package and its version."""
    removed: tuple[str, ...] = ()
    download_mib: Optional[float] = None


@dataclass(frozen=True)
class Applied:
    """This change has been made, and can be undone."""

    name: str
    files: tuple[str, ...]


@dataclass(frozen=True)
class Done:
    summary: str


@dataclass(frozen=True)
class Output:
    """This is what an installer or a job has printed."""

    text: str
    file: str = ""
    summary: Optional[LogSummary] = None
    """A recording has this summary, as its text keeps only the phrases that gpumon knows."""
