"""The terms in which a file in `libraries/` describes its library."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from gpumon.model.readings.jobs import FrameworkName


class Phase(Enum):
    """What a thread is doing. Where several cover one stack, the first of these wins."""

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
    """What else a frame tells, wherever it stands in the stack."""

    TRAINING_LOOP = auto()
    """A trainer's own loop, such as `fit`."""
    HAS_ITS_BATCH = auto()
    """A trainer has fetched the batch, so no code of the user's inside this frame makes it."""
    PREDICTING = auto()
    COMPILING = auto()
    RUNS_A_GRAPH = auto()
    PYTHON_IN_A_GRAPH = auto()
    ASKS_FOR_A_BATCH = auto()
    FETCHES_NATIVELY = auto()
    WORKS_FOR_A_LOADER = auto()
    USES_TENSORS = auto()
    """Time in it may be only a wait for the GPU."""
    HANDS_OVER = auto()
    """It passes data between threads or processes."""
    WAITS_FOR_A_THREAD = auto()
    WAITS_FOR_IO = auto()
    STARTS_A_WORKER = auto()
    """Runs in a new process, before that can begin its work."""


class Frames(NamedTuple):
    """Some of a library's frames, as regular expressions. One that is empty fits any frame."""

    function: str = ""
    """Has to match the whole name, without its class."""
    file: str = ""
    """Searched for in the path below site-packages, such as "/torch/nn/init.py"."""
    inside: str = ""
    """Searched for in "file:function" of this frame and of each that called it."""
    innermost: bool = False
    """Only when this frame itself is running, and not something that it called."""


@dataclass(frozen=True)
class Library:
    packages: tuple[str, ...]
    """Its folders in site-packages."""
    trains: bool = True
    """A job that is inside it is training, or getting ready to."""
    framework: FrameworkName | None = None
    backend: str = ""
    """Finds, in a file's path, the package of the framework that it runs on."""
    covers: tuple[tuple[Phase, Frames], ...] = ()
    """These decide the phase, whatever they call."""
    phases: tuple[tuple[Phase, Frames], ...] = ()
    """Otherwise the innermost frame that is one of these decides. The first that fits counts."""
    when_called: Phase = Phase.OWN
    """Failing both, the phase of a line of the user's that calls it."""
    roles: Mapping[Role, Frames] = field(default_factory=dict)
    lines: tuple[tuple[Phase, str], ...] = ()
    """Patterns for a line of the user's, for calls that leave no frame of their own."""
    waiting_lines: str = ""
    """A pattern for the user's lines that have to wait until the GPU has worked off its queue."""
    gpu_calls: str = ""
    """A pattern for the lines that give the GPU work, in a loop that trains no model."""
    step_calls: str = ""
    """A pattern for the lines that make a loop of the user's a training loop."""
    dialects: tuple[tuple[tuple[str, ...], Frames], ...] = ()
    """Which code of `resources/fix-examples.toml` suits a job that shows these frames."""
