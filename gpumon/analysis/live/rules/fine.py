"""These rules give the verdicts that need no action: working and idle."""

from gpumon.analysis.live.snapshot import Snapshot
from gpumon.analysis.live.window import HARD_AT_WORK
from gpumon.analysis.load import GpuLoad
from gpumon.model import units
from gpumon.model.results.usage import Hold
from gpumon.model.results.verdicts import Assessment, Verdict

_TASK_MANAGER = (
    " Task Manager may still show 0 %, because its default graphs leave out the engine that CUDA "
    "runs on."
)


def task_manager_hint(job: Snapshot) -> str:
    machine, card = job.sample.machine, job.use.card
    return _TASK_MANAGER if machine.windows or machine.wsl or (card and card.wddm) else ""


def working(job: Snapshot) -> Assessment | None:
    card, recent = job.use.card, job.readings.now
    load = recent.own_percent
    if job.use.hold is not Hold.HELD or card is None or load is None:
        return None
    threshold, latest = job.thresholds.underfed_below_percent, job.readings.window.last(2)
    if load < threshold <= (latest.own_percent or 0):  # It has just begun, and the mean lags.
        recent, load = latest, latest.own_percent or 0
    numbers = f"GPU {units.percent(load)} on the {card.short_name}, CPU {job.cpu_in_words}."
    hint = task_manager_hint(job)
    if load >= threshold:
        headline = f"{job.name} is using the GPU"
        return Assessment("gpu-loaded", headline, numbers + hint, verdict=Verdict.WORKING)
    if job.readings.cpu_rests and load < GpuLoad.NOISE:
        if not job.stall.is_stepping_while_resting(job.readings):
            return None
    elif not job.readings.used_gpu_lately:
        return None
    after_s = job.thresholds.underfed_after_s * 1.25  # By then the underfed rule has had its turn.
    if (recent.fed_percent or 0) >= threshold + load:
        remark = "Other programs are using the rest of the card."
    elif not recent.share(HARD_AT_WORK):
        remark = "The CPU is not what holds it back."
    elif job.verdict is Verdict.WORKING or job.training_for > after_s:
        remark = "That is low; gpumon will say so if it lasts."
    else:
        return None
    headline = f"{job.name} is using the GPU lightly"
    return Assessment("gpu-light", headline, f"{numbers} {remark}{hint}", verdict=Verdict.WORKING)


def stopped(job: Snapshot) -> Assessment | None:
    if not job.reading.stopped:
        return None
    return _resting(job, "stopped", "is paused", "It was suspended, or a debugger stopped it.")


def idle(job: Snapshot) -> Assessment | None:
    if not job.readings.cpu_rests or job.readings.waits_on_storage:
        return None
    return _resting(job, "quiet", "is idle", f"It is not training: CPU {job.cpu_in_words}.")


def _resting(job: Snapshot, rule: str, state: str, reason: str) -> Assessment:
    held, advice = job.use.memory_mib, ""
    if job.use.hold is Hold.HELD:
        amount = "GPU memory" if held is None else f"{units.memory(held)} of GPU memory"
        reason += f" It still holds {amount}."
        restart = job.name.endswith(".ipynb") or job.name == "Jupyter kernel"
        advice = f"{'Restart its kernel' if restart else 'End it'} to free that for other jobs."
    elif job.use.hold is Hold.NOT_HELD and not job.sample.has_no_card:
        reason += " It holds no GPU memory."
    return Assessment(rule, f"{job.name} {state}", reason, advice, verdict=Verdict.IDLE)
