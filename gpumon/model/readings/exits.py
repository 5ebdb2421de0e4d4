"""These records hold what a job's machine knows about how the job stopped."""

from dataclasses import dataclass
from typing import Optional

from gpumon.model.readings.results import Fit
from gpumon.model.readings.slurm import SlurmEnd
from gpumon.model.source_lines import LogSummary

SAVES_WITHIN_S = 600
"""A job that lives longer than this after the user's Ctrl+C has carried on (heuristic)."""
_SIGNALS = (
    "HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT CHLD CONT STOP "
    "TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS"
)
"""These are in Linux's order, from 1. The `signal` module differs when the app is on Windows."""
_CRASH_SIGNALS = ("SIGILL", "SIGTRAP", "SIGABRT", "SIGBUS", "SIGFPE", "SIGSEGV", "SIGSYS")
_PASSED_ON_BY_A_SHELL = (129, 130, 132, 134, 135, 136, 137, 139, 143)
_WINDOWS_CTRL_C = 0xC000013A
_WINDOWS_ERRORS = range(0xC0000000, 0xF0000000)


@dataclass(frozen=True)
class Status:
    """A process exits either with a code or by a signal."""

    code: Optional[int] = None
    signal: Optional[str] = None

    @staticmethod
    def of(number: int) -> "Status":
        """Return the status for a Python `returncode`, which is negative for a signal."""
        if -64 <= number < 0:
            names = dict(enumerate(_SIGNALS.split(), 1))
            return Status(signal=f"SIG{names.get(-number, -number)}")
        return Status(number & 0xFFFFFFFF)

    @property
    def meant_signal(self) -> Optional[str]:
        """Return the signal, even if a shell or a launcher reported it as 128 plus its number."""
        if self.code is not None and self.code in _PASSED_ON_BY_A_SHELL:
            return Status.of(128 - self.code).signal
        return self.signal

    @property
    def is_interrupt(self) -> bool:
        return self.meant_signal in ("SIGINT", "SIGQUIT") or self.code == _WINDOWS_CTRL_C

    @property
    def is_native_crash(self) -> bool:
        is_a_windows_fault = (self.code or 0) in _WINDOWS_ERRORS and not self.is_interrupt
        return is_a_windows_fault or self.meant_signal in _CRASH_SIGNALS

    @property
    def in_words(self) -> str:
        if self.code is None:
            return f"the signal {self.signal}"
        return f"exit code 0x{self.code:X}" if self.code > 0xFFFF else f"exit code {self.code}"


@dataclass(frozen=True)
class Note:
    """The companion has noted this about the end of its process."""

    traceback: str = ""
    """This is the traceback of an uncaught exception."""
    crash: str = ""
    """Only recordings by 0.2.0 have this list of Python's threads after a native crash."""
    reached_exit: bool = False
    """Python shut itself down, and was not ended from outside."""
    was_interrupted: bool = False
    time: Optional[float] = None


@dataclass(frozen=True)
class ProcessExit:
    pid: int
    status: Optional[Status] = None
    note: Optional[Note] = None
    """A process without the companion has no note."""
    seconds_before: float = 0.0
    """A worker ended this long before its job."""
    did_the_work: bool = False
    """This worker was the job's busiest process more often than the main process was."""


@dataclass(frozen=True)
class CellEnd:
    """A notebook's cell has ended, and its kernel is still running."""

    seconds: float = 0.0
    """Only the companion knows how long the cell ran."""
    traceback: str = ""
    summary: Optional[LogSummary] = None
    """A recording holds this summary in place of the traceback."""
    is_outcome_known: bool = True


@dataclass(frozen=True)
class ExitReport:
    main: ProcessExit
    workers: tuple[ProcessExit, ...] = ()
    """These workers failed shortly before the job ended. The earliest comes first."""
    log_end: str = ""
    ran_out_of_ram: Optional[bool] = None
    """The system reported that it ran out of RAM just as the job ended."""
    faulting_module: Optional[str] = None
    was_ended_by_user: bool = False
    """The user ended the job from gpumon."""
    was_watched: bool = True
    is_alive: bool = False
    machine_restarted: bool = False
    summary: Optional[LogSummary] = None
    """A recording holds this summary in place of the log and the notes' texts."""
    results: tuple[Fit, ...] = ()
    """These hold the last values of the job's metrics, which no sample has brought."""
    cell_end: Optional[CellEnd] = None
    """This cell of a notebook ended after the last sample."""
    slurm: Optional[SlurmEnd] = None
    """The Slurm job that it ran in has ended too."""
