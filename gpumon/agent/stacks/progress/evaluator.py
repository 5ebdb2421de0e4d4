"""This module works out what an expression in a job would give, without running any of its code.

It follows properties, methods and `__len__` through their source, and reads what they would read.
So the length of a loader comes from that loader's own code, whichever library it belongs to.
"""

import ast
import contextlib
import math
import operator
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Callable, NamedTuple, Optional

from gpumon.agent.stacks.cpython import arrays
from gpumon.agent.stacks.cpython.frames import Code, code_and_globals
from gpumon.agent.stacks.cpython.layouts import Field
from gpumon.agent.stacks.cpython.objects import Objects, UnreadableError
from gpumon.agent.stacks.sources import SourceFile, Sources
from gpumon.agent.stacks.variables import Variables

UNKNOWN = (UnreadableError, LookupError, TypeError, ValueError, ArithmeticError, RecursionError)
"""An expression whose value cannot be worked out raises one of these."""
_MAX_CALLS, _MAX_ITEMS = 300, 100
"""These heuristic limits bound the cost of one reading of a job."""
_MAX_NUMBER = 1 << 63
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Div: operator.truediv,
    ast.Mod: operator.mod,
    ast.USub: operator.neg,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_OF_NUMBERS: dict[str, Callable[..., Any]] = {
    each.__name__: each for each in (int, float, bool, round, min, max, sum, math.ceil, math.floor)
}
_PLAIN_OR_OF_A_MODULE = re.compile(r"((math|np|numpy)\.)?\w+")
_ARRAYS = ("numpy.ndarray", *arrays.TENSOR_CLASSES)
_RAN_ON = object()
"""A block gives this if it ends without a `return`."""

Names = Callable[[str], Any]


@dataclass(frozen=True)
class Ref:
    """This is an object in the job. None, numbers and strings are copied out instead."""

    address: int


class Call(NamedTuple):
    function: ast.FunctionDef
    names: dict[str, Any]
    """These are the arguments. A name whose value is not known stands for `Ref(0)`."""
    globals: int


class Evaluator:
    """This serves one reading of a job, as it assumes that classes stay as they are."""

    def __init__(self, variables: Variables, sources: Optional[Sources]) -> None:
        self._variables, self._sources = variables, sources
        self.known_lengths: dict[int, int] = {}
        """These objects' lengths have been found in some other way."""
        self._members: dict[int, dict[str, int]] = {}
        self._calls = 0

    def source_of(self, code: Code) -> Optional[SourceFile]:
        sources = self._sources
        return sources.function(code.file, code.first_line, self._variables) if sources else None

    def at(self, address: int) -> Any:
        objects = self._objects
        kinds = {"int": objects.integer, "float": objects.real, "str": objects.text}
        if objects.is_a(address, "NoneType"):
            return None
        read = next((kinds[kind] for kind in kinds if objects.is_a(address, kind)), Ref)
        return read(address)

    def evaluate(self, node: ast.AST, names: Names) -> Any:
        if isinstance(node, ast.Constant):
            return node.value
        if isinstance(node, ast.Name):
            return _known(names(node.id))
        if isinstance(node, ast.Attribute):
            return self._attribute(self.evaluate(node.value, names), node.attr)
        if isinstance(node, ast.Subscript):
            return self._item(self.evaluate(node.value, names), self.evaluate(node.slice, names))
        if isinstance(node, ast.Call):
            return self._call(node, names)
        if isinstance(node, ast.IfExp):
            is_true = self._is_true(self.evaluate(node.test, names))
            return self.evaluate(node.body if is_true else node.orelse, names)
        if isinstance(node, (ast.GeneratorExp, ast.ListComp)):
            return self._comprehension(node.elt, node.generators, names)
        return self._operation(node, names)

    def length(self, value: Any) -> int:
        if not isinstance(value, Ref):
            return len(value)
        objects, address = self._objects, value.address
        if address in self.known_lengths:
            return self.known_lengths[address]
        if self._is_an_array(value):
            return arrays.shape_of(objects, address)[0]
        if objects.is_a(address, "NDFrame"):
            return self.length(Ref(arrays.index_of(objects, address)))
        method = self._member(address, "__len__")
        if method and objects.is_a(method, "function"):
            return operator.index(self._run(self._bound(method, [value])))
        return objects.length(address)

    def bind(self, owner: Ref, method: str, arguments: Sequence[Any]) -> Call:
        objects, found = self._objects, self._member(owner.address, method)
        if objects.is_a(found, "staticmethod"):
            return self._bound(objects.field(found, Field.WRAPPED), arguments)
        return self._bound(found, [owner, *arguments])

    @property
    def _objects(self) -> Objects:
        if self._variables.objects is None:
            raise UnreadableError
        return self._variables.objects

    def _operation(self, node: ast.AST, names: Names) -> Any:
        if isinstance(node, ast.BoolOp):
            for each in node.values[:-1]:
                value = self.evaluate(each, names)
                if self._is_true(value) == isinstance(node.op, ast.Or):
                    return value
            return self.evaluate(node.values[-1], names)
        if isinstance(node, ast.UnaryOp):
            value = self.evaluate(node.operand, names)
            return not self._is_true(value) if type(node.op) is ast.Not else _apply(node.op, value)
        if isinstance(node, ast.BinOp):
            return _apply(node.op, *(self.evaluate(n, names) for n in (node.left, node.right)))
        if isinstance(node, ast.Compare):
            sides = [self.evaluate(each, names) for each in (node.left, *node.comparators)]
            return all(map(_compare, node.ops, sides, sides[1:]))
        if isinstance(node, (ast.Tuple, ast.List)):
            return [self.evaluate(each, names) for each in node.elts]
        raise UnreadableError

    def _comprehension(self, item: ast.expr, loops: list[ast.comprehension], names: Names) -> Any:
        (loop,) = loops
        if loop.ifs or not isinstance(loop.target, ast.Name):
            raise UnreadableError
        items = self._items(self.evaluate(loop.iter, names))
        return [self.evaluate(item, _over({loop.target.id: each}, names)) for each in items]

    def _call(self, node: ast.Call, names: Names) -> Any:
        function = node.func
        name = getattr(function, "id", None) or getattr(function, "attr", "")
        if name == "isinstance":
            return self._is_instance(self.evaluate(node.args[0], names), node.args[1])
        if node.keywords:
            raise UnreadableError
        arguments = [self.evaluate(each, names) for each in node.args]
        if name in _OF_NUMBERS and _PLAIN_OR_OF_A_MODULE.fullmatch(ast.unparse(function)):
            numbers = [self._items(each) if isinstance(each, Ref) else each for each in arguments]
            return _OF_NUMBERS[name](*numbers)
        if isinstance(function, ast.Attribute):
            return self._call_method(function, arguments, names)
        if name == "len":
            return self.length(*arguments)
        if name == "getattr":
            return self._attribute(*arguments[:2])
        return self._run(self._bound(_address(self.evaluate(function, names)), arguments))

    def _call_method(self, method: ast.Attribute, arguments: list[Any], names: Names) -> Any:
        if isinstance(method.value, ast.Call) and getattr(method.value.func, "id", "") == "super":
            owner = names("self")
            inherited = self._member(_address(owner), method.attr, after=names("<function>"))
            return self._run(self._bound(inherited, [owner, *arguments]))
        owner = self.evaluate(method.value, names)
        if method.attr == "__len__":
            return self.length(owner)
        if method.attr == "size" and self._is_an_array(owner):
            shape = arrays.shape_of(self._objects, owner.address)
            return shape[arguments[0]] if arguments else shape
        if method.attr in ("keys", "values") and self._objects.is_a(_address(owner), "dict"):
            if method.attr == "keys":
                return owner  # Only their number can be read.
            return list(map(self.at, self._items(self._objects.values(owner.address))))
        return self._run(self.bind(Ref(_address(owner)), method.attr, arguments))

    def _attribute(self, owner: Any, name: str) -> Any:
        objects, address = self._objects, _address(owner)
        if name == "shape" and self._is_an_array(owner):
            return arrays.shape_of(objects, address)
        if name in ("shape", "index") and objects.is_a(address, "NDFrame"):
            index = Ref(arrays.index_of(objects, address))
            return index if name == "index" else [self.length(index), Ref(0)]
        if name == "num_rows" and objects.is_a(address, "IndexedTableMixin"):
            # A Hugging Face data set's table is in C++, but it keeps running sums of its rows.
            return arrays.integer_in(objects, objects.attributes(address)["_offsets"], -1)
        for read in (objects.attributes, objects.entries):
            with contextlib.suppress(UnreadableError, KeyError):
                return self.at(read(address)[name])
        found = self._member(address, name)
        if not found:
            return self._run(self.bind(owner, "__getattr__", [name]))
        if objects.is_a(found, "property"):
            return self._run(self._bound(objects.field(found, Field.WRAPPED), [owner]))
        is_a_slot = objects.is_a(found, "member_descriptor")
        return self.at(objects.slot(address, found) if is_a_slot else found)

    def _item(self, owner: Any, key: Any) -> Any:
        if not isinstance(owner, Ref):
            return _known(owner[key])
        objects, address = self._objects, owner.address
        if objects.is_a(address, "dict"):
            return self.at(objects.entries(address)[key])
        if objects.is_a(address, "numpy.ndarray"):
            return arrays.integer_in(objects, address, operator.index(key))
        if objects.is_a(address, "list") or objects.is_a(address, "tuple"):
            return self.at(objects.item(address, operator.index(key)))
        return self._run(self.bind(owner, "__getitem__", [key]))

    def _items(self, value: Any) -> list[Any]:
        if self.length(value) > _MAX_ITEMS:
            raise UnreadableError
        return list(
            map(self.at, self._objects.items(value.address)) if type(value) is Ref else value
        )

    def _is_true(self, value: Any) -> bool:
        return bool(self.length(value) if isinstance(value, Ref) else value)

    def _is_an_array(self, value: Any) -> bool:
        return any(self._objects.is_a(_address(value), kind) for kind in _ARRAYS)

    def _is_instance(self, value: Any, classes: ast.expr) -> bool:
        wanted = {ast.unparse(each).split(".")[-1] for each in getattr(classes, "elts", [classes])}
        if not isinstance(value, Ref):
            return type(value).__name__ in wanted
        names = map(self._objects.name_of_class, self._objects.classes(value.address))
        return any(name.split(".")[-1] in wanted for name in names)

    def _member(self, address: int, name: str, after: Optional[int] = None) -> int:
        """Return what an object's class has under a name, or 0. `after` is one to skip past."""
        for kind in self._objects.classes(address):
            if kind not in self._members:
                self._members[kind] = {}
                with contextlib.suppress(UnreadableError):  # A built-in class may keep no dict.
                    self._members[kind] = self._objects.attributes(kind)
            if after is None and name in self._members[kind]:
                return self._members[kind][name]
            if after in self._members[kind].values():
                after = None
        return 0

    def _bound(self, address: int, arguments: Sequence[Any]) -> Call:
        self._calls += 1
        code, its_globals = code_and_globals(self._objects, address)
        source = self.source_of(code) if self._calls <= _MAX_CALLS else None
        function = source.first_function if source else None
        if function is None or function.name != code.name:  # The file may have been edited since.
            raise UnreadableError
        parameters = [each.arg for each in (*function.args.posonlyargs, *function.args.args)]
        names = {**dict.fromkeys(parameters, Ref(0)), **dict(zip(parameters, arguments))}
        return Call(function, {**names, "<function>": address}, its_globals)

    def _run(self, call: Call) -> Any:
        def look_up_global(name: str) -> Any:
            return self.at(self._objects.entries(call.globals)[name])

        result = self._block(call.function.body, call.names, _over(call.names, look_up_global))
        if result is _RAN_ON:
            raise UnreadableError
        return result

    def _block(self, body: list[ast.stmt], own: dict[str, Any], names: Names) -> Any:
        """Return what some statements return. Their effects on anything but `own` are left out."""
        for node in body:
            result = _RAN_ON
            if isinstance(node, ast.Return) and node.value:
                result = self.evaluate(node.value, names)
            elif isinstance(node, (ast.Assign, ast.AnnAssign, ast.AugAssign)):
                own.update(self._assigned(node, names))
            elif isinstance(node, ast.If):
                # The job has got this far, so a check that could only raise an error has passed.
                has_passed = isinstance(node.body[-1], ast.Raise)
                is_true = not has_passed and self._is_true(self.evaluate(node.test, names))
                result = self._block(node.body if is_true else node.orelse, own, names)
            elif isinstance(node, ast.For) and isinstance(node.target, ast.Name):
                for item in self._items(self.evaluate(node.iter, names)):
                    own[node.target.id] = item
                    result = self._block(node.body, own, names) if result is _RAN_ON else result
            elif isinstance(node, ast.Try):
                result = self._block(node.body, own, names)
            elif not isinstance(node, (ast.Expr, ast.Assert, ast.Import, ast.ImportFrom, ast.Pass)):
                raise UnreadableError
            if result is not _RAN_ON:
                return result
        return _RAN_ON

    def _assigned(self, node: Any, names: Names) -> dict[str, Any]:
        value: Any = Ref(0)
        with contextlib.suppress(*UNKNOWN):
            is_in_place = isinstance(node, ast.AugAssign)
            source = ast.BinOp(node.target, node.op, node.value) if is_in_place else node.value
            value = self.evaluate(source, names)
        assigned = {}
        for target in getattr(node, "targets", None) or [node.target]:
            stored = (n for n in ast.walk(target) if type(getattr(n, "ctx", None)) is ast.Store)
            for name in (each for each in stored if isinstance(each, ast.Name)):
                assigned[name.id] = value if name is target else Ref(0)
        return assigned


def _over(own: dict[str, Any], outer: Names) -> Names:
    return lambda name: own[name] if name in own else outer(name)


def _known(value: Any) -> Any:
    if value == Ref(0):
        raise UnreadableError
    return value


def _address(value: Any) -> int:
    if not isinstance(value, Ref):
        raise UnreadableError
    return value.address


def _apply(operation: ast.AST, *numbers: Any) -> Any:
    if not all(isinstance(each, (int, float)) and abs(each) < _MAX_NUMBER for each in numbers):
        raise UnreadableError
    return _OPERATORS[type(operation)](*numbers)


def _compare(operation: ast.cmpop, left: Any, right: Any) -> bool:
    if isinstance(operation, (ast.In, ast.NotIn)) and isinstance(right, list):
        return any(_compare(ast.Eq(), left, each) for each in right) == (type(operation) is ast.In)
    if isinstance(operation, (ast.Is, ast.IsNot)):
        return bool(left == right) == isinstance(operation, ast.Is)
    if isinstance(operation, (ast.Eq, ast.NotEq)):
        if Ref in (type(left), type(right)) and None not in (left, right) and left != right:
            raise UnreadableError  # Only the object's own `__eq__` could tell.
        return bool(left == right) == isinstance(operation, ast.Eq)
    return bool(_apply(operation, left, right))
