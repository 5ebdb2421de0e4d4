"""This module answers the questions about a loop that its code alone can settle."""

import ast
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Optional, Union

from gpumon.agent.stacks.progress.values import called
from gpumon.agent.stacks.sources import SourceFile
from gpumon.model.training.steps import Steps, steps_taken

Loop = Union[ast.For, ast.While]
LOOPS = (ast.For, ast.While)
VALIDATES = re.compile(r"(?i)val|test")
PHASE = re.compile(r"phase|split|mode|stage")
"""A variable of this name may say whether one loop is now training or validating."""
_MAX_CALL_DEPTH = 2
"""A step is sought this many calls deep, as in `run_epoch` and what it calls (heuristic)."""


@lru_cache(maxsize=512)
def loops_to_a_step(node: ast.AST, source: Optional[SourceFile], depth: int = 0) -> Optional[int]:
    """Return how many loops lie between a node's body and a training step, or None if it has none.

    The functions of its file that it calls count as a part of it.
    """
    if source is None:
        return None
    found, waiting = [], list(getattr(node, "body", ()))
    for each in waiting:  # The list grows as it is walked.
        if isinstance(each, LOOPS):
            inner = loops_to_a_step(each, source, depth)
            found.append(None if inner is None else inner + (not PHASE.fullmatch(head_of(each))))
            continue
        waiting += ast.iter_child_nodes(each)
        if not isinstance(each, ast.Call):
            continue
        if steps_taken(source.line(each.func.end_lineno or 0).text) is Steps.ONE:
            return 0
        function = source.definitions.get(called(each))
        is_local = isinstance(each.func, ast.Name) or ast.unparse(each.func).startswith("self.")
        if function and is_local and depth < _MAX_CALL_DEPTH and not VALIDATES.search(called(each)):
            found.append(loops_to_a_step(function, source, depth + 1))
    return min((each for each in found if each is not None), default=None)


def head_of(loop: Loop) -> str:
    """Return a `for` loop's variables, or a `while` loop's test."""
    return ast.unparse(loop.target if isinstance(loop, ast.For) else loop.test)


def inner_loops(loop: ast.AST) -> Iterator[Loop]:
    return (node for node in ast.walk(loop) if node is not loop and isinstance(node, LOOPS))


def plain_statements(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    """Yield the statements of a block that are under no condition and in no inner loop."""
    for node in body:
        if isinstance(node, (ast.With, ast.Try)):
            yield from plain_statements([*node.body, *getattr(node, "orelse", ())])
        else:
            yield node


def increments(body: list[ast.stmt]) -> dict[str, ast.AugAssign]:
    """Return the statements such as `step += 1` that a block always runs, by what they count."""
    additions = (node for node in plain_statements(body) if isinstance(node, ast.AugAssign))
    by_one = (n for n in additions if type(n.op) is ast.Add and getattr(n.value, "value", 0) == 1)
    return {ast.unparse(node.target): node for node in by_one}


def advanced_in(node: ast.AST) -> list[ast.expr]:
    """Return the iterators on which some code calls `next`."""
    calls = (each for each in ast.walk(node) if isinstance(each, ast.Call))
    return [call.args[0] for call in calls if called(call) == "next" and call.args]


def is_added_to_in(code: ast.AST, name: str) -> bool:
    additions = (node for node in ast.walk(code) if isinstance(node, ast.AugAssign))
    return any(name in increments([node]) for node in additions)


def is_assigned_in(code: ast.AST, name: str) -> bool:
    bound = (node for node in ast.walk(code) if isinstance(node, (ast.Assign, ast.withitem)))
    targets = (
        getattr(node, "targets", None) or [getattr(node, "optional_vars", None)] for node in bound
    )
    parts = (part for each in targets for target in filter(None, each) for part in ast.walk(target))
    return any(isinstance(part, ast.expr) and ast.unparse(part) == name for part in parts)


def ends_after(loop: Loop, line: int) -> bool:
    """Return whether a loop ends once this line has succeeded, as one that only retries does."""
    for node in plain_statements(loop.body):
        if (node.end_lineno or 0) >= line and isinstance(node, (ast.Break, ast.Return)):
            return True
        if node.lineno > line and any(isinstance(each, ast.Continue) for each in ast.walk(node)):
            break
    return False
