"""This module reads the position of a loop that no file in `libraries/` describes."""

import ast
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Optional

from gpumon.agent.stacks.progress.iterators import batch_size_of
from gpumon.agent.stacks.progress.loop_code import (
    increments,
    inner_loops,
    is_added_to_in,
    is_assigned_in,
)
from gpumon.agent.stacks.progress.loop_counters import Count, RunningLoop
from gpumon.agent.stacks.progress.nesting import Nest, nest_in
from gpumon.agent.stacks.progress.rounds import in_rounds
from gpumon.agent.stacks.progress.values import Scope, plausible
from gpumon.model.readings.progress import Position
from gpumon.model.training.libraries.tensorflow import is_cached_pipeline
from gpumon.model.training.library import first_known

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


def loop_position(scopes: Sequence[Scope]) -> Optional[Position]:
    """Return the position of the user's loop or an unknown trainer's. Frames go outermost first."""
    nest, own = nest_in(scopes), [scope for scope in scopes if scope.source]
    if nest is None:
        has_source = any(scope.source and scope.source.is_understood for scope in own)
        return None if has_source else _position_by_names(own)
    inner = nest.steps or nest.epochs
    if inner is None:
        between = Position(is_between_steps=True, is_surely_training=nest.is_surely_training)
        return in_rounds(between, nest.rounds)
    takes_steps = inner.is_users and inner.loops_to_a_step is not None
    nearest_first = [scope for scope in scopes[: scopes.index(inner.scope) + 1] if scope.source][
        ::-1
    ]
    loader = inner.scope.value_of(_innermost_argument(getattr(inner.loop, "iter", None)))
    batch_size = batch_size_of(loader) or inner.walk.batch_size or _named_batch_size(nearest_first)
    position = replace(
        _position_of(nest, batch_size),
        has_cached_pipeline=is_cached_pipeline(loader),
        is_surely_training=nest.is_surely_training,
        precision_evidence=_precision_evidence(own) if takes_steps else None,
    )
    return in_rounds(_with_loss(position, inner.scope), nest.rounds)


def _position_of(nest: Nest, batch_size: Optional[int]) -> Position:
    around, steps = nest.epochs, nest.steps
    epochs = around.turns if around else Count()
    counts_steps = bool(around and epochs.name and _counts_inner_steps(around, epochs.name))
    if around and counts_steps:
        step, epochs = around.count, Count()
    else:
        step = _step_count(steps, around, epochs) if steps else Count()
    spans_epochs = counts_steps or bool(around and steps and _spans_epochs(step, around, steps))
    leading = around or steps
    assert leading
    # A counter that rises only now and then, as gradients are accumulated, covers several batches.
    is_each_batch = not (steps and step.name and is_added_to_in(steps.loop, step.name))
    is_each_batch = is_each_batch or bool(steps and step.name in increments(steps.loop.body))
    return Position(
        loop=leading.id,
        step=step.done,
        steps=step.total,
        epoch=epochs.done,
        epochs=epochs.total,
        counts_across_epochs=spans_epochs or not around,
        is_between_steps=steps is None,
        batch_size=batch_size if is_each_batch else None,
    )


def _counts_inner_steps(loop: RunningLoop, name: str) -> bool:
    """Return whether a loop's counter counts steps, as in `while step < 300: for batch in ...`."""
    if name in increments(loop.loop.body):
        return False
    is_named_so = re.search(r"(?i)step|iter", name) is not None
    return is_named_so or any(is_added_to_in(inner, name) for inner in inner_loops(loop.loop))


def _step_count(steps: RunningLoop, around: Optional[RunningLoop], epochs: Count) -> Count:
    """Return the count that ends first. A limit is usually reached long before "1000 epochs"."""
    length = steps.count.total
    for limit in steps.limits():
        passes = epochs.total if around and _spans_epochs(limit, around, steps) else 1
        if (
            not (length and passes)
            or steps.count.done is None
            or (limit.total or 0) < length * passes
        ):
            return limit
    if around and epochs.done is None:  # With no count of the passes, only a counter keeps rising.
        rising = (each for each in steps.counters() if _spans_epochs(each, around, steps))
        return next(rising, steps.count)
    return steps.count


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


def _spans_epochs(count: Count, epochs: RunningLoop, steps: RunningLoop) -> bool:
    """Return whether a counter runs on from one epoch to the next, as nothing sets it back."""
    code = None if steps.scope is epochs.scope else steps.scope.code
    function = code.function_around(steps.loop.lineno) if code else None
    places = (epochs.loop, function) if function else (epochs.loop,)
    return count.name is not None and not any(is_assigned_in(each, count.name) for each in places)


def _innermost_argument(node: Optional[ast.AST]) -> Optional[ast.AST]:
    while isinstance(node, ast.Call) and node.args:
        node = node.args[0]
    return node
