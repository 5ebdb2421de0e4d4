"""These rules say why it is too early for a verdict, or why gpumon cannot tell."""

from gpumon.analysis.live.activity.evidence import Work
from gpumon.analysis.live.activity.training import LONG_BUSY_S, Training
from gpumon.analysis.live.snapshot import Snapshot
from gpumon.analysis.load import GpuLoad
from gpumon.model import units
from gpumon.model.readings.gpus import DriverState
from gpumon.model.results.usage import Hold
from gpumon.model.results.verdicts import Assessment, Verdict

_FIRST_READINGS_S = 3.5
"""No verdict comes before this age, as three samples are the fewest for a useful mean."""


def just_found(job: Snapshot) -> Assessment | None:
    # A job can be quiet for a moment as it starts, so "idle" takes a little longer to say.
    in_use = job.readings.active_for or job.readings.used_gpu_lately
    if job.age >= _FIRST_READINGS_S * (1 if in_use else 2):
        return None
    headline, reason = f"Found {job.name}", "Taking the first readings."
    return Assessment("just-found", headline, reason, verdict=Verdict.STARTING)


def compiling_its_step(job: Snapshot) -> Assessment | None:
    return compiling_its_model(job) if job.stall.compiles_its_step(job.readings) else None


def compiling_its_model(job: Snapshot) -> Assessment:
    return Assessment(
        "compiling-its-step",
        f"{job.name} is compiling its model",
        f"CPU {job.cpu_in_words}, and the step has not ended. "
        "A compiler can take minutes over a large model.",
        verdict=Verdict.STARTING,
    )


def filling_a_cache(job: Snapshot) -> Assessment | None:
    is_low = (job.readings.lately.fed_percent or 0) < job.thresholds.underfed_below_percent
    if not job.fills_a_cache or job.readings.is_quiet or not is_low:
        return None
    return Assessment(
        "filling-its-cache",
        f"{job.name} is filling its cache",
        f"GPU {job.gpu_in_words(job.readings.now)}, CPU {job.cpu_in_words}. Later epochs may be "
        "much faster, so gpumon judges it in the second epoch.",
        verdict=Verdict.STARTING,
    )


def by_the_gpu_alone(job: Snapshot) -> Assessment | None:
    """Judge a job with no CPU reading over long spans, as a pause and a wait then look alike."""
    if job.readings.lately.cores is not None or job.use.hold is not Hold.HELD:
        return None
    span = job.readings.window.last(job.thresholds.underfed_after_s)
    load = span.own_percent
    if load is None:
        return None
    threshold, lately = job.thresholds.underfed_below_percent, job.readings.lately.own_percent or 0
    if job.verdict is Verdict.UNKNOWN:
        threshold += GpuLoad.STILL_STARVED
    if load >= threshold or lately >= threshold + GpuLoad.CLEARLY_ABOVE:
        numbers = f"GPU {units.percent(max(load, lately))}. There is no reading of the CPU."
        headline = f"{job.name} is using the GPU"
        return Assessment("gpu-loaded", headline, numbers, verdict=Verdict.WORKING)
    return Assessment(
        "no-cpu-reading",
        f"{job.name} leaves the GPU mostly idle",
        f"GPU {units.percent(load)} over {units.duration(span.seconds)}. There is no reading of "
        "its CPU load, so gpumon cannot tell why.",
        verdict=Verdict.UNKNOWN,
    )


def no_cpu_reading(job: Snapshot) -> Assessment | None:
    if job.readings.now.cores is not None:
        return None
    return _cannot_tell(job, "no-cpu-reading", "There is no reading of its CPU load.")


def no_card(job: Snapshot) -> Assessment | None:
    if not job.sample.has_no_card:
        return None
    if job.reading.scheduler:
        headline = f"{job.name} is running, with no GPU to use"
        why = f"CPU {job.cpu_in_words}. Its Slurm job has no NVIDIA GPU on this node."
        advice = "If it should have one, ask for it with --gres=gpu:1."
        return Assessment("no-card-from-slurm", headline, why, advice, verdict=Verdict.UNKNOWN)
    headline = f"{job.name} is running, with no NVIDIA GPU to use"
    why = f"CPU {job.cpu_in_words}. No NVIDIA card was found, and gpumon cannot read other makes."
    return Assessment("no-card", headline, why, verdict=Verdict.UNKNOWN)


def other_route(job: Snapshot) -> Assessment | None:
    route = job.reading.job.other_gpu_route
    if route is None or job.use.hold is Hold.HELD:
        return None
    return _cannot_tell(job, "other-route", f"It uses {route}, which gpumon cannot see into.")


def no_gpu_reading(job: Snapshot) -> Assessment | None:
    driver = job.sample.driver
    if job.use.hold is Hold.UNKNOWN:
        if driver is None or driver.state is DriverState.ASLEEP:
            return None  # Readings are seconds away.
        if driver.state is DriverState.FAILING or not job.sample.gpus:
            return _cannot_tell(job, "driver-failing", "The driver gives no GPU readings.")
        why = "The driver does not say which processes use the GPU, as in WSL2 or a container."
        return _cannot_tell(job, "no-process-list", why)
    if job.use.hold is Hold.HELD and job.readings.now.fed_percent is None:
        why = "It holds the GPU, but there is no reading of the card's load."
        return _cannot_tell(job, "no-load-reading", why)
    return None


def shared_card(job: Snapshot) -> Assessment | None:
    recent = job.readings.now
    load = recent.fed_percent or 0
    if job.use.hold is not Hold.HELD or recent.own_percent is not None:
        return None
    if load < job.thresholds.underfed_below_percent:
        return None
    why = (
        f"The card is {units.percent(load)} busy, but other programs use it too, and the driver "
        "does not say whose work that is."
    )
    return _cannot_tell(job, "shared-card", why)


def low_so_far(job: Snapshot) -> Assessment | None:
    has_begun = job.readings.used_gpu_lately or job.training >= Training.LIKELY
    if job.use.hold is not Hold.HELD or not has_begun:
        return None
    load = job.gpu_in_words(job.readings.now)
    return Assessment(
        "low-so-far",
        f"Too early to say about {job.name}",
        f"GPU {load}, CPU {job.cpu_in_words} so far. It may be warming up; gpumon judges a low "
        f"load after {units.duration(job.thresholds.underfed_after_s)}.",
        verdict=Verdict.STARTING,
    )


def no_framework(job: Snapshot) -> Assessment | None:
    if job.frameworks or job.use.hold is not Hold.NOT_HELD:
        return None
    if job.reading.job.is_protected:
        rule = "protected"
        why = (
            "It has not opened the GPU. It runs as administrator or as another user, so gpumon "
            "cannot see which framework it uses, or what it is doing."
        )
    else:
        rule = "no-framework"
        why = (
            "It has not opened the GPU, and gpumon sees no TensorFlow, PyTorch or JAX in it, so it "
            "may have no need to."
        )
    headline, reason = f"{job.name} is busy on the CPU", f"CPU {job.cpu_in_words}. {why}"
    return Assessment(rule, headline, reason, verdict=Verdict.UNKNOWN)


def unknown_library(job: Snapshot) -> Assessment | None:
    names = [each.unknown_library for each in job.evidence.summaries]
    if not job.evidence.shows_only(Work.OTHER_WORK) or not all(names):
        return None
    if job.training >= Training.LIKELY or job.readings.has_loaded_gpu:
        return None
    why = f"It is working inside {names[-1]}, which gpumon does not know."
    return _cannot_tell(job, "unknown-library", why)


def other_work(job: Snapshot) -> Assessment | None:
    moved_on = job.readings.has_left_gpu
    if moved_on and job.is_in_its_loop:
        return Assessment(
            "between-steps",
            f"{job.name} is busy between its steps",
            f"CPU {job.cpu_in_words}, inside its training loop, with no work for the GPU lately.",
            verdict=Verdict.UNKNOWN,
        )
    does_other_work = job.evidence.shows_only(Work.OTHER_WORK) and job.training < Training.LIKELY
    if not moved_on and not does_other_work:
        return None
    early = not moved_on and job.readings.active_for < LONG_BUSY_S
    held = job.use.memory_mib
    holding = "" if held is None else f" It holds {units.memory(held)} of GPU memory."
    headline = f"{job.name} is busy, but not {'training' if early else 'with the GPU'}"
    reason = f"CPU {job.cpu_in_words}, on other work such as preparing data.{holding}"
    verdict = Verdict.STARTING if early else Verdict.IDLE
    return Assessment("other-work", headline, reason, verdict=verdict)


def warming_up(job: Snapshot) -> Assessment:
    """Assess a job that no other rule has an answer for."""
    if job.use.hold is Hold.HELD:
        state = "It holds the GPU, but has run nothing on it yet."
    else:
        state = "It has not opened the GPU yet."
    if any(each.work in (Work.PREPARING, Work.FETCHING) for each in job.evidence.summaries[-1:]):
        state += " It is importing, loading data or building its model."
    headline = f"Too early to say about {job.name}"
    load = "Little load" if job.readings.cpu_rests else "Busy"
    reason = f"{load} on the CPU ({job.cpu_in_words}). {state}"
    return Assessment("warming-up", headline, reason, verdict=Verdict.STARTING)


def _cannot_tell(job: Snapshot, rule: str, why: str) -> Assessment:
    cpu = "" if rule == "no-cpu-reading" else f"CPU {job.cpu_in_words}. "
    headline = f"Cannot tell whether {job.name} uses the GPU"
    return Assessment(rule, headline, cpu + why, verdict=Verdict.UNKNOWN)
