"""The live test runs here on real frameworks, and on a miniature one that fails on demand."""

import importlib.util
import signal
import subprocess
import sys

import psutil
import pytest

from tests.rig.doctor import doctor
from tests.rig.driver import CARD, STANDINS
from tests.rig.processes import GPUMON, is_gone
from tests.rig.waiting import wait_for

WORK = ("matmul", "convolution", "lstm", "fit")


def leaves_a_child(note):
    """Return code that starts a child in a session of its own, notes both pids, and hangs."""
    return (
        "import subprocess, time; child = subprocess.Popen(['sleep', '600'], "
        "start_new_session=True);"
        f"pathlib.Path('{note}').write_text(f'{{os.getpid()}} {{child.pid}}'); time.sleep(600)"
    )


def test_real_tensorflow_on_two_devices_agrees_and_is_timed(driver, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(STANDINS / "second_cpu"))
    found = doctor("--python", sys.executable)
    assert found["gpu"] == "usable"
    assert [found.outcomes()[stage] for stage in ("first-kernel", *WORK)] == ["passed"] * 5
    assert [timing["stage"] for timing in found["timings"]][::2] == list(WORK)
    assert all(timing["gpu_s"] > 0 for timing in found["timings"])
    # The card was idle all along, and the build's files said that there would be no GPU.
    assert {"load-not-seen", "cpu-only-build"} <= set(found.faults)
    assert "problem" not in {finding["severity"] for finding in found["findings"]}


@pytest.mark.parametrize(
    ("fault", "cause"), [("wrong-sums", "results-differ"), ("wrong-device", "wrong-device")]
)
@pytest.mark.slow
def test_wrong_results_are_caught_and_a_busy_card_is_not_timed(driver, monkeypatch, fault, cause):
    driver.set(f"{CARD} util=90")
    monkeypatch.setenv("PYTHONPATH", str(STANDINS / "second_cpu"))
    monkeypatch.setenv("SECOND_CPU_FAULT", fault)
    found = doctor("--python", sys.executable)
    assert (found["gpu"], found.root["id"], found["timings"]) == ("unusable", cause, [])
    assert (found.outcomes()["matmul"], found.outcomes()["convolution"]) == ("failed", "passed")


@pytest.mark.parametrize(("framework", "module"), [("pytorch", "torch"), ("jax", "jax")])
def test_with_no_gpu_the_cpu_half_still_runs(driver, framework, module):
    if importlib.util.find_spec(module) is None:
        pytest.skip(f"{module} is not installed")
    found = doctor("--python", sys.executable, "--framework", framework)
    assert found.outcomes() == {"import": "passed", "devices": "failed", "matmul": "passed"}
    assert [timing["gpu_s"] for timing in found["timings"]] == [None, None]
    assert found["gpu"] == "unusable"


def test_a_fix_is_verified_by_the_stage_that_failed(card, miniature):
    miniature.tensorflow("2.21.0", overlooks=["cusolver"]).cuda()
    found = doctor("--python", miniature.python)
    assert found.root["id"] == "pip-cuda-libs-not-found"
    assert (found.root["fix"]["verified"], found.root["fix"]["stage"]) == (True, "List devices")
    assert found["findings"][1]["caused_by"] == "pip-cuda-libs-not-found"


def test_a_fix_that_is_not_enough_is_not_verified(card, miniature, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    found = doctor("--python", miniature.tensorflow().cuda(without=["cudnn"]).python)
    verified = {f["id"]: f["fix"]["verified"] for f in found["findings"] if f["fix"]}
    assert (verified["cuda-visible-devices"], verified["cudnn-missing"]) == (False, None)


@pytest.mark.parametrize(
    ("when", "code", "cause", "words"),
    [
        ("IMPORT", "ctypes.string_at(0)", "stage-crashed", "import. Python died: Segmentation"),
        ("IMPORT", "os._exit(0)", "stage-crashed", "exit code 0"),
        ("IMPORT", "os.kill(os.getpid(), 4)", "cpu-no-avx", "Illegal instruction"),
        ("IMPORT", "raise ValueError('odd')", "stage-failed", "ValueError: odd"),
        (
            "IMPORT",
            "raise TypeError('Descriptors cannot be created directly')",
            "protobuf-mismatch",
            "Descriptors",
        ),
        ("LISTING", "while True: sys.stdout.write('x' * 99999)", "output-flood", "list devices"),
        (
            "KERNEL",
            "print('libdevice not found at ./libdevice.10.bc')",
            "libdevice-missing",
            "libdevice",
        ),
    ],
)
def test_a_failure_is_a_finding_with_its_stage(
    card, miniature, monkeypatch, when, code, cause, words
):
    monkeypatch.setenv(f"MINIATURE_ON_{when}", code)
    found = doctor("--python", miniature.tensorflow().cuda().python)
    assert found.root["id"] == cause
    assert words in " ".join(found.root["evidence"])


def test_a_hang_is_a_finding_and_leaves_nothing_behind(card, miniature, monkeypatch, tmp_path):
    monkeypatch.setenv("MINIATURE_ON_LISTING", leaves_a_child(tmp_path / "pids"))
    found = doctor("--python", miniature.tensorflow().cuda().python, "--time-limit", "6")
    assert (found.root["id"], found["gpu"]) == ("stage-timed-out", "unknown")
    for pid in map(int, (tmp_path / "pids").read_text().split()):
        wait_for(lambda pid=pid: not psutil.pid_exists(pid) or is_gone(psutil.Process(pid)))


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_ending_gpumon_ends_the_test(card, miniature, processes, tmp_path, ending):
    note = tmp_path / "pids"
    command = [*GPUMON, "doctor", "--python", miniature.tensorflow().cuda().python]
    running = processes.start(
        command, {"MINIATURE_ON_IMPORT": leaves_a_child(note)}, stderr=subprocess.PIPE
    )
    pids = wait_for(lambda: note.exists() and note.read_text().split())
    family = [psutil.Process(int(pid)) for pid in pids]
    running.send_signal(ending)
    assert b"Traceback" not in running.communicate()[1]
    wait_for(lambda: all(map(is_gone, family)))


def test_it_leaves_a_card_with_a_job_on_it_alone_unless_told(card, miniature, processes):
    job = processes.start([sys.executable, "-c", "input()"], stdin=subprocess.PIPE)
    card.set(CARD, f"proc pid={job.pid} mem=500")
    miniature.tensorflow().cuda()
    found = doctor("--python", miniature.python)
    assert (found["gpu"], list(found.outcomes())) == ("unknown", ["import", "devices"])
    assert "gpu-busy" in [finding["id"] for finding in found["findings"]]
    assert "first-kernel" in doctor("--python", miniature.python, "--yes").outcomes()
