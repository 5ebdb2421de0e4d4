"""These records describe how a job was started, and the runs that gpumon starts after it."""

from dataclasses import dataclass

RUN_VARIABLE = "GPUMON_RUN"
"""A run that gpumon has started has its id in this environment variable."""


@dataclass(frozen=True)
class NextRun:
    script: str = ""
    """This is a path, or "-m" followed by a space and the name of a module."""
    arguments: tuple[str, ...] = ()
    launcher: tuple[str, ...] = ()
    """These words come between Python and the script, as torchrun and its options do."""
    id: str = ""

    @property
    def is_a_module(self) -> bool:
        return self.script.startswith("-m ")

    @property
    def name(self) -> str:
        return self.script.removeprefix("-m ").replace("\\", "/").rpartition("/")[2]

    @property
    def words(self) -> tuple[str, ...]:
        """Return the arguments to pass to Python."""
        script = self.script.split(None, 1) if self.is_a_module else [self.script]
        return (*self.launcher, *script, *self.arguments)


@dataclass(frozen=True)
class JobLaunch:
    python: str
    folder: str
    run: NextRun
    """This would run the job again. Its arguments are whole, so it is never recorded."""
    is_on_windows: bool = False


@dataclass(frozen=True)
class StartedRun:
    """The pid and the start time are those of the small process that waits for the run."""

    id: str
    pid: int
    started: float
    log: str
