"""This module puts a position inside the loops that repeat it, such as those over folds."""

import ast
from collections.abc import Sequence
from dataclasses import replace

from gpumon.agent.stacks.progress.loop_counters import Count, RunningLoop
from gpumon.model.readings.progress import Position


def in_rounds(position: Position, around: Sequence[RunningLoop]) -> Position:
    """Return a position as a part of the loops around it, which come outermost first."""
    for each in reversed(around):
        count = each.turns
        if isinstance(each.loop, ast.While) and not each.is_users:
            count = Count(count.done)  # What a tuner compares need not be its finished trials.
        is_one_epoch = position.epochs == 1 and not position.counts_across_epochs
        if position.trainer and is_one_epoch and position.rounds == 1 and count.done is not None:
            # The user's loop then counts the epochs.
            position = replace(position, loop=each.id, epoch=count.done, epochs=count.total)
        elif count.total != 1:
            position = in_a_round(position, each.id, count)
    return position


def in_a_round(inner: Position, loop: str, count: Count) -> Position:
    """Return a position as one turn of another loop. Its own rounds then become folds."""
    return replace(
        inner,
        loop=loop,
        round=count.done or 0,
        rounds=None if count.done is None else count.total or None,
        rounds_s=None,
        fold=inner.round * (inner.folds or 1) + inner.fold,
        folds=inner.rounds * inner.folds if inner.rounds and inner.folds else None,
        seconds_to_limit=None,
    )
