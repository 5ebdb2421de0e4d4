import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpumon.model.wire import codec
from gpumon.model.wire.protocol import FromAgent, ToAgent
from tests.rig.simulation import make_sample

st.register_type_strategy(float, st.floats(-1e10, 1e10))


@pytest.mark.parametrize("kind", [ToAgent, FromAgent])
@given(data=st.data())
def test_every_message_survives_the_trip_on_one_line(kind, data):
    message = data.draw(st.from_type(kind))
    line = codec.encode(message)
    assert line.isascii()
    assert "\n" not in line
    assert codec.decode(line, kind) == message


def test_fields_from_a_newer_agent_are_ignored():
    line = codec.encode(make_sample()).replace('"time":', '"novelty":[1],"time":')
    assert codec.decode(line, FromAgent) == make_sample()


@pytest.mark.parametrize("line", ["", "Welcome!", "[]", '{"type":"Nope"}', '{"type":"Sample"}'])
def test_other_lines_are_refused(line):
    with pytest.raises(codec.WireError):
        codec.decode(line, FromAgent)


@given(st.integers(0, 900), st.integers(0, 9), st.text('0a"{}[],:', max_size=3))
def test_a_damaged_line_raises_only_wire_errors(position, cut, junk):
    line = codec.encode(make_sample())
    with contextlib.suppress(codec.WireError):
        decoded = codec.decode(line[:position] + junk + line[position + cut :], FromAgent)
        assert isinstance(decoded.time, int | float)
