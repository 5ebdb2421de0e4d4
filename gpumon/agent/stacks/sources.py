"""This module reads the user's code behind a frame: its text, its loops and its arrays."""

import ast
import contextlib
import json
import os
import re
import textwrap
import tokenize
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from types import CodeType
from typing import Callable, Optional, Union

from gpumon.agent.stacks import syntax
from gpumon.agent.stacks.variables import Variables
from gpumon.model.readings.profiles import ArrayLayout, Frame, Source, is_notebook_cell
from gpumon.model.safe.code import lines_that_begin_in_a_string
from gpumon.model.source_lines import Line

_MAX_FILE_BYTES, _MAX_NOTEBOOK_BYTES = 2 << 20, 30 << 20
"""These limits are heuristics for what parses quickly. A notebook also holds its pictures."""
_MAX_LOOP_LINES, _MAX_LINE_CHARACTERS, _NEIGHBOUR_LINES = 120, 300, 3
"""These limits are heuristics for how much code the rules and the user need to see."""
_DEBUG_SWITCH = re.compile(r"CUDA_LAUNCH_BLOCKING|detect_anomaly(?!\s*[(=]\s*False)")
_CACHING_DECORATOR = re.compile(
    r"(\w+\.)*(cache|memoi[sz]ed?|lru_cache\((maxsize=)?(None|\d{5,})\))"
)
_UNPARSABLE = (SyntaxError, ValueError, RecursionError, MemoryError)


class Sources:
    def __init__(self, locate: Callable[[str], Path], notebook: Optional[str]) -> None:
        """Take a function that turns the job's name for a file into a path that gpumon can open."""
        self._locate, self._notebook = locate, notebook
        self._files: dict[str, SourceFile] = {}
        self._functions: dict[tuple[str, int], SourceFile] = {}

    def describe(self, frame: Frame, variables: Variables, is_hot: bool) -> Source:
        is_cell = is_notebook_cell(frame.file)
        file = self.file(frame.file, variables)
        gathers = file.gathers(frame, variables) if is_hot else ()
        return Source(
            frame.file,
            file.line(frame.line),
            file.loop_around(frame.line),
            tuple(dict.fromkeys(gathers)),
            self._notebook if is_cell else None,
            self._cell_number(file.lines) if is_cell else None,
            file.neighbours(frame.line) if is_hot else (),
            file.inner_loop(frame.line) if is_hot else (),
        )

    def debug_lines(self, name: str, variables: Variables) -> Iterator[Source]:
        file = self.file(name, variables)
        for number, text in enumerate(file.lines, 1):
            if _DEBUG_SWITCH.search(text.partition("#")[0]):
                yield replace(self.describe(Frame("", name, number), variables, False), loop=())

    def file(self, name: str, variables: Variables) -> "SourceFile":
        if name not in self._files:
            self._files[name] = SourceFile(self._lines(name, variables))
        return self._files[name]

    def of_text(self, text: str) -> "SourceFile":
        if text not in self._files:
            self._files[text] = SourceFile(text.splitlines())
        return self._files[text]

    def function(self, file: str, first_line: int, variables: Variables) -> "SourceFile":
        """Return one function of a file, as a library's whole file is costly to parse and keep."""
        if (file, first_line) not in self._functions:
            lines = syntax.function_at(self._lines(file, variables), first_line)
            self._functions[file, first_line] = SourceFile(lines)
        return self._functions[file, first_line]

    def _lines(self, name: str, variables: Variables) -> list[str]:
        return self._read(name) or (variables.cell_lines(name) if is_notebook_cell(name) else [])

    def _read(self, name: str) -> list[str]:
        with contextlib.suppress(OSError, *_UNPARSABLE):
            path = self._locate(name)
            if _is_small_file(path, _MAX_FILE_BYTES):
                with tokenize.open(path) as file:
                    return [line.rstrip("\n") for line in file]
        return []

    def _cell_number(self, lines: list[str]) -> Optional[int]:
        with contextlib.suppress(OSError, LookupError, TypeError, *_UNPARSABLE):
            path = self._locate(self._notebook or "")
            if lines and _is_small_file(path, _MAX_NOTEBOOK_BYTES):
                cells = json.loads(path.read_bytes())["cells"]
                texts = ["".join(cell["source"]).strip() for cell in cells]
                return texts.index("\n".join(lines).strip()) + 1
        return None


def _is_small_file(path: Path, max_bytes: int) -> bool:
    """Return whether a file is small and regular. Reading a pipe would take away the job's data."""
    return os.path.isfile(path) and path.stat().st_size <= max_bytes


class SourceFile:
    def __init__(self, lines: list[str]) -> None:
        self.lines = lines
        self._tree = syntax.parse(lines)

    @property
    def is_understood(self) -> bool:
        return bool(self._tree and self._tree.body)

    @cached_property
    def _code(self) -> Optional[CodeType]:
        with contextlib.suppress(*_UNPARSABLE), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return compile(self._tree, "", "exec") if self._tree else None
        return None

    def line(self, number: int) -> Line:
        text = self.lines[number - 1] if 0 < number <= len(self.lines) else ""
        return self._shortened(number, text.strip())

    def neighbours(self, number: int) -> tuple[Line, ...]:
        """Return a line and the lines around it, with their relative indentation."""
        first = max(0, number - 1 - _NEIGHBOUR_LINES)
        block = textwrap.dedent("\n".join(self.lines[first : number + _NEIGHBOUR_LINES]))
        return tuple(
            self._shortened(n, text) for n, text in enumerate(block.split("\n"), first + 1)
        )

    def _shortened(self, number: int, text: str) -> Line:
        return Line(number, text[:_MAX_LINE_CHARACTERS], number in self._in_strings)

    @cached_property
    def _in_strings(self) -> set[int]:
        return lines_that_begin_in_a_string(self.lines)

    def loops_around(self, number: int) -> list[Union[ast.For, ast.While]]:
        """Return the loops around a line within its own function, outermost first."""
        loops: list[Union[ast.For, ast.While]] = []
        for node in self._around(number):
            if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)):
                loops = []
            elif isinstance(node, (ast.For, ast.While)):
                loops.append(node)
        return loops

    def inner_loop(self, number: int) -> tuple[Line, ...]:
        return self._lines_of(self.loops_around(number)[-1:])

    def memoised_at(self, number: int) -> Optional[int]:
        """Return the line that caches this line's results, so that later epochs can skip it."""
        function = self.function_around(number)
        return _memoised_at(function, number) if function else None

    def function_around(self, number: int) -> Optional[ast.FunctionDef]:
        functions = [node for node in self._around(number) if isinstance(node, ast.FunctionDef)]
        return functions[-1] if functions else None

    def block_around(self, number: int) -> ast.AST:
        """Return the function around a line, or else the whole file."""
        return self.function_around(number) or self._tree or ast.Pass()

    def is_in_a_try(self, number: int) -> bool:
        return any(isinstance(node, ast.Try) for node in self._around(number))

    @cached_property
    def first_function(self) -> Optional[ast.FunctionDef]:
        nodes = ast.walk(self._tree) if self._tree else ()
        return next((node for node in nodes if isinstance(node, ast.FunctionDef)), None)

    @cached_property
    def definitions(self) -> dict[str, ast.AST]:
        """Return the file's functions, methods and classes by name."""
        nodes = ast.walk(self._tree) if self._tree else ()
        return {n.name: n for n in nodes if isinstance(n, (ast.FunctionDef, ast.ClassDef))}

    def loop_around(self, number: int) -> tuple[Line, ...]:
        """Return the outermost loop around a line, and the functions of this file that it calls.

        The functions are included because a step may be too quick ever to show in a stack.
        """
        for node in self._around(number):
            if isinstance(node, (ast.For, ast.While)):
                return self._lines_of([node, *self._functions_called_in(node)])
        return ()

    def _lines_of(self, nodes: Sequence[ast.stmt]) -> tuple[Line, ...]:
        spans = (range(n.lineno, (n.end_lineno or 0) + 1)[:_MAX_LOOP_LINES] for n in nodes)
        return tuple(map(self.line, islice(chain(*spans), 2 * _MAX_LOOP_LINES)))

    def _functions_called_in(self, loop: ast.AST) -> list[ast.stmt]:
        calls = (node.func for node in ast.walk(loop) if isinstance(node, ast.Call))
        names = {getattr(called, "id", None) for called in calls}
        statements = self._tree.body if self._tree else []
        return [s for s in statements if isinstance(s, ast.FunctionDef) and s.name in names]

    def gathers(self, frame: Frame, variables: Variables) -> Iterator[ArrayLayout]:
        """Yield the layout of each array from which the frame's line takes rows."""
        code = self._code_of(frame)
        own = (*code.co_varnames, *code.co_cellvars) if code else ()
        for node in self._around(frame.line):
            array, is_surely_rows = _rows_taken_from(node)
            path = path_of(array)
            if array is None or not path:
                continue
            layout = variables.shape_and_strides(frame, path, own, code.co_freevars if code else ())
            if layout is not None:
                shape, strides = layout
                long = [abs(stride) for size, stride in zip(shape, strides) if size > 1]
                by_column = shape[0] > 1 and len(long) > 1 and 0 < long[0] < min(long[1:])
                yield ArrayLayout(ast.unparse(array), tuple(shape), by_column)
            elif is_surely_rows:
                yield ArrayLayout(ast.unparse(array))

    def _around(self, number: int) -> Iterator[ast.AST]:
        """Yield the nodes that span a line, outermost first."""
        waiting: list[ast.AST] = [self._tree] if self._tree else []
        for node in waiting:  # The list grows as it is walked.
            if not hasattr(node, "lineno"):
                waiting += ast.iter_child_nodes(node)
            elif node.lineno <= number <= getattr(node, "end_lineno", 0):
                waiting += ast.iter_child_nodes(node)
                yield node

    def _code_of(self, frame: Frame) -> Optional[CodeType]:
        waiting, found = [self._code] if self._code else [], None
        for code in waiting:  # The list grows as it is walked.
            waiting += [inner for inner in code.co_consts if isinstance(inner, CodeType)]
            begins = found.co_firstlineno if found else 0
            if code.co_name == frame.name and begins <= code.co_firstlineno <= frame.line:
                found = code
        return found


def _memoised_at(function: ast.FunctionDef, number: int) -> Optional[int]:
    for decorator in function.decorator_list:
        if _CACHING_DECORATOR.fullmatch(ast.unparse(decorator)):
            return decorator.lineno
    branches = [node for node in ast.walk(function) if isinstance(node, ast.If)]
    for node in ast.walk(function):
        if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store):
            name = re.escape(ast.unparse(node.value))
            lookup = re.compile(rf" in {name}\b|\b{name}(\[.*\]|\.get\(.*\)) is ")
            lookups = [each for each in branches if lookup.search(ast.unparse(each.test))]
            # Under any other condition, such as an option, the store may never run.
            is_optional = any(node in ast.walk(each) for each in branches if each not in lookups)
            is_skipped = any(each.lineno < number <= node.lineno for each in lookups)
            if is_skipped and not is_optional and _outlives(node.value, function):
                return node.lineno
    return None


def _outlives(container: ast.expr, function: ast.FunctionDef) -> bool:
    """Return whether the container is neither an argument nor a variable of the function."""
    names = [node for node in ast.walk(function) if isinstance(node, ast.Name)]
    own = {name.id for name in names if isinstance(name.ctx, ast.Store)}
    return ast.unparse(container) not in own | {each.arg for each in function.args.args}


def _rows_taken_from(node: ast.AST) -> tuple[Optional[ast.expr], bool]:
    """Return the array that a node indexes, and whether the index is neither slice nor mask."""
    if isinstance(node, ast.Call) and getattr(node.func, "attr", "") == "take" and node.args:
        owner = node.func.value  # type: ignore[attr-defined]
        return node.args[0] if ast.unparse(owner) in ("np", "numpy") else owner, True
    if not isinstance(node, ast.Subscript) or not isinstance(node.ctx, ast.Load):
        return None, False
    parts = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
    first = parts[0] if parts else ast.Constant(None)
    if isinstance(first, ast.Constant) or ast.unparse(first) == ":":
        return None, False
    return node.value, not isinstance(first, (ast.Slice, ast.Compare))


def path_of(node: Optional[ast.AST]) -> list[str]:
    """Return ["self", "data", "x"] for `self.data["x"]`, or [] for code that would have to run."""
    if isinstance(node, ast.Name):
        return [node.id]
    if isinstance(node, ast.Attribute):
        owner, step = path_of(node.value), node.attr
    elif isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Constant):
        owner, step = path_of(node.value), str(node.slice.value)
    else:
        return []
    return [*owner, step] if owner else []
