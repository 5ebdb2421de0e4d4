"""This module works out how far one `for` or `while` loop has got, from its code and variables."""

import ast
import math
import re
import zlib
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple, Optional

from gpumon.agent.stacks.cpython.frames import Iteration
from gpumon.agent.stacks.cpython.objects import Objects
from gpumon.agent.stacks.progress.iterators import Walk, walk_of
from gpumon.agent.stacks.progress.loop_code import (
    LOOPS,
    Loop,
    advanced_in,
    head_of,
    increments,
    is_added_to_in,
    is_assigned_in,
    loops_to_a_step,
    plain_statements,
)
from gpumon.agent.stacks.progress.values import Scope, called, plausible
from gpumon.model.training.library import first_known

_BAR_FUNCTIONS = ("tqdm", "tqdm_notebook", "track")
_RANGES = ("range", "trange", "count", "arange")
_COUNTS_STEPS = re.compile(r"(?i)step|iter|batch|epoch|^(it|i|n|k|t|count(er)?)$")
_REACHES, _STAYS_BELOW = (ast.Gt, ast.GtE, ast.Eq), (ast.Lt, ast.LtE)


class Count(NamedTuple):
    done: Optional[int] = None
    total: Optional[int] = None
    first: int = 0
    name: Optional[str] = None
    """This names a counter or a bar that keeps its value when the loop starts again."""


class RunningLoop:
    """This is a loop that a frame is now inside."""

    def __init__(self, loop: Loop, scope: Scope, around: list[Loop]) -> None:
        """Take the frame's loops that are around this one too."""
        self.loop, self.scope = loop, scope
        self.head = head_of(loop)
        self._for_loops_around = sum(isinstance(each, ast.For) for each in around)

    @property
    def id(self) -> str:
        return f"{zlib.crc32(self.scope.frame.file.encode(errors='replace')):x} {self.loop.lineno}"

    @property
    def is_users(self) -> bool:
        return self.scope.source is not None

    @property
    def loops_to_a_step(self) -> Optional[int]:
        return loops_to_a_step(self.loop, self.scope.code)

    @property
    def has_a_bar(self) -> bool:
        calls = ast.walk(self.loop.iter) if isinstance(self.loop, ast.For) else ()
        is_named = any(called(node) in (*_BAR_FUNCTIONS, "trange") for node in calls)
        return is_named or self.walk.has_a_bar or any(_bars_kept_by_hand(self.loop, self.scope))

    @cached_property
    def walk(self) -> Walk:
        """Return how far the loop's iterator has got, or that of the loader that its body asks."""
        if isinstance(self.loop, ast.For):
            running = self._iteration
            return walk_of(running, self.scope, self._stated.first) if running else Walk()
        plain = (node for node in plain_statements(self.loop.body) if not isinstance(node, LOOPS))
        for source in (source for node in plain for source in advanced_in(node)):
            walk = walk_of(Iteration(self.scope.value_of(source).address), self.scope)
            if walk.has_a_loader and is_assigned_in(self.loop, ast.unparse(source)):
                return walk._replace(taken=None, total=None)  # It starts again when it ends.
            if walk.has_a_loader:
                return walk
        return Walk()

    @cached_property
    def count(self) -> Count:
        own, walk, manual = self._stated, self.walk, list(self.counters())
        is_a_for_loop = isinstance(self.loop, ast.For)
        is_gone = is_a_for_loop and self.scope.variables.objects and not self._iteration
        if is_gone or (own.total and walk.total and own.total != walk.total and is_a_for_loop):
            return own  # The frame may have gone on to another loop since the dump.
        if is_a_for_loop or all(each.done is None for each in (own, *manual)):
            own = own._replace(
                done=first_known([walk.done, own.done]), total=own.total or walk.total
            )
        bars = (each for each in manual if each.total and not own.total)
        return next((each for each in (*bars, own, *manual) if each.done is not None), own)

    def counters(self) -> Iterator[Count]:
        """Yield the counts that the loop's body keeps, as with `step += 1` or `bar.update()`."""
        yield from _bars_kept_by_hand(self.loop, self.scope)
        for name, node in increments(self.loop.body).items():
            if _COUNTS_STEPS.search(name):
                yield Count(plausible(self.scope.number_of(node.target)), name=name)

    @property
    def turns(self) -> Count:
        """Return the count of a loop around others, which may add one to it as each turn begins."""
        count = self.count
        increment = increments(self.loop.body).get(count.name or "")
        if count.done and increment and increment.lineno < self.scope.frame.line:
            return count._replace(done=count.done - 1)
        return count

    def limits(self) -> Iterator[Count]:
        """Yield what may end the loop early: a bar's total, or `if step >= max_steps: break`."""
        for node in plain_statements(self.loop.body):
            if isinstance(node, ast.If) and isinstance(node.body[-1], (ast.Break, ast.Return)):
                for found in _comparisons(node.test, self.scope, _REACHES):
                    if found.total and is_added_to_in(self.loop, found.name or ""):
                        yield found
                    elif found.total and found.name == self._index:
                        yield Count(self.count.done, found.total - self.count.first)
        yield from (each for each in _bars_kept_by_hand(self.loop, self.scope) if each.total)

    @cached_property
    def _iteration(self) -> Optional[Iteration]:
        running = self.scope.iterations(self._for_loops_around + 1)
        return running[-1] if len(running) > self._for_loops_around else None

    @property
    def _index(self) -> Optional[str]:
        """Return the name to which `enumerate` gives the count."""
        is_counted = isinstance(self.loop, ast.For) and called(self.loop.iter) == "enumerate"
        return self.head.strip("(").partition(",")[0] if is_counted else None

    @cached_property
    def _stated(self) -> Count:
        """Return the count that follows from the loop's head and the variables that it names."""
        if isinstance(self.loop, ast.For):
            return _of_iterable(self.loop.target, self.loop.iter, self.scope)
        found = _comparisons(self.loop.test, self.scope, _STAYS_BELOW)
        return next(found, None) or next(_limits_in_methods(self.loop, self.scope), Count())


def _of_iterable(target: ast.expr, source: ast.expr, scope: Scope) -> Count:
    kind, arguments = called(source), getattr(source, "args", [])
    named = {each.arg: each.value for each in getattr(source, "keywords", ())}
    targets = [*getattr(target, "elts", [target]), target]
    if kind in _RANGES:
        return _of_range(target, kind, [scope.number_of(each) for each in arguments], scope)
    if kind == "enumerate" and arguments:
        inner = _of_iterable(targets[1], arguments[0], scope)
        first = plausible(scope.number_of([*arguments, named.get("start")][1])) or 0
        index = scope.number_of(targets[0])
        return Count(inner.done if index is None else plausible(index - first), inner.total, first)
    if kind == "zip" and arguments:
        counts = [_of_iterable(*pair, scope) for pair in zip([*targets, *arguments], arguments)]
        totals = filter(None, (each.total for each in counts))
        return counts[0]._replace(total=min(totals, default=None))
    if kind in _BAR_FUNCTIONS and arguments:
        inner = _of_iterable(target, arguments[0], scope)
        return inner._replace(total=plausible(scope.number_of(named.get("total"))) or inner.total)
    value = scope.value_of(source)
    is_a_bar = value.is_a("tqdm")
    walked = value.at("iterable") if is_a_bar else value
    spacing = walked.start_and_step
    if spacing:
        index = scope.number_of(target)
        done = None if index is None else plausible((index - spacing[0]) // spacing[1])
        return Count(done, walked.length, spacing[0])
    return Count(None, value.at("total").count if is_a_bar else scope.length_of(value))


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
    done = plausible((index - first) // step) if isinstance(index, int) else None
    return Count(done, None if stop is None else plausible(math.ceil((stop - first) / step)), first)


def _comparisons(test: ast.AST, scope: Scope, kinds: tuple[type, ...]) -> Iterator[Count]:
    """Yield each whole number that some code compares with a limit."""
    for node in ast.walk(test):
        if isinstance(node, ast.Compare) and isinstance(node.ops[0], kinds):
            done, total = scope.number_of(node.left), scope.number_of(node.comparators[0])
            is_a_counter = isinstance(done, int) and not isinstance(
                node.left, (ast.BinOp, ast.Call)
            )
            if is_a_counter and plausible(done) is not None:
                yield Count(plausible(done), plausible(total), name=ast.unparse(node.left))


def _limits_in_methods(loop: ast.While, scope: Scope) -> Iterator[Count]:
    """Yield the limits on a loop's counters that a test such as `not self.is_done()` hides."""
    counters = {name.split(".")[-1]: name for name in increments(loop.body)}
    for call in (node for node in ast.walk(loop.test) if isinstance(node, ast.Call)):
        owner, *arguments = map(scope.value_of, [getattr(call.func, "value", None), *call.args])
        callee = scope.of_call(owner, called(call), *arguments)
        for found in _comparisons(*callee, _REACHES + _STAYS_BELOW) if callee else ():
            name = counters.get(str(found.name).split(".")[-1])
            if name and found.total:
                yield found._replace(name=name)


def _bars_kept_by_hand(loop: Loop, scope: Scope) -> Iterator[Count]:
    """Yield the count of each bar of tqdm's or Rich's that the loop's body moves on."""
    for node in plain_statements(loop.body):
        call = getattr(node, "value", node)
        owner = getattr(getattr(call, "func", None), "value", None)
        if not (owner and isinstance(call, ast.Call) and called(call) in ("update", "advance")):
            continue
        bar = scope.value_of(owner)
        if bar.is_a("tqdm"):
            yield Count(bar.at("n").count, bar.at("total").count, name=ast.unparse(owner))
        elif bar.is_a("Progress") and call.args:
            tasks = map(bar.other, bar.at("_tasks").read(Objects.values) or ())
            for task in (t for t in tasks if t.at("id").count == scope.number_of(call.args[0])):
                numbers = (task.at(name) for name in ("completed", "total"))
                done, total = (plausible(each.real) or each.count for each in numbers)
                yield Count(done, total, name=ast.unparse(call.args[0]))
