"""A stack that changes quickly is read again until it is whole, and a hopeless one is not."""

import pytest

from gpumon.agent.stacks import py_spy
from gpumon.agent.stacks.py_spy import Dump, Thread
from gpumon.model.readings.profiles import Frame, ThreadStack


def ending_at(function):
    return Dump((Thread(1, ThreadStack((Frame(function, "/project/train.py", 1),)), ({},)),))


RACE, WHOLE = Dump(complaint="Failed to get stack traces"), ending_at("<module>")


@pytest.mark.parametrize(
    "dumps",
    [
        [WHOLE],
        [*[RACE] * 9, ending_at("forward"), RACE, ending_at("step"), ending_at("_call"), WHOLE],
        [Dump(denied=True)],
        [Dump(complaint="py-spy gave no answer")] * 3,
        [ending_at("called_from_c")] * 3,
    ],
)
def test_the_tries_end_with_the_first_answer_that_is_not_down_to_chance(monkeypatch, dumps):
    left = iter(dumps)
    monkeypatch.setattr(py_spy, "dump", lambda *_, **__: next(left))
    assert (py_spy.whole_dump(1), list(left)) == (dumps[-1], [])
