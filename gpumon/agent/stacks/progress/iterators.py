"""This module works out how far a `for` loop has got from its live iterator, with no counter."""

import ast
import math
from typing import NamedTuple, Optional

from gpumon.agent.stacks.cpython.frames import Iteration
from gpumon.agent.stacks.cpython.iterators import state_of
from gpumon.agent.stacks.progress.loop_code import (
    LOOPS,
    advanced_in,
    increments,
    inner_loops,
    plain_statements,
)
from gpumon.agent.stacks.progress.values import Scope, Value, called, plausible
from gpumon.model.training.library import first_known

_MAX_WRAPPERS = 8
"""An iterator is followed through this many others. Scikit-learn's folds have four (heuristic)."""
_COUNTER_READS = 4
"""A counter is given up on after this many reads of which no two agree (heuristic)."""
_LOADER_ITERATOR = "_BaseDataLoaderIter"
_YIELDS = (ast.Yield, ast.YieldFrom)


class Walk(NamedTuple):
    taken: Optional[int] = None
    """This many items have been taken, including the one that the loop is working on."""
    total: Optional[int] = None
    batch_size: Optional[int] = None
    has_a_loader: bool = False
    has_a_bar: bool = False

    @property
    def done(self) -> Optional[int]:
        return None if self.taken is None else max(0, self.taken - 1)


def walk_of(iteration: Iteration, scope: Scope, first: int = 0, depth: int = 0) -> Walk:
    """Return how far an iteration has got. A range or `enumerate` counts from `first`."""
    value = Value(scope.variables.objects, iteration.address)
    if depth > _MAX_WRAPPERS:
        return Walk()
    if iteration.taken is not None:
        return Walk(plausible(iteration.taken), scope.length_of(value))
    if value.is_a("generator"):
        inside = scope.of_generator(value)
        return _of_generator(inside, depth) if inside else Walk()
    if value.is_a(_LOADER_ITERATOR):
        return _of_loader(value, scope)
    state = value.read(state_of, first)
    if state is None:
        return _of_next_method(value, scope, depth)
    inner = [walk_of(Iteration(each), scope, 0, depth + 1) for each in state.sources]
    totals = [state.total, scope.length_of(value.other(state.sequence)), *(w.total for w in inner)]
    leading = next((each for each in inner if each.has_a_loader), inner[0] if inner else Walk())
    return leading._replace(
        taken=plausible(first_known([state.taken, *(each.taken for each in inner)])),
        total=plausible(min(filter(None, totals), default=None)),
    )


def _of_loader(iterator: Value, scope: Scope) -> Walk:
    """Read the iterator of a PyTorch loader, which counts the batches that it has given."""
    taken, total = _steady_count(iterator, "_num_yielded"), scope.length_of(iterator)
    if total is None and _learn_length_from_sampler(iterator, scope):
        total = scope.length_of(iterator)
    size = batch_size_of(iterator.at("_index_sampler"))
    return Walk(taken, total, size, has_a_loader=True)


def _steady_count(owner: Value, name: str) -> Optional[int]:
    """Read a counter until two reads agree, as its memory may go to another number during one."""
    reads = (owner.other(owner.address).at(name).count for _ in range(_COUNTER_READS))
    before = next(reads)
    for count in reads:
        if count is not None and before is not None and 0 <= count - before <= 1:
            return count
        before = count
    return None


def batch_size_of(loader: Value) -> Optional[int]:
    """Return the batch size of a loader or a batch sampler, also through those that wrap it."""
    for _ in range(_MAX_WRAPPERS):
        if not loader or loader.at("batch_size").count:
            break
        loader = loader.at("batch_sampler") or loader.at("base_dataloader")
    return loader.at("batch_size").count


def _learn_length_from_sampler(iterator: Value, scope: Scope) -> bool:
    """Note the data set's length, which a sampler under way has had from its `__len__`.

    That serves where the length is kept in native code, as it is for an HDF5 file.
    """
    sampler, live = iterator.at("_index_sampler"), iterator.at("_sampler_iter")
    batches = scope.of_generator(live) if sampler.class_name == "BatchSampler" else None
    if batches:
        sampler, live = sampler.at("sampler"), batches.value("sampler_iter")
        live = live or live.other(next((each.address for each in batches.iterations(1)), 0))
    shuffling, in_order = scope.of_generator(live), live.read(state_of)
    rows = {
        "RandomSampler": shuffling.count("n") if shuffling else None,
        "SequentialSampler": in_order.total if in_order else None,
    }.get(sampler.class_name)
    if rows:
        scope.evaluator.known_lengths[sampler.at("data_source").address] = rows
    return bool(rows)


def _of_generator(scope: Scope, depth: int) -> Walk:
    """Read a generator that yields once in each turn of its loop, as a progress bar does."""
    function = scope.code.first_function if scope.code else None
    loops = _yielding_loops(function) if function else []
    if not loops:
        return Walk()
    walk, owner = Walk(), scope.value("self")
    if all(_yields_in_each_turn(loop.body) for loop in loops if isinstance(loop, LOOPS)):
        running = scope.iterations(0 if isinstance(loops[0], ast.While) else 1)
        walk = walk_of(running[0], scope, _first(loops[0], scope), depth + 1) if running else walk
    if scope.frame.name != "__iter__":
        return walk._replace(has_a_bar=walk.has_a_bar or scope.frame.name == "track")
    # The object knows its own length, and its loop may keep a count.
    held = (scope.value(name) for name in scope.names if walk.taken is None)
    loader = next((_of_loader(each, scope) for each in held if each.is_a(_LOADER_ITERATOR)), walk)
    is_a_bar = owner.is_a("tqdm")
    total = owner.at("total").count if is_a_bar else scope.length_of(owner)
    counted = _own_count(loops[-1], scope) if is_a_bar or walk.taken is None else None
    return loader._replace(
        taken=first_known([counted, walk.taken]),
        total=total or walk.total,
        has_a_bar=is_a_bar or walk.has_a_bar,
    )


def _first(loop: ast.AST, scope: Scope) -> int:
    """Return 1 if a loop walks a range or an `enumerate` that counts from 1, and otherwise 0."""
    walked = getattr(loop, "iter", loop)
    arguments = [*getattr(walked, "args", ()), *(k.value for k in getattr(walked, "keywords", ()))]
    start = {"range": 0, "enumerate": 1}.get(called(walked))
    return int(start is not None and len(arguments) > 1 and scope.number_of(arguments[start]) == 1)


def _yielding_loops(function: ast.FunctionDef) -> list[ast.AST]:
    """Return a generator's loops that yield, if each is a way to walk the same thing once."""
    loops: list[ast.AST] = [loop for loop in inner_loops(function) if _has_a_yield(loop)]
    delegations = [node for node in ast.walk(function) if isinstance(node, ast.YieldFrom)]
    inside = (node for loop in loops for node in ast.walk(loop) if node is not loop)
    if any(node in loops or node in delegations for node in inside):
        return []
    found = [*delegations, *loops]
    walked = (getattr(node, field, None) for node in found for field in ("iter", "test", "value"))
    heads = set(map(ast.unparse, filter(None, walked)))
    return found if len(heads) == 1 else []


def _has_a_yield(node: ast.AST) -> bool:
    return any(isinstance(each, _YIELDS) for each in ast.walk(node))


def _yields_in_each_turn(body: list[ast.stmt]) -> bool:
    return any(
        _yields_in_each_turn(node.body) and _yields_in_each_turn(node.orelse)
        if isinstance(node, ast.If)
        else _has_a_yield(node)
        for node in plain_statements(body)
    )


def _own_count(loop: ast.AST, scope: Scope) -> Optional[int]:
    """Return the items that a generator has given, if its loop keeps one counter."""
    counters = list(increments(loop.body).values()) if isinstance(loop, LOOPS) else []
    is_over_items = isinstance(loop, ast.For) and not _yields_in_each_turn(loop.body)
    count = plausible(scope.number_of(counters[0].target)) if len(counters) == 1 else None
    if count is None or is_over_items:
        return None
    yields_at = min(node.lineno for node in ast.walk(loop) if isinstance(node, _YIELDS))
    return count + (counters[0].lineno > yields_at)


def _of_next_method(iterator: Value, scope: Scope, depth: int) -> Walk:
    """Read an iterator whose `__next__` stops at a limit, or passes on another's items."""
    callee = scope.of_call(iterator, "__next__")
    if callee is None:
        return Walk()
    function, inside = callee
    additions = (node for node in ast.walk(function) if isinstance(node, ast.AugAssign))
    strides = {ast.unparse(n.target): n.value for n in additions if type(n.op) is ast.Add}
    for node in function.body:
        test = node.test if isinstance(node, ast.If) and "StopIteration" in ast.dump(node) else None
        if isinstance(test, ast.Compare) and ast.unparse(test.left) in strides:
            parts = (test.left, test.comparators[0], strides[ast.unparse(test.left)])
            at, limit, stride = map(inside.number_of, parts)
            if at is not None and limit and stride:
                return Walk(plausible(math.ceil(at / stride)), plausible(math.ceil(limit / stride)))
    # Inside a `try`, the other iterator may be started again when it ends.
    plain = (node for node in function.body if isinstance(node, (ast.Assign, ast.Return)))
    sources = [source for node in plain for source in advanced_in(node)]
    if len(sources) != 1:
        return Walk()
    return walk_of(Iteration(inside.value_of(sources[0]).address), scope, 0, depth + 1)
