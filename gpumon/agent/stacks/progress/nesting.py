"""This module decides which of a stack's running loops count the steps, the epochs and the rounds.

They may be the user's, or those of a trainer or a tuner that gpumon does not know.
"""

import ast
import re
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple, Optional

from gpumon.agent.stacks.progress.loop_code import (
    PHASE,
    VALIDATES,
    Loop,
    ends_after,
    increments,
    inner_loops,
    loops_to_a_step,
)
from gpumon.agent.stacks.progress.loop_counters import RunningLoop
from gpumon.agent.stacks.progress.values import Scope, called
from gpumon.model.training.libraries import libraries_by_package
from gpumon.model.training.steps import Steps, steps_taken

_EPOCH = re.compile(r"(?i)epoch|^(ep?|epo)$")
_STEP = re.compile(r"(?i)step|batch|iter")
_STEP_VARIABLE = re.compile(r"(\w+_)?(step|batch|it|iter|iteration)(_(idx|index|id|num|nb))?")
_ROUND = re.compile(r"(?i)fold|seed|trial|^run")
_TRAINS = re.compile(r"(?i)epoch|step")
_TRAINING_FUNCTION = re.compile(r"(?i)(^|_)(train|fit|learn)")
_OTHER_FUNCTION = re.compile(r"(?i)(^|_)(e?val(id|uat|_|$)|test|predict|infer)")
_CALLS_A_TRAINER = re.compile(
    r"(?i).*\.(fit(_generator|_one_cycle)?|fine_tune)|.*(model|trainer)\.learn|.*trainer\.train"
)
_TRAINING_SWITCH = re.compile(r"(is_|do_)?train(ing|_mode)?|opt(im|imi[sz]er)?")
_HELD_OUT = re.compile(r"(?i)e?val\w*|test\w*|dev")
_SHELLS = ("IPython", "ipykernel", "debugpy")


class Nest(NamedTuple):
    rounds: Sequence[RunningLoop] = ()
    """These are the loops around the epochs, outermost first."""
    epochs: Optional[RunningLoop] = None
    steps: Optional[RunningLoop] = None
    """This is None while the job is outside its step loop."""
    is_surely_training: bool = False


def nest_in(scopes: Sequence[Scope]) -> Optional[Nest]:
    """Return the loops of a stack that has no known trainer, or None if it is in no loop."""
    chain: list[RunningLoop] = []
    for each in _running_loops(scopes[: _last_unknown(scopes) + 1]):
        # A trainer may validate by running its own loop again, inside itself.
        if _is_validating(each) or any(each.loop is outer.loop for outer in chain):
            break
        if _takes_the_steps(each, chain, scopes):
            around = _repeating(chain, each.scope, scopes)
            return Nest(around[:-1], around[-1] if around else None, each, is_surely_training=True)
        chain.append(each)
    for at, each in reversed(list(enumerate(chain))):
        if each.loops_to_a_step is not None or (not each.is_users and _counts_epochs(each)):
            around = [*_repeating(chain[:at], each.scope, scopes), each]
            if (each.loops_to_a_step or 0) > 1 and not _counts_epochs(each):
                return Nest(around, is_surely_training=True)
            return Nest(around[:-1], each, None, is_surely_training=True)
    own = [each for each in chain if each.is_users]
    return _by_names(own) if own else None


def rounds_around(scopes: Sequence[Scope]) -> list[RunningLoop]:
    """Return the loops that repeat whatever the last of these frames runs."""
    return _repeating(list(_running_loops(scopes[:-1])), scopes[-1], scopes)


def _last_unknown(scopes: Sequence[Scope]) -> int:
    """Return the depth of the last frame that is the user's or an unknown library's."""
    depths = (at for at, scope in enumerate(scopes) if scope.source or _is_unknown_library(scope))
    return max(depths, default=0)


def _package(scope: Scope) -> Optional[str]:
    _, is_installed, path = scope.frame.file.rpartition("-packages/")
    return path.partition("/")[0] if is_installed else None


def _is_unknown_library(scope: Scope) -> bool:
    return _package(scope) not in (None, *libraries_by_package())


def _running_loops(scopes: Sequence[Scope]) -> Iterator[RunningLoop]:
    """Yield the frames' loops, outermost first. A library is parsed only if it is reached."""
    for scope in scopes:
        known = libraries_by_package().get(_package(scope) or "")
        may_repeat = _package(scope) not in (None, *_SHELLS) and not (known and known.trains)
        code = scope.code if scope.source or may_repeat else None
        line = scope.frame.line
        loops = code.loops_around(line) if code else []
        loops = [loop for loop in loops if line <= (loop.body[-1].end_lineno or 0)]
        for at, loop in enumerate(loops):
            running = RunningLoop(loop, scope, loops[:at])
            if not (PHASE.fullmatch(running.head) and scope.value(running.head).text):
                yield running


def _counts_epochs(each: RunningLoop) -> bool:
    """Return whether a loop's names say so, as in `for _ in range(self.n_epochs)`."""
    loop = each.loop
    if isinstance(loop, ast.While):
        names = [each.head, *increments(loop.body)]
        return any(_EPOCH.search(name) and not _STEP.search(name) for name in names)
    if _EPOCH.search(each.head):
        return True
    if each.is_users or _names_a_step(loop):
        return False
    walked, holds_steps = ast.unparse(loop.iter), any(map(_names_a_step, inner_loops(loop)))
    return bool(re.search(r"(?i)epoch" if holds_steps else r"(?i)range\(.*epochs", walked))


def _names_a_step(loop: Loop) -> bool:
    return isinstance(loop, ast.For) and any(map(_STEP_VARIABLE.fullmatch, _stored_in(loop.target)))


def _is_validating(each: RunningLoop) -> bool:
    """Return whether a loop that serves both to train and to validate is now validating."""
    scope = each.scope
    if _counts_epochs(each) or each.loops_to_a_step:
        return False
    used = {node.id for node in ast.walk(each.loop) if isinstance(node, ast.Name)}
    for name in used - _stored_in(each.loop):
        if PHASE.fullmatch(name) and _HELD_OUT.fullmatch(scope.value(name).text or ""):
            return True
        is_a_switch = _TRAINING_SWITCH.fullmatch(name) and name in scope.names
        value = scope.value(name) if is_a_switch else None
        if value is not None and (value.is_a("NoneType") or value.count == 0):
            return True
    return False


def _stored_in(loop: ast.AST) -> set[str]:
    names = (node for node in ast.walk(loop) if isinstance(node, ast.Name))
    return {name.id for name in names if isinstance(name.ctx, ast.Store)}


def _takes_the_steps(each: RunningLoop, outer: list[RunningLoop], scopes: Sequence[Scope]) -> bool:
    if each.is_users:
        inner = (loops_to_a_step(loop, each.scope.code) for loop in inner_loops(each.loop))
        has_inner = any(count is not None for count in inner)
        return each.loops_to_a_step == 0 and not (has_inner and _EPOCH.search(each.head))
    if not _is_unknown_library(each.scope) or _counts_epochs(each):
        return False
    # Of the functions around a library's loop, the nearest that has a telling name decides.
    names = [scope.frame.name for scope in scopes[: scopes.index(each.scope) + 1]][::-1]
    nearest = list(takewhile(lambda name: not _TRAINING_FUNCTION.search(name), names))
    if any(map(_OTHER_FUNCTION.search, nearest)):
        return False
    is_in_training = len(nearest) < len(names) or any(map(_counts_epochs, outer))
    if each.walk.has_a_loader:
        return is_in_training or each.loops_to_a_step == 0
    is_counted = each.has_a_bar or any(map(_counts_epochs, outer))
    has_steps = each.loops_to_a_step == 0 or (is_counted and _names_a_step(each.loop))
    return is_in_training and has_steps


def _repeating(
    chain: list[RunningLoop], inner: Scope, scopes: Sequence[Scope]
) -> list[RunningLoop]:
    """Leave out the loops that only retry, and those of a shell or a parser of the command line."""
    own = [at for at, scope in enumerate(scopes[: scopes.index(inner) + 1]) if scope.source]

    def repeats(each: RunningLoop) -> bool:
        if ends_after(each.loop, each.scope.frame.line):
            return False
        depth = scopes.index(each.scope)
        if each.is_users or _counts_epochs(each) or not own or own[-1] < depth:
            return True
        is_a_search = isinstance(each.loop, ast.For) or _ROUND.search(ast.dump(each.loop))
        return own[0] < depth and bool(is_a_search)

    return list(filter(repeats, chain))


def _by_names(chain: list[RunningLoop]) -> Optional[Nest]:
    """Go by the names and the bars of the user's loops, as no line is known to take a step."""
    is_sure = any(_TRAINS.search(each.head) for each in chain)
    rounds = list(takewhile(lambda each: not _TRAINS.search(each.head), chain))
    while rounds and not _counts_rounds(rounds[-1]):
        rounds.pop()
    if len(rounds) == len(chain):
        return Nest(rounds)
    outer, *rest = chain[len(rounds) :]
    is_epochs = bool(_EPOCH.search(outer.head))
    if _trainer_calls(outer):
        return Nest(rounds, outer, None, is_sure) if is_epochs else Nest(rounds) if rounds else None
    first_inner = next(inner_loops(outer.loop), None)
    inner = next((each for each in rest[:1] if first_inner in (None, each.loop)), None)
    if inner and VALIDATES.search(inner.scope.frame.name):
        inner = None
    has_steps = inner and (inner.has_a_bar or inner.walk.has_a_loader or _STEP.search(inner.head))
    lines = outer.scope.source.inner_loop(outer.loop.lineno) if outer.scope.source else ()
    has_inner = first_inner or rest or any(steps_taken(line.text) is Steps.MANY for line in lines)
    if (is_epochs and has_inner) or (has_steps and not _STEP.search(outer.head)):
        return Nest(rounds, outer, inner, is_sure)
    # Within a round, any other loop is more likely to prepare data than to train.
    return Nest(rounds, None, outer if is_sure or not rounds else None, is_sure)


def _trainer_calls(each: RunningLoop) -> list[ast.Call]:
    calls = (node for node in ast.walk(each.loop) if isinstance(node, ast.Call))
    return [call for call in calls if _CALLS_A_TRAINER.fullmatch(ast.unparse(call.func))]


def _counts_rounds(each: RunningLoop) -> bool:
    """Return whether each turn of a loop is a whole training, by its names or its call of `fit`."""
    if _EPOCH.search(each.head) or _STEP.search(each.head):
        return False
    calls = _trainer_calls(each)
    epochs = (ast.unparse(k.value) for call in calls for k in call.keywords if k.arg == "epochs")
    is_whole = any(count != "1" for count in epochs) or any(called(c) != "fit" for c in calls)
    walked = ast.unparse(each.loop.iter) if isinstance(each.loop, ast.For) else ""
    is_over_splits = ".split(" in walked and "," in each.head
    return is_whole or is_over_splits or bool(_ROUND.search(each.head) or _ROUND.search(walked))
