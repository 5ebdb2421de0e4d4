"""An expression that is worked out from memory has the value that Python gives it, or none."""

import ast
import contextlib
import ctypes
import gc
import math
import os
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpumon.agent.stacks.cpython.frames import Iteration
from gpumon.agent.stacks.cpython.layouts import LAYOUTS
from gpumon.agent.stacks.cpython.objects import Objects
from gpumon.agent.stacks.progress.evaluator import Evaluator
from gpumon.agent.stacks.progress.iterators import walk_of
from gpumon.agent.stacks.progress.values import Scope, Value
from gpumon.agent.stacks.py_spy import Local
from gpumon.agent.stacks.sources import Sources
from gpumon.agent.stacks.variables import Variables
from gpumon.agent.system import this_system
from gpumon.model.readings.profiles import Frame


class Data:
    limit = None

    def __init__(self):
        self.rows, self.sizes, self.shift, self.share = [0] * 7, {"a": 3, "b": 0}, -2, 0.5

    @property
    def size(self):
        if self.limit is not None:
            return self.limit
        total = 0
        for size in self.sizes.values():
            total += size
        return total

    def times(self, factor):
        return factor * len(self)

    def __len__(self):
        return len(self.rows) + self.shift


class Endless(Data):
    def __len__(self):
        return len(self) + 1


class Drawn(Data):
    def __len__(self):
        while self.shift:
            self.shift += 1
        return self.shift


NAMES = {"data": Data(), "endless": Endless(), "drawn": Drawn(), "math": math}
LEAVES = [
    "data.size",
    "len(data)",
    "data.shift",
    "data.share",
    "data.sizes['b']",
    "data.limit",
    "4",
]
FORMS = [f"({{}} {sign} {{}})" for sign in ("+", "-", "*", "//", "/", "%", "or", "and", "<", "==")]
FORMS += ["max({}, {})", "math.ceil({})", "({} if {} else 1)", "(not {})", "data.times({})"]
EXPRESSIONS = st.recursive(
    st.sampled_from(LEAVES),
    lambda inner: st.builds(str.format, st.sampled_from(FORMS), inner, inner),
    max_leaves=6,
)


@pytest.fixture(scope="module")
def new_scope():
    """Gives scopes that look into this very process."""
    with this_system().open_memory(os.getpid()) as read:
        rows = (row for row in LAYOUTS.values() if row.minor == sys.version_info[1])
        variables, sources = Variables([Objects(read, row) for row in rows]), Sources(Path, None)
        ctypes.pythonapi.PyInterpreterState_Main.restype = ctypes.c_void_p
        variables.find_modules(ctypes.pythonapi.PyInterpreterState_Main())
        names = {name: Local(id(value), None) for name, value in NAMES.items()}
        yield lambda: Scope(Frame("", ""), names, variables, None, Evaluator(variables, sources))


@settings(derandomize=True, max_examples=200, deadline=None)
@given(EXPRESSIONS)
def test_an_expression_has_python_s_value(new_scope, code):
    truth = None
    with contextlib.suppress(TypeError, ArithmeticError):
        truth = eval(code, dict(NAMES))
    assert new_scope().number_of(ast.parse(code, mode="eval").body) == truth


@pytest.mark.parametrize("code", ["len(endless)", "len(drawn)", "data.rows.pop()", "data.missing"])
def test_what_would_have_to_run_has_no_value(new_scope, code):
    assert new_scope().number_of(ast.parse(code, mode="eval").body) is None


def test_any_object_or_wrong_address_is_survived(new_scope):
    objects = gc.get_objects()
    for kept in objects[:: len(objects) // 300]:
        for address in (id(kept), id(kept) + 8):
            scope = new_scope()
            length = scope.length_of(Value(scope.variables.objects, address))
            if type(kept) in (list, tuple) and address == id(kept) and kept is not objects:
                assert length == len(kept)
            walk_of(Iteration(address), scope)
