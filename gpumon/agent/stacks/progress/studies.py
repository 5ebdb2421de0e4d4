"""This module reads how far an Optuna study has got.

It counts the trials of one call of `optimize`, without those that a resumed study ran before.
"""

import contextlib
import time
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta, timezone
from typing import Optional

from gpumon.agent.stacks.cpython.objects import Objects
from gpumon.agent.stacks.progress.loop_counters import Count
from gpumon.agent.stacks.progress.rounds import in_a_round
from gpumon.agent.stacks.progress.values import Scope, Value
from gpumon.model.readings.progress import Position
from gpumon.model.training.library import Frames, first_known

STUDY = Frames("_optimize", r"/optuna/(study/)?_optimize\.py$")
"""This frame stays on the stack from a study's first trial to its last."""


def in_a_study(trial: Position, study: Scope, inner: Sequence[Scope]) -> Position:
    """Return a trial's position as a part of the study, given its frame and those inside it."""
    total, timeout = study.count("n_trials"), study.value("timeout")
    loop = next((each for each in inner if each.frame.name == "_optimize_sequential"), study)
    if loop is study:  # The trials run in other threads.
        done = (study.count("n_submitted_trials") or 0) - (study.value("futures").length or 0)
    elif total is not None:
        done = (loop.count("i_trial") or 0) - 1
    else:  # Optuna then keeps no count, but the id of the last trial rises with each.
        ids = (loop.count("frozen_trial_id"), loop.value("frozen_trial").at("_trial_id").count)
        last = first_known(ids)
        done = 0 if last is None else last + 1
    name = f"optuna {study.value('study').address:x}"
    seconds = _seconds_since(loop.value("time_start"), study)
    limit_s = timeout.real or timeout.count
    return replace(
        in_a_round(trial, name, Count(max(0, done), total)),
        rounds_s=seconds,
        seconds_to_limit=max(0.0, limit_s - seconds) if limit_s and seconds is not None else None,
    )


def _seconds_since(moment: Value, scope: Scope) -> Optional[float]:
    """Return the time since a `datetime.now()` of the job's, which may keep another time zone."""
    zone = scope.module("time")
    west_s, summer_s = (zone.at(name).read(Objects.integer) for name in ("timezone", "altzone"))
    began = moment.read(Objects.date_and_time)
    if began is None or west_s is None:
        return None
    with contextlib.suppress(ValueError, OverflowError, OSError):
        if (west_s, summer_s) != (time.timezone, time.altzone):
            if west_s != summer_s:
                return None  # Nothing says whether it is summer there.
            began = began.replace(tzinfo=timezone(timedelta(seconds=-west_s)))
        seconds = time.time() - began.timestamp()
        return seconds if seconds >= 0 else None
    return None
