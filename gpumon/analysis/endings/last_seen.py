"""This module takes from a job's last snapshot the facts that can explain its ending."""

from dataclasses import dataclass

from gpumon.analysis.live.capacity.forecasts import GPU_MEMORY, RAM
from gpumon.analysis.live.snapshot import Snapshot
from gpumon.model import units
from gpumon.model.readings.gpus import Gpu
from gpumon.model.results.progress import SeenProgress
from gpumon.model.results.verdicts import Verdict

XID_WITHIN_S = 30
"""A fault of the card this long before a job's end may explain that end (heuristic)."""
READINGS_LAG_S = 3
"""Load is averaged over a sample, so a cell's work can show for a few samples after its end."""
_TRAINED_WITHIN_S = 600
"""A job that ends this soon after training has ended in training (heuristic)."""
_CELL_RESTS_S = 20
"""A notebook that rests this long has finished its cell (heuristic)."""
_FAR_SHORT_SHARE, _FAR_SHORT_FACTOR = 0.8, 2
"""A loop fell far short if it was below this share, and needed this many times as long to end."""
_GROWTH_WORTH_SAYING_FACTOR = 1.5
"""RAM that has grown this many times over is worth a mention, with no trend (heuristic)."""


@dataclass(frozen=True)
class LastSeen:
    name: str
    time: float
    ran_for_s: float
    was_training: bool = False
    on_windows: bool = False
    ram_mib: float | None = None
    ram_share: float = 0.0
    """This share of the machine's RAM was in use."""
    ram_limit_mib: float | None = None
    """The cgroup's limit is given only if it left less room than the machine did."""
    ram_growth: str | None = None
    gpu_memory_growth: str | None = None
    gpu_memory_leaked: bool = False
    """A forecast had warned of it, which takes more evidence than the growth above."""
    card: Gpu | None = None
    xids: tuple[int, ...] = ()
    gpu_was_reset: bool = False
    card_was_lost: bool = False
    notebook: str | None = None
    """The job is a kernel, and this is the path of its notebook as far as that is known."""
    is_idle_kernel: bool = False
    is_unattended: bool = False
    """gpumon or Slurm started the job, so nobody sees it fail before its first step."""
    is_in_slurm: bool = False


def last_seen(job: Snapshot, since: float, xids: tuple[int, ...] = ()) -> LastSeen:
    """Return the facts. Training before the age `since` belongs to a notebook's earlier cell."""
    sample, ram, limit = job.sample, job.reading.ram_mib, job.reading.job.ram_limit_mib
    used, total = sample.machine.ram_used_mib or 0, sample.machine.ram_total_mib or 0
    place = job.reading.scheduler
    is_batch = place is not None and place.is_batch
    is_limited = limit is not None and (place is not None or limit - (ram or 0) < total - used)
    if job.verdict is not Verdict.STALLED:  # A stalled job is in training, however long it waits.
        since = max(since, job.age - _TRAINED_WITHIN_S)
    return LastSeen(
        name=job.name,
        time=sample.time,
        ran_for_s=max(job.age, job.ran_for_s or 0),
        was_training=_trained_since(job, since),
        on_windows=sample.machine.windows,
        ram_mib=ram,
        ram_share=used / total if total else 0.0,
        ram_limit_mib=limit if is_limited else None,
        ram_growth=job.forecaster.growth_in_words(RAM, job.age, job.loop.epoch_s)
        or _growth_in_all(job),
        gpu_memory_growth=job.forecaster.growth_in_words(GPU_MEMORY, job.age, job.loop.epoch_s),
        gpu_memory_leaked=GPU_MEMORY in job.forecaster.forecasts,
        card=job.readings.gpu.latest.card,
        xids=xids,
        is_unattended=bool(job.reading.job.started_as)
        or (is_batch and not job.reading.job.is_notebook),
        is_in_slurm=place is not None,
    )


def cell_seems_over(job: Snapshot) -> bool:
    """Return whether a training cell has gone quiet, where nothing else tells of its end."""
    if job.reading.notes_its_cells:
        return False
    has_rested = job.age - (job.stretch.last_at or 0) >= _CELL_RESTS_S
    return has_rested and job.verdict is Verdict.IDLE and job.readings.is_quiet


def read_far_from_the_end(job: Snapshot) -> SeenProgress | None:
    """Return the last read of a loop that had far too little time left after it to finish."""
    loop = job.loop if job.loop.positions else job.loop.lost
    if loop is None or loop.seen is None or loop.ends_in_s is None:
        return None
    worked_s = max(0.0, (job.stretch.last_at or job.age) - loop.read_at) + READINGS_LAG_S
    is_early = loop.seen.share_done is not None and loop.seen.share_done < _FAR_SHORT_SHARE
    return loop.seen if is_early and loop.ends_in_s > _FAR_SHORT_FACTOR * worked_s else None


def _trained_since(job: Snapshot, since: float) -> bool:
    return job.stretch.last_at is not None and job.stretch.last_at > since


def _growth_in_all(job: Snapshot) -> str | None:
    first, last = job.first_ram_mib, job.reading.ram_mib
    if first is None or last is None or last < _GROWTH_WORTH_SAYING_FACTOR * first:
        return None
    return f"from {units.memory(first)} in {units.duration(job.age)}"
