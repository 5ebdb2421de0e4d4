"""A condition is true of a job or a card for a while. Several can hold at once."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from gpumon.analysis.live.last_run import against_the_last_run
from gpumon.analysis.live.snapshot import Snapshot
from gpumon.analysis.load import FULL_CARD_SHARE, SPILL_MIB, GpuLoad
from gpumon.model import units
from gpumon.model.readings.gpus import Gpu, Throttle
from gpumon.model.results.verdicts import IDLE_HOLDER, Statement, Verdict

_WORTH_FREEING_MIB = 500
"""A bare CUDA context takes a few hundred MiB, so an idle job is named only if it holds more."""
_FULL_SPEED_SHARE = 0.9
"""A cool card at this share of its top clock is not slowed, whatever the flags (heuristic)."""
_THROTTLING_LINGERS_S = 20
"""The condition stays this long after the last throttling, which flickers (heuristic)."""


class CardSnapshot(NamedTuple):
    gpu: Gpu
    since_throttled: float = math.inf
    throttled_for: float = 0.0
    as_throttled: Gpu | None = None
    """This is the latest reading in which it was throttled."""
    since_too_hot: float = math.inf

    @property
    def is_calm(self) -> bool:
        """Return whether slow samples will do. They show throttling, but not how long it took."""
        return self.since_throttled >= _THROTTLING_LINGERS_S

    @property
    def is_too_hot(self) -> bool:
        return self.since_too_hot < _THROTTLING_LINGERS_S


def card_with_sample(before: CardSnapshot | None, gpu: Gpu, seconds: float) -> CardSnapshot:
    before = before or CardSnapshot(gpu)
    so_far = 0.0 if before.is_calm else before.throttled_for
    since_hot = before.since_too_hot + seconds
    if _is_throttled(gpu):
        lasted = so_far + min(seconds, _THROTTLING_LINGERS_S)
        return CardSnapshot(gpu, 0.0, lasted, gpu, 0.0 if gpu.is_too_hot else since_hot)
    since = before.since_throttled + seconds
    return CardSnapshot(gpu, since, so_far, before.as_throttled, since_hot)


def card_conditions(card: CardSnapshot) -> tuple[Statement, ...]:
    return (*_throttled(card), *_spills_into_ram(card))


def job_conditions(job: Snapshot) -> tuple[Statement, ...]:
    return (
        *_idle_but_holds_memory(job),
        *_running_out(job),
        *job.time_limit.conditions(job.age, job.name),
        *job.loop.conditions(job.name),
        *_could_be_faster(job),
        *against_the_last_run(job),
    )


def spills(gpu: Gpu, shared_mib: float) -> bool:
    """Return whether a full card spills into RAM. Pinned memory also counts as shared."""
    is_full = (gpu.memory_used_mib or 0) >= (gpu.memory_total_mib or math.inf) * FULL_CARD_SHARE
    return is_full and shared_mib >= SPILL_MIB


def _is_throttled(gpu: Gpu) -> bool:
    is_at_full_speed = (gpu.clock_mhz or 0) >= _FULL_SPEED_SHARE * (gpu.max_clock_mhz or math.inf)
    is_held_back = Throttle.HEAT in (gpu.throttles or ()) and not is_at_full_speed
    return (gpu.is_too_hot or is_held_back) and (gpu.load_percent or 0) > GpuLoad.NOISE


def _throttled(card: CardSnapshot) -> Iterator[Statement]:
    gpu, figures = card.as_throttled, []
    if gpu is None or card.is_calm:
        return
    if gpu.temperature_c is not None:
        figures.append(f"{gpu.temperature_c:.0f} °C")
    if gpu.clock_mhz and gpu.max_clock_mhz:
        figures.append(f"{gpu.clock_mhz:.0f} of {gpu.max_clock_mhz:.0f} MHz")
    at = f" ({', '.join(figures)})" if figures else ""
    if card.is_too_hot:
        state, reason = "too hot", f"It is slowing itself down{at}."
        advice = "Check its fans and the airflow around it."
    elif gpu.on_battery:
        state, reason = "slowed down on battery", f"Its driver is holding it back{at}."
        advice = "Plug the computer in."
    else:
        # Its memory may be hot, or a laptop's power mode may have lowered the limit.
        state = "slowed down"
        reason = f"Its driver is holding it back{at}. Its temperature does not explain that."
        advice = (
            "On a laptop, plug it in and choose its fastest power mode. On a desktop, the card's "
            "memory may need better cooling."
        )
    headline = f"The {gpu.short_name} is {state}"
    yield Statement("gpu-throttled", headline, reason, advice, lasted_s=card.throttled_for)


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
        yield Statement(IDLE_HOLDER, f"{job.name} is idle, but holds {what}", "")


def _running_out(job: Snapshot) -> Iterator[Statement]:
    if job.forecaster.forecasts:
        progress = job.progress
        run_ends_in = progress.seconds_left if progress else None
        yield from job.forecaster.conditions(job.age, job.name, run_ends_in)


def _could_be_faster(job: Snapshot) -> Iterator[Statement]:
    # An alerting verdict names the cause itself, and an idle job has nothing left to gain.
    if job.quiet_check.fault and not job.verdict.alerts and job.verdict is not Verdict.IDLE:
        yield from job.quiet_check.conditions(job.name, job.progress)
