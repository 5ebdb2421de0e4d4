"""This module finds the file of code that a worker got from cloudpickle, which drops its name.

That is how the classes of a script reach the workers of parallel environments, joblib and Ray.
"""

import ast
from collections.abc import Iterator, Sequence
from dataclasses import replace

from gpumon.agent.stacks import syntax
from gpumon.agent.stacks.process_reader import ProcessReader
from gpumon.model.readings.profiles import Frame

_NO_FILE = "<dynamic-code>"


def restore_pickled_files(readers: Sequence[ProcessReader]) -> None:
    """Give each such frame the user's file that has its function at its line, if only one does."""
    nameless = {frame for each in readers for frame in _frames(each) if frame.file == _NO_FILE}
    if not nameless:
        return
    files = {frame.file: each for each in readers for frame in _frames(each) if frame.is_users}
    trees = {
        name: syntax.parse(reader.sources.file(name, reader.variables).lines)
        for name, reader in files.items()
    }
    restored = {}
    for frame in nameless:
        homes = [name for name, tree in trees.items() if tree and _defines(tree, frame)]
        if len(homes) == 1:
            restored[frame] = replace(frame, file=homes[0])
    for reader in readers:
        for stacks in reader.threads.values():
            stacks[:] = [
                replace(stack, frames=tuple(restored.get(frame, frame) for frame in stack.frames))
                for stack in stacks
            ]


def _frames(reader: ProcessReader) -> Iterator[Frame]:
    return (frame for stacks in reader.threads.values() for s in stacks for frame in s.frames)


def _defines(tree: ast.AST, frame: Frame) -> bool:
    # A comprehension or a lambda has no name of its own, so any function around it will do.
    return any(
        node.lineno <= frame.line <= (node.end_lineno or 0)
        for node in ast.walk(tree)
        if isinstance(node, ast.FunctionDef)
        and (node.name == frame.name or frame.name.startswith("<"))
    )
