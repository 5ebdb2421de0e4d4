"""This module sums up what a job's samples show, before any stack is read or any rule is run."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from gpumon.analysis.live.gpu.card_shares import Listing
from gpumon.analysis.live.gpu.gpu_use import GpuHistory
from gpumon.analysis.live.window import (
    BUSIEST_PERCENT,
    CPU_BOUND,
    FED_PERCENT,
    HARD_AT_WORK,
    KEPT_S,
    LATELY_S,
    NOW_S,
    OWN_PERCENT,
    WAITS_FOR_DATA,
    Window,
)
from gpumon.analysis.load import Cores, Disk, GpuLoad
from gpumon.model.readings.jobs import JobReading
from gpumon.model.readings.samples import Sample
from gpumon.model.results.series import CACHE_MIB, Row, Series, job_row
from gpumon.model.results.timeline import KEPT_ROWS
from gpumon.model.results.usage import GpuUse, Hold
from gpumon.model.settings import Settings, Thresholds

LAPSES_AFTER_S = 45
"""A sign of work expires after this long. No recorded run left the GPU idle for over 36 s."""
_SURELY_LOADED_S = 3
"""A job has surely used the GPU after this many loaded samples. One operation can show in two."""
_BUSY_SHARE_WHEN_SATURATED = 0.4
"""With no core to spare, this share of the user's `busy_cores` is enough (heuristic)."""


class Readings(NamedTuple):
    """These are a job's recent samples. Times are seconds since gpumon first saw the job."""

    reading: JobReading
    sample: Sample
    thresholds: Thresholds
    may_read_stacks: bool
    window: Window
    age: float = 0.0
    usual_interval: float | None = None
    row: Mapping[Series, float | None] = {}
    """The latest sample added this row to the timeline, once for each second that it covers."""
    row_count: int = 0
    seconds: float = 0.0
    """The latest sample stands for this long."""
    gpu: GpuHistory = GpuHistory()
    active_since: float | None = None
    gpu_work_at: float | None = None
    gpu_loaded_s: float = 0.0

    def after(
        self,
        reading: JobReading,
        sample: Sample,
        listings: Sequence[Listing],
        settings: Settings,
        *,
        is_seen_waiting: bool,
        fails_a_check: bool,
    ) -> "Readings":
        """Add a sample. The stacks say whether the job waits for data."""
        usual = self.usual_interval or min(sample.interval, KEPT_S / 2)
        seconds = (
            min(sample.interval, max(3 * usual, sample.planned_interval + 2)) if self.age else 1.0
        )
        age, before, timeline = self.age + seconds, self, self.window.timeline
        has_slept = sample.interval > max(KEPT_S, seconds)
        was_out = timeline.end > self.window.end and sample.time - self.sample.time > LATELY_S
        if has_slept or was_out:  # The earlier readings say nothing of the present.
            before = self._replace(
                window=Window(timeline, timeline.end, timeline.end), active_since=None
            )

        rests = reading.cpu_cores is not None and reading.cpu_cores < Cores.QUIET
        is_asleep = rests and not before.gpu.use.surely_active and before.is_quiet
        shares = before.gpu.shares_in(listings, reading, is_asleep)
        gpu = before.gpu.after(age, reading, sample, shares, fails_a_check)

        row = job_row(reading, gpu.latest, sample)
        row.update(_for_the_rules(reading, gpu.use, sample, settings.thresholds, is_seen_waiting))
        if reading.job.known_to_train:  # A table's rows may be further apart than live samples.
            timeline.reach_s = 1.5 * max(1.0, seconds)
        count = sample.seconds_covered if self.age else 1
        timeline.add(sample.time, row, count, seconds)
        keep_s = max(settings.thresholds.underfed_after_s, KEPT_S)
        start = max(before.window.start, timeline.end - KEPT_ROWS)
        window = Window(timeline, start, timeline.end).last(keep_s)
        timeline.needed_from = window.start
        return before._replace(
            reading=reading,
            sample=sample,
            thresholds=settings.thresholds,
            may_read_stacks=settings.read_stacks,
            age=age,
            usual_interval=max(1.0, seconds) if self.age else None,
            window=window,
            row=row,
            row_count=count,
            seconds=seconds,
            gpu=gpu,
        )

    def with_activity_noted(self) -> "Readings":
        """Note whether the CPU and the GPU are at work. Only a sample that is judged needs this."""
        is_loaded = (self.gpu.latest.load_percent or 0) >= GpuLoad.NOISE
        active_since = self.age - self.row_count if self.active_since is None else self.active_since
        return self._replace(
            active_since=active_since if (self.now.cores or 0) >= Cores.ACTIVE else None,
            gpu_work_at=self.age if self.gives_gpu_work else self.gpu_work_at,
            gpu_loaded_s=self.gpu_loaded_s + (self.seconds / self.row_count if is_loaded else 0),
        )

    @property
    def now(self) -> Window:
        return self.window.last(NOW_S)

    @property
    def lately(self) -> Window:
        return self.window.last(LATELY_S)

    @property
    def gpu_percent(self) -> float | None:
        """Return the job's own load now, or the card's where the job's part is unknown."""
        now = self.now
        return now.fed_percent if now.own_percent is None else now.own_percent

    @property
    def gives_gpu_work(self) -> bool:
        """Return whether the latest sample shows work of the job's own on the GPU."""
        use = self.gpu.latest
        return use.surely_active or (use.load_percent or 0) >= GpuLoad.NOISE

    @property
    def used_gpu_lately(self) -> bool:
        return self.gpu_work_at is not None and self.age - self.gpu_work_at < LAPSES_AFTER_S

    @property
    def has_loaded_gpu(self) -> bool:
        """Return whether the job has ever used the GPU for more than a passing operation."""
        return self.gpu_loaded_s >= _SURELY_LOADED_S

    @property
    def has_left_gpu(self) -> bool:
        """Return whether the job loaded the GPU once, and has gone on to something else."""
        return self.has_loaded_gpu and not self.used_gpu_lately

    @property
    def active_for(self) -> float:
        """Return how long the job has been busy on the CPU without a break."""
        return 0.0 if self.active_since is None else self.age - self.active_since

    @property
    def same_hold_for(self) -> float:
        return self.age - self.gpu.hold_since

    @property
    def active_since_gpu_change_s(self) -> float:
        """Return how long the job has been busy since it last opened or released a GPU."""
        return min(self.active_for, self.same_hold_for) if self.gpu.has_held else self.active_for

    @property
    def cpu_rests(self) -> bool:
        # The span is shorter than that of `active_for`, which one last busy second can keep up.
        return not self.active_for or (self.window.last(NOW_S - 3).cores or 0) < Cores.ACTIVE

    @property
    def is_quiet(self) -> bool:
        """Return whether the job does nothing at all, as a notebook between cells."""
        return (self.now.cores or 0) < Cores.QUIET and (self.now.disk_mib_s or 0) < Disk.QUIET

    @property
    def waits_on_storage(self) -> bool:
        return self.now.share(WAITS_FOR_DATA) >= 0.5

    def is_unlisted_with_gpu_load_below(self, percent: float, seconds: float = NOW_S) -> bool:
        """Return whether the driver cannot say that the job holds a GPU, and no card is busy."""
        if self.gpu.use.hold is not Hold.UNKNOWN or self.reading.job.other_gpu_route:
            return False
        load = self.window.last(seconds).mean(BUSIEST_PERCENT)
        return bool(self.sample.gpus) and load is not None and load < percent


def _for_the_rules(
    reading: JobReading, use: GpuUse, sample: Sample, thresholds: Thresholds, is_seen_waiting: bool
) -> Row:
    enough = thresholds.busy_cores
    if (sample.machine.cpu_percent or 0) >= Cores.SATURATED_MACHINE_PERCENT:
        enough *= _BUSY_SHARE_WHEN_SATURATED
    is_cpu_bound = (reading.cpu_cores or 0) >= enough
    reads_data = reading.waiting_on_disk or (reading.disk_read_mib_s or 0) >= Disk.STORAGE_BOUND
    loads = [card.load_percent for card in sample.gpus if card.load_percent is not None]
    return {
        CPU_BOUND: is_cpu_bound,
        WAITS_FOR_DATA: reads_data or is_seen_waiting,
        HARD_AT_WORK: is_cpu_bound or reads_data or is_seen_waiting,
        FED_PERCENT: use.fed_percent,
        OWN_PERCENT: use.load_percent,
        BUSIEST_PERCENT: max(loads, default=None),
        CACHE_MIB: reading.compile_cache_mib,
    }
