"""The GPU's load has the last word: the same stacks can be a fault or perfect health."""

from collections.abc import Iterator
from dataclasses import replace

from gpumon.analysis.load import Cores, Disk, GpuLoad
from gpumon.analysis.stacks.library import Phase, Role
from gpumon.analysis.thresholds import Profiles, Shares
from gpumon.analysis.why.breakdown import Breakdown, most_blamed
from gpumon.analysis.why.causes import Cause, find_causes
from gpumon.analysis.why.inside_the_step import has_tiny_steps
from gpumon.analysis.why.queue import GpuSide
from gpumon.model import units
from gpumon.model.readings.profiles import Profile
from gpumon.model.results.findings import Severity
from gpumon.model.results.why import FILLING_CACHE, WAITS_FOR_DATA

_NO_FAULTS = ("compute", "warming-up", "idle", "paused", "not-training", FILLING_CACHE)
_IN_THE_STEP = (Phase.STEP, Phase.SYNC, Phase.COPY, Phase.OVERHEAD)

Graded = tuple[Cause, Severity]


def grade_stacks(breakdown: Breakdown) -> list[Graded]:
    gpu = breakdown.gpu
    causes = find_causes(breakdown) if breakdown.is_training else _not_training(breakdown)
    causes = [cause for cause in causes if not _may_only_wait_for_the_model(cause, breakdown)]
    if gpu.is_busy:
        causes = _beside_a_busy_gpu(causes, breakdown)
    elif _computes_on_the_cpu(breakdown):
        rest = [cause for cause in causes if cause.id != "small-workload"]
        causes = [replace(_compute(breakdown), id="model-on-cpu"), *rest]
    elif not causes:
        causes = list(_inside_the_step(breakdown))
    elif not any(_is_a_fault(cause) or cause.share >= Shares.MAIN for cause in causes):
        is_hidden = gpu.is_starved and causes[0].id == "unknown-library"
        causes.insert(1 if is_hidden else 0, _compute(breakdown))
    if filling := _filling_a_cache(causes[0], breakdown):
        return [(cause, Severity.INFO) for cause in (filling, *causes)]
    causes += _also_to_check(causes[0], breakdown)
    return [(cause, _severity(cause, gpu)) for cause in causes]


def _beside_a_busy_gpu(causes: list[Cause], breakdown: Breakdown) -> list[Cause]:
    """A fault then has to be seen to leave the GPU idle. All else is only for information."""
    faults, others = [], []
    for cause in causes:
        if _severity(cause, breakdown.gpu).is_fault and cause.share >= Shares.WORTH_SAYING:
            faults.append(cause)
        elif cause.id not in (*_NO_FAULTS, "small-workload"):
            others.append(replace(cause, is_certain=False))
    return [*(faults or [_compute(breakdown)]), *others]


def _may_only_wait_for_the_model(cause: Cause, breakdown: Breakdown) -> bool:
    """With no load to go by, a copy either way may be only the wait for the work that is queued."""
    if cause.id not in ("host-sync", "host-to-device-copy") or breakdown.gpu.load is not None:
        return False
    return breakdown.is_jax or cause.share <= breakdown.share(Phase.STEP, Phase.OVERHEAD) * 2


def _filling_a_cache(main: Cause, breakdown: Breakdown) -> Cause | None:
    profile = breakdown.profile
    if main.id not in WAITS_FOR_DATA or not profile.cache_evidence:
        return None
    is_first = profile.pace.is_first_of_several_epochs
    if not (profile.ram_growth_mib >= 1 if is_first is None else is_first):
        return None
    return replace(main, id=FILLING_CACHE, evidence=(profile.cache_evidence,))


def _also_to_check(main: Cause, breakdown: Breakdown) -> Iterator[Cause]:
    if main.id == "small-workload" and breakdown.gpu.is_starved and not has_tiny_steps(breakdown):
        if any(Role.RUNS_A_GRAPH in each.roles for each in breakdown.activities):
            yield Cause("gpu-idles-in-step", 0, None, is_certain=False)
    elif main.id in ("python-input", "column-major") and main.overlap < Shares.WORTH_A_MENTION:
        # The wait is a second cause only if this same thread could make the next batch meanwhile.
        is_inline = any(each.blamed == main.line for each in breakdown.activities)
        waits = breakdown.of(Phase.SYNC)
        waited = breakdown.share(Phase.SYNC) - breakdown.lost(Phase.SYNC)
        if is_inline and waited >= Shares.WORTH_SAYING > breakdown.lost(Phase.SYNC):
            said = "Without this wait, the loop could make the next batch while the GPU works."
            yield Cause("host-sync", 0, most_blamed(waits), (said,), is_certain=False)


def _computes_on_the_cpu(breakdown: Breakdown) -> bool:
    """It holds the GPU and spends its time in steps, and yet the GPU does nothing at all."""
    gpu = breakdown.gpu
    if not gpu.on_gpu or gpu.load is None or gpu.load >= GpuLoad.NONE:
        return False
    # A bare line of tensor operations may just as well be preparing data on the CPU.
    steps = [
        each for each in breakdown.of(*_IN_THE_STEP) if breakdown.is_jax or each.is_in_a_framework
    ]
    # A tiny graph runs so few kernels that its load rounds to nothing.
    if any(Role.RUNS_A_GRAPH in each.roles for each in steps) and has_tiny_steps(breakdown):
        return False
    # One long call can also be a compilation, and a graph can also be waiting for its input.
    places = {each.frames[0] for each in steps if Role.RUNS_A_GRAPH not in each.roles}
    takes_steps = breakdown.profile.pace.moved or len(places) >= Profiles.TIMES_THAT_RECUR
    if not takes_steps or breakdown.fetches_in_the_graph:
        return False
    is_at_work = (breakdown.profile.cores or 0) >= Cores.AT_WORK
    return is_at_work and len(steps) >= Shares.MAIN * len(breakdown.activities)


def grade_readings(profile: Profile, gpu: GpuSide) -> Graded:
    """For a job whose stacks cannot be read."""
    cores, read, written = profile.cores, profile.read_mib_s or 0, profile.written_mib_s or 0
    disk = f"It reads {units.memory(read)} and writes {units.memory(written)} a second."
    uses_the_disk = read >= Disk.STORAGE_BOUND or profile.disk_wait_share >= Disk.WAITING_SHARE
    name = "cause-unknown"
    if gpu.is_busy:
        name = "compute"
    elif written >= Disk.SAVING and written > read:
        name = "checkpointing"
    elif cores is not None and cores < Cores.AT_WORK and uses_the_disk:
        name = "input-wait"
    elif cores is not None and cores < Cores.IDLE:
        name = "idle"
    evidence = (
        None if cores is None else f"The job uses {units.cores(cores)}.",
        None if profile.read_mib_s is None else disk,
    )
    is_fault = gpu.is_starved and name not in _NO_FAULTS
    return Cause(name, 0, None, evidence), Severity.WARNING if is_fault else Severity.INFO


def _is_a_fault(cause: Cause) -> bool:
    return cause.id not in _NO_FAULTS and cause.is_certain


def _severity(cause: Cause, gpu: GpuSide) -> Severity:
    if not _is_a_fault(cause):
        return Severity.INFO
    if cause.id == "small-workload":
        # Many sound models fill only half of the time, but their kernels then use the whole card.
        barely_works = gpu.draws_little_power and cause.share >= Shares.MAIN_WHEN_STARVED
        return Severity.WARNING if gpu.is_starved or barely_works else Severity.INFO
    if gpu.is_starved:
        is_main = cause.weight >= Shares.MAIN_WHEN_STARVED
    else:
        is_main = gpu.load is None and cause.weight >= Shares.MAIN
    return Severity.PROBLEM if is_main else Severity.WARNING


def _compute(breakdown: Breakdown) -> Cause:
    line = most_blamed(breakdown.of(*_IN_THE_STEP) or breakdown.activities)
    share = min(1.0, breakdown.gpu.busy_share + breakdown.lost(*_IN_THE_STEP))
    return Cause("compute", share, line, is_exact=False)


def _not_training(breakdown: Breakdown) -> list[Cause]:
    if (warming_up := breakdown.share(Phase.IMPORTING, Phase.BUILDING)) >= Shares.MAIN:
        return [Cause("warming-up", warming_up, None)]
    if (breakdown.profile.cores or 0) < Cores.IDLE and (
        breakdown.profile.read_mib_s or 0
    ) < Disk.QUIET:
        return [Cause("idle", 1, None)]
    causes = find_causes(breakdown, Shares.MAIN)
    untold = [cause for cause in causes if cause.id in ("unknown-library", "worker-startup")]
    return untold or [Cause("not-training", 1, most_blamed(breakdown.activities))]


def _inside_the_step(breakdown: Breakdown) -> Iterator[Cause]:
    """The stacks show only the model at work, so whatever is wrong does not show in them."""
    compute, gpu = _compute(breakdown), breakdown.gpu
    idle = replace(compute, share=breakdown.lost(*_IN_THE_STEP))
    if breakdown.share(Phase.PAUSED) >= Shares.MAIN:
        yield Cause("idle", 1, None, ("A debugger or a prompt has paused it.",))
    elif breakdown.stands_still and breakdown.share(Phase.OVERHEAD) >= Shares.MAIN:
        still = "It took no step and used no CPU meanwhile."
        yield Cause("paused", 0, compute.line, (still,), is_exact=False)
    elif breakdown.profile.pace.moved is False and not breakdown.profile.pace.step and not gpu.load:
        yield replace(compute, id="warming-up", evidence=("Its first step has not finished.",))
    elif breakdown.fetches_in_the_graph and gpu.is_starved:
        hidden = "This Keras fetches batches inside its step, and the idle GPU shows that it waits."
        waits = (breakdown.profile.cores or 0) < Cores.RESTING
        name = "input-wait" if waits else "native-input"
        yield replace(idle, id=name, evidence=(hidden,), has_a_measured_share=False)
        yield replace(idle, id="gpu-idles-in-step", is_certain=False)
    elif breakdown.fetches_in_the_graph and gpu.load is None:
        yield compute
        yield replace(compute, id="input-or-compute", is_certain=False)
    else:
        yield compute
        if gpu.is_starved:
            yield replace(idle, id="gpu-idles-in-step", is_certain=False)
            lesser = [c for c in find_causes(breakdown, Shares.WORTH_A_MENTION) if _is_a_fault(c)]
            yield from (replace(cause, is_certain=False) for cause in lesser)
