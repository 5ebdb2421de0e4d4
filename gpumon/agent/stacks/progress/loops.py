"""Finds the user's own training loop in a stack: its steps, its epochs and any loops around."""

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
from gpumon.agent.stacks.progress.trainers import first_of, is_cached_pipeline, with_loss
from gpumon.agent.stacks.progress.values import Scope, Value, called, sane
from gpumon.agent.stacks.sources import SourceFile
from gpumon.model.readings.progress import Position

_TAKES_A_STEP = re.compile(
    r"backward|apply_(gradients|updates)|train_on_batch|(\w*train\w*_|_)?step(_fn)?|update(_fn)?"
)
_STEPS_ONLY_ON = re.compile(r"(?i)opt|scaler|engine")
"""A scheduler, an environment and a bar have a `step` or an `update` too."""
_VALIDATES = re.compile(r"(?i)val|test")
_EPOCH = re.compile(r"(?i)epoch|^(ep?|epo)$")
_STEP = re.compile(r"(?i)step|batch|iter")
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
_DEEPEST_CALL = 2


class _Found(NamedTuple):
    loop: Loop
    scope: Scope

    @property
    def target(self) -> str:
        return ast.unparse(self.loop.target if isinstance(self.loop, ast.For) else self.loop.test)


def loop_position(scopes: Sequence[Scope], of_trainer: Optional[Position]) -> Optional[Position]:
    """`scopes` are the user's frames, outermost first. A trainer may run inside their loops."""
    chain = [
        _Found(loop, scope)
        for scope in scopes
        for loop in (scope.source.loops_around(scope.frame.line) if scope.source else ())
    ]
    if of_trainer:
        return _with_rounds(of_trainer, chain, _bars(chain))
    if not chain:
        has_source = any(scope.source and scope.source.lines for scope in scopes)
        return None if has_source else _by_names(scopes)
    around, steps = _split(chain)
    if not (around or steps):
        return None
    position = _of_loops(around, steps, _bars(chain))
    inner = steps or around[-1]
    is_sure = _trains(inner.loop, inner.scope.source)
    near = scopes[: scopes.index(inner.scope) + 1][::-1]
    loader = inner.scope.value_of(_innermost_argument(getattr(inner.loop, "iter", None)))
    sizes = (sane(scope.number_of(name)) for scope in near for name in _BATCH_SIZES)
    position = replace(
        position,
        batch_size=loader.at("batch_size").count or first_of(sizes),
        has_cached_pipeline=is_cached_pipeline(loader),
        is_surely_training=is_sure or any(map(_is_named_like_training, chain)),
        precision_evidence=_precision_evidence(scopes) if is_sure else None,
    )
    return _with_its_loss(position, inner.scope)


def _split(chain: list[_Found]) -> tuple[list[_Found], Optional[_Found]]:
    """The loops around the steps, and that of the steps unless the job is outside it just now."""
    training = [each for each in chain if _trains(each.loop, each.scope.source)]
    for number, each in enumerate(training):
        has_inner = any(_trains(inner, each.scope.source) for inner in _loops_in(each.loop))
        is_epochs = has_inner and _EPOCH.search(each.target)
        if _steps_itself(each.loop, each.scope.source) and not is_epochs:
            return chain[: chain.index(each)], training[number]
    if training:
        return chain[: chain.index(training[-1]) + 1], None
    if any(called(node) == "fit" for node in ast.walk(chain[0].loop)):
        return [], None
    # No call gives the step away, so go by the names and the bars.
    outer, first_inner = chain[0], next(_loops_in(chain[0].loop), None)
    inner = next((each for each in chain[1:2] if first_inner in (None, each.loop)), None)
    if inner and _VALIDATES.search(inner.scope.frame.name):
        inner = None
    has_steps = inner and (has_own_bar(inner.loop) or _STEP.search(inner.target))
    counts_epochs = _EPOCH.search(outer.target) and (first_inner or inner or chain[1:])
    if counts_epochs or (has_steps and not _STEP.search(outer.target)):
        return [outer], inner
    return [], outer


def _of_loops(around: list[_Found], steps: Optional[_Found], bars: dict[Loop, Value]) -> Position:
    def count(found: _Found) -> Count:
        return count_of(found.loop, found.scope, bars.get(found.loop, Value(None)))

    epochs = count(around[-1]) if around else Count()
    step = (limit_on_steps(steps.loop, steps.scope) or count(steps)) if steps else Count()
    lives_on = bool(around and steps and step.name and not _is_reset(step.name, around[-1], steps))
    leading = around[-1] if around else steps
    assert leading
    position = Position(
        loop=_name_of(leading),
        step=step.done,
        steps=step.total,
        epoch=epochs.done,
        epochs=epochs.total,
        first_epoch=epochs.first,
        counts_across_epochs=lives_on or not around,
        is_between_steps=steps is None,
    )
    return _with_rounds(position, around[:-1], bars)


def _with_rounds(position: Position, chain: list[_Found], bars: dict[Loop, Value]) -> Position:
    done, total, name = 0, 1, position.loop
    for found in reversed(chain):
        count = count_of(found.loop, found.scope, bars.get(found.loop, Value(None)))
        if count.done is None or not count.total:
            break
        done, total, name = done + total * count.done, total * count.total, _name_of(found)
    if (
        position.trainer
        and position.epochs == 1
        and total > 1
        and not position.counts_across_epochs
    ):
        return replace(position, loop=name, epoch=done, epochs=total)  # One `fit` for each epoch.
    return replace(position, loop=name, round=done, rounds=total)


def _bars(chain: list[_Found]) -> dict[Loop, Value]:
    """`tqdm(...)` in a loop's head has no name, but tqdm lists its open bars."""
    with_bars = [found for found in chain if has_own_bar(found.loop)]
    if not with_bars:
        return {}
    scope = with_bars[0].scope
    kind = (scope.module("tqdm.std") or scope.module("tqdm._tqdm")).at("tqdm")
    bars = [bar for bar in kind.at("_instances.data").referents if bar.at("iterable")]
    bars.sort(key=lambda bar: bar.at("start_t").real or 0, reverse=True)
    return {found.loop: bar for found, bar in zip(reversed(with_bars), bars)}


def _by_names(scopes: Sequence[Scope]) -> Optional[Position]:
    """For code that is in no file, as with `python -c`."""
    step = first_of(scope.count(name) for scope in scopes for name in _STEP_NAMES)
    epoch = first_of(scope.count("epoch") for scope in scopes)
    if step is None and epoch is None:
        return None
    size = first_of(sane(scope.number_of(name)) for scope in scopes for name in _BATCH_SIZES)
    return Position(
        "names", 0, step, None, epoch, counts_across_epochs=epoch is None, batch_size=size
    )


def _with_its_loss(position: Position, scope: Scope) -> Position:
    names = sorted(scope.globals if scope.frame.name.startswith("<") else scope.names, key=len)
    for pattern in (_LOSS, _LOSSES, _SUM_OF_LOSSES):
        for name in filter(pattern.fullmatch, names):
            local, value = scope.names.get(name), scope.value(name)
            loss = (
                value.at("-1").real if pattern is _LOSSES else local.loss if local else value.real
            )
            if loss is not None and (pattern is _SUM_OF_LOSSES or _is_added_to(name, scope)):
                return replace(with_loss(position, loss), loss=None, loss_is_a_sum=True)
            if loss is not None:
                return with_loss(position, loss)
    return position


def _is_added_to(name: str, scope: Scope) -> bool:
    return any(f"{name} +=" in line for line in (scope.source.lines if scope.source else ()))


def _precision_evidence(scopes: Sequence[Scope]) -> Optional[str]:
    files = {scope.source for scope in scopes if scope.source}
    if any(_LOWER_PRECISION.search("\n".join(file.lines)) for file in files):
        return None
    return "The code of its training loop mentions neither autocast nor a 16-bit type."


@lru_cache(maxsize=256)
def _trains(node: ast.AST, source: Optional[SourceFile]) -> bool:
    return any(map(_is_a_step, _calls(node, source, into_loops=True)))


@lru_cache(maxsize=256)
def _steps_itself(loop: Loop, source: Optional[SourceFile]) -> bool:
    return any(map(_is_a_step, _calls(loop, source, into_loops=False)))


def _calls(
    node: ast.AST, source: Optional[SourceFile], into_loops: bool, depth: int = 0
) -> Iterator[ast.Call]:
    """Also those in the functions of its own file that it calls."""
    waiting = list(getattr(node, "body", ()))
    for each in waiting:  # Grows as it goes.
        if into_loops or not isinstance(each, (ast.For, ast.While)):
            waiting += ast.iter_child_nodes(each)
        if isinstance(each, ast.Call):
            yield each
            function = source.definitions.get(called(each)) if source else None
            is_its_own = isinstance(each.func, ast.Name) or ast.unparse(each.func).startswith(
                "self."
            )
            if (
                function
                and is_its_own
                and depth < _DEEPEST_CALL
                and not _VALIDATES.search(called(each))
            ):
                yield from _calls(function, source, into_loops, depth + 1)


def _is_a_step(call: ast.Call) -> bool:
    name = called(call)
    if name in ("step", "update") and isinstance(call.func, ast.Attribute):
        return _STEPS_ONLY_ON.search(ast.unparse(call.func.value)) is not None
    return _TAKES_A_STEP.fullmatch(name) is not None


def _loops_in(loop: Loop) -> Iterator[Loop]:
    return (n for n in ast.walk(loop) if n is not loop and isinstance(n, (ast.For, ast.While)))


def _is_reset(name: str, epochs: _Found, steps: _Found) -> bool:
    """At each epoch. A function's own variable always is."""
    if steps.scope is not epochs.scope:
        return name in steps.scope.names
    bound = (node for node in ast.walk(epochs.loop) if isinstance(node, (ast.Assign, ast.withitem)))
    targets = (
        getattr(node, "targets", None) or [getattr(node, "optional_vars", None)] for node in bound
    )
    parts = (part for each in targets for target in filter(None, each) for part in ast.walk(target))
    return any(isinstance(part, ast.expr) and ast.unparse(part) == name for part in parts)


def _is_named_like_training(found: _Found) -> bool:
    return re.search(r"(?i)epoch|step", found.target) is not None


def _innermost_argument(node: Optional[ast.AST]) -> Optional[ast.AST]:
    while isinstance(node, ast.Call) and node.args:
        node = node.args[0]
    return node


def _name_of(found: _Found) -> str:
    return f"{zlib.crc32(found.scope.frame.file.encode(errors='replace')):x} {found.loop.lineno}"
