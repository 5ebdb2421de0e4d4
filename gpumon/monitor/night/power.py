"""This module counts down to sleep or a shutdown, and then asks the system for it."""

import ctypes
import math
import os
import subprocess
import sys
import time
from collections.abc import Callable
from enum import Enum, auto

from gpumon.children import detached
from gpumon.model.errors import UserError
from gpumon.model.results.plans import Power

COUNTDOWN_S = 60
"""This is long enough to cancel, and for the next run of a sweep to show."""
_SAVING_TAKES_AT_MOST_S = 600
"""After this long, a message that cannot be sent waits in its file for gpumon's next chance."""
_LONGEST_TICK_S = 30
"""A longer gap between ticks means that the computer has slept, and nobody saw the countdown."""
_KDE = "org.kde.Shutdown"
# A desktop asks each program first, and lets one with unsaved work object.
_SHUTDOWN_BY_DESKTOP = {
    "GNOME": ["gnome-session-quit", "--power-off"],
    "KDE": [
        "dbus-send",
        "--print-reply",
        f"--dest={_KDE}",
        "/Shutdown",
        f"{_KDE}.logoutAndShutdown",
    ],
    "XFCE": ["xfce4-session-logout", "--halt"],
}


class Phase(Enum):
    WAITING = auto()
    """Another job is at work."""
    COUNTING = auto()
    SAVING = auto()
    """Messages or the history have yet to be sent or written."""


class Countdown:
    """A countdown belongs to one choice, and its owner discards it once `tick` returns True."""

    def __init__(self, power: Power, clock: Callable[[], float] = time.monotonic) -> None:
        self.power, self.phase = power, Phase.WAITING
        self._clock = clock
        self._due_at, self._ticked_at = math.inf, clock()

    @property
    def seconds_left(self) -> float:
        return min(max(0.0, self._due_at - self._clock()), COUNTDOWN_S)

    def tick(self, is_busy: bool, is_all_saved: Callable[[], bool]) -> bool:
        """Move on, and return whether the time has come."""
        now, before = self._clock(), self._ticked_at
        self._ticked_at = now
        if is_busy:
            self.phase = Phase.WAITING
        elif self.phase is Phase.WAITING or now - before > _LONGEST_TICK_S:
            self.phase, self._due_at = Phase.COUNTING, now + COUNTDOWN_S
        elif now >= self._due_at:
            self.phase = Phase.SAVING
            return is_all_saved() or now >= self._due_at + _SAVING_TAKES_AT_MOST_S
        return False


def carry_out(power: Power) -> None:
    """Ask the system to sleep or shut down, or raise UserError. This may block until it wakes."""
    if sys.platform == "win32" and power is Power.SLEEP:
        suspend = ctypes.WinDLL("powrprof", use_last_error=True).SetSuspendState
        suspend.restype = ctypes.c_bool
        if not suspend(False, False, False):
            raise UserError(f"Windows refused: {ctypes.FormatError(ctypes.get_last_error())}")
        return
    command = command_for(power, sys.platform == "win32", os.environ.get("XDG_CURRENT_DESKTOP", ""))
    try:
        ran = subprocess.run(command, input=b"", capture_output=True, **detached())
    except OSError as error:
        raise UserError(f"{command[0]} could not be started: {error.strerror}.") from error
    if ran.returncode:
        said = ran.stderr.decode(errors="replace").strip()[:300]
        raise UserError(f"{command[0]} refused: {said or 'it gave no reason.'}")


def command_for(power: Power, on_windows: bool, desktops: str) -> list[str]:
    if on_windows:
        return ["shutdown.exe", "/s", "/t", "0"]  # Any longer delay would force programs to close.
    if power is Power.SLEEP:
        return ["systemctl", "suspend"]
    known = (_SHUTDOWN_BY_DESKTOP.get(name) for name in desktops.upper().split(":"))
    return next(filter(None, known), ["systemctl", "poweroff", "--check-inhibitors=yes"])
