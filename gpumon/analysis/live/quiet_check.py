"""The one look that every run gets if it leaves the GPU partly idle, and what comes of it."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from gpumon.analysis.live.window import Window
from gpumon.analysis.thresholds import QuietChecks, Reads, Shares
from gpumon.model import units
from gpumon.model.findings import Finding, Location
from gpumon.model.progress import RunProgress
from gpumon.model.verdicts import COULD_BE_FASTER, Statement


class QuietCheck(NamedTuple):
    """There is one for each stretch of training. Its times are the job's age."""

    training_began: float = 0.0
    tries: int = 0
    is_done: bool = False
    fault: Finding | None = None
    load: float = 0.0
    """The run's mean load when the fault was found."""

    def is_due(self, age: float, asked_at: float | None, window: Window) -> bool:
        if self.is_done or age - self.training_began < QuietChecks.AFTER_S:
            return False
        if asked_at is not None and age - asked_at < QuietChecks.AGAIN_AFTER_S:
            return False
        load = window.fed_percent
        return load is not None and load < QuietChecks.BELOW_PERCENT and _is_typical(window)

    def with_answer(self, main: Finding | None, window: Window) -> "QuietCheck":
        """`main` is None if the profile failed, or if its shares were not steady."""
        # A profile that fell into validation or a pause says nothing of the run as a whole.
        if main is None or not _is_typical(window):
            tries = self.tries + 1
            return self._replace(tries=tries, is_done=tries >= QuietChecks.MOST_TRIES)
        load = window.fed_percent or 0
        gains_enough = _speed_up(main, load) >= QuietChecks.WORTH_SAYING
        fault = main if main.severity.is_fault and gains_enough else None
        return self._replace(is_done=True, fault=fault, load=load)

    def after(self, training_began: float, window: Window) -> "QuietCheck":
        """Start over with a new stretch of training, or once the fault has plainly gone."""
        if training_began != self.training_began:
            return QuietCheck(training_began)
        if self.fault and (window.fed_percent or 0) >= self.load + QuietChecks.TYPICAL_WITHIN:
            return QuietCheck(training_began)
        return self

    def conditions(self, script: str, progress: RunProgress | None) -> Iterator[Statement]:
        fault = self.fault
        if fault is None:
            return
        speed_up, left = _speed_up(fault, self.load), progress.seconds_left if progress else None
        saved_s = (left or 0) * (1 - 1 / speed_up) if fault.gain else 0
        gain = f"run about {units.factor(speed_up)} times faster" if fault.gain else "run faster"
        if QuietChecks.SHORTEST_SAVING_S <= saved_s < QuietChecks.LONGEST_SAVING_S:
            gain = f"finish about {_roughly(saved_s)} sooner"
        at = fault.location
        waits_for = f": the GPU waits for {_line_in_words(at, script)}" if at else ""
        if fault.id == "small-workload":  # No one line is at fault then.
            waits_for = ": its steps are too small to fill the GPU"
        where = f" ({at.in_words})" if at else ""
        yield Statement(
            COULD_BE_FASTER,
            f"Could {gain}{waits_for}",
            f"The GPU idles {units.percent(100 - self.load)} of the time. {fault.title}{where}.",
            "“Why?” shows the fix. The job has to start again for it, or go on from a checkpoint.",
            cause=fault.id,
            is_worth_an_alert=saved_s >= QuietChecks.WORTH_AN_ALERT_S,
        )


def _is_typical(window: Window) -> bool:
    now, usual = window.last(Reads.WHY_TAKES_S).fed_percent, window.fed_percent
    if now is None or usual is None:
        return False
    return abs(now - usual) <= QuietChecks.TYPICAL_WITHIN


def _speed_up(fault: Finding, load: float) -> float:
    """Return the likeliest gain, which is never more than a full GPU would give."""
    gain, idle = fault.gain, min(fault.share or 0, Shares.NEARLY_ALL)
    return min(math.sqrt(gain.low * gain.high) if gain else 1 / (1 - idle), 100 / max(load, 1))


def _line_in_words(at: Location, script: str) -> str:
    is_in_the_script = at.file.rpartition("/")[2] == script and not at.in_notebook
    return f"line {at.line}" if is_in_the_script else at.place


def _roughly(seconds: float) -> str:
    """The gain is only an estimate, so minutes are rounded to fives, and hours to halves."""
    hours = seconds / 3600
    if hours < 1:
        return f"{5 * round(seconds / 300)} min"
    if hours >= 48:
        return f"{hours / 24:.0f} days"
    return f"{round(2 * hours) / 2 if hours < 3 else round(hours):g} h"
