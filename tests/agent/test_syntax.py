"""Code in syntax that the agent's Python does not know keeps its loops, functions and calls."""

import ast
import textwrap
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpumon.agent.stacks import syntax
from gpumon.agent.stacks.sources import SourceFile

NEWER = {
    "reused quotes": 'print(f"{row["loss"]:.{digits["loss"]}f} # {{ {", ".join(names)}")',
    "a field over several lines": 'print(f"{\n    row["a"]  # it\'s {\n}")',
    "a t-string": 'log(t"{row["loss"]!r:>{width}}")',
    "except without brackets": "try:\n    save()\nexcept OSError, ValueError:\n    pass",
    "except*": "try:\n    save()\nexcept* OSError as group: pass\nfinally:\n    close()",
    "match": 'match kind:\n    case {"a": [1, *_]} if ok: save()\n    case _:\n        pass',
    "a type alias": "type Batch[T = int] = tuple[T, T]",
    "generics": "class Box[T: int](Base):\n    def get[U](self, a: U = 1) -> U: return a",
    "a lazy import": "lazy from json import dumps",
    "unpacking in a comprehension": "rows = [*row\n    for row in table]",
    "an invented operator": "size = options?.size ?? 32 |> int",
    "an invented block": "unless done:\n    save()\nelse:\n    wait()",
    "an invented clause": "try:\n    save()\nretry 3:\n    wait()\nexcept OSError:\n    pass",
    "an invented string": "query = sql'{table['name']}'",
    "an invented default": "def late(a, b => len(a)):\n    return b",
}
SCRIPT = """\
def train(loader):
    '''The docstring goes
on at the margin: for x in y:'''
    for epoch in range(config["epochs"]):
        for batch in loader:
{}
            optimizer.step()
    return 1
"""


@pytest.mark.parametrize("name", NEWER)
def test_the_loops_around_newer_syntax_are_kept(name):
    lines = SCRIPT.format(textwrap.indent(NEWER[name], " " * 12)).split("\n")
    step = lines.index("            optimizer.step()") + 1
    file = SourceFile(lines)
    loops = [(ast.unparse(loop.iter), loop.end_lineno) for loop in file.loops_around(step)]
    assert loops == [("range(config['epochs'])", step), ("loader", step)]
    assert [line.text for line in file.loop_around(step)] == [s.strip() for s in lines[3:step]]


def test_a_loop_keeps_what_it_walks_when_its_own_line_is_newer():
    head = 'for i, row in enumerate(tqdm(rows["a"], desc=t"{names["a"]}"), 1):'
    (loop,) = SourceFile([head, "    step()"]).loops_around(2)
    assert ast.unparse(loop.target) == "(i, row)"
    assert ast.unparse(loop.iter) == "enumerate(tqdm(rows['a'], desc=''), 1)"


def test_a_statement_that_is_not_understood_keeps_its_calls_on_their_lines():
    tree = syntax.parse(["loss = (", "  prepare(batch) |>", "  train_step(batch)?", ")", "end()"])
    calls = {(ast.unparse(n), n.lineno) for n in ast.walk(tree) if isinstance(n, ast.Call)}
    assert calls == {("prepare(batch)", 2), ("train_step(batch)", 3), ("end()", 5)}


def definitions(tree):
    nodes = (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef))
    return {node.lineno: node for node in nodes}


def test_each_function_of_a_real_file_can_be_parsed_alone():
    lines = Path(textwrap.__file__).read_text(encoding="utf-8").split("\n")
    for number, function in definitions(ast.parse("\n".join(lines))).items():
        alone = definitions(syntax.parse(syntax.function_at(lines, number)))
        assert ast.dump(alone[number], include_attributes=True) == ast.dump(
            function, include_attributes=True
        )
        assert min(alone) == number


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.sampled_from([*"fx:=?@,.#\\ \n{}()[]\"'", "for ", " in ", "def ", "else"])))
def test_any_text_is_survived_and_no_line_is_added(pieces):
    lines = "".join(pieces).split("\n")
    tree = syntax.parse(lines)
    assert tree is None or all(node.end_lineno <= len(lines) for node in tree.body)
    assert len(syntax.function_at(lines, 1)) <= len(lines)
