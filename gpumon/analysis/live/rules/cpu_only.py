"""This rule finds a job that trains on the CPU, on a machine that has a GPU."""

from gpumon.analysis.builds import Obstacle, obstacle
from gpumon.analysis.live.snapshot import Read, Snapshot
from gpumon.analysis.live.window import LATELY_S
from gpumon.analysis.load import GpuLoad
from gpumon.model import units
from gpumon.model.readings.gpus import DriverState
from gpumon.model.readings.jobs import FrameworkName
from gpumon.model.results.series import CACHE_MIB
from gpumon.model.results.usage import Hold
from gpumon.model.results.verdicts import Assessment, Verdict

IMPORT_TAKES_S = 25
"""A job whose stacks cannot be read gets this long for its imports (heuristic)."""


def cpu_only(job: Snapshot) -> Assessment | None:
    if not is_off_the_gpu(job) or not job.frameworks or not job.readings.active_for:
        return None
    after_s = job.thresholds.cpu_only_after_s
    blocked = obstacle(job.frameworks, job.reading.job.visible_devices, job.sample)
    blocked = blocked or _driver_obstacle(job)
    set_up_fault = job.causes.get(Read.SET_UP)
    off_for = job.readings.active_since_gpu_change_s
    if off_for < LATELY_S and (job.readings.gpu.has_held or _compile_cache_grows(job)):
        return None  # It may be about to end, or the driver may be compiling.
    headline = f"{job.name} is training on the CPU"
    seen_for = min(job.evidence.span, off_for)
    is_shut_out = bool(blocked or set_up_fault)
    if seen_for >= after_s:
        rule = "training-off-the-gpu"
    elif job.stacks_unreadable and is_shut_out and off_for >= after_s + IMPORT_TAKES_S:
        rule, headline = "cannot-reach-the-gpu", f"{job.name} is running on the CPU"
    elif min(job.training_for, off_for) >= after_s:
        rule, headline = "long-busy-off-the-gpu", f"{job.name} seems to be training on the CPU"
    else:
        return None
    cause, advice = blocked or Obstacle("", _general_advice(job))
    if set_up_fault and not blocked:
        cause = f"{set_up_fault.title}."
        advice = set_up_fault.fix.text if set_up_fault.fix else advice
    used = f"It has used {job.cpu_in_words} of the CPU for {units.duration(off_for)}, and no GPU."
    return Assessment(
        rule,
        headline,
        f"{used} {cause}".strip(),
        advice,
        seen_for or off_for,
        set_up_fault.id if set_up_fault else None,
        verdict=Verdict.CPU_ONLY,
    )


def is_off_the_gpu(job: Snapshot) -> bool:
    driver = job.sample.driver
    if driver is None or driver.state in (DriverState.ASLEEP, DriverState.ABSENT):
        return False
    if job.use.hold is Hold.UNKNOWN and not job.readings.gpu.has_held:
        set_up_fault = job.causes.get(Read.SET_UP)
        if set_up_fault and job.sample.machine.wsl:
            return job.readings.is_unlisted_with_gpu_load_below(GpuLoad.NOISE)
        return set_up_fault is not None
    return job.use.hold is Hold.NOT_HELD


def _compile_cache_grows(job: Snapshot) -> bool:
    sizes = [size for _, size in job.readings.now.by_age(CACHE_MIB)]
    return bool(sizes) and sizes[-1] > sizes[0]


def _driver_obstacle(job: Snapshot) -> Obstacle | None:
    driver = job.sample.driver
    if driver is None or not driver.blocks_new_jobs:
        return None
    return Obstacle("The NVIDIA driver is not working.", driver.reason)


def _general_advice(job: Snapshot) -> str:
    if [framework.name for framework in job.frameworks] == [FrameworkName.PYTORCH]:
        return (
            'Move the model and each batch to the GPU with .to("cuda"), and check that '
            "torch.cuda.is_available() is true in its environment."
        )
    return (
        "Run the self-test to find out why. If it passes, your script hides the GPU: search the "
        "script for CUDA_VISIBLE_DEVICES or set_visible_devices."
    )
