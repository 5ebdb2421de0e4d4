"""Each file in `libraries/` describes one library in these terms."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Callable, NamedTuple, Optional, Protocol

from gpumon.model.readings.jobs import FrameworkName
from gpumon.model.readings.profiles import Frame
from gpumon.model.readings.progress import Position
from gpumon.model.training.logbook import Logbook


class LiveValue(Protocol):
    """An object that is None, missing or unreadable is false, and all its readings are None."""

    address: int

    def at(self, path: str) -> "LiveValue":
        """Follow attributes, keys and indices, as in "state.log_history.-1". No property runs."""

    def is_a(self, class_name: str) -> bool: ...
    @property
    def class_name(self) -> str: ...
    @property
    def count(self) -> Optional[int]: ...
    @property
    def real(self) -> Optional[float]: ...
    @property
    def text(self) -> Optional[str]: ...
    @property
    def parts(self) -> Mapping[str, "LiveValue"]: ...
    @property
    def length(self) -> Optional[int]: ...
    @property
    def is_referenced(self) -> bool:
        """Return whether the object is still in use, so that what was read of it holds."""

    @property
    def moment(self) -> Optional[float]:
        """Return a `datetime` as seconds, which are good only for the time between two of them."""

    @property
    def as_word(self) -> str:
        """Return a number, a short text, True, False or None as it is written, or else "?"."""

    def members(self, start: int = 0) -> Sequence["LiveValue"]:
        """Return a list's items or a dict's values, from this index on."""

    def dict_keys(self) -> Sequence["LiveValue"]: ...


class LiveFrame(Protocol):
    frame: Frame

    def value(self, name: str) -> LiveValue: ...
    def module(self, name: str) -> LiveValue: ...
    def count(self, name: str) -> Optional[int]:
        """Return a local integer. This is safer than `value(name).count` for a fast counter."""


def number_in(value: LiveValue) -> Optional[float]:
    """Return a float or a whole number, as `max(0, x)` and an empty sum give either."""
    real = value.real
    return value.count if real is None else real


class ResultsReader:
    """A reader follows the object in which a trainer keeps its metrics, which is their owner.

    The owner is in the job's memory, or in the companion's note once the job has ended.
    """

    OWNER = ""
    """This is the name of the owner's class, or of one of its bases."""
    is_sampled = False
    """The owner holds only its latest values, so it has to be read in each epoch."""
    reached: Optional[float] = None
    """The last `read` found this many epochs done."""
    file: Optional[str] = None
    """The trainer writes its metrics to this file, whose rows the agent passes to `take_row`."""

    def __init__(self, logbook: Logbook, loop: Optional[LiveFrame]) -> None:
        """Take the loop's frame too, unless the fit was over before gpumon could see it."""
        self.logbook = logbook

    @staticmethod
    def owner_in(loop: LiveFrame) -> LiveValue:
        return loop.value("self")

    def identity(self, owner: LiveValue) -> Optional[str]:
        """Return what tells this fit from a later one at the same address, once there is any."""
        raise NotImplementedError

    def read(self, owner: LiveValue) -> bool:
        """Add what is new to the logbook, and return whether the fit has come to its end."""
        raise NotImplementedError

    def take_row(self, row: Mapping[str, float]) -> None:
        raise NotImplementedError


def first_known(counts: Iterable[Optional[int]]) -> Optional[int]:
    return next((count for count in counts if count is not None), None)


class Phase(Enum):
    """A phase is what a thread is doing. Where several cover one stack, the first listed wins."""

    PAUSED = "Paused"
    IMPORTING = "Importing"
    SAVING = "Saving"
    CLEARING = "Clearing caches"
    BETWEEN_STEPS = "Work between steps"
    TRACING = "Tracing and compiling"
    WORKERS = "Starting and stopping workers"
    NEW_EPOCH = "Setting up each epoch"
    FETCH = "Waiting for data"
    CALLBACK = "Your callbacks"
    DEBUGGING = "Debugging checks"
    BUILDING = "Building the model"
    OWN = "Your own code"
    COPY = "Copying to the GPU"
    OVERHEAD = "The framework's bookkeeping"
    STEP = "Running the model"
    EAGER = "Eager operations"
    SYNC = "Waiting for results"
    PREDICT = "Setting up predict"
    UNKNOWN = "A library that gpumon does not know"
    OUTSIDE = "Outside your code"


class Role(Enum):
    """A role is a fact about a frame that holds wherever the frame stands in the stack."""

    TRAINING_LOOP = auto()
    """The frames of `Library.loop` have this role, so it is never listed in `Library.roles`."""
    HAS_ITS_BATCH = auto()
    """The trainer has fetched the batch, so user code inside this frame is not preparing it."""
    PREDICTING = auto()
    COMPILING = auto()
    RUNS_A_GRAPH = auto()
    PYTHON_IN_A_GRAPH = auto()
    ASKS_FOR_A_BATCH = auto()
    FETCHES_NATIVELY = auto()
    WORKS_FOR_A_LOADER = auto()
    STEPS_AN_ENVIRONMENT = auto()
    """The frame runs the game or simulation from which an agent learns, or waits for it."""
    USES_TENSORS = auto()
    """Time in the frame may be only a wait for the GPU."""
    HANDS_OVER = auto()
    """The frame passes data between threads or processes."""
    WAITS_FOR_A_THREAD = auto()
    WAITS_FOR_IO = auto()
    STARTS_A_WORKER = auto()
    """The frame runs in a new process, before that process can begin its work."""


class Frames(NamedTuple):
    """These regular expressions select some of a library's frames. An empty one matches all."""

    function: str = ""
    """This must match the function's whole name, without its class."""
    file: str = ""
    """This is searched for in the frame's `library_path`, such as "/torch/nn/init.py"."""
    inside: str = ""
    """This is searched for in "file:function" of the frame and of each of its callers."""
    innermost: bool = False
    """If this is set, the frame itself must be running, and not a function that it called."""

    def match(self, stack: Sequence[Frame], depth: int = 0) -> bool:
        """Return whether these select the frame at this depth of a stack, innermost first."""
        frame = stack[depth]
        if self.innermost and depth > 0:
            return False
        if self.function and not re.fullmatch(self.function, frame.name):
            return False
        if self.file and not re.search(self.file, frame.library_path):
            return False
        callers = (f"{f.library_path}:{f.name}" for f in stack[depth:] if not f.is_users)
        return not self.inside or any(re.search(self.inside, caller) for caller in callers)


@dataclass(frozen=True)
class Library:
    packages: tuple[str, ...]
    """These are the library's folders in site-packages."""
    loop: Optional[Frames] = None
    """A trainer's loop, such as `fit`, stays on the stack for as long as it trains."""
    read_position: Optional[Callable[[LiveFrame, Sequence[LiveFrame]], Optional[Position]]] = None
    """The agent calls this with each frame of `loop` and the frames inside it, outermost first,
    until it returns the trainer's counters."""
    results: Optional[type[ResultsReader]] = None
    trains: bool = True
    """A job that is inside the library is training, or getting ready to."""
    framework: Optional[FrameworkName] = None
    backend: str = ""
    """This pattern captures, from a file's path, the framework that the library runs on."""
    generated: tuple[Frames, ...] = ()
    """These frames are the library's too, although their code is not in its folders."""
    covers: tuple[tuple[Phase, Frames], ...] = ()
    """These frames decide the phase, whatever they call."""
    phases: tuple[tuple[Phase, Frames], ...] = ()
    """Otherwise, the first of these that matches the innermost known frame decides the phase."""
    when_called: Phase = Phase.OWN
    """If neither decides, a user's line that calls the library has this phase."""
    roles: Mapping[Role, Frames] = field(default_factory=dict)
    lines: tuple[tuple[Phase, str], ...] = ()
    """These patterns give the phase of a user's line whose calls leave no frame of their own."""
    waiting_lines: str = ""
    """This pattern matches the lines that must wait until the GPU has emptied its queue."""
    gpu_calls: str = ""
    """This pattern matches the lines that give the GPU work in a loop that trains no model."""
    dialects: tuple[tuple[tuple[str, ...], Frames], ...] = ()
    """These name the code in `resources/findings/time.toml` that suits a job with these frames."""
