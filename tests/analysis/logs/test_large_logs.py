"""Only that the answer is right. tests/benchmarks/big_log.py measures the time."""

import io
import threading
import tracemalloc

import pytest

from gpumon.analysis.logs import scanner
from gpumon.analysis.logs.reader import read_log
from gpumon.model.errors import UserError
from gpumon.monitor.knowledge import knowledge
from gpumon.monitor.logs import explain
from tests.analysis.logs import messages as m
from tests.analysis.logs.messages import faults

STEP = "step 12 of 5000, loss 0.4321\n"


@pytest.mark.parametrize(
    "reshape",
    [str, lambda log: log.replace("\n", " "), lambda log: log.replace("\n", "\nweb_1  | ")],
    ids=["lines", "one line", "prefixed"],
)
def test_a_sign_across_a_window_boundary_is_found_once(monkeypatch, reshape):
    def hits(log):
        found = scanner.scan([log], knowledge().signs).hits
        return [(hit.sign.name, hit.position, hit.values, hit.second_of_day) for hit in found]

    messages = m.created() + m.torch_sm(120, "sm_80 sm_90") + m.torch_oom(own="2.00 GiB")
    logs = [
        reshape("x" * pad + "\n" + STEP * 70 + messages + STEP * 90) for pad in range(0, 2000, 37)
    ]
    whole = list(map(hits, logs))
    monkeypatch.setattr(scanner, "_WINDOW_CHARS", 4000)
    assert list(map(hits, logs)) == whole


def test_a_sign_across_a_boundary_of_the_real_size():
    log = "x" * (scanner._WINDOW_CHARS - 100) + m.OLD_CUDNN
    assert faults(io.BytesIO(log.encode("utf-16"))) == ["cudnn-version-mismatch"]


@pytest.mark.parametrize(
    "filler",
    [
        "a",
        " ",
        "9",
        "> ",
        "\x1b[",
        "2024-03-05 10:00:00",
        "name: ",
        "libcu",
        "Could not locate cudnn_",
        "Cannot assign a device for operation ",
        "Could not load dynamic library ",
        "DLL load failed: ",
    ],
)
def test_a_huge_single_line(filler):
    line = filler * (1_000_000 // len(filler))
    assert "cudnn-version-mismatch" in faults(f"{line} {m.OLD_CUDNN.strip()} {line[:9999]}")


def test_a_long_log_is_shown_as_its_start_and_the_messages_that_matter():
    report = explain(STEP * 40_000 + m.OLD_CUDNN + STEP * 1000)
    (mark,) = report.marks
    assert report.text[mark.start : mark.end] == m.OLD_CUDNN.strip()
    assert report.text.startswith(STEP)
    assert len(report.text) < 500_000


def test_a_flood_of_one_message_does_not_hide_another():
    flood = m.unloaded("libnvinfer.so.7") * 3000
    assert faults(flood + m.unloaded("libcudnn.so.8")) == ["cudnn-missing"]


def test_memory_does_not_grow_with_the_log():
    def peak(pieces):
        tracemalloc.start()
        try:
            read_log([STEP * 9000] * pieces, knowledge())
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    knowledge()
    assert peak(20) < 1.5 * peak(4)


@pytest.mark.parametrize(
    ("limit", "start"), [("LARGEST_LOG_MB", b""), ("LARGEST_NOTEBOOK_MB", b'{"cells": [')]
)
def test_a_stream_is_refused_at_the_limit(monkeypatch, limit, start):
    monkeypatch.setattr(f"gpumon.monitor.logs.{limit}", 1)
    with pytest.raises(UserError, match="larger than 1 MB"):
        explain(io.BytesIO(start + b"x" * (2 << 20)))


def test_a_reading_can_be_abandoned():
    abandoned = threading.Event()
    abandoned.set()
    with pytest.raises(UserError, match="stopped"):
        explain(STEP, abandoned)
