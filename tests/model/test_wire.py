import contextlib
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpumon.model.readings.samples import Sample
from gpumon.model.wire import codec
from gpumon.model.wire.protocol import FromAgent, ToAgent
from gpumon.model.wire.rows import RowReader, RowWriter
from tests.rig.simulation import JOB, make_sample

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


@given(st.lists(st.from_type(Sample), max_size=3))
def test_samples_survive_the_trip_as_rows(samples):
    writer, reader = RowWriter(), RowReader()
    for sample in samples:
        unique = {reading.job.id: reading for reading in sample.jobs}
        sample = replace(sample, jobs=tuple(unique.values()))
        *described, received = map(reader.decode, filter(None, writer.encode(sample).split("\n")))
        assert (set(described) <= {None}, received) == (True, sample)


def test_a_job_is_described_once_and_again_when_it_changes_or_returns():
    writer, renamed = RowWriter(), replace(JOB, name="other.py")
    jobs = (JOB, JOB, renamed, renamed, None, renamed)
    sent = [writer.encode(make_sample(job=job)) for job in jobs]
    assert [JOB.script in each for each in sent] == [True, False, True, False, False, True]


@given(st.integers(0, 400), st.integers(0, 9), st.text('0a"{}[],:', max_size=3))
def test_a_damaged_row_raises_only_wire_errors(position, cut, junk):
    _, described, row = RowWriter().encode(make_sample()).split("\n")
    reader = RowReader()
    with pytest.raises(codec.WireError):
        reader.decode(row)
    reader.decode(described)
    with contextlib.suppress(codec.WireError):
        assert isinstance(reader.decode(row[:position] + junk + row[position + cut :]), Sample)
