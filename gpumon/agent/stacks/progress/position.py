"""From one dump of a process's threads to where its training is."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Optional

from gpumon.agent.stacks.progress.loops import loop_position
from gpumon.agent.stacks.progress.trainers import trainer_position
from gpumon.agent.stacks.progress.values import Scope
from gpumon.agent.stacks.py_spy import Thread
from gpumon.agent.stacks.sources import Sources
from gpumon.agent.stacks.variables import Variables
from gpumon.model.readings.progress import Position
from gpumon.model.readings.stacks import Frame

_HELD_OUT = re.compile(r"(?i) in .*(val|test)")


def position_in(
    threads: Sequence[Thread], variables: Variables, sources: Sources, clock: float
) -> Position:
    found = []
    for thread in threads:
        scopes = [
            Scope(
                frame,
                names,
                variables,
                sources.file(frame.file, variables) if _is_own(frame) else None,
            )
            for frame, names in reversed(list(zip(thread.stack.frames, thread.variables)))
        ]
        own = [scope for scope in scopes if scope.source]
        of_trainer = trainer_position(scopes)
        # A trainer calls back into the user's code, whose loops are then no loops around it.
        outer = (
            list(takewhile(lambda scope: not _is_a_trainer_s(scope), scopes)) if of_trainer else own
        )
        position = loop_position([scope for scope in outer if scope.source], of_trainer)
        if position and position.step is None and not (of_trainer or position.is_between_steps):
            position = replace(position, batches_taken=_batches_taken(scopes))
        began_it = bool(own) and own[0].frame.name.startswith(("<module>", "<cell line"))
        if position and (of_trainer or began_it or position.precision_evidence):
            found.append((bool(of_trainer), position.is_surely_training, began_it, position))
    best = max(found, key=lambda each: each[:3], default=None)
    return replace(best[3] if best else Position(), clock=clock)


def _batches_taken(scopes: Sequence[Scope]) -> Optional[int]:
    """Return the count that PyTorch's loader keeps, while a loop with no counter waits for it."""
    line = ""
    for scope in scopes:
        frame = scope.frame
        if scope.source:
            line = scope.source.line(frame.line).text
        elif frame.name == "__next__" and frame.file.endswith("/utils/data/dataloader.py"):
            is_the_training_data = line.startswith("for ") and not _HELD_OUT.search(line)
            return scope.value("self").at("_num_yielded").count if is_the_training_data else None
    return None


def _is_own(frame: Frame) -> bool:
    return frame.is_users or frame.file == "<string>"


def _is_a_trainer_s(scope: Scope) -> bool:
    return scope.source is None and scope.frame.name in ("fit", "train")
