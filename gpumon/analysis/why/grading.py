"""The GPU's load has the last word: the same stacks can be a fault or perfect health."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from gpumon.analysis.stacks.classifier import phase_of_line
from gpumon.analysis.stacks.frames import roles_of
from gpumon.analysis.stacks.library import Phase, Role
from gpumon.analysis.thresholds import Cores, Disk, GpuLoad, Profiles, Shares
from gpumon.analysis.why.breakdown import Breakdown, most_blamed
from gpumon.analysis.why.causes import Cause, find_causes
from gpumon.model import units
from gpumon.model.findings import Severity
from gpumon.model.gpus import Gpu
from gpumon.model.jobs import FrameworkName
from gpumon.model.profiles import Profile
from gpumon.model.stacks import Frame

_NO_FAULTS = ("compute", "warming-up", "idle", "not-training")
_ALSO_IN_HEALTHY_JOBS = ("host-sync", "host-to-device-copy", "small-workload", "unknown-library")
_NOW_AND_THEN = re.compile(r"if\b.*%")
_IN_THE_STEP = (Phase.STEP, Phase.SYNC, Phase.COPY, Phase.OVERHEAD)


class GpuSide(NamedTuple):
    """What the readings say of the job's GPU over the same seconds."""

    on_gpu: bool | None = None
    load: float | None = None
    low_below: float = 30
    has_card: bool = True
    shared: bool = False
    """`load` is the whole card's, and may be another program's work."""
    sharers: int = 1
    """So many programs work on the card, and `load` is judged against an even share."""
    card: Gpu | None = None

    @property
    def is_busy(self) -> bool:
        return (self.load or 0) * self.sharers >= GpuLoad.busy(self.low_below)

    @property
    def is_starved(self) -> bool:
        return self.load is not None and self.load * self.sharers < self.low_below

    def could_explain(self, share: float) -> bool:
        """Whether that much of the job's time could be spent only waiting for the GPU's work."""
        return share - (self.load or 0) * self.sharers / 100 < Shares.WORTH_SAYING


Graded = tuple[Cause, Severity]


def grade_stacks(breakdown: Breakdown, gpu: GpuSide) -> list[Graded]:
    causes = find_causes(breakdown) if breakdown.is_training else _not_training(breakdown)
    if gpu.is_busy:  # On a GPU, a healthy job also waits for results and keeps its thread busy.
        side = [c for c in causes if c.id not in (*_NO_FAULTS, *_ALSO_IN_HEALTHY_JOBS)]
        return [(cause, Severity.INFO) for cause in (_compute(breakdown), *side)]
    causes = [cause for cause in causes if not _only_waits_for_the_model(cause, breakdown, gpu)]
    causes = [_in_doubt_if_it_may_wait(cause, breakdown, gpu) for cause in causes]
    if _computes_on_the_cpu(breakdown, gpu):
        causes.insert(0, replace(_compute(breakdown), id="model-on-cpu"))
    elif not causes:
        causes = list(_inside_the_step(breakdown, gpu))
    elif not any(_is_a_fault(cause) or cause.share >= Shares.MAIN for cause in causes):
        is_hidden = gpu.is_starved and causes[0].id == "unknown-library"
        causes.insert(1 if is_hidden else 0, _compute(breakdown))
    return [(cause, _severity(cause, gpu)) for cause in causes]


def _only_waits_for_the_model(cause: Cause, breakdown: Breakdown, gpu: GpuSide) -> bool:
    """A copy, either way, first waits for all the work that is queued on the GPU."""
    if cause.id == "host-to-device-copy" and gpu.load is not None:
        return gpu.could_explain(cause.share)
    if cause.id not in ("host-sync", "host-to-device-copy") or gpu.is_starved:
        return False
    return breakdown.is_jax or cause.share <= breakdown.share(Phase.STEP, Phase.OVERHEAD) * 2


def _in_doubt_if_it_may_wait(cause: Cause, breakdown: Breakdown, gpu: GpuSide) -> Cause:
    """Any use of a tensor's value waits for the GPU, as in `if norm > 10` or in a metric."""
    if cause.id != "work-between-steps" or gpu.is_starved or not gpu.could_explain(cause.share):
        return cause
    innermost = [each.frames[0] for each in breakdown.of(Phase.BETWEEN_STEPS)]
    may_wait = sum(frame.is_users or Role.USES_TENSORS in roles_of(frame) for frame in innermost)
    if may_wait < len(innermost) * Shares.MAIN:
        return cause
    doubt = "That line may only be waiting for the GPU's results."
    return replace(cause, evidence=(*cause.evidence, doubt), is_certain=False)


def _computes_on_the_cpu(breakdown: Breakdown, gpu: GpuSide) -> bool:
    """It holds the GPU and spends its time in steps, and yet the GPU does nothing at all."""
    if not gpu.on_gpu or gpu.load is None or gpu.load >= GpuLoad.NONE:
        return False
    # A bare line of tensor operations may just as well be preparing data on the CPU.
    steps = [
        each for each in breakdown.of(*_IN_THE_STEP) if breakdown.is_jax or each.is_in_a_framework
    ]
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
        return Severity.WARNING if gpu.is_starved else Severity.INFO
    if gpu.is_starved:
        is_main = cause.weight >= Shares.MAIN_WHEN_STARVED
    else:
        is_main = gpu.load is None and cause.weight >= Shares.MAIN
    return Severity.PROBLEM if is_main else Severity.WARNING


def _compute(breakdown: Breakdown) -> Cause:
    line = most_blamed(breakdown.of(*_IN_THE_STEP) or breakdown.activities)
    return Cause("compute", breakdown.share(*_IN_THE_STEP), line, is_exact=False)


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


def _inside_the_step(breakdown: Breakdown, gpu: GpuSide) -> Iterator[Cause]:
    """The stacks show only the model at work, so whatever is wrong does not show in them."""
    compute = _compute(breakdown)
    if breakdown.share(Phase.PAUSED) >= Shares.MAIN:
        yield Cause("idle", 1, None, ("A debugger or a prompt has paused it.",))
    elif breakdown.stands_still and breakdown.share(Phase.OVERHEAD) >= Shares.MAIN:
        paused = "It took no step and used no CPU meanwhile. That can be a pause between epochs."
        yield Cause("idle", 1, compute.line, (paused,), is_exact=False)
    elif breakdown.profile.pace.moved is False and not breakdown.profile.pace.step and not gpu.load:
        yield replace(compute, id="warming-up", evidence=("Its first step has not finished.",))
    elif breakdown.fetches_in_the_graph and gpu.is_starved:
        hidden = "This Keras fetches batches inside its step, and the idle GPU shows that it waits."
        waits = (breakdown.profile.cores or 0) < Cores.RESTING
        name = "input-wait" if waits else "native-input"
        yield replace(compute, id=name, evidence=(hidden,), has_a_measured_share=False)
        yield replace(compute, id="gpu-idles-in-step", is_certain=False)
    elif breakdown.fetches_in_the_graph and gpu.load is None:
        yield compute
        yield replace(compute, id="input-or-compute", is_certain=False)
    else:
        yield compute
        if gpu.is_starved:
            yield replace(compute, id="gpu-idles-in-step", is_certain=False)
            lesser = [c for c in find_causes(breakdown, Shares.WORTH_A_MENTION) if _is_a_fault(c)]
            yield from (replace(cause, is_certain=False) for cause in lesser)
            if all(cause.id != "host-sync" for cause in lesser):
                yield from _syncs_in_the_loop(breakdown)


def _syncs_in_the_loop(breakdown: Breakdown) -> Iterator[Cause]:
    frameworks = list(FrameworkName)  # They all spell it alike.
    syncs = (
        (source.file, line)
        for source in breakdown.loop
        for above, line in pairwise(source.loop)
        if phase_of_line(line.text, frameworks) is Phase.SYNC
        if not any(_NOW_AND_THEN.match(x.text) for x in (above, line))
    )
    for file, line in syncs:
        said = f"The loop waits for the GPU at each pass: {line.text}"
        yield Cause("host-sync", 0, Frame("", file, line.number), (said,), is_certain=False)
        return
