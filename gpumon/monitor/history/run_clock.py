"""A run's clock gives each sample a second of its own, whatever the wall clock does."""

import sys
import time

_SLACK_S = 5
"""The wall clock may differ from the samples' count by this much on a busy machine."""
_LEAP_TRUSTED_AFTER_S = 60
"""A clock that was set wrongly is usually set back within this time (heuristic)."""


def uptime() -> float:
    """Return a time that goes on while the machine sleeps, and that nobody can set."""
    if sys.platform == "linux":
        return time.clock_gettime(time.CLOCK_BOOTTIME)
    return time.monotonic()


class RunClock:
    """The clock never goes back, so it follows a leap ahead only once the leap has lasted."""

    def __init__(self, moment: float, now: float) -> None:
        self.second = int(moment)
        self.samples = 0
        """This many samples have followed the first."""
        self.leap_s = 0
        """The latest second leapt ahead by this much, and that time never passed."""
        self._moment, self._now = moment, now
        self._doubted_s = 0.0

    def advance(self, moment: float, interval: float, now: float) -> None:
        """Move on by a sample's time and interval, at the uptime `now`."""
        self.samples += 1
        waited_s = now - self._now
        has_a_gap = waited_s > interval + _SLACK_S  # The machine slept, or was out of reach.
        expected = self._moment + (waited_s if has_a_gap else interval)
        self._doubted_s = self._doubted_s + interval if moment > expected + _SLACK_S else 0.0
        has_lasted = self._doubted_s > _LEAP_TRUSTED_AFTER_S
        self.leap_s = round(moment - expected) if has_lasted else 0
        is_right = has_lasted or abs(moment - expected) <= _SLACK_S
        self._moment, self._now = moment if is_right else expected, now
        self.second = max(int(self._moment), self.second + 1)

    def place(self, moment: float) -> float:
        """Return the time within the run of something that happened with the latest sample."""
        return moment if abs(moment - self._moment) <= _SLACK_S else self._moment
