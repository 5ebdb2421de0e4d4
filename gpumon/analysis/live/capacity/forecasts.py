"""Says when RAM, a card's memory or a disk will be full, from how a training job has filled it."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from gpumon.analysis.live.capacity.resources import (
    ALL_RAM,
    DISK,
    GPU_MEMORY,
    JOB_S_RAM,
    RAM,
    Level,
    Store,
    levels,
)
from gpumon.analysis.live.capacity.trend import Growth, Trend
from gpumon.analysis.thresholds import Forecasts
from gpumon.model import units
from gpumon.model.readings.jobs import JobReading
from gpumon.model.readings.samples import RamHolder, Sample
from gpumon.model.results.usage import GpuUse
from gpumon.model.results.verdicts import Statement

_NOTED_EVERY_S = 4.5
_JUDGED_EVERY_S = (10, 120)
"""In a young run, and in an old one."""
_MOST_HOLDER_LISTS = 24
_SHORTEST_TOLD_S = 30
_LEAD_IN = 1.25
"""The time before the growth began counts as elapsed too, up to this factor."""
_STEPS_FROM = 0.12
"""Of the span. A shorter period is not told from smooth growth."""
_CAUSES = {RAM: "out-of-ram", GPU_MEMORY: "gpu-oom", DISK: "disk-full"}
_ADVICE = {
    RAM: "Save a checkpoint now. Look for a list or a cache that keeps something from every step.",
    GPU_MEMORY: "Save a checkpoint now. Look for tensors that are kept from every step, such as "
    "a loss without .item().",
    DISK: "Free some space now, or keep only the last few checkpoints.",
}


class Forecast(NamedTuple):
    full_at: float
    confirmed_at: float
    what: str
    reason: str


class Outlook(NamedTuple):
    """Its times are the job's age."""

    trends: Mapping[Store, Trend] = {}
    latest: Mapping[Store, Level] = {}
    holders: tuple[tuple[float, tuple[RamHolder, ...]], ...] = ()
    forecasts: Mapping[str, Forecast] = {}
    """By the id of their condition."""
    noted_at: float = -_NOTED_EVERY_S
    judged_at: float = 0.0

    def is_due(self, age: float, sample: Sample) -> bool:
        machine = sample.machine
        return age - self.noted_at >= _NOTED_EVERY_S or bool(machine.disks or machine.ram_holders)

    def after(self, age: float, reading: JobReading, use: GpuUse, sample: Sample) -> "Outlook":
        """Only while the job trains, as loading its data fills memory too."""
        new = dict(levels(reading, use, sample))
        trends = {s: self.trends.get(s, Trend()).with_value(age, new[s].amount) for s in new}
        holders = self.holders
        if listed := sample.machine.ram_holders:
            kept = holders if len(holders) < _MOST_HOLDER_LISTS else holders[::2]
            holders = (*kept, (age, listed))
        outlook = Outlook(
            {**self.trends, **trends},
            {**self.latest, **new},
            holders,
            self.forecasts,
            age,
            self.judged_at,
        )
        often, seldom = _JUDGED_EVERY_S
        if age - self.judged_at < min(max(often, age / 150), seldom):
            return outlook
        found = dict(reversed(list(_forecasts(outlook, age, reading))))
        return outlook._replace(forecasts={**self.forecasts, **found}, judged_at=age)

    def conditions(self, age: float, name: str, run_ends_in: float | None) -> Iterator[Statement]:
        for condition, forecast in self.forecasts.items():
            left = max(0.0, forecast.full_at - age)
            if _has_lapsed(forecast, age) or (run_ends_in is not None and run_ends_in < left * 0.8):
                continue
            is_too_soon = run_ends_in is not None and run_ends_in > left
            when = units.about(left) + f", before {name} ends" * is_too_soon
            statement = Statement(
                condition, f"{forecast.what} will be full in {when}", forecast.reason
            )
            yield replace(
                statement, advice=_ADVICE[condition], cause=_CAUSES[condition], seconds_left=left
            )

    def growth_in_words(self, condition: str, age: float, epoch_s: float | None) -> str | None:
        """Such as "by 1.2 GB every 4 min", for a job that has run out."""
        trends = (trend for store, trend in self.trends.items() if store.condition == condition)
        found = (
            trend.growth(age, _SHORTEST_TOLD_S, Forecasts.LEAST_GROWTH_MIB) for trend in trends
        )
        return next((_rate(growth, age, epoch_s) for growth in found if growth), None)


def _has_lapsed(forecast: Forecast, age: float) -> bool:
    patience = max(Forecasts.STAYS_S, (forecast.full_at - forecast.confirmed_at) / 3)
    return age - forecast.confirmed_at > patience


def _forecasts(outlook: Outlook, age: float, job: JobReading) -> Iterator[tuple[str, Forecast]]:
    """The job's own RAM comes before the machine's."""
    for store, trend in outlook.trends.items():
        level, earlier = outlook.latest[store], outlook.forecasts.get(store.condition)
        is_raised = earlier is not None and not _has_lapsed(earlier, age)
        ratio = Forecasts.LEFT_PER_ELAPSED_ONCE_RAISED if is_raised else Forecasts.LEFT_PER_ELAPSED
        ceiling = level.amount + level.free
        is_shared = not store.is_the_job_s and store.condition != DISK
        least = max(
            Forecasts.LEAST_GROWTH_MIB, level.total * Forecasts.LEAST_SHARED_GROWTH * is_shared
        )
        if trend.highest - trend.lowest < max(least, (ceiling - trend.highest) / ratio / 2):
            continue  # Nearly always, and then it costs nothing.
        growth = trend.growth(age, Forecasts.SHORTEST_S, least)
        if growth is None or not _concerns_the_job(outlook, store, growth, job):
            continue
        left = growth.seconds_until(ceiling)
        if left <= ratio * min(age, (age - growth.since) * _LEAD_IN):
            full_at = age + left + growth.period_s / 2
            who = _who_grows(outlook, store, growth, job)
            room = f"{units.memory(max(0, level.free))} of {units.memory(level.total)} is left."
            reason = f"{who} {_rate(growth, age)}. {room}"
            yield store.condition, Forecast(full_at, age, _what(store, level, job), reason)


def _concerns_the_job(outlook: Outlook, store: Store, growth: Growth, job: JobReading) -> bool:
    enough = growth.rise * Forecasts.ACCOUNTS_FOR
    if store == JOB_S_RAM and ALL_RAM in outlook.trends:
        # A memory-mapped data set counts as the job's, but the system takes it back when needed.
        return outlook.trends[ALL_RAM].rise_since(growth.since) >= enough
    if store.condition == DISK:
        return outlook.latest[store].largest_pid is not None or (job.written_mib or 0) >= enough
    return True


def _what(store: Store, level: Level, job: JobReading) -> str:
    if store.condition == RAM:
        return "The RAM that it may use" if level.total == job.job.ram_limit_mib else "RAM"
    return "GPU memory" if store.condition == GPU_MEMORY else f"The disk {store.name}"


def _who_grows(outlook: Outlook, store: Store, growth: Growth, reading: JobReading) -> str:
    job, enough = reading.job, growth.rise * Forecasts.ACCOUNTS_FOR
    if store.condition == DISK:
        is_the_writer = (reading.written_mib or 0) >= enough
        return f"{job.name} fills it" if is_the_writer else f"The disk of {job.name} fills"
    if store.condition == GPU_MEMORY:
        pid = outlook.latest[store].largest_pid
        who = (
            f"The memory in use on the card of {job.name}" if pid is None else _member(pid, reading)
        )
        return f"{who} grows"
    holder, grown = _grown_most(outlook, growth.since)
    if holder and grown >= enough and holder.pid in reading.pids:
        return f"{_member(holder.pid, reading)} grows"
    if store.is_the_job_s:
        has_workers = len(reading.pids) > 1
        return (
            f"{job.name}, with its workers, grows"
            if has_workers
            else f"{_member(job.pid, reading)} grows"
        )
    if holder and grown >= enough:
        return f"Beside {job.name}, {holder.name} (process {holder.pid}) grows"
    # Workers that copy their parent's pages, one by one, look no larger for it.
    return f"No one process shows it, but while {job.name} trains, the RAM in use grows"


def _member(pid: int, reading: JobReading) -> str:
    job = reading.job
    if job.known_to_train:
        return job.name
    return f"{job.name if pid == job.pid else f'A worker of {job.name}'} (process {pid})"


def _grown_most(outlook: Outlook, since: float) -> tuple[RamHolder | None, float]:
    lists = [holders for age, holders in outlook.holders if age >= since]
    first = {holder.pid: holder.ram_mib for holders in reversed(lists) for holder in holders}
    grown = {holder: holder.ram_mib - first[holder.pid] for holder in (lists[-1] if lists else ())}
    return max(grown.items(), key=lambda item: item[1], default=(None, 0.0))


def _rate(growth: Growth, age: float, epoch_s: float | None = None) -> str:
    if epoch_s and growth.per_second * epoch_s >= 10:
        return f"by {units.memory(growth.per_second * epoch_s)} an epoch"
    if growth.period_s >= _STEPS_FROM * (age - growth.since):
        step = units.memory(growth.per_second * growth.period_s)
        return f"by {step} every {units.duration(growth.period_s)}"
    is_quick = growth.per_second * 60 >= 50
    amount = units.memory(growth.per_second * (60 if is_quick else 3600))
    return f"by {amount} {'a minute' if is_quick else 'an hour'}"
