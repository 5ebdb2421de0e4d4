"""These tests cover the time limits, on an injected clock, and how far the probe's sizes grow."""

import threading

import pytest

from gpumon.agent.probe import work
from gpumon.agent.selftest.environments.launch import Launcher
from gpumon.agent.selftest.live_run import LiveTest
from gpumon.agent.system import this_system
from gpumon.model.readings.jobs import FrameworkName
from gpumon.model.selftest.environments import Target
from gpumon.model.selftest.live import Ending, Overdue, Stage, StageBegan
from gpumon.model.wire.protocol import RunLive


@pytest.mark.parametrize(
    ("when", "stage", "patient", "is_offered"),
    [
        ("KERNEL", Stage.FIRST_KERNEL, True, True),
        ("KERNEL", Stage.FIRST_KERNEL, False, False),
        ("LISTING", Stage.DEVICES, True, False),
    ],
)
def test_only_the_first_kernel_may_be_waited_for(
    card, miniature, clock, monkeypatch, when, stage, patient, is_offered
):
    monkeypatch.setenv(f"MINIATURE_ON_{when}", "import time; time.sleep(600)")
    target = Target(str(miniature.tensorflow().cuda().python))
    told, cancelled = [], threading.Event()

    def tell(update):
        told.append(update)
        if update == StageBegan(stage):
            clock.now += 100
        elif isinstance(update, Overdue):
            clock.now += 3000
            cancelled.set()

    request = RunLive(target, FrameworkName.TENSORFLOW, tuple(Stage), patient=patient)
    launch = Launcher(this_system()).resolve(target)
    last = LiveTest(request, tell, cancelled, clock).run(launch, this_system()).results[-1]
    assert (last.stage, last.ending) == (stage, Ending.TIMED_OUT)
    assert (Overdue(stage) in told, last.seconds) == (is_offered, 3100 if is_offered else 100)


@pytest.mark.parametrize("gpu_flops", [1e9, 3e10, 5e11, 2e13])
def test_no_kernel_is_let_grow_past_a_fifth_of_a_second(clock, monkeypatch, gpu_flops):
    monkeypatch.setattr(work.time, "perf_counter", clock)
    kernels = []

    def place(size, device):
        seconds = 2 * size**3 / (gpu_flops if device == "gpu" else 1e12)

        def run():
            clock.now += seconds
            kernels.extend([seconds] * (device == "gpu"))

        return work.Placed(run, lambda: ([1.0], device))

    framework = work.Framework()
    framework.cpu, framework.gpu, framework.is_gpu = "cpu", "gpu", "gpu".__eq__
    found, _ = work.race(framework, work.matrix_product(place), timed=True)
    assert len(found["timings"]) >= 2
    assert max(kernels) < 0.2
