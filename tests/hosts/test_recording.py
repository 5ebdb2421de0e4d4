import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpumon.hosts.recordings.files import load_recording
from gpumon.model.errors import RecordingError

HEADER = "time,gpu_percent,cpu_cores\n"
EXPECTED = [(1_700_000_000.5, 8, 2.25), (1_700_000_001.5, 12.5, 1)]


@pytest.fixture
def read(tmp_path):
    def read(content):
        path = tmp_path / "run.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        samples = [each.message for each in load_recording(path).messages]
        return [(s.time, s.gpus[0].load_percent, s.jobs[0].cpu_cores) for s in samples]

    return read


@pytest.mark.parametrize(
    "content",
    [
        HEADER + "1700000000.5,8,2.25\n1700000001.5,12.5,1",
        HEADER + "1700000000500,8,2.25\n1700000001500,12.5,1",
        HEADER + "1700000001.5,12.5,1\n1700000000.5,8,2.25\n",
        "\ufefftime;gpu_percent;cpu_cores\r\n1700000000,5;8;2,25\r\n1700000001,5;12,5;1\r\n;;\r\n",
        "sep=;\nMy run; Tuesday;\n\nCPU cores;note;Time;GPU percent\n"
        '2,25;"a;\nb";1.700.000.000,5;8 %\n1;;1 700 000 001,5;12,5%\n',
        HEADER + '"1700000000,5",8,"2,250"\n"1,700,000,001.5","12,5",1\n',
        HEADER + "2023-11-14T22:13:20.5Z, 8, 2.25,\n2023-11-14 23:13:21.5+01:00,12.5,1\n",
        HEADER + "2023-11-14 22:13:20.500,8,2.25\r2023/11/14 22:13:21.500,12.5,1\r",
        (HEADER + "1700000000.5,8,2.25\n1700000001.5,12.5,1\n").replace(",", "\t").encode("utf-16"),
        ("Läuf\n" + HEADER + "1700000000.5,8,2.25\n1700000001.5,12.5,1\n").encode("cp1252"),
    ],
)
def test_as_spreadsheets_save_it(read, content):
    assert read(content) == EXPECTED


def test_an_empty_cell_is_unknown(read):
    assert read(HEADER + "1,,N/A\n") == [(1, None, None)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "the file is empty"),
        (HEADER, "no rows"),
        ("1,2,3\n", "row 1: there is no header"),
        ("Title\ntime,gpu_percent\n1,2\n", "row 2: the header has no column named cpu_cores"),
        ("time,time,gpu_percent,cpu_cores\n", "row 1: there are two columns named time"),
        (HEADER + "1,2,3\n\n2,lots,3\n", "row 4: gpu_percent is 'lots', which is not a number"),
        (HEADER + "1,250,3\n", "row 2: gpu_percent is 250, but it cannot be above 100"),
        (HEADER + "1,2,-3\n", "row 2: cpu_cores is -3, but it cannot be negative"),
        (HEADER + "1,inf,3\n", "row 2: gpu_percent"),
        (HEADER + "noon,2,3\n", "row 2: time is 'noon'"),
        (HEADER + ",2,3\n", "row 2: time is empty"),
        (HEADER + "170000000000,2,3\n", "row 2: time is 170000000000, which is out of range"),
        (HEADER + "1,2\n", "row 2: it has 2 cells, but the header has 3"),
        (HEADER + "1,2,3,5\n", "row 2: it has 4 cells"),
        (HEADER + "1,2,3\n3,2,3\n2,2,3\n", "row 4: its time is out of order"),
        (b"PK\x03\x04....", "save it as CSV"),
        (b"\x89PNG\0\0", "not a text file"),
    ],
)
def test_a_bad_file_names_the_row_and_the_cause(read, content, message):
    with pytest.raises(RecordingError, match=message):
        read(content)


@given(
    st.lists(st.tuples(st.integers(0, 10_000), st.integers(0, 64_000)), min_size=1, max_size=9),
    st.permutations(range(3)),
    st.sampled_from([(",", "."), (";", ","), (";", "."), ("\t", ",")]),
)
def test_any_order_and_locale_gives_the_same_numbers(read, values, order, locale):
    delimiter, decimal_mark = locale
    rows = [(i + 0.125, gpu / 100, cores / 1000) for i, (gpu, cores) in enumerate(values)]
    table = [HEADER.strip().split(","), *([f"{value:.3f}" for value in row] for row in rows)]
    lines = (delimiter.join(row[i].replace(".", decimal_mark) for i in order) for row in table)
    assert read("\n".join(lines)) == rows


@given(st.binary(max_size=40) | st.text('0123456789,;."\n-eT:', max_size=40).map(str.encode))
def test_any_content_gives_readings_in_range_or_a_table_error(read, tail):
    with contextlib.suppress(RecordingError):
        assert all(gpu is None or 0 <= gpu <= 100 for _, gpu, _ in read(HEADER.encode() + tail))


NOON = 1_767_268_800  # 2026-01-01 12:00 UTC, which is 46023.5 to Excel.


@pytest.mark.parametrize("digits", [5, 6, 10])
@pytest.mark.parametrize("step_s", [1, 30])
def test_excel_s_serial_dates_are_dates(read, digits, step_s):
    seconds = range(0, 200 * step_s, step_s)
    rows = (f"{round(46023.5 + second / 86400, digits)};8;2\n" for second in seconds)
    content = HEADER.replace(",", ";") + "".join(rows).replace(".", ",")
    assert [row[0] - NOON for row in read(content.encode())] == list(seconds)


def test_excel_s_times_of_day_and_plain_seconds_are_told_apart(read):
    for times in ([0.5 + n / 86400 for n in range(9)], range(9), range(46023, 46032)):
        rows = read((HEADER + "".join(f"{time},8,2\n" for time in times)).encode())
        assert [row[0] - rows[0][0] for row in rows] == list(range(9))


def test_a_date_and_time_written_as_one_number_is_a_date(read):
    rows = read((HEADER + "20260101115959,8,2\n20260101120000,8,2\n").encode())
    assert [row[0] - NOON for row in rows] == [-1, 0]


def test_serial_dates_that_have_lost_their_seconds_are_refused(read):
    with pytest.raises(RecordingError, match=r"row 2: time is 46023\.58.*yyyy-mm-dd hh:mm:ss"):
        read((HEADER + "46023.58,8,2\n" * 5).encode())
