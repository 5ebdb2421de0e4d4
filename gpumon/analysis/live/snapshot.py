"""Everything that is known about one job at one moment. It never changes."""

from collections.abc import Mapping
from dataclasses import replace
from enum import Enum, auto
from typing import NamedTuple

from gpumon.analysis.live.activity.quiet_check import QuietCheck
from gpumon.analysis.live.activity.stall_watch import StallWatch
from gpumon.analysis.live.activity.training import Evidence
from gpumon.analysis.live.capacity.forecasts import Outlook
from gpumon.analysis.live.gpu.gpu_use import GpuHistory
from gpumon.analysis.live.gpu.window import Window
from gpumon.analysis.live.progress.loop_watch import LoopWatch
from gpumon.analysis.load import Cores, Disk, GpuLoad
from gpumon.analysis.thresholds import Reads, Seconds
from gpumon.model import units
from gpumon.model.readings.jobs import Framework, JobReading
from gpumon.model.readings.progress import RunProgress
from gpumon.model.readings.samples import Sample
from gpumon.model.results.findings import Finding
from gpumon.model.results.runs import Run
from gpumon.model.results.usage import GpuUse, Hold
from gpumon.model.results.verdicts import Assessment, Verdict
from gpumon.model.settings import Thresholds


class Read(Enum):
    """What the agent can be asked about a job, beyond its samples."""

    STACKS = auto()
    STALL_CHECK = auto()
    POSITION = auto()
    """Of its training loop."""
    SET_UP = auto()
    """The quick checks and the log, for why it trains on the CPU."""
    PROFILE = auto()
    """For why it keeps the GPU waiting."""
    EARLY_PROFILE = auto()
    """For a cause that would make it needless to wait for that verdict."""
    QUIET_CHECK = auto()
    """For a fault in a job that has no alert, but leaves the GPU partly idle."""


PROFILES = frozenset({Read.PROFILE, Read.EARLY_PROFILE, Read.QUIET_CHECK})


class Snapshot(NamedTuple):
    """Its times are the job's age: seconds since gpumon first saw it."""

    reading: JobReading
    sample: Sample
    thresholds: Thresholds
    may_read_stacks: bool
    age: float = 0.0
    ran_for_s: float | None = None
    """Since its process started. It is counted on by the samples, as the wall clock can leap."""
    usual_interval: float | None = None
    window: Window = Window()
    gpu: GpuHistory = GpuHistory()
    evidence: Evidence = Evidence()
    stall: StallWatch = StallWatch()
    active_since: float | None = None
    gpu_work_at: float | None = None
    gpu_loaded_s: float = 0.0
    has_trained: bool = False
    trained_at: float | None = None
    """The last sign of it, however slight. It decides whether an ending is worth an alert."""
    training_began: float = 0.0
    """That of the last unbroken spell."""
    loop: LoopWatch = LoopWatch()
    earlier_run: Run | None = None
    """The last of the same script, if a fault was found in it."""
    outlook: Outlook = Outlook()
    first_ram_mib: float | None = None
    assessment: Assessment = Assessment("", "", "")
    """While the rules run, it is still that of the sample before."""
    verdict_since: float = 0.0
    is_healthy: bool = False
    """Working, and well clear of the underfed threshold."""
    asked_at: Mapping[Read, float] = {}
    unanswered: frozenset[Read] = frozenset()
    causes: Mapping[Read, Finding | None] = {}
    quiet_check: QuietCheck = QuietCheck()
    fills_a_cache: bool = False
    """Its latest profile showed a slow first epoch that fills a cache."""
    cache_epoch: int | None = None
    """The epoch in which that was seen."""

    @property
    def name(self) -> str:
        return self.reading.job.name

    @property
    def frameworks(self) -> tuple[Framework, ...]:
        """Once it is seen to train with one of those that it has loaded, only that one."""
        loaded = self.reading.job.frameworks
        return tuple(each for each in loaded if each.name is self.evidence.framework) or loaded

    @property
    def other_gpu_route(self) -> str | None:
        return self.reading.job.other_gpu_route

    @property
    def verdict(self) -> Verdict:
        return self.assessment.verdict

    @property
    def cause(self) -> Finding | None:
        named = (each for each in self.causes.values() if each and each.id == self.assessment.cause)
        return next(named, None) if self.causes else None

    @property
    def use(self) -> GpuUse:
        return self.gpu.use

    @property
    def progress(self) -> RunProgress | None:
        stands_still = (
            self.verdict is Verdict.STALLED
            or self.assessment.id == "no-step-lately"
            or self.reading.stopped
        )
        is_moving = not stands_still and self.verdict is not Verdict.IDLE
        progress = self.loop.progress(self.age, is_moving, len(self.sample.jobs))
        if progress and not is_moving and (stands_still or self.loop.took_no_step):
            return replace(
                progress, steps_per_second=None, items_per_second=None, seconds_left=None
            )
        return progress

    @property
    def epoch(self) -> int | None:
        """The one that was last read, and not an estimate."""
        return self.loop.positions[-1].epoch if self.loop.positions else None

    @property
    def now(self) -> Window:
        return self.window.last(Seconds.NOW)

    @property
    def lately(self) -> Window:
        return self.window.last(Seconds.LATELY)

    @property
    def active_for(self) -> float:
        """How long it has been busy without a break."""
        return 0.0 if self.active_since is None else self.age - self.active_since

    @property
    def same_hold_for(self) -> float:
        return self.age - self.gpu.hold_since

    @property
    def is_blind(self) -> bool:
        """Its stacks cannot be read, may not be, or would show nothing that we know."""
        return not self.may_read_stacks or not self.frameworks or self.evidence.is_blind

    @property
    def used_gpu_lately(self) -> bool:
        at = self.gpu_work_at
        return at is not None and self.age - at < Seconds.GPU_USED_LATELY

    @property
    def has_loaded_gpu(self) -> bool:
        """It has used the GPU beyond doubt, and not only for a passing operation."""
        return self.gpu_loaded_s >= Seconds.GPU_SURELY_LOADED

    @property
    def cpu_rests(self) -> bool:
        """Looks back a little less far than `active_for`, which a last busy second keeps up."""
        return not self.active_for or (self.window.last(Seconds.NOW - 3).cores or 0) < Cores.ACTIVE

    @property
    def is_quiet(self) -> bool:
        """Doing nothing at all, as a notebook between cells."""
        return (self.now.cores or 0) < Cores.QUIET and (self.now.disk_mib_s or 0) < Disk.QUIET

    @property
    def steps_slowly(self) -> bool:
        return self.stall.steps_slowly(self.age)

    @property
    def is_in_its_loop(self) -> bool:
        """Whether the latest look at its stacks found it inside a training loop."""
        stall, loop = self.stall, self.loop
        if not self.may_read_stacks or loop.is_refused:
            return False
        is_fresh = self.age - stall.checked_at <= Reads.CHECK_WHILE_WELL_EVERY_S + Seconds.NOW
        if stall.latest and is_fresh and stall.checked_at >= loop.read_at:
            return stall.latest.in_loop
        return not loop.misses and any(each.is_surely_training for each in loop.positions[-1:])

    @property
    def waits_on_storage(self) -> bool:
        return self.now.share(lambda point: point.waits_for_data) >= 0.5

    @property
    def takes_steps_while_resting(self) -> bool:
        """Whether it still gives the GPU a little work, or its step counter has just moved."""
        if self.gpu_work_at is not None and self.age - self.gpu_work_at < Seconds.NOW:
            return True
        return self.stall.has_moved and not self.stall.checks_in_place

    @property
    def compiles_its_step(self) -> bool:
        """With no counter to show that a step has not ended, any work on the GPU says otherwise."""
        check = self.stall.latest
        if check is None or not self.stall.compiles(self.age):
            return False
        return check.counters is not None or (self.lately.fed_percent or 0) < GpuLoad.NO_WORK

    @property
    def has_changed_pace(self) -> bool:
        """What the stacks last showed may be over: the job's CPU load has halved or doubled."""
        slower, faster = sorted([self.evidence.cores_when_seen, self.lately.cores or 0])
        return self.evidence.rests_on_stacks and faster > slower * 2

    @property
    def is_plainly_well(self) -> bool:
        """It was healthy, and the latest sample changes nothing."""
        use = self.gpu.latest
        if not self.is_healthy or self.reading.stopped or self.stall.gpu_idle:
            return False
        recovered = GpuLoad.recovered(self.thresholds)
        return use.load_percent is not None and (use.fed_percent or 0) >= recovered

    def is_unlisted_with_cards_below(self, percent: float, seconds: float = Seconds.NOW) -> bool:
        """The driver cannot say whether it holds a GPU, but no card does much work."""
        if self.use.hold is not Hold.UNKNOWN or not self.sample.gpus or self.other_gpu_route:
            return False
        load = self.window.last(seconds).busiest_percent
        return load is not None and load < percent

    @property
    def cpu_in_words(self) -> str:
        return "unknown" if self.now.cores is None else units.cores(self.now.cores)

    def gpu_in_words(self, window: Window) -> str:
        """Its own load where others work on the card too, and else the card's."""
        load = window.own_percent if self.use.sharers > 1 else window.fed_percent
        return units.percent(load or 0)
