"""A recording is a header line, and then the messages between the app and its agents."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Optional, Union

from gpumon.model import units
from gpumon.model.errors import RecordingError
from gpumon.model.readings.samples import Sample
from gpumon.model.settings import Thresholds
from gpumon.model.wire import protocol

FORMAT = "gpumon-recording"
FORMAT_VERSION = 1
_SHORT_PROFILE_S = 2
"""This lies between a check of a job, which takes under a second, and a profile of 4 s or more."""

Message = Union[Sample, protocol.Request, protocol.Reply, protocol.Outage, protocol.AgentLeft]


@dataclass(frozen=True)
class Header:
    format: str = FORMAT
    version: int = FORMAT_VERSION
    gpumon: str = ""
    """This is the release that made the recording."""
    thresholds: Thresholds = field(default_factory=Thresholds)
    read_stacks: bool = True


@dataclass(frozen=True)
class Recorded:
    host: str
    message: Message


@dataclass(frozen=True)
class Topic:
    """Two questions have the same topic if the answer to one can stand in for the other's."""

    kind: str
    pid: int = 0


def topic_of(question: protocol.Question) -> Optional[Topic]:
    """Return a question's topic, or None if it is not about a job and so is never recorded."""
    if isinstance(question, protocol.ReadStacks):
        return Topic("stacks", _pid_in(question.job_id))
    if isinstance(question, protocol.ReadPosition):
        return Topic("position", _pid_in(question.job_id))
    if isinstance(question, protocol.ProfileJob):
        is_short = question.seconds < _SHORT_PROFILE_S
        return Topic("short profile" if is_short else "profile", question.pid)
    if isinstance(question, protocol.Inspect) and question.target.pid is not None:
        return Topic("set-up", question.target.pid)
    if isinstance(question, protocol.ReadExit):
        return Topic("exit", question.pid)
    if isinstance(question, protocol.ReadJobLog):
        return Topic("log", question.pid)
    return Topic("resets") if isinstance(question, protocol.FindGpuResets) else None


def _pid_in(job_id: str) -> int:
    digits = job_id.partition("-")[0]
    return int(digits) if digits.isdecimal() and len(digits) < 20 else 0


@dataclass(frozen=True)
class Summary:
    """A summary says what one card did over a whole recording."""

    seconds: float
    mean_gpu_percent: Optional[float]
    gpu: Optional[int]
    gpus: int
    has_cpu: bool = True
    has_times: bool = True
    rows_cut_off: int = 0

    @property
    def in_words(self) -> str:
        card = f"GPU {self.gpu} of {self.gpus} cards" if self.gpus > 1 else "the GPU"
        load = self.mean_gpu_percent
        did = "had no reading" if load is None else f"was {units.percent(load)} busy on average"
        said = [f"Over {units.duration(self.seconds)}, {card} {did}."]
        if not self.has_cpu:
            said.append("It has no CPU load, so gpumon cannot tell why a GPU's load is low.")
        if not self.has_times:
            said.append("Its rows have no times, and are taken to be a second apart.")
        rows = self.rows_cut_off
        if rows:
            said.append("One row was cut off." if rows == 1 else f"{rows} rows were cut off.")
        return " ".join(said)


def choose_card(loads: Mapping[int, Optional[float]], wanted: Optional[int]) -> Optional[int]:
    """Return the wanted card, or else the busiest. Raise RecordingError if it is missing."""
    if wanted is None:
        return max(loads, key=lambda number: loads[number] or 0, default=None)
    if wanted not in loads:
        there = units.listed([f"GPU {number}" for number in sorted(loads)]) or "none"
        raise RecordingError(f"it has no GPU {wanted}; it has {there}")
    return wanted
