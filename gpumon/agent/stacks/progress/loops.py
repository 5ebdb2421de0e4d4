"""This module finds the user's own training loop in a stack: its steps, epochs and outer loops."""

import ast
import re
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple, Optional

from gpumon.agent.stacks.progress.loop_counters import (
    Count,
    Loop,
    count_of,
    has_own_bar,
    limit_on_steps,
)
from gpumon.agent.stacks.progress.values import Scope, Value, called, plausible
from gpumon.agent.stacks.sources import SourceFile
from gpumon.model.readings.progress import Position
from gpumon.model.training.libraries.tensorflow import is_cached_pipeline
from gpumon.model.training.library import first_known
from gpumon.model.training.steps import Steps, steps_taken

_VALIDATES = re.compile(r"(?i)val|test")
_EPOCH = re.compile(r"(?i)epoch|^(ep?|epo)$")
_STEP = re.compile(r"(?i)step|batch|iter")
_TRAINS = re.compile(r"(?i)epoch|step")
_STEP_NAMES = ("global_step", "step", "batch_idx", "batch_index", "iteration")
_BATCH_SIZES = tuple(
    ast.parse(name, mode="eval").body
    for name in ("batch_size", "BATCH_SIZE", "BATCH", "bs", "args.batch_size", "config.batch_size")
)
_LOSS = re.compile(r"(?i)((train|batch|step|last|cur|current|avg|mean)_)?loss(f|_(val(ue)?|item))?")
_LOSSES = re.compile(r"(?i)(train_)?loss(es|_history|_list)")
_SUM_OF_LOSSES = re.compile(r"(?i)(running|total|epoch|sum)_loss|loss_sum")
_LOWER_PRECISION = re.compile(
    r"(?i)autocast|float16|bf16|fp16|half\(|\bamp\b|mixed|accelerat|fabric"
)
_MAX_CALL_DEPTH = 2
"""A step is sought this many calls deep, as in `run_epoch` and what it calls (heuristic)."""


class _RunningLoop(NamedTuple):
    loop: Loop
    scope: Scope

    @property
    def target(self) -> str:
        return ast.unparse(self.loop.target if isinstance(self.loop, ast.For) else self.loop.test)


def with_outer_loops(position: Position, scopes: Sequence[Scope]) -> Position:
    """Add the user's loops around a trainer, such as folds, to the trainer's position."""
    chain = _loops_in_stack(scopes)
    return _with_rounds(position, chain, _bars(chain))


def loop_position(scopes: Sequence[Scope]) -> Optional[Position]:
    """Return the position of the user's own loop, given the user's frames, outermost first."""
    chain = _loops_in_stack(scopes)
    if not chain:
        has_source = any(scope.source and scope.source.is_understood for scope in scopes)
        return None if has_source else _position_by_names(scopes)
    around, steps = _split(chain)
    if not (around or steps):
        return None
    position = _position_of(around, steps, _bars(chain))
    inner = steps or around[-1]
    is_sure = _takes_a_step(inner.loop, inner.scope.source)
    nearest_first = scopes[: scopes.index(inner.scope) + 1][::-1]
    loader = inner.scope.value_of(_innermost_argument(getattr(inner.loop, "iter", None)))
    position = replace(
        position,
        batch_size=loader.at("batch_size").count or _named_batch_size(nearest_first),
        has_cached_pipeline=is_cached_pipeline(loader),
        is_surely_training=is_sure or any(_TRAINS.search(each.target) for each in chain),
        precision_evidence=_precision_evidence(scopes) if is_sure else None,
    )
    return _with_loss(position, inner.scope)


def _loops_in_stack(scopes: Sequence[Scope]) -> list[_RunningLoop]:
    return [
        _RunningLoop(loop, scope)
        for scope in scopes
        if scope.source
        for loop in scope.source.loops_around(scope.frame.line)
    ]


def _split(chain: list[_RunningLoop]) -> tuple[list[_RunningLoop], Optional[_RunningLoop]]:
    """Return the loops around the step loop, and the step loop if the job is now inside it."""
    training = [each for each in chain if _takes_a_step(each.loop, each.scope.source)]
    for each in training:
        has_inner = any(
            _takes_a_step(inner, each.scope.source) for inner in _inner_loops(each.loop)
        )
        is_epochs = has_inner and _EPOCH.search(each.target)
        if _takes_a_step(each.loop, each.scope.source, into_loops=False) and not is_epochs:
            return chain[: chain.index(each)], each
    if training:
        return chain[: chain.index(training[-1]) + 1], None
    if any(called(node) == "fit" for node in ast.walk(chain[0].loop)):
        return [], None
    # No line is known to take a step, so the loops' names and bars decide.
    outer, first_inner = chain[0], next(_inner_loops(chain[0].loop), None)
    inner = next((each for each in chain[1:2] if first_inner in (None, each.loop)), None)
    if inner and _VALIDATES.search(inner.scope.frame.name):
        inner = None
    has_steps = inner and (has_own_bar(inner.loop) or _STEP.search(inner.target))
    counts_epochs = _EPOCH.search(outer.target) and (first_inner or inner or chain[1:])
    if counts_epochs or (has_steps and not _STEP.search(outer.target)):
        return [outer], inner
    return [], outer


def _position_of(
    around: list[_RunningLoop], steps: Optional[_RunningLoop], bars: dict[Loop, Value]
) -> Position:
    epochs = _count(around[-1], bars) if around else Count()
    step = (limit_on_steps(steps.loop, steps.scope) or _count(steps, bars)) if steps else Count()
    spans_epochs = bool(
        around and steps and step.name and not _is_reset(step.name, around[-1], steps)
    )
    leading = around[-1] if around else steps
    assert leading
    position = Position(
        loop=_loop_id(leading),
        step=step.done,
        steps=step.total,
        epoch=epochs.done,
        epochs=epochs.total,
        first_epoch=epochs.first,
        counts_across_epochs=spans_epochs or not around,
        is_between_steps=steps is None,
    )
    return _with_rounds(position, around[:-1], bars)


def _with_rounds(
    position: Position, chain: list[_RunningLoop], bars: dict[Loop, Value]
) -> Position:
    """Count the loops around the epochs, as far outwards as their counters can be read."""
    done, total, name = 0, 1, position.loop
    for found in reversed(chain):
        count = _count(found, bars)
        if count.done is None or not count.total:
            break
        done, total, name = done + total * count.done, total * count.total, _loop_id(found)
    fits_one_epoch = position.trainer and position.epochs == 1 and not position.counts_across_epochs
    if fits_one_epoch and total > 1:  # The user's loop then counts the epochs.
        return replace(position, loop=name, epoch=done, epochs=total)
    return replace(position, loop=name, round=done, rounds=total)


def _count(found: _RunningLoop, bars: dict[Loop, Value]) -> Count:
    return count_of(found.loop, found.scope, bars.get(found.loop, Value(None)))


def _bars(chain: list[_RunningLoop]) -> dict[Loop, Value]:
    """Return each loop's unnamed `tqdm(...)` bar, from tqdm's own list of open bars."""
    with_bars = [found for found in chain if has_own_bar(found.loop)]
    if not with_bars:
        return {}
    scope = with_bars[0].scope
    kind = (scope.module("tqdm.std") or scope.module("tqdm._tqdm")).at("tqdm")
    bars = [bar for bar in kind.at("_instances.data").referents if bar.at("iterable")]
    bars.sort(key=lambda bar: bar.at("start_t").real or 0, reverse=True)
    return {found.loop: bar for found, bar in zip(reversed(with_bars), bars)}


def _position_by_names(scopes: Sequence[Scope]) -> Optional[Position]:
    """Go by the variables' names alone, for code that has no file, as in `python -c`."""
    step = first_known(scope.count(name) for scope in scopes for name in _STEP_NAMES)
    epoch = first_known(scope.count("epoch") for scope in scopes)
    if step is None and epoch is None:
        return None
    size = _named_batch_size(scopes)
    return Position(
        "names", 0, step, None, epoch, counts_across_epochs=epoch is None, batch_size=size
    )


def _named_batch_size(scopes: Sequence[Scope]) -> Optional[int]:
    sizes = (plausible(scope.number_of(name)) for scope in scopes for name in _BATCH_SIZES)
    return first_known(sizes)


def _with_loss(position: Position, scope: Scope) -> Position:
    names = sorted(scope.globals if scope.frame.name.startswith("<") else scope.names, key=len)
    for pattern in (_LOSS, _LOSSES, _SUM_OF_LOSSES):
        for name in filter(pattern.fullmatch, names):
            local, value = scope.names.get(name), scope.value(name)
            loss = local.loss if local else value.real
            if pattern is _LOSSES:
                loss = value.at("-1").real
            if loss is not None and (pattern is _SUM_OF_LOSSES or _is_added_to(name, scope)):
                return replace(position.with_loss(loss), loss=None, loss_is_a_sum=True)
            if loss is not None:
                return position.with_loss(loss)
    return position


def _is_added_to(name: str, scope: Scope) -> bool:
    return any(f"{name} +=" in line for line in (scope.source.lines if scope.source else ()))


def _precision_evidence(scopes: Sequence[Scope]) -> Optional[str]:
    files = {scope.source for scope in scopes if scope.source}
    if any(_LOWER_PRECISION.search("\n".join(file.lines)) for file in files):
        return None
    return "The code of its training loop mentions neither autocast nor a 16-bit type."


@lru_cache(maxsize=512)
def _takes_a_step(
    node: ast.AST, source: Optional[SourceFile], into_loops: bool = True, depth: int = 0
) -> bool:
    """Return whether the node's body, or a function of its file that it calls, takes a step."""
    if source is None:
        return False
    waiting = list(getattr(node, "body", ()))
    for each in waiting:  # The list grows as it is walked.
        if into_loops or not isinstance(each, (ast.For, ast.While)):
            waiting += ast.iter_child_nodes(each)
        if not isinstance(each, ast.Call):
            continue
        if steps_taken(source.line(each.func.end_lineno or 0).text) is Steps.ONE:
            return True
        function = source.definitions.get(called(each))
        if function and depth < _MAX_CALL_DEPTH and not _VALIDATES.search(called(each)):
            is_local = isinstance(each.func, ast.Name) or ast.unparse(each.func).startswith("self.")
            if is_local and _takes_a_step(function, source, into_loops, depth + 1):
                return True
    return False


def _inner_loops(loop: Loop) -> Iterator[Loop]:
    return (n for n in ast.walk(loop) if n is not loop and isinstance(n, (ast.For, ast.While)))


def _is_reset(name: str, epochs: _RunningLoop, steps: _RunningLoop) -> bool:
    """Return whether a counter restarts at each epoch, as an inner function's variable does."""
    if steps.scope is not epochs.scope:
        return name in steps.scope.names
    bound = (node for node in ast.walk(epochs.loop) if isinstance(node, (ast.Assign, ast.withitem)))
    targets = (
        getattr(node, "targets", None) or [getattr(node, "optional_vars", None)] for node in bound
    )
    parts = (part for each in targets for target in filter(None, each) for part in ast.walk(target))
    return any(isinstance(part, ast.expr) and ast.unparse(part) == name for part in parts)


def _innermost_argument(node: Optional[ast.AST]) -> Optional[ast.AST]:
    while isinstance(node, ast.Call) and node.args:
        node = node.args[0]
    return node


def _loop_id(found: _RunningLoop) -> str:
    return f"{zlib.crc32(found.scope.frame.file.encode(errors='replace')):x} {found.loop.lineno}"
