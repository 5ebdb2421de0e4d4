"""This module times how long a job stays at one place, whatever the load on its CPU and GPU."""

from collections.abc import Hashable
from typing import NamedTuple

from gpumon.analysis.load import Disk
from gpumon.model.readings.progress import Position
from gpumon.model.results.findings import Finding
from gpumon.model.settings import Thresholds

_LONGER_THAN_EVER_FACTOR = 2
"""A standstill must last this many times as long as the run's longest pause (heuristic)."""
_SUSPECTED_AFTER_S = 15
"""Positions must be alike for this long to bring a check, so that slow steps cost none."""
_LONGEST_BREAK_S = 600
"""A break in the steps may last this long, or as long as the training before it (heuristic)."""
_PATIENCES_KEPT = 3
"""The longest patience of this many checks counts, as one check's CPU load can be a fluke."""


class SeenWait(NamedTuple):
    """This is what one check shows of a job that stands still."""

    spot: Hashable
    """This is the same for two checks if the job has not moved between them."""
    finding: Finding
    where: str
    """These sentences say at which line the job waits, or each of its ranks."""
    patience_s: float
    """Healthy work can stay at such a place for this long."""
    is_compiling: bool = False
    written_mib: float | None = None
    """If the wait may be for a download, the job has written this much so far."""
    may_recur: bool = True
    """If the wait passes, it shows how long this run's pauses can be."""


class Standstill(NamedTuple):
    """Times are the job's age in seconds."""

    wait: SeenWait | None = None
    since: float = 0.0
    seen_at: float = 0.0
    checks: int = 0
    patiences: tuple[float, ...] = ()
    longest_pause_s: float = 0.0
    position: Position | None = None
    read_at: float = 0.0
    alike_since: float = 0.0
    """The positions have been the same since this age."""
    suspected_since: float | None = None
    """The positions suggest a standstill from this age, and no check has seen the job move."""
    took_no_step: bool = False
    healthy_at: float | None = None
    moves: int = 0
    """The counters have differed between two positions this many times since then."""

    @property
    def lasted_s(self) -> float:
        """Return how long the job is known to have stayed at one place. One check is no proof."""
        return self.seen_at - self.since if self.checks > 1 else 0.0

    @property
    def usual_pause_s(self) -> float:
        """Return how long a pause may be before it is unlike any that the run has had."""
        return _LONGER_THAN_EVER_FACTOR * self.longest_pause_s

    def allowed_s(self, thresholds: Thresholds) -> float:
        return max(thresholds.stalled_after_s, self.usual_pause_s, *self.patiences)

    def is_between_steps(self, age: float, trained_s: float) -> bool:
        """Return whether a healthy run has only broken off its steps, as to validate or save."""
        if self.healthy_at is None or not self.took_no_step or self.moves > 1:
            return False
        return age - self.healthy_at <= max(_LONGEST_BREAK_S, trained_s / 2)

    def with_position(self, age: float, found: Position | None) -> "Standstill":
        """Add a position. These are read anyway, so they decide when a check is worth its cost."""
        if found is None or found.is_refused:
            return self
        last, still = self.position, self._replace(position=found, read_at=age, alike_since=age)
        if last is None:
            return still
        if _counters(last) != _counters(found):
            has_stepped = bool(last.loop and found.loop)  # A failed read also finds no loop.
            if has_stepped and (self.wait is None or self.read_at >= self.since):
                still = still._ended(age)  # Otherwise those steps came before the standstill.
            return still._replace(moves=self.moves + has_stepped, took_no_step=False)
        still = still._replace(took_no_step=bool(found.loop) and _is_counted(found))
        if last.fingerprint != found.fingerprint:
            return still._replace(suspected_since=None)
        since = self.alike_since
        if age - since < _SUSPECTED_AFTER_S:
            return still._replace(alike_since=since)
        # Equal counters alone also fit a validation, so they do not date the standstill.
        suspected = age if found.fingerprint is None else since
        return still._replace(alike_since=since, suspected_since=suspected)

    def with_check(self, age: float, wait: SeenWait | None) -> "Standstill":
        """Add a check that could read the job. It has no wait if the job moves, or may rest."""
        if wait is None:
            return self._ended(age)._replace(alike_since=age)
        still = self
        if self.wait is None:
            still = self._replace(since=min(age, self.suspected_since or age))
        elif self.wait.spot != wait.spot or _downloads(self.wait, wait, age - self.seen_at):
            still = self._ended(age)._replace(since=age, alike_since=age)
        patiences = (*still.patiences, wait.patience_s)[-_PATIENCES_KEPT:]
        return still._replace(wait=wait, seen_at=age, checks=still.checks + 1, patiences=patiences)

    def forgotten(self) -> "Standstill":
        """Drop a standstill that can no longer be followed, and learn nothing from it."""
        return self._replace(wait=None, checks=0, patiences=(), suspected_since=None)

    def _ended(self, age: float) -> "Standstill":
        is_a_pause = self.wait is not None and self.wait.may_recur and self.checks > 1
        longest_s = max(self.longest_pause_s, age - self.since if is_a_pause else 0)
        return self.forgotten()._replace(longest_pause_s=longest_s)


def _downloads(before: SeenWait, after: SeenWait, seconds: float) -> bool:
    if before.written_mib is None or after.written_mib is None:
        return False
    return after.written_mib - before.written_mib > Disk.TRANSFER * max(seconds, _SUSPECTED_AFTER_S)


def _counters(position: Position) -> tuple[object, ...]:
    return position.loop, position.round, position.epoch, position.step


def _is_counted(position: Position) -> bool:
    return position.step is not None or position.is_between_steps
