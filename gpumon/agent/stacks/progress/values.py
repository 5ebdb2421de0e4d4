"""This module evaluates the names and simple sums in a job's code, by reading its memory."""

import ast
import contextlib
import math
import operator
from collections.abc import Mapping
from functools import cached_property
from typing import Any, Callable, Optional, TypeVar

from gpumon.agent.stacks.cpython.objects import Objects, UnreadableError
from gpumon.agent.stacks.py_spy import Local
from gpumon.agent.stacks.sources import SourceFile, path_of
from gpumon.agent.stacks.variables import Variables
from gpumon.model.readings.profiles import Frame

_T = TypeVar("_T")
_MAX_COUNT = 10**10
"""No loop counts this far, so a larger number is a misread (heuristic)."""
_OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Div: operator.truediv,
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {"int": int, "ceil": math.ceil, "min": min, "max": max}
_ITEM_LISTS = {"Subset": "indices", "ImageFolder": "samples", "DatasetFolder": "samples"}


class Value:
    """This is the agent's `LiveValue`: an object in the job's memory, which may be unreadable."""

    def __init__(self, objects: Optional[Objects], address: int = 0) -> None:
        self._objects, self.address = objects, address

    def __bool__(self) -> bool:
        return bool(self.address) and not self.is_a("NoneType")

    def at(self, path: str) -> "Value":
        value = self
        for name in path.split("."):
            value = value._part(name)
        return value

    def is_a(self, class_name: str) -> bool:
        return bool(self._read(Objects.is_a, class_name))

    @property
    def class_name(self) -> str:
        return self._read(Objects.class_name) or ""

    @property
    def count(self) -> Optional[int]:
        return plausible(self._read(Objects.integer))

    @property
    def real(self) -> Optional[float]:
        return self._read(Objects.real)

    @property
    def text(self) -> Optional[str]:
        return self._read(Objects.text)

    @property
    def length(self) -> Optional[int]:
        return self._read(Objects.length)

    @property
    def start_and_step(self) -> Optional[tuple[int, int]]:
        return self._read(Objects.range_start_and_step)

    @property
    def referents(self) -> list["Value"]:
        found = self._read(Objects.referents) or []
        return [Value(self._objects, address) for address in found]

    @property
    def parts(self) -> dict[str, "Value"]:
        return {name: Value(self._objects, address) for name, address in self._addresses.items()}

    @cached_property
    def _addresses(self) -> dict[str, int]:
        return self._read(Objects.entries if self.is_a("dict") else Objects.attributes) or {}

    def _part(self, name: str) -> "Value":
        if name.lstrip("-").isdecimal():
            return Value(self._objects, self._read(Objects.item, int(name)) or 0)
        return Value(self._objects, self._addresses.get(name, 0))

    def _read(self, read: Callable[..., _T], *arguments: object) -> Optional[_T]:
        with contextlib.suppress(UnreadableError, LookupError):
            if self._objects and self.address:
                return read(self._objects, self.address, *arguments)
        return None


def plausible(number: Optional[float]) -> Optional[int]:
    return int(number) if number is not None and 0 <= number < _MAX_COUNT else None


class Scope:
    """This is the agent's `LiveFrame`: one frame's names, with its source if it is user code."""

    def __init__(
        self,
        frame: Frame,
        names: Mapping[str, Local],
        variables: Variables,
        source: Optional[SourceFile] = None,
    ) -> None:
        self.frame, self.names, self.variables, self.source = frame, names, variables, source

    @cached_property
    def globals(self) -> dict[str, int]:
        return self.variables.globals_of(self.frame.file) if self.source else {}

    def value(self, name: str) -> Value:
        objects = self.variables.objects
        address = self.names[name].address if name in self.names else self.globals.get(name, 0)
        with contextlib.suppress(UnreadableError):
            address = objects.cell_contents(address) if objects and address else 0
        return Value(objects, address)

    def count(self, name: str) -> Optional[int]:
        local = self.names.get(name)
        if local and local.number is not None:
            return plausible(local.number)
        return self.value(name).count

    def module(self, name: str) -> Value:
        return Value(self.variables.objects, self.variables.module(name))

    def value_of(self, node: Optional[ast.AST]) -> Value:
        path = path_of(node)
        first = self.value(path[0]) if path else Value(None)
        return first.at(".".join(path[1:])) if path[1:] else first

    def number_of(self, node: Optional[ast.AST]) -> Optional[float]:
        """Return the value of an expression, or None if the job's code would have to run for it."""
        with contextlib.suppress(TypeError, ArithmeticError, LookupError, ValueError):
            if isinstance(node, ast.Constant):
                return node.value if isinstance(node.value, (int, float)) else None
            if isinstance(node, ast.Name):
                return self.count(node.id)
            if isinstance(node, ast.BinOp):
                sides = self.number_of(node.left), self.number_of(node.right)
                return float(_OPERATORS[type(node.op)](*sides))
            if isinstance(node, ast.Call) and called(node) == "len":
                return self.length_of(self.value_of(node.args[0]))
            if isinstance(node, ast.Call):
                return float(_FUNCTIONS[called(node)](*map(self.number_of, node.args)))
            if isinstance(node, ast.Subscript) and ast.unparse(node).endswith(".shape[0]"):
                return self.value_of(getattr(node.value, "value", None)).length
            return self.value_of(node).count
        return None

    def length_of(self, value: Value) -> Optional[int]:
        if value.is_a("DataLoader"):
            rows, size = self.length_of(value.at("dataset")), value.at("batch_size").count
            takes_all = value.at("sampler").class_name in ("RandomSampler", "SequentialSampler")
            if rows is None or not size or not takes_all:
                return None
            return rows // size if value.at("drop_last").count else -(-rows // size)
        for kind, attribute in _ITEM_LISTS.items():
            if value.is_a(kind):
                return value.at(attribute).length
        return value.length or self._length_from_source(value)

    def _length_from_source(self, value: Value) -> Optional[int]:
        """Evaluate a `__len__` that is in this file and is a single `return`."""
        definition = self.source.definitions.get(value.class_name) if self.source else None
        methods = (n for n in getattr(definition, "body", ()) if isinstance(n, ast.FunctionDef))
        body = next((each.body for each in methods if each.name == "__len__"), None)
        if not body or not isinstance(body[0], ast.Return):
            return None
        inside = Scope(self.frame, {"self": Local(value.address, None)}, self.variables)
        inside.globals = self.globals
        return plausible(inside.number_of(body[0].value))


def called(node: ast.AST) -> str:
    """Return the last part of the name that a node calls, or "" if the node is not a call."""
    function = getattr(node, "func", None)
    return str(getattr(function, "id", None) or getattr(function, "attr", ""))
