"""These records describe the live test, which puts a framework to work stage by stage."""

from dataclasses import dataclass
from enum import Enum
from typing import Optional

from gpumon.model.readings.jobs import FrameworkName


class Stage(str, Enum):
    """The stages run in the order in which they are declared."""

    IMPORT = "import"
    DEVICES = "devices"
    FIRST_KERNEL = "first-kernel"
    MATMUL = "matmul"
    CONVOLUTION = "convolution"
    LSTM = "lstm"
    FIT = "fit"
    LOAD = "load"

    @property
    def label(self) -> str:
        return _LABELS[self]


_LABELS = {
    Stage.IMPORT: "Import",
    Stage.DEVICES: "List devices",
    Stage.FIRST_KERNEL: "First kernel",
    Stage.MATMUL: "Matrix product",
    Stage.CONVOLUTION: "Convolution",
    Stage.LSTM: "LSTM",
    Stage.FIT: "Keras fit",
    Stage.LOAD: "Load seen by the driver",
}


def stages_of(framework: FrameworkName) -> tuple[Stage, ...]:
    only_tensorflow = (Stage.CONVOLUTION, Stage.LSTM, Stage.FIT)
    everything = framework is FrameworkName.TENSORFLOW
    return tuple(stage for stage in Stage if everything or stage not in only_tensorflow)


class Ending(str, Enum):
    FINISHED = "finished"
    RAISED = "raised"
    CRASHED = "crashed"
    TIMED_OUT = "timed-out"
    FLOODED = "flooded"
    CANCELLED = "cancelled"


@dataclass(frozen=True)
class Timing:
    size: str
    cpu_s: float
    gpu_s: Optional[float] = None


@dataclass(frozen=True)
class StageResult:
    stage: Stage
    ending: Ending = Ending.FINISHED
    seconds: float = 0.0
    error: str = ""
    """This gives the exception, or says how the process died."""
    version: Optional[str] = None
    devices: tuple[str, ...] = ()
    ran_on: Optional[str] = None
    """The work that was sent to the GPU really ran on this device."""
    on_gpu: Optional[bool] = None
    difference: Optional[float] = None
    """The GPU's result differs from the CPU's by this share of the CPU's."""
    timings: tuple[Timing, ...] = ()


@dataclass(frozen=True)
class StageBegan:
    stage: Stage


@dataclass(frozen=True)
class Overdue:
    """The stage has passed its time limit, and goes on until it ends or is cancelled."""

    stage: Stage


@dataclass(frozen=True)
class LiveRun:
    results: tuple[StageResult, ...]
    output: str = ""
    """This holds the start and the end of what the framework printed."""
    load_before: Optional[float] = None
    """This is the card's load in percent before the test used it."""
    load_during: Optional[float] = None

    def of(self, stage: Stage) -> Optional[StageResult]:
        return next((result for result in self.results if result.stage is stage), None)
