import gzip
import json
import random
import subprocess

import pytest

from gpumon.monitor.logs import LARGEST_LOG_MB
from tests.analysis.logs import messages as m
from tests.rig.processes import GPUMON

BROKEN = m.unloaded("libcudnn.so.8") + m.SKIPPING


def explain(*arguments, stdin=b""):
    command = [*GPUMON, "explain", *map(str, arguments)]
    result = subprocess.run(command, input=stdin, capture_output=True)
    return result.returncode, result.stdout.decode(), result.stderr.decode()


def assert_refused(result, cause):
    code, output, errors = result
    assert (code, output) == (2, "")
    (line,) = errors.splitlines()
    assert line.startswith("gpumon: ")
    assert cause in line


def test_a_problem_is_exit_code_1_and_one_line_of_json(tmp_path):
    path = tmp_path / "my run.log"
    path.write_text(BROKEN, encoding="utf-16")
    code, output, errors = explain(path, "--json")
    assert (code, errors) == (1, "")
    (report,) = map(json.loads, output.splitlines())
    assert (report["gpu"], report["gpu_found"]) == ("unusable", False)
    assert report["findings"][0]["id"] == "cudnn-missing"
    assert report["setup"]["framework"] == "TensorFlow"


@pytest.mark.parametrize(
    ("log", "expected", "headline"),
    [
        (m.HARMLESS["numa-node"][0] + m.created(), 0, "The GPU was found."),
        (m.CAUSES["slow-start"][0], 0, "The GPU was found, but there is a problem."),
        ("Epoch 1/3\n", 0, "This log does not say whether the GPU was found."),
        (BROKEN, 1, "The GPU was not found."),
    ],
    ids=["healthy", "warning", "silent", "problem"],
)
def test_standard_input_gives_one_sentence_first(log, expected, headline):
    code, output, errors = explain("-", stdin=log.encode())
    assert (code, output.splitlines()[0], errors) == (expected, headline, "")


def test_a_log_cannot_send_commands_to_the_terminal():
    _, output, _ = explain("-", stdin=BROKEN.replace("dlerror", "\x1b]0;title\x07").encode())
    assert "libcudnn.so.8" in output
    assert "\x1b" not in output


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (" \r\n".encode("utf-16"), "is empty"),
        (random.Random(1).randbytes(5000), "is not a text file"),
        (gzip.compress(BROKEN.encode()), "Unpack it first"),
        (b'{"cells": [{"outputs": [', "is damaged at line 1"),
        (b'{"cells": [{"outputs": []}]}', "has no saved output"),
    ],
    ids=["empty", "blank", "binary", "gzip", "cut notebook", "unrun notebook"],
)
def test_a_file_that_holds_no_log(tmp_path, content, cause):
    (tmp_path / "run.log").write_bytes(content)
    assert_refused(explain(tmp_path / "run.log", "--json"), cause)


def test_a_file_that_is_too_large(tmp_path):
    with (tmp_path / "run.log").open("wb") as file:
        file.truncate((LARGEST_LOG_MB << 20) + 1)
    assert_refused(explain(file.name), f"larger than {LARGEST_LOG_MB} MB")


def test_a_missing_file(tmp_path):
    assert_refused(explain(tmp_path / "no\nsuch.log"), "No such file")


def test_a_folder(tmp_path):
    assert_refused(explain(tmp_path), "is a folder")


def test_empty_standard_input():
    assert_refused(explain("-"), "Standard input is empty")
