"""However a log is brought, it gives the same result as the clean one."""

import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpumon.monitor.logs import explain
from tests.analysis.logs.messages import EVERY_LOG, HARMLESS, OLD_CUDNN, faults, outcome

NOISE = ["", "Epoch 1/3\n", HARMLESS["numa-node"][0], HARMLESS["onednn-notice"][0]]
logs = st.tuples(st.sampled_from(NOISE), st.sampled_from(EVERY_LOG), st.sampled_from(NOISE)).map(
    "".join
)
PREFIXES = [
    "[I 10:00:00.123 NotebookApp] ",
    "[W 2024-03-05 10:00:00.123 ServerApp] ",
    "trainer_1  | ",
    "2024-03-05T10:00:00.123456789Z ",
    "#12 3.456 ",
    "(pid=4321) ",
    "(Trainer pid=4321, ip=10.0.0.2) ",
    "[rank1]: ",
    "[1,0]<stderr>:",
    "Mar  5 10:00:00 box python[4321]: ",
    "> ",
    "> > ",
]
BARS = [
    " 3/50 [>.............] - ETA: 9s",
    " 40%|████      | 4/10 [00:01<00:02, 3.1it/s]",
    "\r 1/50 ━━━━━━━━ 2s\b\b\b\b\r 2/50 ━━━━━━━━ 1s",
]


def each_line(log, change):
    return "".join(f"{change(line)}\n" for line in log.splitlines())


def wrapped(log, width):
    return each_line(
        log, lambda line: "\n".join(line[at : at + width] for at in range(0, len(line), width))
    )


def notebook(log, cut):
    outputs = [
        {"output_type": "stream", "name": "stderr", "text": part.splitlines(keepends=True)}
        for part in (log[:cut], log[cut:])
    ]
    source = ["# Torch not compiled with CUDA enabled"]
    cells = [{"cell_type": "markdown"}, {"cell_type": "code", "source": source, "outputs": outputs}]
    return json.dumps({"cells": cells, "nbformat": 4}, indent=1)


@given(logs, st.integers(20, 160))
def test_hard_wrapped_in_mid_word(log, width):
    assert outcome(wrapped(log, width)) == outcome(log)


@given(logs, st.sampled_from([" ", ""]))
def test_flattened(log, separator):
    assert outcome(log.replace("\n", separator)) == outcome(log)


@pytest.mark.parametrize("prefix", PREFIXES)
def test_a_card_s_name_is_whole_though_a_prefix_splits_it(prefix):
    log = "I gpu_device.cc:77] Created device /device:GPU:0 with 7000 MB memory:  -> device: 0, "
    log += "name: GeFo\nrce Test 100, pci bus id: 0000:01:00.0"
    assert explain(each_line(log, lambda line: prefix + line)).setup.card == "GeForce Test 100"


@given(logs, st.sampled_from(PREFIXES), st.integers(40, 400))
def test_prefixed(log, prefix, width):
    assert outcome(each_line(wrapped(log, width), lambda line: prefix + line)) == outcome(log)


@given(logs, st.sampled_from(["\x1b", "\\x1b", "\u2190", "^["]))
def test_coloured(log, escape):
    coloured = log.replace(" ", f"{escape}[0m {escape}[1;31m")
    assert outcome(coloured) == outcome(log)


@given(logs, st.sampled_from(["`{}`", "**{}**", '"{}"', "> {}", "    {}"]), st.booleans())
def test_quoted(log, form, is_curly):
    text = log.replace("'", "\u2019").replace('"', "\u201d") if is_curly else log
    assert outcome(each_line(text, form.format)) == outcome(log)


@given(logs, st.sampled_from(BARS))
def test_glued_to_a_progress_bar(log, bar):
    assert outcome(bar + log.replace("\n2024-", f"\n{bar}2024-")) == outcome(log)


@given(logs, st.sampled_from(["\r\n", "\r", "\r\r\n"]))
def test_line_endings(log, ending):
    assert outcome(io.BytesIO(log.replace("\n", ending).encode())) == outcome(log)


@given(logs, st.sampled_from(["utf-16", "utf-16-le", "utf-16-be", "utf-8-sig", "cp1252"]))
def test_encodings(log, encoding):
    saved = wrapped(log, 120).replace("\n", "\r\n").encode(encoding)
    assert outcome(io.BytesIO(saved)) == outcome(log)


@given(logs, st.integers(0, 300))
def test_a_notebook_is_read_for_its_outputs_only(log, cut):
    assert outcome(io.BytesIO(notebook(log, cut).encode())) == outcome(log)


@pytest.mark.parametrize(
    "output",
    [
        {"output_type": "error", "ename": "Error", "evalue": OLD_CUDNN, "traceback": []},
        {"output_type": "execute_result", "data": {"text/plain": [OLD_CUDNN]}},
    ],
)
def test_a_notebook_s_errors_and_results(output):
    assert faults(json.dumps({"cells": [{"outputs": [output]}]})) == ["cudnn-version-mismatch"]


def test_powershell_appending_utf_16_to_a_plain_file():
    saved = b"Epoch 1/3\r\n" * 400 + OLD_CUDNN.encode("utf-16-le")
    assert faults(io.BytesIO(saved)) == ["cudnn-version-mismatch"]


@given(st.lists(st.tuples(logs, st.integers(0, 400), st.integers(0, 400), st.text(max_size=3))))
def test_scraps_of_logs_never_break_the_reader(scraps):
    report = explain("x" + "".join(log[a : a + size] + junk for log, a, size, junk in scraps))
    edges = [edge for mark in report.marks for edge in (mark.start, mark.end)]
    assert edges == sorted(edges)
    assert all(0 <= edge <= len(report.text) for edge in edges)
