"""What a job's machine knows about how it stopped."""

from dataclasses import dataclass
from typing import Optional

from gpumon.model.source_lines import LogSummary

# Linux's numbers, as an ending may be read on Windows.
_SIGNALS = [
    "HUP",
    "INT",
    "QUIT",
    "ILL",
    "TRAP",
    "ABRT",
    "BUS",
    "FPE",
    "KILL",
    "USR1",
    "SEGV",
    "USR2",
    "PIPE",
    "ALRM",
    "TERM",
    "STKFLT",
    "CHLD",
    "CONT",
    "STOP",
    "TSTP",
    "TTIN",
    "TTOU",
    "URG",
    "XCPU",
    "XFSZ",
    "VTALRM",
    "PROF",
    "WINCH",
    "IO",
    "PWR",
    "SYS",
]
_CRASH_SIGNALS = ("SIGILL", "SIGTRAP", "SIGABRT", "SIGBUS", "SIGFPE", "SIGSEGV", "SIGSYS")
_PASSED_ON_BY_A_SHELL = (129, 130, 132, 134, 135, 136, 137, 139, 143)
_WINDOWS_CTRL_C = 0xC000013A
_WINDOWS_ERRORS = range(0xC0000000, 0xF0000000)


@dataclass(frozen=True)
class Status:
    """How a process exited: with a code, or by a signal."""

    code: Optional[int] = None
    signal: Optional[str] = None

    @staticmethod
    def of(number: int) -> "Status":
        """As Python's `returncode` has it, with a signal's number negated."""
        if -64 <= number < 0:
            name = _SIGNALS[-number - 1] if -number <= len(_SIGNALS) else str(-number)
            return Status(signal=f"SIG{name}")
        return Status(number & 0xFFFFFFFF)

    @property
    def meant_signal(self) -> Optional[str]:
        """Shells and launchers report their child's signal as 128 and its number."""
        if self.code is not None and self.code in _PASSED_ON_BY_A_SHELL:
            return Status.of(128 - self.code).signal
        return self.signal

    @property
    def is_interrupt(self) -> bool:
        return self.meant_signal in ("SIGINT", "SIGQUIT") or self.code == _WINDOWS_CTRL_C

    @property
    def is_native_crash(self) -> bool:
        is_of_windows = (self.code or 0) in _WINDOWS_ERRORS and not self.is_interrupt
        return is_of_windows or self.meant_signal in _CRASH_SIGNALS

    @property
    def in_words(self) -> str:
        if self.code is None:
            return f"the signal {self.signal}"
        return f"exit code 0x{self.code:X}" if self.code > 0xFFFF else f"exit code {self.code}"


@dataclass(frozen=True)
class Note:
    """What the companion left."""

    traceback: str = ""
    """Of an exception that nothing caught."""
    crash: str = ""
    """Python's list of its threads after a native crash, as recordings by 0.2.0 have it."""
    reached_exit: bool = False
    """Python shut itself down, and was not ended from outside."""
    was_interrupted: bool = False
    time: Optional[float] = None


@dataclass(frozen=True)
class ProcessExit:
    pid: int
    status: Optional[Status] = None
    note: Optional[Note] = None
    """None without the companion."""
    seconds_before: float = 0.0
    """For a worker, how long the job outlived it."""
    did_the_work: bool = False
    """A worker that used more CPU time than the job's first process."""


@dataclass(frozen=True)
class ExitReport:
    """All that the job's machine knows about its ending."""

    main: ProcessExit
    workers: tuple[ProcessExit, ...] = ()
    """Those that failed shortly before, the earliest first."""
    log_end: str = ""
    ran_out_of_ram: Optional[bool] = None
    """The system says that it did, just then."""
    faulting_module: Optional[str] = None
    was_ended_by_user: bool = False
    """Through gpumon."""
    was_watched: bool = True
    is_alive: bool = False
    machine_restarted: bool = False
    summary: Optional[LogSummary] = None
    """In a recording, in place of the log and the notes' texts."""


@dataclass(frozen=True)
class CellEnd:
    """A notebook's cell has ended, and its kernel lives on."""

    seconds: float
    traceback: str = ""
    summary: Optional[LogSummary] = None
    """In a recording, in place of the traceback."""
