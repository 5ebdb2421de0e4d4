"""This module turns one dump of a process's threads into the position of its training."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Optional

from gpumon.agent.stacks.progress.loops import loop_position, with_outer_loops
from gpumon.agent.stacks.progress.values import Scope
from gpumon.agent.stacks.py_spy import Thread
from gpumon.agent.stacks.sources import Sources
from gpumon.agent.stacks.variables import Variables
from gpumon.model.readings.progress import Position
from gpumon.model.training.libraries import all_libraries

_HELD_OUT_DATA = re.compile(r"(?i) in .*(val|test)")


def position_in(threads: Sequence[Thread], variables: Variables, sources: Sources) -> Position:
    """Return the position of the thread that is most likely to be training."""
    ranked = []
    for thread in threads:
        scopes = []
        for frame, names in reversed(list(zip(thread.stack.frames, thread.variables))):
            is_user_code = frame.is_users or frame.file == "<string>"
            source = sources.file(frame.file, variables) if is_user_code else None
            scopes.append(Scope(frame, names, variables, source))
        position = _trainer_position(scopes) or _own_position(scopes)
        outermost = next((scope.frame.name for scope in scopes if scope.source), "")
        is_main = outermost.startswith(("<module>", "<cell line"))
        if position and (position.trainer or is_main or position.precision_evidence):
            rank = (bool(position.trainer), position.is_surely_training, is_main)
            ranked.append((rank, position))
    return max(ranked, key=lambda each: each[0])[1] if ranked else Position()


def _trainer_position(scopes: Sequence[Scope]) -> Optional[Position]:
    for depth, scope in enumerate(scopes):
        for library in all_libraries():
            if not (library.read_position and library.loop and library.loop.match([scope.frame])):
                continue
            # The package is looked for anywhere in the path, as it may be installed from a clone.
            if any(f"/{package}/" in scope.frame.library_path for package in library.packages):
                position = library.read_position(scope, scopes[depth + 1 :])
                if position:
                    return with_outer_loops(position, scopes[:depth])
    return None


def _own_position(scopes: Sequence[Scope]) -> Optional[Position]:
    position = loop_position([scope for scope in scopes if scope.source])
    if position and position.step is None and not position.is_between_steps:
        return replace(position, batches_taken=_batches_taken(scopes))
    return position


def _batches_taken(scopes: Sequence[Scope]) -> Optional[int]:
    """Return the count that PyTorch's loader keeps, while a loop with no counter waits for it."""
    line = ""
    for scope in scopes:
        frame = scope.frame
        if scope.source:
            line = scope.source.line(frame.line).text
        elif frame.name == "__next__" and frame.file.endswith("/utils/data/dataloader.py"):
            is_training_data = line.startswith("for ") and not _HELD_OUT_DATA.search(line)
            return scope.value("self").at("_num_yielded").count if is_training_data else None
    return None
