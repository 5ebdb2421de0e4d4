"""The user's lines behind the stacks: their text, their loop, and the arrays that they index."""

import ast
import contextlib
import json
import os
import re
import textwrap
import tokenize
import warnings
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from types import CodeType
from typing import Callable, Optional, Union

from gpumon.agent.stacks.variables import Variables
from gpumon.model.readings.profiles import ArrayLayout, Source
from gpumon.model.readings.stacks import Frame, is_notebook_cell
from gpumon.model.safe.code import lines_that_begin_in_a_string
from gpumon.model.source_lines import Line

_LARGEST_FILE = 2 << 20
_LARGEST_NOTEBOOK = 30 << 20
_LONGEST_LOOP = 120
_NEIGHBOURS = 3
_LONGEST_TEXT = 300
_DEBUG_SWITCH = re.compile(r"CUDA_LAUNCH_BLOCKING|detect_anomaly(?!\s*[(=]\s*False)")
_CACHING_DECORATOR = re.compile(
    r"(\w+\.)*(cache|memoi[sz]ed?|lru_cache\((maxsize=)?(None|\d{5,})\))"
)
_UNPARSABLE = (SyntaxError, ValueError, RecursionError, MemoryError)


class Sources:
    def __init__(self, locate: Callable[[str], Path], notebook: Optional[str]) -> None:
        """`locate` gives the place where we can open a file that the job names."""
        self._locate, self._notebook = locate, notebook
        self._files: dict[str, SourceFile] = {}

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
            lines = self._read(name)
            if not lines and is_notebook_cell(name):
                lines = variables.cell_lines(name)
            self._files[name] = SourceFile(lines)
        return self._files[name]

    def _read(self, name: str) -> list[str]:
        with contextlib.suppress(OSError, *_UNPARSABLE):
            path = self._locate(name)
            if _is_small_file(path, _LARGEST_FILE):
                with tokenize.open(path) as file:
                    return [line.rstrip("\n") for line in file]
        return []

    def _cell_number(self, lines: list[str]) -> Optional[int]:
        with contextlib.suppress(OSError, LookupError, TypeError, *_UNPARSABLE):
            path = self._locate(self._notebook or "")
            if lines and _is_small_file(path, _LARGEST_NOTEBOOK):
                cells = json.loads(path.read_bytes())["cells"]
                texts = ["".join(cell["source"]).strip() for cell in cells]
                return texts.index("\n".join(lines).strip()) + 1
        return None


def _is_small_file(path: Path, most: int) -> bool:
    """A pipe would lose what was read from it."""
    return os.path.isfile(path) and path.stat().st_size <= most


class SourceFile:
    def __init__(self, lines: list[str]) -> None:
        self.lines = lines
        self._tree: Optional[ast.Module] = None
        self._code: Optional[CodeType] = None
        with contextlib.suppress(*_UNPARSABLE), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            self._tree = ast.parse("\n".join(lines))
            self._code = compile(self._tree, "", "exec")

    def line(self, number: int) -> Line:
        text = self.lines[number - 1] if 0 < number <= len(self.lines) else ""
        return Line(number, text.strip()[:_LONGEST_TEXT], number in self._in_strings)

    def neighbours(self, number: int) -> tuple[Line, ...]:
        """With their indentation, and the line itself among them."""
        first = max(0, number - 1 - _NEIGHBOURS)
        texts = textwrap.dedent("\n".join(self.lines[first : number + _NEIGHBOURS])).split("\n")
        numbered = enumerate(texts, first + 1)
        return tuple(Line(n, text[:_LONGEST_TEXT], n in self._in_strings) for n, text in numbered)

    @cached_property
    def _in_strings(self) -> set[int]:
        return lines_that_begin_in_a_string(self.lines)

    def loops_around(self, number: int) -> list[Union[ast.For, ast.While]]:
        """Those of its own function, outermost first."""
        loops: list[Union[ast.For, ast.While]] = []
        for node in self._around(number):
            if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)):
                loops = []
            elif isinstance(node, (ast.For, ast.While)):
                loops.append(node)
        return loops

    def inner_loop(self, number: int) -> tuple[Line, ...]:
        loops = self.loops_around(number)[-1:]
        spans = (range(loop.lineno, (loop.end_lineno or 0) + 1)[:_LONGEST_LOOP] for loop in loops)
        return tuple(map(self.line, chain(*spans)))

    def memoised_at(self, number: int) -> Optional[int]:
        """Return the line that keeps this line's results, so that later epochs can skip it."""
        functions = [node for node in self._around(number) if isinstance(node, ast.FunctionDef)]
        return _memoised_at(functions[-1], number) if functions else None

    @cached_property
    def definitions(self) -> dict[str, ast.AST]:
        """Its functions, methods and classes, by name."""
        nodes = ast.walk(self._tree) if self._tree else ()
        return {n.name: n for n in nodes if isinstance(n, (ast.FunctionDef, ast.ClassDef))}

    def loop_around(self, number: int) -> tuple[Line, ...]:
        """With this file's functions that it calls, as a step may be too quick ever to be seen."""
        for node in self._around(number):
            if isinstance(node, (ast.For, ast.While)):
                parts = [node, *self._functions_called_in(node)]
                spans = (range(p.lineno, (p.end_lineno or 0) + 1)[:_LONGEST_LOOP] for p in parts)
                return tuple(map(self.line, islice(chain(*spans), 2 * _LONGEST_LOOP)))
        return ()

    def _functions_called_in(self, loop: ast.AST) -> list[ast.stmt]:
        calls = (node.func for node in ast.walk(loop) if isinstance(node, ast.Call))
        names = {getattr(called, "id", None) for called in calls}
        statements = self._tree.body if self._tree else []
        return [s for s in statements if isinstance(s, ast.FunctionDef) and s.name in names]

    def gathers(self, frame: Frame, variables: Variables) -> Iterator[ArrayLayout]:
        code = self._code_of(frame)
        own = (*code.co_varnames, *code.co_cellvars) if code else ()
        for node in self._around(frame.line):
            array, is_surely_rows = _rows_taken_from(node)
            if array is None or not (path := path_of(array)):
                continue
            layout = variables.layout(frame, path, own, code.co_freevars if code else ())
            if layout is not None:
                shape, strides = layout
                long = [abs(stride) for size, stride in zip(shape, strides) if size > 1]
                by_column = shape[0] > 1 and len(long) > 1 and 0 < long[0] < min(long[1:])
                yield ArrayLayout(ast.unparse(array), tuple(shape), by_column)
            elif is_surely_rows:
                yield ArrayLayout(ast.unparse(array))

    def _around(self, number: int) -> Iterator[ast.AST]:
        """The nodes that span this line, outermost first."""
        waiting: list[ast.AST] = [self._tree] if self._tree else []
        for node in waiting:  # Grows as it goes.
            has_lines = hasattr(node, "lineno")
            if not has_lines or getattr(node, "lineno", 0) <= number <= getattr(
                node, "end_lineno", 0
            ):
                waiting += ast.iter_child_nodes(node)
                yield from [node] * has_lines

    def _code_of(self, frame: Frame) -> Optional[CodeType]:
        waiting, found = [self._code] if self._code else [], None
        for code in waiting:  # Grows as it goes.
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
    """Also whether the index could be many rows, as opposed to a slice or a constant."""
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


def path_of(node: ast.expr) -> list[str]:
    """`self.data["x"]` is self, data, x. Empty for anything that would have to be run."""
    if isinstance(node, ast.Name):
        return [node.id]
    if isinstance(node, ast.Attribute):
        owner, step = path_of(node.value), node.attr
    elif isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Constant):
        owner, step = path_of(node.value), str(node.slice.value)
    else:
        return []
    return [*owner, step] if owner else []
