"""This module warns when a run needs longer than its Slurm job has left."""

from collections.abc import Iterator
from typing import NamedTuple

from gpumon.model import units
from gpumon.model.results.verdicts import TIME_LIMIT_AHEAD, Statement

_CLEARLY_LONGER = 1.1
"""The time needed is an estimate, so it must be this far over to warn. A real lack gets there, as
the time left shrinks (heuristic)."""
_ADVICE = (
    "Make sure that it saves checkpoints to resume from. Only an administrator can raise the limit "
    "of a running job."
)


class TimeLimit(NamedTuple):
    """Times are in seconds, and `short_since` is the job's age."""

    short_since: float | None = None
    needed: float = 0.0
    left: float = 0.0

    def after(self, age: float, needed: float | None, left: float | None) -> "TimeLimit":
        margin = _CLEARLY_LONGER if self.short_since is None else 1
        if needed is None or left is None or needed <= left * margin:
            return TimeLimit()
        return TimeLimit(age if self.short_since is None else self.short_since, needed, left)

    def conditions(self, age: float, name: str) -> Iterator[Statement]:
        if self.short_since is not None:
            comes = f"comes in {units.duration(self.left)}" if self.left else "has come"
            yield Statement(
                TIME_LIMIT_AHEAD,
                f"{name} is on course to hit its time limit",
                f"At this speed it needs {units.duration(self.needed)} more, and its time limit "
                f"{comes}.",
                _ADVICE,
                lasted_s=age - self.short_since,
                cause="time-limit",
                seconds_left=self.left,
            )
