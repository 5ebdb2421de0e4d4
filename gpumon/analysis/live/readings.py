"""This module sums up what a job's samples show, before any stack is read or any rule is run."""

from collections.abc import Sequence
from typing import NamedTuple

from gpumon.analysis.live.gpu.card_shares import Listing
from gpumon.analysis.live.gpu.gpu_use import GpuHistory
from gpumon.analysis.live.gpu.window import KEPT_S, LATELY_S, NOW_S, Point, Window
from gpumon.analysis.load import Cores, Disk, GpuLoad
from gpumon.model.readings.jobs import JobReading
from gpumon.model.readings.samples import Sample
from gpumon.model.results.usage import Hold
from gpumon.model.settings import Settings, Thresholds

LAPSES_AFTER_S = 45
"""A sign of work is too old after this. No recorded run left the GPU idle over 36 s while busy."""
_SURELY_LOADED_S = 3
"""One short operation can show in two samples, but not in three."""
_BUSY_SHARE_WHEN_SATURATED = 0.4
"""With no core to spare, this share of the user's `busy_cores` is enough. It is a judgement."""


class Readings(NamedTuple):
    """These are a job's recent samples. Times are seconds since gpumon first saw the job."""

    reading: JobReading
    sample: Sample
    thresholds: Thresholds
    may_read_stacks: bool
    age: float = 0.0
    usual_interval: float | None = None
    window: Window = Window()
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
        seconds = min(sample.interval, 3 * usual) if self.age else 1.0
        age, before = self.age + seconds, self
        if sample.interval > max(KEPT_S, seconds):  # The machine may have slept.
            before = self._replace(window=Window(), active_since=None)

        rests = reading.cpu_cores is not None and reading.cpu_cores < Cores.QUIET
        is_asleep = rests and not before.gpu.use.surely_active and before.is_quiet
        shares = before.gpu.shares_in(listings, reading, is_asleep)
        gpu = before.gpu.after(age, reading, sample, shares, fails_a_check)

        reads_data = reading.waiting_on_disk or (reading.disk_read_mib_s or 0) >= Disk.STORAGE_BOUND
        loads = [card.load_percent for card in sample.gpus if card.load_percent is not None]
        point = Point(
            age=age,
            seconds=seconds,
            cores=reading.cpu_cores,
            cpu_bound=_is_cpu_bound(reading, sample, settings.thresholds),
            waits_for_data=reads_data or is_seen_waiting,
            fed_percent=gpu.use.fed_percent,
            own_percent=gpu.use.load_percent,
            busiest_percent=max(loads, default=None),
            disk_mib_s=reading.disk_read_mib_s,
            cache_mib=reading.compile_cache_mib,
        )
        keep_s = max(settings.thresholds.underfed_after_s, KEPT_S)
        return before._replace(
            reading=reading,
            sample=sample,
            thresholds=settings.thresholds,
            may_read_stacks=settings.read_stacks,
            age=age,
            usual_interval=max(1.0, seconds) if self.age else None,
            window=before.window.with_point(point, keep_s),
            gpu=gpu,
        )

    def with_activity_noted(self) -> "Readings":
        """Note whether the CPU and the GPU are at work. Only a sample that is judged needs this."""
        is_loaded = (self.gpu.latest.load_percent or 0) >= GpuLoad.NOISE
        active_since = self.age - 1 if self.active_since is None else self.active_since
        return self._replace(
            active_since=active_since if (self.now.cores or 0) >= Cores.ACTIVE else None,
            gpu_work_at=self.age if self.gives_gpu_work else self.gpu_work_at,
            gpu_loaded_s=self.gpu_loaded_s + (self.window.points[-1].seconds if is_loaded else 0),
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
    def active_in_same_hold_for(self) -> float:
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
        return self.now.share(lambda point: point.waits_for_data) >= 0.5

    def is_unlisted_with_cards_below(self, percent: float, seconds: float = NOW_S) -> bool:
        """Return whether the driver cannot say that the job holds a GPU, and no card is busy."""
        if self.gpu.use.hold is not Hold.UNKNOWN or self.reading.job.other_gpu_route:
            return False
        load = self.window.last(seconds).busiest_percent
        return bool(self.sample.gpus) and load is not None and load < percent


def _is_cpu_bound(reading: JobReading, sample: Sample, thresholds: Thresholds) -> bool:
    enough = thresholds.busy_cores
    if (sample.machine.cpu_percent or 0) >= Cores.SATURATED_MACHINE_PERCENT:
        enough *= _BUSY_SHARE_WHEN_SATURATED
    return (reading.cpu_cores or 0) >= enough
