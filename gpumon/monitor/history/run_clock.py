"""Gives each sample of a job a second of its own, whatever the wall clock does."""

import sys
import time

_SLACK_S = 5
_SAMPLES_TO_BELIEVE_A_LEAP = 60


def uptime() -> float:
    """It goes on while the machine sleeps, and nobody can set it."""
    if sys.platform == "linux":
        return time.clock_gettime(time.CLOCK_BOOTTIME)
    return time.monotonic()


class RunClock:
    """Its seconds never go back, so a leap ahead is followed only once it has lasted."""

    def __init__(self, moment: float, now: float) -> None:
        self.second = int(moment)
        self.leap_s = 0
        """By how much the latest second leapt ahead. That time never passed."""
        self._moment, self._now = moment, now
        self._doubts = 0

    def advance(self, moment: float, interval: float, now: float) -> None:
        """`moment` and `interval` are the sample's, and `now` is the uptime."""
        waited_s = now - self._now
        has_a_gap = waited_s > interval + _SLACK_S  # The machine slept, or was out of reach.
        expected = self._moment + (waited_s if has_a_gap else interval)
        self._doubts = self._doubts + 1 if moment > expected + _SLACK_S else 0
        has_lasted = self._doubts > _SAMPLES_TO_BELIEVE_A_LEAP
        self.leap_s = round(moment - expected) if has_lasted else 0
        is_right = has_lasted or abs(moment - expected) <= _SLACK_S
        self._moment, self._now = moment if is_right else expected, now
        self.second = max(int(self._moment), self.second + 1)

    def place(self, moment: float) -> float:
        """The time within the run of something that happened with the latest sample."""
        return moment if abs(moment - self._moment) <= _SLACK_S else self._moment
