"""How a running job dies: the kinds that have a name, and the first cause of all others."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpumon.monitor.logs import explain
from tests.analysis.logs.messages import faults

PROGRESS = "Epoch 3/9\n 12/500 [>....] - ETA: 1:02 - loss: 0.6931\n"


def traceback(error, line=12, prefix=""):
    lines = (
        "Traceback (most recent call last):",
        f'  File "/home/me/train.py", line {line}, in step',
        "    out = model(x)",
        '  File "/env/lib/python3.11/site-packages/torch/nn/modules/module.py", line 9, in call',
        "    return forward(x)",
        error,
    )
    return "".join(f"{prefix}{each}\n" for each in lines)


def launcher(code):
    return (
        "ERROR:torch.distributed.elastic.multiprocessing.api:failed "
        f"(exitcode: {code}) local_rank: 0 (pid: 41) of binary: /env/bin/python\n"
    )


@pytest.mark.parametrize(
    ("cause", "log"),
    [
        *(("out-of-ram", PROGRESS + word) for word in ("Killed", "Getötet", "已杀死", "Убито")),
        ("out-of-ram", "Process finished with exit code 137 (interrupted by signal 9: SIGKILL)"),
        (
            "out-of-ram",
            traceback("RuntimeError: DataLoader worker (pid 7) is killed by signal: Killed."),
        ),
        ("out-of-ram", launcher(-9)),
        ("out-of-ram", 'OSError: [WinError 1455] Error loading "C:\\torch\\lib\\shm.dll" or one'),
        ("out-of-ram", launcher(-9).strip() + " exit code: 137"),
        ("out-of-ram", "ImportError: DLL load failed: Die Auslagerungsdatei ist zu klein"),
        ("native-crash", "Command terminated by signal 11\n"),
        ("native-crash", launcher(-11)),
        ("native-crash", PROGRESS + "Segmentation fault (core dumped)"),
        (
            "shared-memory-full",
            traceback("RuntimeError: DataLoader worker (pid 7) is killed by signal: Bus error."),
        ),
        (
            "pinned-memory-limit",
            "Caught RuntimeError in pin memory thread for device 0.\n"
            + traceback("RuntimeError: CUDA error: out of memory"),
        ),
        ("device-assert", traceback("RuntimeError: CUDA error: device-side assert triggered")),
        (
            "illegal-memory-access",
            traceback("RuntimeError: an illegal memory access was encountered"),
        ),
        (
            "device-mismatch",
            traceback("RuntimeError: Expected all tensors to be on the same device"),
        ),
        (
            "extension-build-mismatch",
            traceback("RuntimeError: operator torchvision::nms does not exist"),
        ),
        (
            "openmp-runtime-missing",
            'OSError: [WinError 126] Error loading "C:\\lib\\fbgemm.dll" or one',
        ),
        ("loss-not-finite", PROGRESS + "13/500 - loss: nan\n" * 5),
        ("collective-timeout", "[Rank 1] Watchdog caught collective operation timeout: WorkNCCL"),
        ("disk-full", traceback("OSError: [Errno 28] No space left on device")),
        ("script-error", traceback("KeyError: 'acc'") + launcher(1)),
    ],
)
def test_each_kind(cause, log):
    assert faults(log)[:1] == [cause]


@given(st.from_regex(r"[A-Z][a-z]{3,9}Error: [a-z]{1,8} [a-z]{9}", fullmatch=True))
def test_no_traceback_is_faultless(error):
    report = explain(PROGRESS + traceback(error))
    assert (report.findings[0].id, report.fatal_error.error) == ("script-error", error)
    assert (report.findings[0].location.file, report.findings[0].location.line) == (
        "/home/me/train.py",
        12,
    )
    assert any(error in report.text[mark.start : mark.end] for mark in report.marks)


def test_of_several_ranks_the_first_cause_counts():
    first = traceback("ValueError: bad label", line=30, prefix="[rank1]: ")
    second = traceback("RuntimeError: Connection closed by peer", prefix="[rank0]: ")
    error = explain(first + second + launcher(1)).fatal_error
    assert (error.error, error.location.line) == ("ValueError: bad label", 30)


def test_of_chained_errors_the_first_counts():
    chain = "\nThe above exception was the direct cause of the following exception:\n\n"
    log = traceback("FileNotFoundError: a.png", 5) + chain + traceback("RuntimeError: failed")
    assert explain(log).fatal_error.location.line == 5


def test_an_error_that_the_run_outlived_is_not_its_ending():
    report = explain(traceback("OSError: image file is truncated") + PROGRESS * 3 + "Epoch 4/9\n")
    assert report.fatal_error is None
    assert not any(finding.severity.is_fault for finding in report.findings)


def test_another_process_in_pytorch_s_own_figures_is_named():
    log = traceback(
        "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 1.00 GiB. GPU 0 has a total "
        "capacity of 7.79 GiB of which 0.20 GiB is free. Process 4411 has 2.10 GiB memory in use. "
        "Including non-PyTorch memory, this process has 5.40 GiB memory in use. Of the allocated "
        "memory 5.00 GiB is allocated by PyTorch, and 90.00 MiB is reserved by PyTorch."
    )
    evidence = " ".join(line for each in explain(log).findings for line in each.evidence[:1])
    assert "to itself" not in evidence
    assert "2.1 GB" in evidence


def test_a_few_contexts_on_a_large_card_are_not_worth_freeing():
    log = traceback(
        "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 9.00 GiB. GPU 0 has a total "
        "capacity of 79.15 GiB of which 1.15 GiB is free. Process 4411 has 1.00 GiB memory in use. "
        "Including non-PyTorch memory, this process has 77.00 GiB memory in use."
    )
    assert faults(log) == ["gpu-oom"]


@pytest.mark.parametrize(
    "frame",
    [
        '  File "/home/me/train.py", line 4, in <module>',
        '>   File "/home/me/train.py", line 4, in <module>',
        "│ /home/me/train.py:4 in <module>      │",
        "/home/me/train.py in <module>\n----> 4 main()",
    ],
)
def test_a_closing_angle_bracket_is_not_taken_for_a_quote_mark(frame):
    error = "TypeError: cannot convert <class 'dict'>"
    fatal = explain(f"Traceback (most recent call last):\n{frame}\n{error}\n").fatal_error
    assert (fatal.location.function, fatal.location.line, fatal.error) == ("<module>", 4, error)
