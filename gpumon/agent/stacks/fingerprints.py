"""A fingerprint is a checksum of a thread's variables, which changes whenever its work goes on.

A healthy loop can spend all its time waiting at one line, as a hung one does. But each pass binds
new objects to its names, and those have other addresses. No value leaves the job.
"""

import ast
import re
import zlib
from functools import lru_cache
from typing import NamedTuple, Optional, Union

from gpumon.agent.stacks.progress.values import called
from gpumon.agent.stacks.py_spy import Thread
from gpumon.agent.stacks.sources import Sources
from gpumon.agent.stacks.variables import Variables

_Loop = Union[ast.For, ast.While]
_SHOWS_PROGRESS = re.compile(r"(?i)step|batch|epoch|iteration|^loss$")
"""A library's other variables do not count, as they also change while it retries or polls."""
_ONLY_PASSES_TIME = re.compile(
    r"sleep|time|monotonic|perf_counter|now|print|debug|info|warning|flush"
    r"|exists|is_?(file|dir|set|alive|completed)|done|ready|poll|query|empty|len|int|round"
)


class Fingerprint(NamedTuple):
    checksum: Optional[int]
    """This is None if a loop's variables could not be read, so that nothing follows from it."""
    polls: bool = False
    """The user's innermost line is in a loop that does nothing but wait for something."""


def fingerprint_of(thread: Thread, variables: Variables, sources: Sources) -> Fingerprint:
    parts: list[object] = []
    polls = []
    for frame, names in zip(thread.stack.frames, thread.variables):
        if not frame.is_users:
            parts += (local[:2] for name, local in names.items() if _SHOWS_PROGRESS.search(name))
            continue
        loops = sources.file(frame.file, variables).loops_around(frame.line)
        polls.append(bool(loops) and _polls(loops[-1]))
        if polls[-1]:  # It may count its own tries.
            parts.append(loops[-1].lineno)
            continue
        parts += (frame.function, frame.line, *(local[:2] for local in names.values()))
        if frame.name.startswith(("<module>", "<cell line")) and loops:
            known = variables.globals_of(frame.file)
            if not known:
                return Fingerprint(None)
            parts += map(known.get, _names_bound_in(loops[0]))
    return Fingerprint(zlib.crc32(ascii(parts).encode()), any(polls[:1]))


@lru_cache(maxsize=64)
def _polls(loop: _Loop) -> bool:
    nodes = [node for statement in loop.body for node in ast.walk(statement)]
    if not isinstance(loop, ast.While) or _only_counts(loop, nodes):
        return False
    calls = [called(node) for node in nodes if isinstance(node, ast.Call)]
    is_empty = all(isinstance(statement, (ast.Pass, ast.Continue)) for statement in loop.body)
    is_a_generator = any(isinstance(node, (ast.Yield, ast.YieldFrom)) for node in nodes)
    only_sleeps = "sleep" in calls and all(map(_ONLY_PASSES_TIME.fullmatch, calls))
    return (is_empty or only_sleeps) and not is_a_generator


def _only_counts(loop: ast.While, body: list[ast.AST]) -> bool:
    """Return whether the loop ends by its own count alone, as one over a range does."""
    if not isinstance(loop.test, ast.Compare):
        return False
    counters = {ast.unparse(node.target) for node in body if isinstance(node, ast.AugAssign)}
    leaves_early = any(isinstance(node, (ast.Break, ast.Return)) for node in body)
    return ast.unparse(loop.test.left) in counters and not leaves_early


@lru_cache(maxsize=64)
def _names_bound_in(loop: _Loop) -> list[str]:
    """Return the loop's own globals. Another thread may change the others during a hang."""
    names = (node for node in ast.walk(loop) if isinstance(node, ast.Name))
    return sorted({name.id for name in names if isinstance(name.ctx, ast.Store)})
