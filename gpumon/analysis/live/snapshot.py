"""A snapshot holds everything that is known about one job at one moment. It never changes."""

from collections.abc import Mapping
from enum import Enum, auto
from typing import NamedTuple

from gpumon.analysis.live.activity.evidence import Evidence
from gpumon.analysis.live.activity.quiet_check import QuietCheck
from gpumon.analysis.live.activity.stall_watch import StallWatch
from gpumon.analysis.live.activity.standstill import Standstill
from gpumon.analysis.live.activity.training import (
    Stretch,
    Training,
    judge_training,
    seconds_of_training,
)
from gpumon.analysis.live.capacity.forecasts import Forecaster
from gpumon.analysis.live.progress.loop_watch import SLOWEST_READS_EVERY_S, LoopWatch
from gpumon.analysis.live.progress.time_limit import TimeLimit
from gpumon.analysis.live.readings import Readings
from gpumon.analysis.live.window import NOW_S, Window
from gpumon.analysis.load import Cores, GpuLoad
from gpumon.model import units
from gpumon.model.readings.jobs import Framework, JobReading
from gpumon.model.readings.samples import Sample
from gpumon.model.results.findings import Finding
from gpumon.model.results.progress import RunProgress
from gpumon.model.results.runs import EarlierRun
from gpumon.model.results.usage import GpuUse
from gpumon.model.results.verdicts import Assessment, Verdict
from gpumon.model.settings import Thresholds


class Read(Enum):
    """The agent can be asked these things about a job, beyond its samples."""

    STACKS = auto()
    STALL_CHECK = auto()
    POSITION = auto()
    SET_UP = auto()
    """This runs the quick checks and reads the log, to find why the job trains on the CPU."""
    PROFILE = auto()
    """This finds why the job keeps the GPU waiting."""
    EARLY_PROFILE = auto()
    """This looks for a cause so plain that the verdict need not wait."""
    QUIET_CHECK = auto()
    """This looks for a fault in a job that has no alert, but leaves the GPU partly idle."""


PROFILES = frozenset({Read.PROFILE, Read.EARLY_PROFILE, Read.QUIET_CHECK})
_JITTER_S = 0.5
"""A sample that is up to half an interval early still counts as on time."""


class Snapshot(NamedTuple):
    """Times in a snapshot are the job's age, in seconds since gpumon first saw the job."""

    readings: Readings
    first_ram_mib: float | None = None
    ran_for_s: float | None = None
    """This is the age of the process, summed from the samples as the wall clock can jump."""
    evidence: Evidence = Evidence()
    stretch: Stretch = Stretch()
    stall: StallWatch = StallWatch()
    standstill: Standstill = Standstill()
    loop: LoopWatch = LoopWatch()
    forecaster: Forecaster = Forecaster()
    time_limit: TimeLimit = TimeLimit()
    quiet_check: QuietCheck = QuietCheck()
    earlier_run: EarlierRun | None = None
    """This is the last run of the same script, if it had a fault, or a notebook's last training."""
    assessment: Assessment = Assessment("", "", "")
    """While the rules run, this is still the previous sample's assessment."""
    is_healthy: bool = False
    """The job is working, and its load is well clear of the underfed threshold."""
    asked_at: Mapping[Read, float] = {}
    unanswered: frozenset[Read] = frozenset()
    causes: Mapping[Read, Finding | None] = {}
    fills_a_cache: bool = False
    """The latest profile showed a slow first epoch that fills a cache."""
    cache_epoch: int | None = None
    """That profile was taken in this epoch."""

    @property
    def training(self) -> Training:
        return judge_training(self.readings, self.evidence, self.is_still_healthy)

    @property
    def training_for(self) -> float:
        return seconds_of_training(self.readings, self.evidence)

    @property
    def stacks_unreadable(self) -> bool:
        return self.evidence.stacks_unreadable(self.readings)

    @property
    def is_still_healthy(self) -> bool:
        """Return whether the job was healthy, and the latest sample changes nothing."""
        readings = self.readings
        if not self.is_healthy or readings.reading.stopped or self.stall.gpu_idle:
            return False
        if self.standstill.lasted_s:  # A wait for the GPU can show a full load.
            return False
        use, recovered = readings.gpu.latest, GpuLoad.recovered(readings.thresholds)
        return use.load_percent is not None and (use.fed_percent or 0) >= recovered

    @property
    def is_calm(self) -> bool:
        """Return whether the job is healthy or at rest, so that samples may be seconds apart."""
        readings = self.readings
        if self.loop.is_checking:
            return False
        if self.verdict is Verdict.IDLE:
            is_resting = (readings.reading.cpu_cores or 0) < Cores.QUIET
            return is_resting and readings.is_quiet and not readings.gives_gpu_work
        has_dipped = (readings.gpu.latest.fed_percent or 0) < GpuLoad.recovered(readings.thresholds)
        return self.is_healthy and not (has_dipped or readings.reading.stopped)

    @property
    def is_in_its_loop(self) -> bool:
        """Return whether the latest read of the stacks found the job inside a training loop."""
        stall, loop = self.stall, self.loop
        if not self.readings.may_read_stacks or loop.is_refused:
            return False
        is_fresh = self.age - stall.checked_at <= SLOWEST_READS_EVERY_S + NOW_S
        if stall.latest and stall.latest.is_in_a_debugger and self.readings.is_quiet:
            return False  # A position would still find its loop.
        if stall.latest and is_fresh and stall.checked_at >= loop.read_at:
            return stall.latest.in_loop
        return not loop.misses and any(each.is_surely_training for each in loop.positions[-1:])

    @property
    def frameworks(self) -> tuple[Framework, ...]:
        """Return the framework that the job was seen to train with, or else all that it loaded."""
        loaded = self.reading.job.frameworks
        return tuple(each for each in loaded if each.name is self.evidence.framework) or loaded

    @property
    def verdict(self) -> Verdict:
        return self.assessment.verdict

    @property
    def cause(self) -> Finding | None:
        if self.verdict is Verdict.STALLED and self.standstill.wait:
            return self.standstill.wait.finding
        named = (each for each in self.causes.values() if each and each.id == self.assessment.cause)
        return next(named, None) if self.causes else None

    @property
    def progress(self) -> RunProgress | None:
        return self.loop.progress_now(self.readings, self.assessment)

    @property
    def may_look_inside(self) -> bool:
        # A job that is known to train comes from a table, and has no process to read.
        return self.readings.may_read_stacks and not self.reading.job.known_to_train

    def has_waited(self, read: Read, seconds: float) -> bool:
        """Return whether the read was last asked for that long ago, or never."""
        return read not in self.asked_at or self.age - self.asked_at[read] >= seconds - _JITTER_S

    @property
    def cpu_in_words(self) -> str:
        cores = self.readings.now.cores
        return "unknown" if cores is None else units.cores(cores)

    def gpu_in_words(self, window: Window) -> str:
        """Word the job's own load where others work on the card too, and else the card's."""
        load = window.own_percent if self.use.sharers > 1 else window.fed_percent
        return units.percent(load or 0)

    # The rest are shortcuts to the parts.

    @property
    def name(self) -> str:
        return self.readings.reading.job.name

    @property
    def age(self) -> float:
        return self.readings.age

    @property
    def reading(self) -> JobReading:
        return self.readings.reading

    @property
    def sample(self) -> Sample:
        return self.readings.sample

    @property
    def thresholds(self) -> Thresholds:
        return self.readings.thresholds

    @property
    def use(self) -> GpuUse:
        return self.readings.gpu.use
