"""The quiet check is one unannounced profile of each run that leaves the GPU partly idle."""

from collections.abc import Hashable, Iterator
from typing import NamedTuple

from gpumon.analysis.live.readings import Readings
from gpumon.analysis.live.window import Window
from gpumon.analysis.why.causes import cause_named
from gpumon.analysis.why.shares import WORTH_SAYING_FACTOR, Shares
from gpumon.model import units
from gpumon.model.results.findings import Finding
from gpumon.model.results.progress import RunProgress
from gpumon.model.results.verdicts import COULD_BE_FASTER, Statement
from gpumon.model.source_lines import Location

CHECK_AFTER_S = 180
"""The check waits for this much training, as every recorded run warmed up within 120 s."""
TRY_AGAIN_AFTER_S = 60
"""A check that overlapped a validation phase is repeated after this long (heuristic)."""
_MOST_TRIES = 3
"""The check gives up after this many unsteady profiles, to limit its cost."""
_TYPICAL_WITHIN_POINTS = 15
"""A profile counts only if its load is this close to the run's mean (heuristic)."""
_WORTH_AN_ALERT_S = 3600
"""A fault alerts only if its fix saves this long, as the fix needs a restart (heuristic)."""
_SHORTEST_SAVING_S = 300
"""Savings are rounded to five minutes, so a smaller one is given as a factor."""
_LONGEST_SAVING_S = 30 * 86_400
"""A larger saving implies an open-ended run, so the gain is given as a factor too."""
WHY_PROFILE_S = 6.0
"""A profile for "Why?" or the quiet check takes this long, so that the answer comes within 10 s."""


class QuietCheck(NamedTuple):
    """This is the state of the check for one stretch of training."""

    stretch: Hashable = None
    """This key tells one stretch of training from the next."""
    seconds: float = 0.0
    load: float = 0.0
    """This is the mean GPU load over those seconds."""
    least_load: float = 0.0
    """This is the same for the least busy card. Ranks that wait for a slow one show a full load."""
    tries: int = 0
    is_done: bool = False
    fault: Finding | None = None
    load_then: float = 0.0
    """This was the mean load when the fault was found."""

    def after(self, stretch: Hashable, readings: Readings) -> "QuietCheck":
        """Count the latest sample. Start over with a new stretch, or once the fault has gone."""
        gone_above = self.load_then + _TYPICAL_WITHIN_POINTS
        if stretch != self.stretch or (
            self.fault and (readings.window.fed_percent or 0) >= gone_above
        ):
            return QuietCheck(stretch)
        fed_percent = readings.gpu.use.fed_percent
        if fed_percent is None:
            return self
        seconds = self.seconds + readings.seconds
        load = self.load + (fed_percent - self.load) * readings.seconds / seconds
        cards = readings.gpu.latest.held if len(readings.reading.pids) > 1 else ()
        loads = [card.load_percent for card in cards if card.load_percent is not None]
        least = min(loads) if len(loads) > 1 else fed_percent
        least_load = self.least_load + (least - self.least_load) * readings.seconds / seconds
        return self._replace(seconds=seconds, load=load, least_load=least_load)

    def is_due(self, window: Window) -> bool:
        if self.is_done or self.seconds < CHECK_AFTER_S:
            return False
        has_room_to_gain = self.least_load * WORTH_SAYING_FACTOR <= 100
        return has_room_to_gain and self._is_typical(window)

    def with_answer(self, main: Finding | None, window: Window) -> "QuietCheck":
        """Take the profile's main finding, which is None if the profile failed or was unsteady."""
        # A profile that fell into validation or a pause says nothing of the run as a whole.
        if main is None or not self._is_typical(window):
            tries = self.tries + 1
            return self._replace(tries=tries, is_done=tries >= _MOST_TRIES)
        gains_enough = _speed_up(main, self.least_load) >= WORTH_SAYING_FACTOR
        fault = main if main.severity.is_fault and gains_enough else None
        return self._replace(is_done=True, fault=fault, load_then=self.load)

    def _is_typical(self, window: Window) -> bool:
        now = window.last(WHY_PROFILE_S).fed_percent
        return now is not None and abs(now - self.load) <= _TYPICAL_WITHIN_POINTS

    def conditions(self, script: str, progress: RunProgress | None) -> Iterator[Statement]:
        fault = self.fault
        if fault is None:
            return
        speed_up = _speed_up(fault, self.least_load)
        left = progress.seconds_left if progress else None
        saved_s = (left or 0) * (1 - 1 / speed_up) if fault.gain else 0
        gain = f"run about {units.factor(speed_up)} times faster" if fault.gain else "run faster"
        if _SHORTEST_SAVING_S <= saved_s < _LONGEST_SAVING_S:
            gain = f"finish about {_roughly(saved_s)} sooner"
        at = fault.location
        waits_for = f": the GPU waits for {_line_in_words(at, script)}" if at else ""
        cause = cause_named(fault.id)
        if cause and cause.means_small_steps:  # No single line is at fault then.
            waits_for = ": its steps are too small to fill the GPU"
        where = f" ({at.in_words})" if at else ""
        if fault.rank is not None:
            where += f", in rank {fault.rank}"
        yield Statement(
            COULD_BE_FASTER,
            f"Could {gain}{waits_for}",
            f"{fault.title}{where}.",
            "“Why?” shows the fix. Apply it, then restart the job or resume it from a checkpoint.",
            cause=fault.id,
            is_worth_an_alert=saved_s >= _WORTH_AN_ALERT_S,
        )


def _speed_up(fault: Finding, load: float) -> float:
    """Return the likeliest gain, which is never more than a full GPU would give."""
    gain, idle = fault.gain, min(fault.share or 0, Shares.NEARLY_ALL)
    return min(gain.to_plan_by if gain else 1 / (1 - idle), 100 / max(load, 1))


def _line_in_words(at: Location, script: str) -> str:
    is_in_the_script = at.file.rpartition("/")[2] == script and not at.in_notebook
    return f"line {at.line}" if is_in_the_script else at.place


def _roughly(seconds: float) -> str:
    """Round an estimate to fives of minutes, to half hours, or more coarsely still."""
    hours = seconds / 3600
    if hours < 1:
        return f"{5 * round(seconds / 300)} min"
    if hours >= 48:
        return f"{hours / 24:.0f} days"
    return f"{round(2 * hours) / 2 if hours < 3 else round(hours):g} h"
