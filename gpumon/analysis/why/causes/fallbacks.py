"""These answers remain when the stacks show no fault, show no steps, or cannot be read."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from gpumon.analysis.load import Cores, Disk, GpuLoad
from gpumon.analysis.why.breakdown import Breakdown, most_blamed
from gpumon.analysis.why.cause import Cause, Observation
from gpumon.analysis.why.causes import find_causes
from gpumon.analysis.why.causes.between_steps import CHECKPOINTING
from gpumon.analysis.why.causes.data import INPUT_WAIT, NATIVE_INPUT
from gpumon.analysis.why.causes.framework import WARMING_UP
from gpumon.analysis.why.causes.small_steps import GPU_IDLES_IN_STEP
from gpumon.analysis.why.inside_the_step import has_tiny_steps
from gpumon.analysis.why.shares import TIMES_THAT_RECUR, Shares
from gpumon.model import units
from gpumon.model.results.why import RUNS_THE_MODEL
from gpumon.model.training.library import Phase, Role

_IN_THE_STEP = (Phase.STEP, Phase.SYNC, Phase.COPY, Phase.OVERHEAD)


def compute(breakdown: Breakdown) -> Observation:
    """Return the time that goes into the model, which is no fault."""
    line = most_blamed(breakdown.of(*_IN_THE_STEP) or breakdown.activities)
    share = min(1.0, breakdown.gpu.busy_share + breakdown.lost(*_IN_THE_STEP))
    return Observation(COMPUTE, share, line, is_exact=False)


COMPUTE = Cause(
    id=RUNS_THE_MODEL,
    headline="{job} spends its time running the model",
    rule=None,
    can_be_a_fault=False,
    share_is_idle_time=False,
)


def model_on_cpu(breakdown: Breakdown) -> Observation | None:
    """Return the cause if the job holds the GPU and takes steps, and yet the GPU does nothing."""
    gpu = breakdown.gpu
    if not gpu.on_gpu or gpu.load is None or gpu.load >= GpuLoad.NONE:
        return None
    # A bare line of tensor operations may just as well be preparing data on the CPU.
    steps = [
        each for each in breakdown.of(*_IN_THE_STEP) if breakdown.is_jax or each.is_in_a_framework
    ]
    # A tiny graph runs so few kernels that its load rounds to nothing.
    if any(Role.RUNS_A_GRAPH in each.roles for each in steps) and has_tiny_steps(breakdown):
        return None
    # One long call can also be a compilation, and a graph can also be waiting for its input.
    places = {each.frames[0] for each in steps if Role.RUNS_A_GRAPH not in each.roles}
    takes_steps = breakdown.profile.pace.moved or len(places) >= TIMES_THAT_RECUR
    if not takes_steps or breakdown.fetches_in_the_graph:
        return None
    is_at_work = (breakdown.profile.cores or 0) >= Cores.AT_WORK
    if not is_at_work or len(steps) < Shares.MAIN * len(breakdown.activities):
        return None
    return replace(compute(breakdown), cause=MODEL_ON_CPU)


MODEL_ON_CPU = Cause(
    id="model-on-cpu",
    headline="{job} holds the GPU, but runs its model on the CPU",
    rule=None,
    is_lasting=True,
    fix_changes_the_step=True,
    share_is_idle_time=False,
)


def filling_cache(main: Observation, breakdown: Breakdown) -> Observation | None:
    """Return the cause if the data is slow only because the first epoch fills a cache."""
    profile = breakdown.profile
    is_first_epoch = profile.pace.is_first_of_several_epochs
    if is_first_epoch is None:
        is_first_epoch = profile.ram_growth_mib >= 1
    if main.cause.waits_for_data and profile.cache_evidence and is_first_epoch:
        return replace(main, cause=FILLING_CACHE, evidence=(profile.cache_evidence,))
    return None


FILLING_CACHE = Cause(
    id="filling-cache",
    headline="{job} is filling its cache",
    rule=None,
    can_be_a_fault=False,
    ends_with_the_first_epoch=True,
)


def _unknown_library(breakdown: Breakdown) -> Iterator[Observation]:
    activities = breakdown.of(Phase.UNKNOWN)
    packages = Counter(filter(None, (activity.unknown_package for activity in activities)))
    inside = f"It runs inside {packages.most_common(1)[0][0]}." if packages else None
    share, line = breakdown.lost(Phase.UNKNOWN), most_blamed(activities)
    yield Observation(UNKNOWN_LIBRARY, share, line, (inside,), is_exact=False, is_certain=False)


UNKNOWN_LIBRARY = Cause(
    id="unknown-library",
    headline="Cannot tell what {job} is doing {share} of the time",
    rule=_unknown_library,
    can_hide_training=True,
)


def without_steps(breakdown: Breakdown) -> list[Observation]:
    """Return what a job is doing if its profile shows no steps."""
    profile, warming_up = breakdown.profile, breakdown.share(Phase.IMPORTING, Phase.BUILDING)
    if warming_up >= Shares.MAIN:
        return [Observation(WARMING_UP, warming_up, None)]
    if (profile.cores or 0) < Cores.IDLE and (profile.read_mib_s or 0) < Disk.QUIET:
        return [Observation(IDLE, 1, None)]
    hiding = [seen for seen in find_causes(breakdown, Shares.MAIN) if seen.cause.can_hide_training]
    return hiding or [Observation(NOT_TRAINING, 1, most_blamed(breakdown.activities))]


NOT_TRAINING = Cause(
    id="not-training",
    headline="{job} is not training",
    rule=None,
    can_be_a_fault=False,
    share_is_idle_time=False,
)
IDLE = Cause(
    id="idle",
    headline="{job} is idle",
    rule=None,
    can_be_a_fault=False,
    share_is_idle_time=False,
)


def without_a_cause(breakdown: Breakdown) -> Iterator[Observation]:
    """Yield what can be said if the stacks show only the model at work, but the GPU is not busy."""
    model, gpu, pace = compute(breakdown), breakdown.gpu, breakdown.profile.pace
    idle = replace(model, share=breakdown.lost(*_IN_THE_STEP))
    if breakdown.share(Phase.PAUSED) >= Shares.MAIN:
        yield Observation(IDLE, 1, None, ("A debugger or a prompt has paused it.",))
    elif breakdown.stands_still and breakdown.share(Phase.OVERHEAD) >= Shares.MAIN:
        still = "It took no step and used no CPU meanwhile."
        yield Observation(PAUSED, 0, model.line, (still,), is_exact=False)
    elif pace.moved is False and not pace.step and not gpu.load:
        yield replace(model, cause=WARMING_UP, evidence=("Its first step has not finished.",))
    elif breakdown.fetches_in_the_graph and gpu.is_starved:
        hidden = "This Keras fetches batches inside its step, and the idle GPU shows that it waits."
        cause = INPUT_WAIT if (breakdown.profile.cores or 0) < Cores.RESTING else NATIVE_INPUT
        yield replace(idle, cause=cause, evidence=(hidden,), has_a_measured_share=False)
        yield replace(idle, cause=GPU_IDLES_IN_STEP, is_certain=False)
    elif breakdown.fetches_in_the_graph and gpu.load is None:
        yield model
        yield replace(model, cause=INPUT_OR_COMPUTE, is_certain=False)
    else:
        yield model
        if gpu.is_starved:
            yield replace(idle, cause=GPU_IDLES_IN_STEP, is_certain=False)
            lesser = find_causes(breakdown, Shares.WORTH_A_MENTION)
            yield from (replace(seen, is_certain=False) for seen in lesser if seen.is_fault)


PAUSED = Cause(
    id="paused",
    headline="{job} has paused inside its training loop",
    rule=None,
    can_be_a_fault=False,
)
INPUT_OR_COMPUTE = Cause(
    id="input-or-compute",
    headline="Cannot tell whether {job} runs its model or waits for data",
    rule=None,
)


def without_stacks(breakdown: Breakdown) -> Observation:
    """Return what the CPU, disk and GPU readings show of a job whose stacks cannot be read."""
    profile = breakdown.profile
    cores, read, written = profile.cores, profile.read_mib_s or 0, profile.written_mib_s or 0
    uses_the_disk = read >= Disk.STORAGE_BOUND or profile.disk_wait_share >= Disk.WAITING_SHARE
    cause = CAUSE_UNKNOWN
    if breakdown.gpu.is_busy:
        cause = COMPUTE
    elif written >= Disk.SAVING and written > read:
        cause = CHECKPOINTING
    elif cores is not None and cores < Cores.AT_WORK and uses_the_disk:
        cause = INPUT_WAIT
    elif cores is not None and cores < Cores.IDLE:
        cause = IDLE
    disk = f"It reads {units.memory(read)} and writes {units.memory(written)} a second."
    evidence = (breakdown.cores_in_words, None if profile.read_mib_s is None else disk)
    return Observation(cause, 0, None, evidence)


CAUSE_UNKNOWN = Cause(
    id="cause-unknown",
    headline="The readings alone do not show what holds {job} back",
    rule=None,
)

# The report adds these two after the causes, to say what its answer is worth.
ATTACH_REFUSED = Cause(id="attach-refused", headline="gpumon cannot look into {job}", rule=None)
NOT_ON_THE_GPU = Cause(id="not-on-the-gpu", headline="{job} has not opened the GPU", rule=None)
