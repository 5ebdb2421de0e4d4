"""This module turns one dump of a process's threads into the position of its training."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Optional

from gpumon.agent.stacks.cpython.frames import ThreadFrames
from gpumon.agent.stacks.progress.evaluator import Evaluator
from gpumon.agent.stacks.progress.loops import loop_position
from gpumon.agent.stacks.progress.nesting import rounds_around
from gpumon.agent.stacks.progress.rounds import in_rounds
from gpumon.agent.stacks.progress.studies import STUDY, in_a_study
from gpumon.agent.stacks.progress.values import Scope
from gpumon.agent.stacks.py_spy import Dump, Thread
from gpumon.agent.stacks.sources import SourceFile, Sources
from gpumon.agent.stacks.variables import Variables
from gpumon.model.readings.profiles import MAIN_ENTRY_POINTS, Frame
from gpumon.model.readings.progress import Position
from gpumon.model.training.libraries import all_libraries
from gpumon.model.training.library import Frames, Library

_TIMED_CELL = "<timed exec>"
_STARTS_A_PROCESS = Frames("_bootstrap", r"/multiprocess(ing)?/process\.py$")
_MAIN_CODE = (*MAIN_ENTRY_POINTS, "<cell line")


def position_in(threads: Sequence[Thread], variables: Variables, sources: Sources) -> Position:
    """Return the position of the thread that is most likely to be training."""
    ranked, evaluator = [], Evaluator(variables, sources)
    # A stack that is cut off lacks its outer loops, so a fit in it would pass for the whole run.
    for thread in threads if Dump(tuple(threads)).is_whole else ():
        scopes = _scopes_of(thread, variables, sources, evaluator)
        outermost = [*scopes[:1], *[scope for scope in scopes if scope.source][:1]]
        is_main = any(scope.frame.name.startswith(_MAIN_CODE) for scope in outermost)
        scopes = _since_its_start(scopes)
        study = _depth_of(STUDY, scopes)
        position = _training_position(scopes) if study is None else _study_position(scopes, study)
        is_known = study is not None or bool(position and position.trainer)
        if position and position.loop and (is_known or is_main or position.precision_evidence):
            rank = (study is not None, is_known, position.is_surely_training, is_main)
            ranked.append((rank, position))
    if not ranked:
        return Position()
    best = max(ranked, key=lambda each: each[0])[1]
    # A study's trials may train in other threads.
    return replace(best, is_surely_training=any(each.is_surely_training for _, each in ranked))


def scopes_of_threads(
    threads: Sequence[Thread], variables: Variables, sources: Sources
) -> list[tuple[int, list[Scope]]]:
    """Return the id of each thread, with the scopes of its frames, outermost first."""
    evaluator = Evaluator(variables, sources)
    return [(t.id, _since_its_start(_scopes_of(t, variables, sources, evaluator))) for t in threads]


def trainers_in(scopes: Sequence[Scope]) -> Iterator[tuple[int, Library]]:
    """Yield the depth of each frame that is a known trainer's loop, with that trainer."""
    for depth, scope in enumerate(scopes):
        for library in all_libraries():
            is_its_loop = library.loop is not None and library.loop.match([scope.frame])
            # The package is looked for anywhere in the path, as it may be installed from a clone.
            if is_its_loop and any(f"/{p}/" in scope.frame.library_path for p in library.packages):
                yield depth, library


def _since_its_start(scopes: list[Scope]) -> list[Scope]:
    """Leave out the parent's loops, which a forked process still shows but does not run."""
    return scopes[_depth_of(_STARTS_A_PROCESS, scopes) or 0 :]


def _scopes_of(
    thread: Thread, variables: Variables, sources: Sources, evaluator: Evaluator
) -> list[Scope]:
    """Return the scopes of a thread's frames, outermost first."""
    frames = thread.stack.frames[::-1]
    in_memory = ThreadFrames(
        variables.objects, variables.interpreter, thread.id, [frame.name for frame in frames]
    )
    scopes: list[Scope] = []
    for depth, (frame, names) in enumerate(zip(frames, reversed(thread.variables))):
        is_user_code = frame.is_users or frame.file == "<string>"
        source = sources.file(frame.file, variables) if is_user_code else None
        if frame.file == _TIMED_CELL:
            source = _timed_source(frame, scopes, sources)
        scopes.append(
            Scope(frame, names, variables, source, evaluator, partial(in_memory.at, depth))
        )
    return scopes


def _timed_source(frame: Frame, callers: Sequence[Scope], sources: Sources) -> Optional[SourceFile]:
    """Return the code of a `%%time` cell, which only the frame of that magic holds."""
    magics = (s for s in callers if s.frame.name == "time" and "/IPython/" in s.frame.file)
    source = next((sources.of_text(each.value("expr").text or "") for each in magics), None)
    function = source.function_around(frame.line) if source else None
    # A function of an earlier such cell has the same file name.
    is_its_own = frame.name == (function.name if function else "<module>")
    return source if is_its_own else None


def _depth_of(frames: Frames, scopes: Sequence[Scope]) -> Optional[int]:
    return next((at for at, scope in enumerate(scopes) if frames.match([scope.frame])), None)


def _study_position(scopes: Sequence[Scope], depth: int) -> Position:
    inner = scopes[depth + 1 :]
    own = next((at for at, scope in enumerate(inner) if "/optuna/" not in scope.frame.file), None)
    trial = None if own is None else _training_position(inner[own:])
    if trial is None or not trial.is_surely_training:
        trial = Position(is_between_steps=True, is_surely_training=False)
    return in_rounds(in_a_study(trial, scopes[depth], inner), rounds_around(scopes[: depth + 1]))


def _training_position(scopes: Sequence[Scope]) -> Optional[Position]:
    for depth, library in trainers_in(scopes):
        read = library.read_position
        position = read(scopes[depth], scopes[depth + 1 :]) if read else None
        if position:
            return in_rounds(position, rounds_around(scopes[: depth + 1]))
    return loop_position(scopes)
