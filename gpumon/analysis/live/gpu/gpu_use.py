"""This module works out which GPUs a job holds, and how much of their load is its own."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from gpumon.analysis.builds import obstacle
from gpumon.analysis.live.gpu.card_shares import Listing, Share
from gpumon.analysis.load import GpuLoad
from gpumon.model.readings.gpus import DriverState, Gpu
from gpumon.model.readings.jobs import JobReading
from gpumon.model.readings.samples import Sample
from gpumon.model.results.usage import GpuUse, Hold

_SMALLEST_CONTEXT_MIB = 80
"""Every CUDA context takes more memory than this. It is set low for old cards (heuristic)."""
_BRIDGED_S = 6
"""The last GPU reading replaces missed ones for this long, about as long as a hang needs."""


class Baseline(NamedTuple):
    """This is what the cards did without the job, which helps to tell what the job causes."""

    load: float = 0.0
    least_memory_mib: Mapping[str, float] = {}
    predates_the_job: bool = False
    """The memory was read before the job opened the device."""


class GpuHistory(NamedTuple):
    """This follows a job's use of the GPUs. Times are the job's age in seconds."""

    latest: GpuUse = GpuUse(Hold.UNKNOWN)
    """This comes from the latest sample alone, so it is never stale."""
    use: GpuUse = GpuUse(Hold.UNKNOWN)
    """The rules use this value, which carries the last reading over a few missed ones."""
    read_at: float = 0.0
    hold_since: float = 0.0
    has_held: bool = False
    last_card: str | None = None
    has_own_figures: bool = False
    """The driver has given a load for the job. If not, the job may work through another process."""
    baseline: Baseline = Baseline()

    def after(
        self,
        age: float,
        reading: JobReading,
        sample: Sample,
        shares: Sequence[Share],
        fails_a_check: bool,
    ) -> "GpuHistory":
        """Add a sample. A job `fails_a_check` if the quick checks found it shut out of the GPU."""
        processes = (process for share in shares for process in share.processes)
        has_figures = self.has_own_figures or any(p.load_percent is not None for p in processes)
        baseline = _with_memory(self.baseline, reading, sample)
        if shares:
            latest = _listed(shares, self.last_card, has_figures)
        else:
            latest = _unlisted(reading, sample, baseline, fails_a_check)
        baseline = _with_load(baseline, latest, sample)

        state = sample.driver.state if sample.driver else None
        if latest.hold is Hold.NOT_HELD and self.has_held and state is DriverState.FAILING:
            latest = GpuUse(Hold.UNKNOWN)  # A running job often survives a fault of the driver.
        is_missed = latest.hold is Hold.UNKNOWN and state is DriverState.OK
        use = self.use if is_missed and age - self.read_at <= _BRIDGED_S else latest
        return GpuHistory(
            latest=latest,
            use=use,
            read_at=self.read_at if is_missed else age,
            hold_since=self.hold_since if use.hold is self.use.hold else age,
            has_held=self.has_held or latest.hold is Hold.HELD,
            last_card=latest.card.uuid if latest.card and latest.load_percent else self.last_card,
            has_own_figures=has_figures,
            baseline=baseline,
        )

    def shares_in(
        self, listings: Sequence[Listing], reading: JobReading, is_asleep: bool
    ) -> list[Share]:
        desktop_loads_card = is_asleep or self.baseline.load >= GpuLoad.OTHERS_AT_WORK
        shares = [listing.share_of(reading.pids, desktop_loads_card) for listing in listings]
        return [share for share in shares if share]


def _with_memory(baseline: Baseline, reading: JobReading, sample: Sample) -> Baseline:
    least = dict(baseline.least_memory_mib)
    for gpu in sample.gpus:
        if gpu.memory_used_mib is not None:
            least[gpu.uuid] = min(gpu.memory_used_mib, least.get(gpu.uuid, math.inf))
    is_early = reading.gpu_device_open is False and bool(least)
    return Baseline(baseline.load, least, baseline.predates_the_job or is_early)


def _with_load(baseline: Baseline, use: GpuUse, sample: Sample) -> Baseline:
    if use.hold is Hold.NOT_HELD and sample.gpus:
        load = max(gpu.load_percent or 0 for gpu in sample.gpus)
        return baseline._replace(load=baseline.load + (load - baseline.load) / 3)
    if use.card_percent is not None and use.card_percent < baseline.load:
        return baseline._replace(load=use.card_percent)
    return baseline


def _listed(shares: Sequence[Share], last_card: str | None, has_own_figures: bool) -> GpuUse:
    def likelihood(share: Share) -> tuple[float, ...]:
        """Rank the cards so that, between two steps, a neighbour's does not pass for the job's."""
        may_be_its_load = share.load is None and bool(share.card.load_percent)
        return share.load or 0, may_be_its_load, share.card.uuid == last_card, -share.rivals

    busiest = max(shares, key=likelihood)
    processes = (process for share in shares for process in share.processes)
    memories = [process.memory_mib for process in processes if process.memory_mib is not None]
    return GpuUse(
        Hold.HELD,
        tuple(share.card for share in shares),
        busiest.card,
        busiest.load,
        busiest.is_surely_its_own,
        sum(memories) if memories else None,
        busiest.rivals,
        busiest.sharers if has_own_figures else 1,
    )


def _unlisted(
    reading: JobReading, sample: Sample, baseline: Baseline, fails_a_check: bool
) -> GpuUse:
    if not sample.gpus or sample.driver is None or sample.driver.state is not DriverState.OK:
        return GpuUse(_hold_without_readings(reading, sample))
    busiest = max(sample.gpus, key=lambda gpu: gpu.load_percent or 0)
    loaded = (busiest.load_percent or 0) >= GpuLoad.NOISE
    # In WSL2, a load that no listed process explains is that of Windows' own programs.
    is_explained = bool(busiest.processes) or not loaded or sample.machine.wsl
    trust_the_list = sample.gpu_pids_complete and is_explained
    job = reading.job
    if not trust_the_list and obstacle(job.frameworks, job.visible_devices, sample):
        return GpuUse(Hold.NOT_HELD)
    has_context = reading.gpu_device_open
    if has_context and not trust_the_list:
        # A job that fell back to the CPU has the device open too, from listing the cards.
        has_context = _took_memory(busiest, loaded, baseline, may_guess=not fails_a_check)
        if has_context:
            # In WSL2 or a container, one of the unknown pids is presumably this job's.
            rivals = max(0, sum(process.compute for process in busiest.processes or ()) - 1)
            load = None if rivals else busiest.load_percent
            return GpuUse(Hold.HELD, (busiest,), busiest, load, rivals=rivals)
    all_idle = not loaded and busiest.load_percent is not None
    is_shut_out = has_context is False and all_idle and not sample.machine.wsl
    return GpuUse(Hold.NOT_HELD if sample.gpu_pids_complete or is_shut_out else Hold.UNKNOWN)


def _took_memory(gpu: Gpu, loaded: bool, baseline: Baseline, may_guess: bool) -> bool | None:
    """Return whether the job has taken memory on the card, or None if that is unknown."""
    used = gpu.memory_used_mib
    if used is None:
        return True if loaded and may_guess else None
    if used - baseline.least_memory_mib[gpu.uuid] >= _SMALLEST_CONTEXT_MIB:
        return True
    if baseline.predates_the_job or used < _SMALLEST_CONTEXT_MIB:
        return False
    mostly_taken = used > (gpu.memory_total_mib or math.inf) / 2
    listed = any(process.compute and not process.graphics for process in gpu.processes or ())
    return True if may_guess and (loaded or mostly_taken or listed) else None


def _hold_without_readings(reading: JobReading, sample: Sample) -> Hold:
    if sample.has_no_card:
        return Hold.NOT_HELD
    if sample.driver is None or sample.driver.state is not DriverState.FAILING:
        return Hold.UNKNOWN
    opened = reading.gpu_device_open
    shut_out = opened is False or (opened is None and sample.driver.blocks_new_jobs)
    return Hold.NOT_HELD if shut_out else Hold.UNKNOWN
