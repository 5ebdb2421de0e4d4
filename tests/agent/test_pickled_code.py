"""A worker's code that has lost its file's name is traced back to the user's script."""

import sys

import pytest

from tests.rig.profiles import record

SCRIPT = """
import multiprocessing
def simulate():
    print(flush=True)
    while True: pass
if __name__ == "__main__":
    # cloudpickle sends a function in this form.
    code = simulate.__code__
    simulate.__code__ = code.replace(co_filename="<dynamic-code>", co_firstlineno={line})
    worker = multiprocessing.get_context("fork").Process(target=simulate)
    worker.start()
    worker.join()
"""


@pytest.mark.parametrize(("line", "is_the_scripts"), [(3, True), (70, False)])
def test_a_frame_gets_the_file_that_has_its_function_at_its_line(tmp_path, line, is_the_scripts):
    (tmp_path / "train.py").write_text(SCRIPT.format(line=line))
    profile = record(tmp_path / "train.py", [], sys.executable, seconds=1)
    files = {f.file for stack in profile.stacks for f in stack.frames if f.name == "simulate"}
    assert files == {str(tmp_path / "train.py") if is_the_scripts else "<dynamic-code>"}
    assert any(each.line.text == "while True: pass" for each in profile.sources) == is_the_scripts
