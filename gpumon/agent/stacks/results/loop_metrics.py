"""This module finds, from its code alone, where a loop of the user's keeps its metrics.

A variable such as `val_loss` may hold last epoch's value, a sum that is half done, or this epoch's
value. Which it is follows from the line that the loop has got to.
"""

import ast
from collections.abc import Iterator
from typing import NamedTuple, Optional

from gpumon.agent.stacks.progress.loop_code import LOOPS, Loop, plain_statements
from gpumon.agent.stacks.progress.values import called
from gpumon.agent.stacks.sources import path_of
from gpumon.model.training.metric_names import is_a_metric, names_a_split

_HOLDS_METRICS = ("metric", "result", "stats", "score", "log", "hist", "record")
"""A variable with one of these in its name may be a dict of metrics, or a list of such dicts."""


class Kept(NamedTuple):
    """The loop keeps a metric in this variable, or a dict of metrics."""

    name: str
    path: tuple[str, ...]
    unchanged_until: int
    """Up to this line, it is as the last turn left it."""
    settled_after: int
    """After this line, it has this turn's value."""
    is_a_list: bool = False
    condition: Optional[ast.expr] = None
    """Only the turns in which this is true give it a value."""

    @property
    def is_set_at_once(self) -> bool:
        return self.unchanged_until == self.settled_after


def kept_in(loop: Loop) -> list[Kept]:
    """Return the loop's lists of metrics, and then its other variables that may be metrics."""
    statements = list(plain_statements(loop.body))
    paths = dict.fromkeys(path for each in statements for path in _stored_in(each))
    variables = (_variable(path, statements) for path in paths if _may_hold_a_metric(path[-1]))
    return [*_lists(statements), *filter(None, variables)]


def breaks_of(loop: Loop) -> list[int]:
    """Return the lines at which the loop may be left before its end."""
    waiting: list[ast.AST] = list(loop.body)
    for node in waiting:  # The list grows as it is walked.
        if not isinstance(node, LOOPS):
            waiting += ast.iter_child_nodes(node)
    returns = (node for node in ast.walk(loop) if isinstance(node, ast.Return))
    return [
        node.lineno for node in (*waiting, *returns) if isinstance(node, (ast.Break, ast.Return))
    ]


def is_changed_after(loop: Loop, kept: Kept, around: ast.AST) -> bool:
    """Return whether the code around the loop gives the variable another value further down."""
    later = (n for n in ast.walk(around) if getattr(n, "lineno", 0) > (loop.end_lineno or 0))
    return any(kept.path in _targets([node]) for node in later)


def _may_hold_a_metric(name: str) -> bool:
    return is_a_metric(name) or any(word in name.lower() for word in _HOLDS_METRICS)


def _stored_in(statement: ast.AST) -> list[tuple[str, ...]]:
    return _targets(list(ast.walk(statement)))


def _targets(nodes: list[ast.AST]) -> list[tuple[str, ...]]:
    stored = (node for node in nodes if isinstance(getattr(node, "ctx", None), ast.Store))
    return list(filter(None, (tuple(path_of(node)) for node in stored)))


def _variable(path: tuple[str, ...], statements: list[ast.stmt]) -> Optional[Kept]:
    storing = [each for each in statements if path in _stored_in(each)]
    first, last = storing[0], storing[-1]
    if isinstance(last, ast.If) and first is last:
        inner = list(plain_statements(last.body))
        is_only_there = not any(path in _stored_in(each) for each in last.orelse)
        kept = _variable(path, inner) if is_only_there else None
        return kept._replace(condition=last.test) if kept and kept.condition is None else None
    # What an inner loop stores last is a batch's value, or a sum that is never divided.
    is_a_sum = isinstance(last, ast.AugAssign) and isinstance(last.op, ast.Add)
    if is_a_sum or not isinstance(last, (ast.Assign, ast.AugAssign, ast.AnnAssign)):
        return None
    # An assignment changes nothing until its whole right side has been worked out.
    is_assigned = isinstance(first, (ast.Assign, ast.AnnAssign))
    unchanged_until = (first.end_lineno or 0) if is_assigned else first.lineno - 1
    return Kept(path[-1], path, unchanged_until, last.end_lineno or 0)


def _lists(statements: list[ast.stmt]) -> Iterator[Kept]:
    """Yield each list that gets one item in each turn, as with `val_losses.append(val_loss)`."""
    calls = [getattr(each, "value", None) for each in statements if isinstance(each, ast.Expr)]
    appends = [c for c in calls if isinstance(c, ast.Call) and called(c) == "append" and c.args]
    owners = [getattr(call.func, "value", None) for call in appends]
    paths = [tuple(path_of(owner)) for owner in owners]
    for call, owner, path in zip(appends, owners, paths):
        if not path or paths.count(path) > 1 or not _may_hold_a_metric(path[-1]):
            continue
        item = "".join(path_of(call.args[0])[-1:])
        says_as_much = is_a_metric(item) and (names_a_split(item) or not names_a_split(path[-1]))
        name = item if says_as_much and not isinstance(owner, ast.Subscript) else path[-1]
        yield Kept(name, path, call.lineno - 1, call.end_lineno or 0, is_a_list=True)
