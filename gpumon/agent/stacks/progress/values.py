"""This module gives the objects and the frames of a job, in which anything may be unreadable."""

import ast
import contextlib
import math
from collections.abc import Mapping
from datetime import datetime
from functools import cached_property
from typing import Callable, NamedTuple, Optional, TypeVar

from gpumon.agent.stacks.cpython.arrays import real_in
from gpumon.agent.stacks.cpython.frames import Iteration, RawFrame, frame_of_generator
from gpumon.agent.stacks.cpython.objects import Objects, UnreadableError
from gpumon.agent.stacks.progress.evaluator import UNKNOWN, Evaluator, Ref
from gpumon.agent.stacks.py_spy import Local
from gpumon.agent.stacks.sources import SourceFile
from gpumon.agent.stacks.variables import Variables
from gpumon.model.readings.profiles import Frame
from gpumon.model.training.library import LiveValue

_T = TypeVar("_T")
_MAX_COUNT = 10**10
"""No loop counts this far, so a larger number is a misread (heuristic)."""
_LONGEST_WORD = 100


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

    def other(self, address: int) -> "Value":
        """Return the object at another address in the same process."""
        return Value(self._objects, address)

    def is_a(self, class_name: str) -> bool:
        return bool(self.read(Objects.is_a, class_name))

    @property
    def class_name(self) -> str:
        return self.read(Objects.class_name) or ""

    @property
    def count(self) -> Optional[int]:
        return plausible(self.read(Objects.integer))

    @property
    def real(self) -> Optional[float]:
        return self.read(real_in)

    @property
    def text(self) -> Optional[str]:
        return self.read(Objects.text)

    @property
    def length(self) -> Optional[int]:
        return self.read(Objects.length)

    @property
    def is_referenced(self) -> bool:
        return bool(self.read(Objects.is_referenced))

    @property
    def moment(self) -> Optional[float]:
        found = self.read(Objects.date_and_time)
        return (found - datetime.min).total_seconds() if found else None

    @property
    def as_word(self) -> str:
        if self.is_a("NoneType"):
            return "None"
        number = self.read(Objects.integer)
        if self.is_a("bool"):
            return str(bool(number))
        known = (each for each in (number, self.real, self.text) if each is not None)
        return str(next(known, "?"))[:_LONGEST_WORD]

    def members(self, start: int = 0) -> list["Value"]:
        if self.is_a("dict"):
            addresses = (self.read(Objects.values) or [])[start:]
        else:
            addresses = self.read(Objects.items, start) or []
        return list(map(self.other, addresses))

    def dict_keys(self) -> list["Value"]:
        return list(map(self.other, self.read(Objects.keys) or ()))

    def again(self) -> "Value":
        """Return the same object, without the attributes that have been read of it."""
        return self.other(self.address)

    @property
    def start_and_step(self) -> Optional[tuple[int, int]]:
        return self.read(Objects.range_start_and_step)

    @property
    def parts(self) -> dict[str, "Value"]:
        return {name: Value(self._objects, address) for name, address in self._addresses.items()}

    @cached_property
    def _addresses(self) -> dict[str, int]:
        return self.read(Objects.entries if self.is_a("dict") else Objects.attributes) or {}

    def _part(self, name: str) -> "Value":
        if name.lstrip("-").isdecimal():
            return Value(self._objects, self.read(Objects.item, int(name)) or 0)
        return Value(self._objects, self._addresses.get(name, 0))

    def read(self, read: Callable[..., _T], *arguments: object) -> Optional[_T]:
        """Return what a reader of `cpython/` finds in the object, or None if it fails."""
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
        evaluator: Optional[Evaluator] = None,
        find_in_memory: Callable[[], Optional[RawFrame]] = lambda: None,
    ) -> None:
        self.frame, self.names, self.variables, self.source = frame, names, variables, source
        self.evaluator = evaluator or Evaluator(variables, None)
        self.find_in_memory = find_in_memory

    @cached_property
    def code(self) -> Optional[SourceFile]:
        """Return the user's file, or else the library's function that the frame runs."""
        in_memory = None if self.source else self.find_in_memory()
        return self.evaluator.source_of(in_memory.code) if in_memory else self.source

    def iterations(self, count: int) -> list[Iteration]:
        """Return what the frame's running `for` loops walk, given how many of them there are."""
        with contextlib.suppress(UnreadableError):
            in_memory = self.find_in_memory()
            return in_memory.iterations(count) if in_memory else []
        return []

    def with_number(self, name: str, number: int) -> "Scope":
        """Return the scope as it would be if one variable had this value."""
        names = {**self.names, name: Local(0, number)}
        scope = Scope(self.frame, names, self.variables, self.source)
        scope.globals = self.globals
        return scope

    def of_generator(self, generator: Value) -> Optional["Scope"]:
        """Return the scope of a paused generator, whose line is not known."""
        in_memory = generator.read(frame_of_generator)
        with contextlib.suppress(UnreadableError):
            if in_memory:
                frame = Frame(in_memory.code.name, in_memory.code.file)
                return self._other(frame, in_memory.variables(), lambda: in_memory)
        return None

    def of_call(self, owner: Value, method: str, *arguments: Value) -> Optional["Callee"]:
        """Return a method's code, and the scope that it would begin with."""
        with contextlib.suppress(*UNKNOWN):
            given = [Ref(each.address) for each in arguments]
            call = self.evaluator.bind(Ref(owner.address), method, given)
            names = {name: each.address for name, each in call.names.items() if type(each) is Ref}
            return Callee(call.function, self._other(self.frame, names))
        return None

    def _other(
        self,
        frame: Frame,
        addresses: Mapping[str, int],
        find_in_memory: Callable[[], Optional[RawFrame]] = lambda: None,
    ) -> "Scope":
        # The numbers are read at once, as their memory may soon hold others.
        objects = self.variables.objects
        names = {name: Local(at, Value(objects, at).count) for name, at in addresses.items()}
        return Scope(frame, names, self.variables, None, self.evaluator, find_in_memory)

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
        """Return the object that an expression names. A number is `number_of`'s to read."""
        found = self._evaluate(node)
        return Value(self.variables.objects, found.address if isinstance(found, Ref) else 0)

    def number_of(self, node: Optional[ast.AST]) -> Optional[float]:
        """Return the value of an expression, or None if the job's code would have to run for it."""
        found = self._evaluate(node)
        return found if isinstance(found, (int, float)) and abs(found) < math.inf else None

    def length_of(self, value: LiveValue) -> Optional[int]:
        with contextlib.suppress(*UNKNOWN):
            return plausible(self.evaluator.length(Ref(value.address)))
        return None

    def _evaluate(self, node: Optional[ast.AST]) -> object:
        with contextlib.suppress(*UNKNOWN):
            return self.evaluator.evaluate(node, self._look_up) if node else None
        return None

    def _look_up(self, name: str) -> object:
        local = self.names.get(name)
        if local and local.number is not None:
            return local.number
        return self.evaluator.at(self.value(name).address)


class Callee(NamedTuple):
    function: ast.FunctionDef
    scope: Scope


def called(node: ast.AST) -> str:
    """Return the last part of the name that a node calls, or "" if the node is not a call."""
    function = getattr(node, "func", None)
    return str(getattr(function, "id", None) or getattr(function, "attr", ""))
