"""This module works out how far one `for` or `while` loop has got, from its code and variables."""

import ast
import math
import re
from collections.abc import Iterator
from typing import NamedTuple, Optional, Union

from gpumon.agent.stacks.progress.values import Scope, Value, called, plausible

Loop = Union[ast.For, ast.While]
_BAR_FUNCTIONS = ("tqdm", "tqdm_notebook", "track")
_RANGES = ("range", "trange", "count", "arange")
_COUNTS_STEPS = re.compile(r"(?i)step|iter|batch|epoch|^(it|i|n|k|t|count(er)?)$")


class Count(NamedTuple):
    done: Optional[int] = None
    total: Optional[int] = None
    first: int = 0
    name: Optional[str] = None
    """This names a counter or a bar that keeps its value when the loop starts again."""


def count_of(loop: Loop, scope: Scope, bar: Value) -> Count:
    """Return a loop's count. `bar` is the one that `tqdm(...)` in the loop's head made, if any."""
    if isinstance(loop, ast.For):
        own = _of_iterable(loop.target, loop.iter, scope, bar)
    else:
        own = _of_comparison(loop.test, scope, (ast.Lt, ast.LtE)) or Count()
    manual = list(_manual_counts(loop, scope))
    # A limit on the steps is usually reached long before the last of "1000 epochs".
    limited = next((each for each in manual if each.total and not own.total), None)
    counted = next((each for each in (own, *manual) if each.done is not None), own)
    return limited or (counted if counted.total else counted._replace(total=own.total))


def limit_on_steps(loop: Loop, scope: Scope) -> Optional[Count]:
    """Return the count from a test such as `if global_step >= max_steps: break`."""
    for node in loop.body:
        if isinstance(node, ast.If) and isinstance(node.body[-1], (ast.Break, ast.Return)):
            found = _of_comparison(node.test, scope, (ast.Gt, ast.GtE, ast.Eq))
            if found and found.total and found.name in map(_incremented_name, loop.body):
                return found
    return None


def has_own_bar(loop: Loop) -> bool:
    calls = ast.walk(loop.iter) if isinstance(loop, ast.For) else ()
    return any(called(node) in (*_BAR_FUNCTIONS, "trange") for node in calls)


def _of_iterable(target: ast.expr, source: ast.expr, scope: Scope, bar: Value) -> Count:
    kind, arguments = called(source), getattr(source, "args", [])
    named = {each.arg: each.value for each in getattr(source, "keywords", ())}
    targets = [*getattr(target, "elts", [target]), target]
    if kind in _RANGES:
        return _of_range(target, kind, [scope.number_of(each) for each in arguments], scope)
    if kind == "enumerate" and arguments:
        inner = _of_iterable(targets[1], arguments[0], scope, bar)
        first = plausible(scope.number_of([*arguments, named.get("start")][1])) or 0
        index = scope.number_of(targets[0])
        return Count(inner.done if index is None else plausible(index - first), inner.total, first)
    if kind == "zip" and arguments:
        return _of_iterable(targets[0], arguments[0], scope, bar)
    if kind in _BAR_FUNCTIONS and arguments:
        inner = _of_iterable(target, arguments[0], scope, bar)
        total = (
            bar.at("total").count or plausible(scope.number_of(named.get("total"))) or inner.total
        )
        return Count(bar.at("n").count if inner.done is None else inner.done, total, inner.first)
    value = scope.value_of(source)
    is_a_bar = value.is_a("tqdm")
    walked = value.at("iterable") if is_a_bar else value
    spacing = walked.start_and_step
    if spacing:
        index = scope.number_of(target)
        done = None if index is None else plausible((index - spacing[0]) // spacing[1])
        return Count(done, walked.length, spacing[0])
    if is_a_bar:
        return Count(value.at("n").count, value.at("total").count)
    return Count(None, scope.length_of(value))


def _of_range(target: ast.expr, kind: str, numbers: list[Optional[float]], scope: Scope) -> Count:
    if kind == "count":
        numbers = [numbers[0] if numbers else 0, None, *numbers[1:]]
    elif len(numbers) == 1:
        numbers = [0, *numbers]
    start, stop, step = [*numbers, 1, 1, 1][:3]
    index = scope.number_of(target)
    if not step or step < 0:
        return Count()
    # A run that resumes from epoch 40 of 100 is 40 % done. One from epoch 1 is not 1 % done.
    first = 1 if start == 1 else 0
    done = None if index is None else plausible((index - first) // step)
    return Count(done, None if stop is None else plausible(math.ceil((stop - first) / step)), first)


def _of_comparison(test: ast.expr, scope: Scope, kinds: tuple[type, ...]) -> Optional[Count]:
    for node in ast.walk(test):
        if isinstance(node, ast.Compare) and isinstance(node.ops[0], kinds):
            done = plausible(scope.number_of(node.left))
            total = plausible(scope.number_of(node.comparators[0]))
            if done is not None and not isinstance(node.left, (ast.BinOp, ast.Call)):
                return Count(done, total, name=ast.unparse(node.left))
    return None


def _manual_counts(loop: Loop, scope: Scope) -> Iterator[Count]:
    """Yield the counts that the loop's body keeps, as with `step += 1` or `bar.update()`."""
    for node in loop.body:
        call, name = getattr(node, "value", node), _incremented_name(node)
        if called(call) == "update":
            owner = getattr(getattr(call, "func", None), "value", None)
            bar = scope.value_of(owner)
            if owner and bar.is_a("tqdm"):
                yield Count(bar.at("n").count, bar.at("total").count, name=ast.unparse(owner))
        elif name and _COUNTS_STEPS.search(name):
            yield Count(plausible(scope.number_of(getattr(node, "target", None))), name=name)


def _incremented_name(node: ast.AST) -> Optional[str]:
    is_one_more = isinstance(node, ast.AugAssign) and ast.unparse(node).endswith("+= 1")
    return ast.unparse(node).removesuffix(" += 1") if is_one_more else None
