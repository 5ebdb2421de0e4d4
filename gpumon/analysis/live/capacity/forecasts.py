"""This module predicts when RAM, a card's memory or a disk will be full."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from gpumon.analysis.live.capacity.trend import Growth, Trend
from gpumon.model import units
from gpumon.model.readings.jobs import JobReading
from gpumon.model.readings.samples import RamHolder, Sample
from gpumon.model.results.usage import GpuUse
from gpumon.model.results.verdicts import Statement

RAM, GPU_MEMORY, DISK = "ram-running-out", "gpu-memory-running-out", "disk-running-out"
_LEAST_GROWTH_MIB = 200
"""Less growth than this is ignored, as allocators and logs cause as much (heuristic)."""
_LEAST_GROWTH_SHARE = 0.05
"""Memory must also grow by this share of the total, as caches take what is left (heuristic)."""
_SCATTER_SHARE = 0.2
"""A healthy job's memory rises and falls in this top share of the total. PyTorch keeps freed
blocks until the card is full, and real runs were seen to wander between 83 and 100 % of it."""
_SHORTEST_GROWTH_S = 400
"""Growth must last this long for a warning, as most caches level off sooner (heuristic)."""
_SHORTEST_KNOWN_GROWTH_S = 30
"""Growth this short counts once it has been warned of, or once the memory has run out."""
_LEFT_PER_ELAPSED = 1.2
"""A warning comes once time left over time elapsed is down to this, just before halfway."""
_STAYS_S = 180
"""A forecast stays this long without confirmation, so that it does not flicker (heuristic)."""
_NAMED_FROM_SHARE = 0.4
"""A process is named if it accounts for this share of the growth (heuristic)."""
_STEPS_FROM_SHARE = 0.12
"""Growth is described as steps if its pauses last this share of it. This affects only the words."""
_NOTED_EVERY_S = 4.5
"""A trend gets a value this often, which is each sample at the slow pace."""
_JUDGED_EVERY_S = 10
"""Growth is looked for this often."""
_MOST_HOLDER_LISTS = 24
"""At most this many lists of the largest processes are kept, to bound the memory."""
_CAUSES = {RAM: "out-of-ram", GPU_MEMORY: "gpu-oom", DISK: "disk-full"}
_ADVICE = {
    RAM: "Save a checkpoint now. Look for a list or a cache that keeps something from every step.",
    GPU_MEMORY: "Save a checkpoint now. Look for tensors that are kept from every step, such as "
    "a loss without .item().",
    DISK: "Free some space now, or keep only the last few checkpoints.",
}


class Resource(NamedTuple):
    condition: str
    name: str
    """This is the name of the card or the disk."""
    is_own: bool
    """The amount is the job's own, and not that of all programs."""
    id: str = ""


class Level(NamedTuple):
    """This is how full a resource is, in MiB."""

    amount: float
    free: float
    total: float
    member_pid: int | None = None
    """This is the job's largest process on the card, or its process that works on the disk."""


OWN_RAM, ALL_RAM = Resource(RAM, "", True), Resource(RAM, "", False)


def levels(reading: JobReading, use: GpuUse, sample: Sample) -> Iterator[tuple[Resource, Level]]:
    machine, own = sample.machine, reading.ram_mib
    if own is not None and use.card and use.card.shares_ram:
        own += use.memory_mib or 0  # The system does not count this part as the process's.
    used, total = machine.ram_used_mib, machine.ram_total_mib
    if own is not None and total:
        free, limit = total - (own if used is None else used), reading.job.ram_limit_mib or math.inf
        is_limited = limit - own < free and limit != total  # In Slurm, the job is the machine.
        yield OWN_RAM, Level(own, limit - own, limit) if is_limited else Level(own, free, total)
    if used is not None and total:
        yield ALL_RAM, Level(used, total - used, total)
    for gpu in use.held:
        used, total = gpu.memory_used_mib, gpu.memory_total_mib
        if used is not None and total:
            listed = (each for each in gpu.processes or () if each.pid in reading.pids)
            sizes = sorted((each.memory_mib, each.pid) for each in listed if each.memory_mib)
            resource = Resource(GPU_MEMORY, gpu.short_name, bool(sizes), gpu.uuid)
            amount = sum(mib for mib, _ in sizes) if sizes else used
            yield resource, Level(amount, total - used, total, sizes[-1][1] if sizes else None)
    for disk in machine.disks:
        works_there = reading.job.pid in disk.job_pids
        if works_there or (reading.written_mib or 0) >= _LEAST_GROWTH_MIB:
            pid = reading.job.pid if works_there else None
            level = Level(disk.used_mib, disk.free_mib, disk.used_mib + disk.free_mib, pid)
            yield Resource(DISK, disk.mount, False), level


class Forecast(NamedTuple):
    resource: Resource
    growth: Growth
    full_at: float
    confirmed_at: float
    what: str
    reason: str


class Forecaster(NamedTuple):
    """This follows each resource that a job can fill. Times are the job's age in seconds."""

    trends: Mapping[Resource, Trend] = {}
    latest: Mapping[Resource, Level] = {}
    holders: tuple[tuple[float, tuple[RamHolder, ...]], ...] = ()
    forecasts: Mapping[str, Forecast] = {}
    """The key of a forecast is the id of its condition."""
    noted_at: float = -_NOTED_EVERY_S
    judged_at: float = 0.0

    def is_due(self, age: float, sample: Sample) -> bool:
        machine = sample.machine
        return age - self.noted_at >= _NOTED_EVERY_S or bool(machine.disks or machine.ram_holders)

    def after(self, age: float, reading: JobReading, use: GpuUse, sample: Sample) -> "Forecaster":
        """Add a sample. Call this only while the job trains, as loading data fills memory too."""
        new = dict(levels(reading, use, sample))
        trends, holders = dict(self.trends), self.holders
        for resource, level in new.items():
            trends[resource] = trends.get(resource, Trend()).with_value(
                age, level.amount, level.free
            )
        if sample.machine.ram_holders:
            kept = holders if len(holders) < _MOST_HOLDER_LISTS else holders[::2]
            holders = (*kept, (age, sample.machine.ram_holders))
        latest = {**self.latest, **new}
        forecaster = self._replace(trends=trends, latest=latest, holders=holders, noted_at=age)
        if age - self.judged_at < _JUDGED_EVERY_S:
            return forecaster
        fresh = {key: each for key, each in self.forecasts.items() if not _has_lapsed(each, age)}
        forecaster = forecaster._replace(forecasts=fresh, judged_at=age)
        forecasts = reversed(list(_forecasts(forecaster, age, reading)))
        found = {forecast.resource.condition: forecast for forecast in forecasts}
        return forecaster._replace(forecasts={**fresh, **found})

    def conditions(self, age: float, name: str, run_ends_in: float | None) -> Iterator[Statement]:
        for condition, forecast in self.forecasts.items():
            left = max(0.0, forecast.full_at - age)
            if _has_lapsed(forecast, age) or (run_ends_in is not None and run_ends_in < left * 0.8):
                continue
            headline = f"{forecast.what} will be full in {units.about(left)}"
            if run_ends_in is not None and run_ends_in > left:
                headline += f", before {name} ends"
            advice, cause = _ADVICE[condition], _CAUSES[condition]
            yield Statement(
                condition, headline, forecast.reason, advice, cause=cause, seconds_left=left
            )

    def growth_in_words(self, condition: str, age: float, epoch_s: float | None) -> str | None:
        """Say how a resource grew before it ran out, as in "by 1.2 GB every 4 min"."""
        forecast = self.forecasts.get(condition)
        if forecast and not _has_lapsed(forecast, age):
            return _rate(forecast.growth, epoch_s)
        resources = (resource for resource in self.trends if resource.condition == condition)
        growths = (_growth(self, resource, is_known=True) for resource in resources)
        return next((_rate(growth, epoch_s) for growth in growths if growth), None)


def _has_lapsed(forecast: Forecast, age: float) -> bool:
    patience = max(_STAYS_S, (forecast.full_at - forecast.confirmed_at) / 3)
    return age - forecast.confirmed_at > patience


def _forecasts(forecaster: Forecaster, age: float, job: JobReading) -> Iterator[Forecast]:
    """Yield the forecasts, with the job's own RAM before the machine's."""
    known = [forecast.resource for forecast in forecaster.forecasts.values()]
    for resource, level in forecaster.latest.items():
        if age - forecaster.trends[resource].floor[-1].age > _STAYS_S:
            continue  # It is no longer being read.
        growth = _growth(forecaster, resource, resource in known)
        if growth is None or not _concerns_the_job(forecaster, resource, growth, job):
            continue
        left = max(0.0, (level.amount + level.free - growth.peak_now) / growth.per_second)
        if resource in known or left <= _LEFT_PER_ELAPSED * growth.seconds:
            who = _who_grows(forecaster, resource, growth, job)
            room = f"{units.memory(max(0, level.free))} of {units.memory(level.total)} is left."
            reason = f"{who} {_rate(growth)}. {room}"
            yield Forecast(resource, growth, age + left, age, _what(resource, level, job), reason)


def _growth(forecaster: Forecaster, resource: Resource, is_known: bool) -> Growth | None:
    trend, level = forecaster.trends[resource], forecaster.latest[resource]
    total = 0 if resource.condition == DISK else level.total  # No allocator works on a disk.
    scatter = 0 if is_known else _SCATTER_SHARE * total
    return trend.growth(
        shortest_s=_SHORTEST_KNOWN_GROWTH_S if is_known else _SHORTEST_GROWTH_S,
        least_rise=max(_LEAST_GROWTH_MIB, _LEAST_GROWTH_SHARE * total),
        # A leak that fills the card makes the allocator give back its cache, and then goes on.
        most_refilled=scatter if resource.condition == GPU_MEMORY else math.inf,
        is_in_doubt=max(0, level.amount + level.free - trend.peaks[-1].amount) < scatter,
    )


def _concerns_the_job(
    forecaster: Forecaster, resource: Resource, growth: Growth, job: JobReading
) -> bool:
    enough = growth.rise * _NAMED_FROM_SHARE
    if resource == OWN_RAM and ALL_RAM in forecaster.trends:
        # A memory-mapped data set counts as the job's, but the system takes it back when needed.
        return forecaster.trends[ALL_RAM].rise_in(growth.seconds) >= enough
    if resource.condition == DISK:
        works_there = forecaster.latest[resource].member_pid is not None
        return works_there or (job.written_mib or 0) >= enough
    return True


def _what(resource: Resource, level: Level, job: JobReading) -> str:
    if resource.condition == RAM:
        return "The RAM that it may use" if level.total == job.job.ram_limit_mib else "RAM"
    return "GPU memory" if resource.condition == GPU_MEMORY else f"The disk {resource.name}"


def _who_grows(
    forecaster: Forecaster, resource: Resource, growth: Growth, reading: JobReading
) -> str:
    job, enough = reading.job, growth.rise * _NAMED_FROM_SHARE
    if resource.condition == DISK:
        is_the_writer = (reading.written_mib or 0) >= enough
        return f"{job.name} fills it" if is_the_writer else f"The disk of {job.name} fills"
    if resource.condition == GPU_MEMORY:
        pid = forecaster.latest[resource].member_pid
        if pid is None:
            return f"The memory in use on the card of {job.name} grows"
        return f"{_member(pid, reading)} grows"
    holder, grown = _grown_most(forecaster, growth.seconds)
    if holder and grown >= enough and holder.pid in reading.pids:
        return f"{_member(holder.pid, reading)} grows"
    if resource.is_own and len(reading.pids) > 1:
        return f"{job.name}, with its workers, grows"
    if resource.is_own:
        return f"{_member(job.pid, reading)} grows"
    if holder and grown >= enough:
        return f"Beside {job.name}, {holder.name} (process {holder.pid}) grows"
    # Workers that gradually copy their parent's pages use more RAM, but look no larger.
    return f"No single process shows it, but while {job.name} trains, the RAM in use grows"


def _member(pid: int, reading: JobReading) -> str:
    job = reading.job
    if job.known_to_train:
        return job.name
    who = job.name if pid == job.pid else f"A worker of {job.name}"
    return f"{who} (process {pid})"


def _grown_most(forecaster: Forecaster, seconds: float) -> tuple[RamHolder | None, float]:
    lists = [holders for age, holders in forecaster.holders if forecaster.noted_at - age <= seconds]
    first = {holder.pid: holder.ram_mib for holders in reversed(lists) for holder in holders}
    grown = {holder: holder.ram_mib - first[holder.pid] for holder in (lists[-1] if lists else ())}
    return max(grown.items(), key=lambda item: item[1], default=(None, 0.0))


def _rate(growth: Growth, epoch_s: float | None = None) -> str:
    if epoch_s and growth.per_second * epoch_s >= 10:
        return f"by {units.memory(growth.per_second * epoch_s)} an epoch"
    if growth.pause_s >= _STEPS_FROM_SHARE * growth.seconds:
        step = units.memory(growth.per_second * growth.pause_s)
        return f"by {step} every {units.duration(growth.pause_s)}"
    is_quick = growth.per_second * 60 >= 50
    amount = units.memory(growth.per_second * (60 if is_quick else 3600))
    return f"by {amount} {'a minute' if is_quick else 'an hour'}"
