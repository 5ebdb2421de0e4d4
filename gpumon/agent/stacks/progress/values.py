"""A value in the job's memory, and the names and sums in its code that lead to one."""

import ast
import contextlib
import math
import operator
from collections.abc import Mapping
from functools import cached_property
from typing import Any, Callable, Optional, TypeVar

from gpumon.agent.stacks.objects import Objects, UnreadableError
from gpumon.agent.stacks.py_spy import Local
from gpumon.agent.stacks.sources import SourceFile, path_of
from gpumon.agent.stacks.variables import Variables
from gpumon.model.readings.stacks import Frame

_T = TypeVar("_T")
_LARGEST = 10**10
_OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Div: operator.truediv,
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {"int": int, "ceil": math.ceil, "min": min, "max": max}
_LISTS_ITS_ITEMS = {"Subset": "indices", "ImageFolder": "samples", "DatasetFolder": "samples"}


class Value:
    """One that cannot be read is false, and gives None for everything."""

    def __init__(self, objects: Optional[Objects], address: int = 0) -> None:
        self._objects, self.address = objects, address

    def __bool__(self) -> bool:
        return bool(self.address) and not self.is_a("NoneType")

    def at(self, path: str) -> "Value":
        """Each step is an attribute, a key in a dict, or a place in a list."""
        value = self
        for name in path.split("."):
            value = value._part(name)
        return value

    def is_a(self, kind: str) -> bool:
        return bool(self._read(lambda objects: objects.is_a(self.address, kind)))

    @property
    def class_name(self) -> str:
        return self._read(lambda objects: objects.class_name(self.address)) or ""

    @property
    def count(self) -> Optional[int]:
        return sane(self._read(lambda objects: objects.integer(self.address)))

    @property
    def real(self) -> Optional[float]:
        return self._read(lambda objects: objects.real(self.address))

    @property
    def text(self) -> Optional[str]:
        return self._read(lambda objects: objects.text(self.address))

    @property
    def length(self) -> Optional[int]:
        return self._read(lambda objects: objects.length(self.address))

    @property
    def start_and_step(self) -> Optional[tuple[int, int]]:
        return self._read(lambda objects: objects.range_start_and_step(self.address))

    @property
    def referents(self) -> list["Value"]:
        found = self._read(lambda objects: objects.referents(self.address)) or []
        return [Value(self._objects, address) for address in found]

    @cached_property
    def parts(self) -> dict[str, int]:
        if self.is_a("dict"):
            return self._read(lambda objects: objects.entries(self.address)) or {}
        return self._read(lambda objects: objects.attributes(self.address)) or {}

    def _part(self, name: str) -> "Value":
        if name.lstrip("-").isdecimal():
            return Value(self._objects, self._read(lambda o: o.item(self.address, int(name))) or 0)
        return Value(self._objects, self.parts.get(name, 0))

    def _read(self, read: Callable[[Objects], _T]) -> Optional[_T]:
        with contextlib.suppress(UnreadableError, LookupError):
            return read(self._objects) if self._objects and self.address else None
        return None


def sane(number: Optional[float]) -> Optional[int]:
    return int(number) if number is not None and 0 <= number < _LARGEST else None


class Scope:
    """The names of one frame."""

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
        return sane(local.number) if local and local.number is not None else self.value(name).count

    def module(self, name: str) -> Value:
        return Value(self.variables.objects, self.variables.module(name))

    def value_of(self, node: Optional[ast.AST]) -> Value:
        path = path_of(node) if isinstance(node, ast.expr) else []
        first = self.value(path[0]) if path else Value(None)
        return first.at(".".join(path[1:])) if path[1:] else first

    def number_of(self, node: Optional[ast.AST]) -> Optional[float]:
        """None for anything that would have to be run."""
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
        if kind := next((kind for kind in _LISTS_ITS_ITEMS if value.is_a(kind)), None):
            return value.at(_LISTS_ITS_ITEMS[kind]).length
        return value.length or self._own_length(value)

    def _own_length(self, value: Value) -> Optional[int]:
        """Of a class in the user's file whose `__len__` is a single `return`."""
        definition = self.source.definitions.get(value.class_name) if self.source else None
        methods = (
            each for each in getattr(definition, "body", ()) if isinstance(each, ast.FunctionDef)
        )
        body = next((each.body for each in methods if each.name == "__len__"), None)
        if not body or not isinstance(body[0], ast.Return):
            return None
        inside = Scope(self.frame, {"self": Local(value.address, None)}, self.variables)
        inside.globals = self.globals
        return sane(inside.number_of(body[0].value))


def called(node: ast.AST) -> str:
    """The last part of the name that it calls, if it is a call."""
    function = getattr(node, "func", None)
    return str(getattr(function, "id", None) or getattr(function, "attr", ""))
