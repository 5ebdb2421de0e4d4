"""A reader that is slow, or gone, costs nothing but its own lines."""

import fcntl
import os
import subprocess
import threading

import pytest

from gpumon.cli import background_printer
from gpumon.cli.terminal import show
from gpumon.monitor.history import actions
from tests.rig.processes import GPUMON
from tests.rig.runs import run_update, store
from tests.rig.waiting import PATIENCE_S, wait_for


def test_watching_goes_on_while_nobody_reads_and_can_still_be_stopped(driver, processes):
    reading, writing = os.pipe()
    os.write(writing, b"." * fcntl.fcntl(writing, fcntl.F_SETPIPE_SZ, 4096))
    processes.job("train_keras.py")
    watch = processes.start([*GPUMON, "watch", "--json"], stdout=writing, stderr=writing)
    wait_for(lambda: any(run.duration_s > 5 for run in actions.find_runs()), "its history to grow")
    watch.terminate()
    assert watch.wait(PATIENCE_S) == 0
    os.close(reading)
    os.close(writing)


def test_samples_are_left_out_before_other_lines_are(monkeypatch, capsys):
    reads = threading.Event()
    monkeypatch.setattr(background_printer, "MAX_BACKLOG_CHARS", 25)
    monkeypatch.setattr(background_printer, "show", lambda lines: reads.wait() and show(lines))
    printer = background_printer.BackgroundPrinter()
    for number in range(10):
        printer.show(f"sample {number:3}", True)
    printer.show("alert", False)
    reads.set()
    assert printer.finish(PATIENCE_S)
    printed = capsys.readouterr()
    assert printed.out.splitlines() == ["sample   0", "sample   1", "sample   2", "alert"]
    assert "7 lines were left out" in printed.err


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        ("history", 0),
        ("history --json", 0),
        ("--version", 0),
        ("watch --json", 0),
        ("explain -", 1),
    ],
)
def test_a_reader_that_has_gone_changes_no_exit_code(driver, arguments, code):
    store(run_update())
    reading, writing = os.pipe()
    os.close(reading)
    ran = subprocess.run(
        [*GPUMON, *arguments.split()],
        input=b"torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB.",
        stdout=writing,
        stderr=subprocess.PIPE,
    )
    os.close(writing)
    assert (ran.returncode, ran.stderr) == (code, b"")


def test_a_newline_in_a_name_does_not_split_a_line(capsys):
    show(["At two\nlines.py line 3", "next"])
    assert capsys.readouterr().out == "At two\ufffdlines.py line 3\nnext\n"
