"""The ten troubles that gpumon was made for, each from symptom to fix with the mouse alone."""

import subprocess
import sys
from dataclasses import replace

import psutil
import pytest
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QApplication

from gpumon.model.readings.samples import Machine
from gpumon.model.wire.protocol import GpuResets
from gpumon.ui.window.self_test.race_chart import RaceChart
from tests.rig import driver as standin
from tests.rig.miniature import Miniature
from tests.rig.processes import JOBS
from tests.rig.profiles import as_the_simulated_job, blamed_line
from tests.rig.scripted import HalfRealHost
from tests.rig.simulation import CARD, JOB, TENSORFLOW
from tests.rig.waiting import PATIENCE_S

WINDOWS = Machine(8, 60.0, 9000, 65_536, windows=True)


@pytest.fixture
def host(card, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    return HalfRealHost()


@pytest.fixture
def job_in(processes):
    """A real process for the self-test to look at, in place of the scripted job's."""

    def start(python, **variables):
        command = [python, "-c", "print(flush=True); input()"]
        process = processes.start(command, variables, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        process.stdout.readline()
        started = psutil.Process(process.pid).create_time()
        frameworks = (replace(TENSORFLOW, environment=None),)
        return replace(JOB, pid=process.pid, started=started, frameworks=frameworks)

    return start


@pytest.fixture
def pick(qtbot):
    def pick(choices, text):
        qtbot.waitUntil(
            lambda: choices.findText(text, Qt.MatchFlag.MatchContains) >= 0,
            timeout=PATIENCE_S * 1000,
        )
        qtbot.mouseClick(choices, Qt.MouseButton.LeftButton)
        row = choices.model().index(choices.findText(text, Qt.MatchFlag.MatchContains), 0)
        menu = choices.view()
        menu.scrollTo(row)
        qtbot.wait(QApplication.doubleClickInterval() + 50)  # A list ignores a click till then.
        qtbot.mouseClick(
            menu.viewport(), Qt.MouseButton.LeftButton, pos=menu.visualRect(row).center()
        )

    return pick


def test_a_tiny_model_takes_five_minutes_to_build(
    window, host, card, miniature, job_in, click, see
):
    card.set('gpu name="NVIDIA GeForce RTX 5070" cc=12.0 mem_total=12288')
    job = job_in(miniature.tensorflow().cuda().python, FAKE_CUDA_CC="12.0")
    host.run(40, job=job, card=replace(CARD, name="RTX 5070", capability=120), compile_cache_mib=1)
    see(window, "train.py is waiting for the driver to compile")
    click(window, "Run the self-test")
    see(window, "nvcr.io/nvidia/tensorflow")
    see(window, "CUDA_CACHE_MAXSIZE")


def test_adding_visible_gpu_devices_0(window, click, see):
    line = "2020-11-02 10:00:01.1: I gpu_device.cc:1858] Adding visible gpu devices: 0"
    QApplication.clipboard().setText(line)
    click(window, "Read a log")
    click(window, "Paste a log")
    see(window, "The GPU was found")
    see(window, "not a count")


def test_a_small_lstm_shows_1_per_cent_in_task_manager(window, host, click, see):
    host.profile = as_the_simulated_job("small-workload__fit.py")
    host.run(150, gpu=14, machine=WINDOWS)
    see(window, "GPU 14 %")
    see(window, "Task Manager may still show 0 %")
    click(window, "Why?")
    see(window, "larger batch")


@pytest.mark.slow
def test_the_gpu_is_slower_than_the_cpu(window, host, job_in, click, see, qtbot):
    job = job_in(sys.executable, PYTHONPATH=str(standin.STANDINS / "second_cpu"))
    host.profile = as_the_simulated_job("eager-execution__fit.py")
    host.run(150, gpu=3, job=job)
    click(window, "Why?")
    see(window, "Where the time goes")
    click(window, "Back to the graphs")
    click(window, "Run the self-test")
    qtbot.waitUntil(lambda: bool(window.findChild(RaceChart)), timeout=2 * PATIENCE_S * 1000)
    see(window, "GPU against CPU")


@pytest.mark.parametrize(
    ("script", "told"),
    [
        ("python-input__loop.py", ["The GPU waits for data", "randn"]),
        ("column-major__global.py", ["column-major", "ascontiguousarray"]),
    ],
    ids=["the log says GPU and a meter shows none", "one data set uses the GPU and its twin not"],
)
def test_one_line_keeps_the_gpu_waiting(window, host, click, see, script, told):
    host.profile = as_the_simulated_job(script)
    host.run(150, gpu=2)
    click(window, "Why?")
    for text in (*told, f"{script} line {blamed_line(JOBS / 'why' / script)}"):
        see(window, text)


def test_card_0_here_is_card_1_there(window, host, card, miniature, job_in, click, see, pick):
    card.set(
        'gpu name="NVIDIA T400" cc=7.5 pci=00000000:09:00.0', f"{standin.CARD} pci=00000000:01:00.0"
    )
    host.run(20, gpu=90, job=job_in(miniature.tensorflow().cuda().python, CUDA_VISIBLE_DEVICES="0"))
    click(window, "Self-test")
    pick(window.self_test_page.targets.chooser, "train.py, as it was started")
    click(window, "Quick checks only")
    see(window, "GPU 1 in nvidia-smi, GPU 0 in TensorFlow")
    see(window, "GPU 0 in nvidia-smi, hidden from TensorFlow")


def test_more_ram_but_the_same_8_gb(window, host, see):
    host.run(5, job=None, machine=WINDOWS, memory=700)
    see(window, "GPU memory: 700 MB")
    see(window, "RAM 8.8 of 64.0 GB")
    see(window, "GPU memory 0.7 of 8.0 GB")


def test_python_dies_and_the_display_driver_recovered(window, host, see):
    host.resets = GpuResets(("2026-03-01 10:15 UTC",))
    host.run(30, gpu=99, machine=WINDOWS)
    host.run(3, job=None, machine=WINDOWS)
    see(window, "train.py ended when Windows reset the GPU")
    see(window, "Use a smaller batch")


def test_it_works_in_one_environment_only(window, tmp_path, click, see, pick, qtbot):
    Miniature(tmp_path / "works").tensorflow().cuda()
    Miniature(tmp_path / "fails").tensorflow().cuda(without=["cudnn"])
    click(window, "Self-test")
    page = window.self_test_page
    pick(page.targets.chooser, "fails")
    click(page, "Quick checks only")
    see(page, "cannot find cuDNN")
    click(page, "Compare…")
    comparison = page.targets.comparison
    pick(comparison.sides[1], "works")

    def differences():
        rows = comparison.table.findItems(
            "≠", Qt.MatchFlag.MatchContains | Qt.MatchFlag.MatchRecursive
        )
        return [row for row in rows if "works" in row.text(2) and "libcudnn" in row.text(2)]

    qtbot.waitUntil(lambda: bool(differences()), timeout=PATIENCE_S * 1000)
    click(comparison, "Close")
