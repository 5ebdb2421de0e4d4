"""This module gives the one answer to the question "is this job training?"."""

from enum import IntEnum, auto
from typing import NamedTuple

from gpumon.analysis.live.activity.evidence import LONGEST_FETCH_S, Evidence
from gpumon.analysis.live.readings import Readings
from gpumon.analysis.live.window import NOW_S
from gpumon.analysis.load import Cores, GpuLoad
from gpumon.model.results.usage import Hold

LONG_BUSY_S = 600
"""A job that is busy for this long counts as training even without a sign (heuristic)."""


class Training(IntEnum):
    """This says how sure it is that a job is training. Callers compare it with what they need."""

    NO = auto()
    PERHAPS = auto()
    """There is a slight sign, which is enough to report a crash."""
    LIKELY = auto()
    """There are lasting signs, which are enough for a verdict. The job may still load its data."""
    YES = auto()
    """The stacks or the GPU's load show steps, so memory that grows now is worth a forecast."""


def judge_training(readings: Readings, evidence: Evidence, is_still_healthy: bool) -> Training:
    if is_still_healthy or _shows_steps(readings, evidence):
        return Training.YES
    if seconds_of_training(readings, evidence):
        return Training.LIKELY
    use = readings.gpu.latest
    is_card_loaded = use.load_is_card_wide and (use.fed_percent or 0) >= GpuLoad.NOISE
    is_on_a_loaded_card = is_card_loaded and (readings.reading.cpu_cores or 0) >= Cores.ACTIVE
    is_unseen = evidence.stacks_unreadable(readings) or readings.sample.has_no_card
    is_busy = readings.active_for >= (NOW_S if is_unseen else LONG_BUSY_S)
    if evidence.signs or readings.gives_gpu_work or is_on_a_loaded_card or is_busy:
        return Training.PERHAPS
    return Training.NO


def seconds_of_training(readings: Readings, evidence: Evidence) -> float:
    """Return how long the signs have lasted, or how long a job that hides them has been busy."""
    busy_s = readings.active_since_gpu_change_s
    if busy_s >= LONG_BUSY_S and evidence.stacks_unreadable(readings) and not readings.has_left_gpu:
        return max(busy_s, evidence.span)
    return evidence.span


def _shows_steps(readings: Readings, evidence: Evidence) -> bool:
    load = (readings.gpu_percent or 0) if readings.gpu.use.hold is Hold.HELD else 0
    if evidence.span and (evidence.rests_on_stacks or load >= GpuLoad.NO_WORK):
        return True
    if readings.now.own_percent is None and not readings.active_for:
        return False  # The load is the whole card's, and the job rests.
    if evidence.stacks_unreadable(readings):
        return load >= GpuLoad.NOISE
    return load >= readings.thresholds.underfed_below_percent  # Below that, the stacks decide.


class Stretch(NamedTuple):
    """This is a job's latest continuous period of training. Times are the job's age in seconds."""

    began: float = 0.0
    last_at: float | None = None
    """The job was last at work, and perhaps training, at this age."""

    def after(self, readings: Readings, training: Training) -> "Stretch":
        is_at_work = readings.gives_gpu_work or (readings.reading.cpu_cores or 0) >= Cores.ACTIVE
        if training is Training.NO or not is_at_work:
            return self
        age = readings.age
        is_new = self.last_at is None or age - self.last_at > LONGEST_FETCH_S
        return Stretch(age if is_new else self.began, age)
