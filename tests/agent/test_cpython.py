"""Each row of the table of offsets is checked against CPython's headers and a running process.

The Pythons that are installed here are always tried. With --slow, every version is fetched from
conda-forge as well.
"""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from gpumon.agent.stacks.cpython.arrays import shape_and_strides
from gpumon.agent.stacks.cpython.layouts import FRAME_LAYOUTS, LAYOUTS, Field, possible_layouts
from gpumon.agent.stacks.cpython.objects import Objects, UnreadableError
from gpumon.agent.stacks.position_reader import PositionReader
from gpumon.agent.system import this_system
from gpumon.model.readings.progress import Position
from tests.rig.installs import conda_environment
from tests.rig.results import HOLD, follow, points_in

OFFSETS_PROGRAM = Path(__file__).parents[1] / "rig/cpython_offsets.c"
PYENV = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
INSTALLED = [Path(sys.executable)]
INSTALLED += [path for name in LAYOUTS for path in PYENV.glob(f"versions/{name}.*/bin/python")]
FETCHED = [*(f"3.{minor}" for minor in range(7, 16)), "3.13t", "3.14t"]
PYTHONS = [pytest.param(path, id=f"installed-{path.parts[-3]}") for path in INSTALLED]
PYTHONS += [pytest.param(version, marks=pytest.mark.slow) for version in FETCHED]

DESCRIBE = """
import json, sys, sysconfig
name = "3.%d%s" % (sys.version_info[1], "t" if sysconfig.get_config_var("Py_GIL_DISABLED") else "")
print(json.dumps([name, sysconfig.get_path("include")]))
"""
OBJECTS = """
import ctypes, datetime, enum, json
class Holder:
    kind = 5
    def __init__(self):
        self.small, self.large, self.table = 0, 2**40, {"k%d" % n: n for n in range(300)}
plain, opened = Holder(), Holder()
opened.__dict__["late"] = 7
def outer(b, a):
    return lambda: (a, b)
function, words = outer(2, 1), ["plain", "caf\\xe9", "\\u6f22", "\\U0001f680"]
others = (0.25, range(3, 100, 7), {b"key": b"value"}, {1, 2, 3}, -2**40, 2**70)
moment = datetime.datetime(2031, 12, 30, 23, 59, 58, 999999)
kinds = {enum.Enum("Kind", {"FIT": "fit"}, type=str).FIT: 4}
ctypes.pythonapi.PyInterpreterState_Main.restype = ctypes.c_void_p
addresses = {name: id(value) for name, value in dict(globals()).items()}
addresses["interpreter"] = ctypes.pythonapi.PyInterpreterState_Main()
print(json.dumps(addresses), flush=True)
input()
"""
HOLDS_AT_STEP_620 = """
import itertools
calls = itertools.count()
def train_step():
    if next(calls) == 620:
        print(flush=True)
        input()
    return 0.25
"""
LOOPS = {
    "top-level": """
        EPOCHS, batches = 6, [0] * 300
        for epoch in range(EPOCHS):
            for step, batch in enumerate(batches):
                loss = train_step()""",
    "function": """
        def main(epochs, steps):
            for epoch in range(epochs):
                for step in range(steps):
                    loss = train_step()
        main(6, 300)""",
    "attributes": """
        class Trainer:
            def __init__(self):
                self.epochs, self.batches = 6, (0,) * 300
            def fit(self):
                for self.epoch in range(self.epochs):
                    for self.step, batch in enumerate(self.batches):
                        loss = train_step()
        Trainer().fit()""",
    "no counters": """
        import contextlib
        def main(data, settings):
            def unused(): return data
            with open(__file__), contextlib.suppress(KeyError):
                for _ in range(settings.get("epochs")):
                    try:
                        for batch, _ in zip(data, itertools.repeat("")):
                            loss = train_step()
                    finally:
                        pass
        main([0] * 300, {"epochs": 6})""",
    "a generator": """
        class Rows:
            __slots__ = ("rows",)
            @property
            def size(self):
                return len(self.rows)
            def __len__(self):
                return self.size
            def __iter__(self):
                for row in self.rows:
                    yield row
        data = Rows()
        data.rows = (0,) * 300
        for name in dict.fromkeys("abcdef"):
            for batch in data:
                loss = train_step()""",
    "itertools": """
        def batches():
            yield from itertools.islice(itertools.cycle("ab"), 300)
        for pair in itertools.product("ab", "cde"):
            for batch in map(str, batches()):
                loss = train_step()""",
    "sequences": """
        def main():
            for name in ("a", "b", "c", "d", "e", "f"):
                for batch in [""] * 300:
                    loss = train_step()
        main()""",
}


@pytest.fixture(params=PYTHONS)
def python(request):
    if isinstance(request.param, Path):
        return request.param
    if not shutil.which("micromamba") or sys.platform != "linux":
        pytest.skip("needs micromamba on Linux")
    version, number = request.param, request.param.rstrip("t")
    build = f"cp{version.replace('.', '')}" if LAYOUTS[version].minor >= 13 else "cpython"
    return conda_environment(f"python-{version}", f"python={number}.*=*_{build}")


def describe(python):
    """Return the name of a Python's row, and the folder of its headers."""
    return json.loads(subprocess.check_output([python, "-c", DESCRIBE]))


@pytest.fixture
def look_into(processes):
    with contextlib.ExitStack() as stack:

        def start(python, code):
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            process = processes.start([python, "-c", code], **pipes)
            addresses = json.loads(process.stdout.readline())
            read = stack.enter_context(this_system().open_memory(process.pid))
            return read, addresses

        yield start


@pytest.mark.skipif(sys.platform != "linux", reason="needs gcc")
def test_each_row_agrees_with_the_headers(python, tmp_path):
    name, headers = describe(python)
    if not Path(headers, "Python.h").exists():
        pytest.skip("needs Python's headers")
    builds = {name: [], f"{name}t": ["-DPy_GIL_DISABLED=1"]}
    for build in builds.keys() & LAYOUTS.keys():
        program = tmp_path / build
        command = ["gcc", "-w", *builds[build], "-I", headers, OFFSETS_PROGRAM, "-o", program]
        subprocess.run(command, check=True)
        truth = json.loads(subprocess.check_output([program]))
        frames = FRAME_LAYOUTS[LAYOUTS[build].minor]
        table = {**vars(Field), **LAYOUTS[build]._asdict(), **frames._asdict()}
        assert {field: table[field] for field in truth} == truth
    assert name in LAYOUTS


def test_names_lead_to_their_objects(look_into, python):
    read, at = look_into(python, OBJECTS)
    objects = Objects(read, LAYOUTS[describe(python)[0]])
    for holder in ("plain", "opened"):
        names = objects.attributes(at[holder])
        assert [objects.integer(names[name]) for name in ("small", "large")] == [0, 2**40]
        assert objects.integer(objects.entries(names["table"])["k299"]) == 299
    assert objects.integer(names["late"]) == 7
    assert objects.integer(objects.attributes(at["Holder"])["kind"]) == 5
    assert list(map(objects.integer, objects.closure(at["function"]))) == [1, 2]
    assert list(map(objects.text, objects.items(at["words"]))) == ["plain", "café", "漢", "🚀"]
    real, spaced, by_bytes, a_set, negative, huge = objects.items(at["others"])
    assert objects.real(real) == 0.25
    assert (objects.range_start_and_step(spaced), objects.length(spaced)) == ((3, 7), 14)
    assert objects.ascii_bytes(objects.entries(by_bytes, "bytes")["key"]) == "value"
    assert (objects.length(a_set), objects.integer(negative)) == (3, -(2**40))
    assert objects.date_and_time(at["moment"]).isoformat() == "2031-12-30T23:59:58.999999"
    assert objects.integer(objects.entries(at["kinds"])["fit"]) == 4
    with pytest.raises(UnreadableError):
        objects.integer(huge)


def test_only_the_row_of_its_own_version_and_build_finds_the_modules(look_into, python):
    read, at = look_into(python, OBJECTS)
    accepted = []
    for name, layout in LAYOUTS.items():
        objects = Objects(read, layout)
        with contextlib.suppress(UnreadableError):
            main = objects.entries(objects.find_modules(at["interpreter"]))["__main__"]
            accepted.append((name, objects.attributes(main)["words"]))
    assert accepted == [(describe(python)[0], at["words"])]


def position_of(processes, tmp_path, python, loop):
    (tmp_path / "train.py").write_text(HOLDS_AT_STEP_620 + textwrap.dedent(LOOPS[loop]))
    job, reader = (
        processes.job(tmp_path / "train.py", launcher=[python]),
        PositionReader(this_system()),
    )
    try:
        return reader.read([job.pid])
    finally:
        processes.end(job)
        reader.read([])


@pytest.mark.parametrize("loop", LOOPS)
def test_a_running_loop_is_read(processes, tmp_path, python, loop):
    found = position_of(processes, tmp_path, python, loop)
    if describe(python)[0] == "3.13t" and found == Position():
        pytest.xfail("py-spy 0.4.4 cannot read this build, so nothing is known")
    assert (found.epoch, found.epochs, found.step, found.steps) == (2, 6, 20, 300)
    assert found.loss == 0.25


@pytest.mark.parametrize("loop", ["top-level", "attributes"])
def test_a_build_with_no_row_reads_as_unknown(processes, tmp_path, monkeypatch, loop):
    name = describe(sys.executable)[0]
    other_build = LAYOUTS["3.14" if name.endswith("t") else "3.14t"]
    monkeypatch.setitem(LAYOUTS, name, other_build._replace(minor=sys.version_info[1]))
    found = position_of(processes, tmp_path, sys.executable, loop)
    assert found.loop
    assert (found.epoch, found.epochs, found.step, found.steps) == (None, None, None, None)


@pytest.mark.parametrize(
    ("files", "rows"),
    [
        (["/usr/bin/python3.10", "/usr/lib/python3/dist-packages/a.abi3.so"], ["3.10"]),
        (["/env/bin/python3.14"], ["3.14", "3.14t"]),
        (["C:/Python/python313t.dll", "C:/Python/python3.dll"], ["3.13", "3.13t"]),
        (["/env/bin/python3.6"], []),
        (["/env/bin/python3.99"], []),
        (["/env/bin/python"], []),
    ],
)
def test_the_mapped_files_name_the_version(files, rows):
    assert possible_layouts(files) == [LAYOUTS[name] for name in rows]


def test_only_an_array_has_a_shape_and_strides(look_into):
    code = "import numpy; a = numpy.zeros((3, 5), 'f4').T; print([id(a)], flush=True); input()"
    read, (address,) = look_into(sys.executable, code)
    objects = Objects(read, LAYOUTS[describe(sys.executable)[0]])
    assert shape_and_strides(objects, address) == ([5, 3], [4, 20])
    for wrong in (0, 8192, 1 << 62, *range(address + 8, address + 400, 8)):
        for attempt in (objects.text, objects.attributes, objects.find_modules, objects.closure):
            with contextlib.suppress(UnreadableError):  # A neighbour may be a real object.
                attempt(wrong)
        with pytest.raises(UnreadableError):
            shape_and_strides(objects, wrong - 4)


METRIC_AT_TWO_LINES = """
def main():
    for epoch in range(3):
        for step in range(2):
            train_step()
        val_acc = (
            epoch / 4
        )
        hold()
main()"""


def test_a_frame_s_line_says_which_epoch_a_metric_is_of(processes, tmp_path, python):
    if describe(python)[0] == "3.13t":
        pytest.xfail("py-spy 0.4.4 cannot read this build, so nothing is known")
    (tmp_path / "train.py").write_text(HOLD + METRIC_AT_TWO_LINES)
    found = points_in(follow(processes, python, tmp_path / "train.py"))
    assert found == [{"val_acc": ({1: 0.0, 2: 0.25, 3: 0.5}, (True, True))}]
