"""This module finds, from its code alone, where a loop of the user's keeps its metrics.

A variable such as `val_loss` may hold last epoch's value, a sum that is half done, or this epoch's
value. Which it is follows from the line that the loop has got to.
"""

import ast
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Optional

from gpumon.agent.stacks.progress.loop_code import LOOPS, Loop, plain_statements
from gpumon.agent.stacks.progress.values import called
from gpumon.agent.stacks.sources import SourceFile, path_of
from gpumon.model.training.metric_names import is_a_metric, names_a_split, with_split_of

_HOLDS_METRICS = r"(metric|result|stat|score|(?<!dia)log|hist|history|record)s?(?![a-z])"
"""A variable with one of these words in its name may be a dict of metrics, or a list of them."""


class Phase(NamedTuple):
    """This is one turn of an inner loop such as `for phase in ["train", "val"]`."""

    variable: str
    names: tuple[str, ...]
    own: str
    head: int
    """The inner loop begins at this line."""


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
    phase: Optional[Phase] = None
    """Each phase gives the variable a value, and this is the one that is meant."""

    @property
    def is_set_at_once(self) -> bool:
        return self.unchanged_until == self.settled_after and self.phase is None

    def turns_done(self, turn: int, line: int, phase_now: Optional[str]) -> Optional[int]:
        """Return the last turn that has had its say in the variable, or None if that is unclear."""
        is_settled, phase = line > self.settled_after, self.phase
        if not is_settled and line > self.unchanged_until:
            return None
        if phase is None:
            return turn if is_settled else turn - 1
        if line == phase.head or phase_now not in phase.names:
            return None
        last = -1 if line < phase.head else phase.names.index(phase_now) - (not is_settled)
        return turn - (last < 0) if phase.names[last] == phase.own else None


def kept_in(loop: Loop, counter: str, source: Optional[SourceFile]) -> list[Kept]:
    """Return the loop's lists of metrics, and then its other variables that may be metrics."""
    statements = list(plain_statements(loop.body))
    paths = dict.fromkeys(path for each in statements for path in _stored_in(each))
    variables = (k for p in paths if _may_hold_a_metric(p) for k in _variable(p, statements))
    changing = set(_stored_in(loop)) - {(counter,)}
    lists = [*_lists(statements), *(_lists_of_callees(loop, source) if source else ())]
    found = (_after_skips(each, statements) for each in (*lists, *variables))
    return [each for each in found if each and _follows_from_the_turn(each, counter, changing)]


def breaks_of(loop: Loop) -> list[int]:
    """Return the lines at which the loop may be left before its end."""
    return [*_own_jumps(loop.body, ast.Break), *_returns_in(loop)]


def is_changed_after(loop: Loop, kept: Kept, around: ast.AST) -> bool:
    """Return whether the code around the loop gives the variable another value further down."""
    later = (n for n in ast.walk(around) if getattr(n, "lineno", 0) > (loop.end_lineno or 0))
    return any(kept.path in _targets([node]) for node in later)


def _returns_in(block: ast.AST) -> list[int]:
    return [node.lineno for node in ast.walk(block) if isinstance(node, ast.Return)]


def _own_jumps(body: Sequence[ast.stmt], kind: type[ast.stmt]) -> list[int]:
    """Return the lines of each `break` or `continue` that is not one of an inner loop."""
    waiting: list[ast.AST] = list(body)
    for node in waiting:  # The list grows as it is walked.
        if not isinstance(node, LOOPS):
            waiting += ast.iter_child_nodes(node)
    return [node.lineno for node in waiting if isinstance(node, kind)]


def _name_of(path: tuple[str, ...]) -> str:
    """Return "val_loss" for `history["val"]["loss"]`, and "val_losses" for `losses["val"]`."""
    *owners, name = path
    if owners and names_a_split(name) and not is_a_metric(name) and is_a_metric(owners[-1]):
        return f"{name}_{owners[-1]}"
    return with_split_of(" ".join(owners), name)


def _may_hold_a_metric(path: tuple[str, ...]) -> bool:
    name = _name_of(path)
    return is_a_metric(name) or re.search(_HOLDS_METRICS, name.lower()) is not None


def _stored_in(statement: ast.AST) -> list[tuple[str, ...]]:
    return _targets(list(ast.walk(statement)))


def _targets(nodes: list[ast.AST]) -> list[tuple[str, ...]]:
    stored = (node for node in nodes if isinstance(getattr(node, "ctx", None), ast.Store))
    return list(filter(None, (tuple(path_of(node)) for node in stored)))


def _variable(path: tuple[str, ...], statements: list[ast.stmt]) -> list[Kept]:
    storing = [each for each in statements if path in _stored_in(each)]
    if not storing:
        return []
    first, last = storing[0], storing[-1]
    if isinstance(last, (ast.If, ast.For)) and first is last:
        inner = _variable(path, list(plain_statements(last.body)))
        if any(path in _stored_in(each) for each in last.orelse):
            return []
        if isinstance(last, ast.If):
            return [_only_if(last.test, each) for each in inner]
        return [k for each in inner if each.condition is None for k in _in_phases(each, last)]
    # What an inner loop stores last is a batch's value, or a sum that is never divided.
    is_a_sum = isinstance(last, ast.AugAssign) and isinstance(last.op, ast.Add)
    if is_a_sum or not isinstance(last, (ast.Assign, ast.AugAssign, ast.AnnAssign)):
        return []
    # An assignment changes nothing until its whole right side has been worked out.
    is_assigned = isinstance(first, (ast.Assign, ast.AnnAssign))
    unchanged_until = (first.end_lineno or 0) if is_assigned else first.lineno - 1
    return [Kept(_name_of(path), path, unchanged_until, last.end_lineno or 0)]


def _in_phases(kept: Kept, loop: ast.For) -> list[Kept]:
    """Return a variable once for each phase, if the inner loop is one over phases."""
    names = tuple(str(getattr(each, "value", "")) for each in getattr(loop.iter, "elts", ()))
    skips = _own_jumps(loop.body, ast.Continue) + _own_jumps(loop.body, ast.Break)
    if skips or not isinstance(loop.target, ast.Name):
        return []
    if names_a_split(kept.name) or not all(map(names_a_split, names)):
        return []
    measure = kept.name.removeprefix("epoch_")
    phases = (Phase(loop.target.id, names, own, loop.lineno) for own in names)
    return [kept._replace(name=f"{each.own}_{measure}", phase=each) for each in phases]


def _lists(statements: list[ast.stmt]) -> Iterator[Kept]:
    """Yield each list that gets one item in a turn, as with `val_losses.append(val_loss)`."""
    appended_to = [_appended_to(node) for each in statements for node in ast.walk(each)]
    for kept in _appends(statements):
        if appended_to.count(kept.path) == 1 and _may_hold_a_metric(kept.path):
            yield kept


def _lists_of_callees(loop: Loop, source: SourceFile) -> Iterator[Kept]:
    """Yield each global list that gets its item in a function, as in `test()` once in a turn."""
    file, around = source.block_around(0), source.block_around(loop.lineno)
    functions = {n.name: n for n in ast.iter_child_nodes(file) if isinstance(n, ast.FunctionDef)}
    others = (each for each in functions.values() if each is not around)
    calls = [called(node) for each in (loop, *others) for node in ast.walk(each)]
    appended_to = list(map(_appended_to, ast.walk(file)))
    for each in plain_statements(loop.body):
        name = getattr(getattr(getattr(each, "value", None), "func", None), "id", "")
        if name not in functions or calls.count(name) != 1:
            continue
        function = functions[name]
        own, returns = _own_names(function) | _own_names(around), _returns_in(function)
        for kept in _lists(list(plain_statements(function.body))):
            always_runs = kept.condition is None and all(at > kept.settled_after for at in returns)
            if always_runs and kept.path[0] not in own and appended_to.count(kept.path) == 1:
                yield kept._replace(
                    unchanged_until=each.lineno - 1, settled_after=each.end_lineno or 0
                )


def _own_names(block: ast.AST) -> set[str]:
    """Return a function's arguments and variables, which hide the globals of the same names."""
    nodes = list(ast.walk(block)) if isinstance(block, ast.FunctionDef) else []
    arguments = {node.arg for node in nodes if isinstance(node, ast.arg)}
    return arguments | {path[0] for path in _targets(nodes) if len(path) == 1}


def _appends(statements: list[ast.stmt]) -> Iterator[Kept]:
    for each in statements:
        if isinstance(each, ast.If):
            yield from (_only_if(each.test, k) for k in _appends(list(plain_statements(each.body))))
        call = each.value if isinstance(each, ast.Expr) else None
        path = _appended_to(call)
        if not (path and isinstance(call, ast.Call) and call.args):
            continue
        item, own = "".join(path_of(call.args[0])[-1:]), _name_of(path)
        says_as_much = is_a_metric(item) and (names_a_split(item) or not names_a_split(own))
        is_a_key = isinstance(getattr(call.func, "value", None), ast.Subscript)
        name = item if says_as_much and not is_a_key else own
        yield Kept(name, path, call.lineno - 1, call.end_lineno or 0, is_a_list=True)


def _appended_to(node: Optional[ast.AST]) -> tuple[str, ...]:
    if isinstance(node, ast.Call) and called(node) == "append":
        return tuple(path_of(getattr(node.func, "value", None)))
    return ()


def _only_if(test: ast.expr, kept: Kept) -> Kept:
    both = ast.BoolOp(ast.And(), [test, kept.condition]) if kept.condition else test
    return kept._replace(condition=both)


def _after_skips(kept: Kept, statements: list[ast.stmt]) -> Optional[Kept]:
    """Add the condition of each `if ...: continue` above, or return None for any other skip."""
    for each in statements:
        skips = [at for at in _own_jumps([each], ast.Continue) if at < kept.settled_after]
        if not skips:
            continue
        if not isinstance(each, ast.If) or skips != [each.body[-1].lineno]:
            return None
        if skips[0] > kept.unchanged_until:
            return None
        kept = _only_if(ast.UnaryOp(ast.Not(), each.test), kept)
    return kept


def _follows_from_the_turn(kept: Kept, counter: str, changing: set[tuple[str, ...]]) -> bool:
    """Return whether a condition can be tried for a past turn, unlike `val_acc > best`."""
    nodes = list(ast.walk(kept.condition)) if kept.condition else []
    paths = {tuple(path_of(node)) for node in nodes}
    # A count that some other function keeps, as in `self.step % 100`, changes unseen.
    is_a_count = any(
        isinstance(node, (ast.Mod, ast.Lt, ast.LtE, ast.Gt, ast.GtE)) for node in nodes
    )
    return not paths & changing and ((counter,) in paths or not is_a_count)
