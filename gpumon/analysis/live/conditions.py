"""A condition is true of a job or a card for a while. Several can hold at once."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from gpumon.analysis.live.last_run import against_the_last_run
from gpumon.analysis.live.snapshot import Snapshot
from gpumon.analysis.load import FULL_CARD_SHARE, SPILL_MIB, GpuLoad
from gpumon.model import units
from gpumon.model.readings.gpus import Gpu, Throttle
from gpumon.model.results.verdicts import Statement, Verdict

_WORTH_FREEING_MIB = 500
"""A bare CUDA context takes a few hundred MiB, so an idle job is named only if it holds more."""
_HOT_C = 83
"""A card counts as hot from here, which is the default target of many GeForce cards."""
_THROTTLING_LINGERS_S = 20
"""The condition stays this long after the last throttling, which flickers (heuristic)."""


class CardSnapshot(NamedTuple):
    gpu: Gpu
    since_too_hot: float = math.inf
    too_hot_for: float = 0.0

    @property
    def is_calm(self) -> bool:
        """Return whether slow samples will do. They show throttling, but not how long it took."""
        return self.since_too_hot >= _THROTTLING_LINGERS_S


def card_with_sample(before: CardSnapshot | None, gpu: Gpu, seconds: float) -> CardSnapshot:
    before = before or CardSnapshot(gpu)
    so_far = before.too_hot_for if before.since_too_hot < _THROTTLING_LINGERS_S else 0.0
    if _is_too_hot(gpu):
        return CardSnapshot(gpu, 0.0, so_far + min(seconds, _THROTTLING_LINGERS_S))
    return CardSnapshot(gpu, before.since_too_hot + seconds, so_far)


def card_conditions(card: CardSnapshot) -> tuple[Statement, ...]:
    return (*_throttled(card), *_spills_into_ram(card))


def job_conditions(job: Snapshot) -> tuple[Statement, ...]:
    return (
        *_idle_but_holds_memory(job),
        *_running_out(job),
        *job.loop.conditions(job.name),
        *_could_be_faster(job),
        *against_the_last_run(job),
    )


def spills(gpu: Gpu, shared_mib: float) -> bool:
    """Return whether a full card spills into RAM. Pinned memory also counts as shared."""
    is_full = (gpu.memory_used_mib or 0) >= (gpu.memory_total_mib or math.inf) * FULL_CARD_SHARE
    return is_full and shared_mib >= SPILL_MIB


def _is_too_hot(gpu: Gpu) -> bool:
    throttles = gpu.throttles or ()
    # The hardware's own slowdown has other causes too, so it counts only on a hot card.
    is_slowed = Throttle.HARDWARE in throttles and (gpu.temperature_c or 0) >= _HOT_C
    return (Throttle.HEAT in throttles or is_slowed) and (gpu.load_percent or 0) > GpuLoad.NOISE


def _throttled(card: CardSnapshot) -> Iterator[Statement]:
    if card.since_too_hot >= _THROTTLING_LINGERS_S:
        return
    gpu, figures = card.gpu, []
    if gpu.temperature_c is not None:
        figures.append(f"{gpu.temperature_c:.0f} °C")
    if gpu.clock_mhz and gpu.max_clock_mhz:
        figures.append(f"{gpu.clock_mhz:.0f} of {gpu.max_clock_mhz:.0f} MHz")
    yield Statement(
        "gpu-throttled",
        f"The {gpu.short_name} is too hot",
        f"It is slowing itself down ({', '.join(figures)})." if figures else "It is slowing down.",
        "Check its fans and the airflow around it.",
        lasted_s=card.too_hot_for,
    )


def _spills_into_ram(card: CardSnapshot) -> Iterator[Statement]:
    computing = (process for process in card.gpu.processes or () if process.compute)
    shared = max((process.shared_memory_mib or 0 for process in computing), default=0)
    if spills(card.gpu, shared):
        yield Statement(
            "spills-into-ram",
            f"The {card.gpu.short_name} is full",
            f"Windows is using {units.memory(shared)} of RAM in its place, which can be many "
            "times slower.",
            "Try a smaller batch.",
        )


def _idle_but_holds_memory(job: Snapshot) -> Iterator[Statement]:
    use = job.readings.gpu.latest
    if job.verdict is not Verdict.IDLE or use.card is None:
        return
    # Windows gives no figure for each process, only the card's.
    amount = use.card.memory_used_mib if use.memory_mib is None else use.memory_mib
    if amount is not None and amount >= _WORTH_FREEING_MIB:
        what = f"{units.memory(amount)} of GPU memory"
        what = f"part of the {what} in use" if use.memory_mib is None else what
        yield Statement("idle-job-holds-memory", f"{job.name} is idle, but holds {what}", "")


def _running_out(job: Snapshot) -> Iterator[Statement]:
    if job.forecaster.forecasts:
        progress = job.progress
        run_ends_in = progress.seconds_left if progress else None
        yield from job.forecaster.conditions(job.age, job.name, run_ends_in)


def _could_be_faster(job: Snapshot) -> Iterator[Statement]:
    # An alerting verdict names the cause itself, and an idle job has nothing left to gain.
    if job.quiet_check.fault and not job.verdict.alerts and job.verdict is not Verdict.IDLE:
        yield from job.quiet_check.conditions(job.name, job.progress)
