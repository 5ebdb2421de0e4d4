"""Each NVML call that gpumon makes fails, hangs and crashes in turn."""

import dataclasses
import subprocess
import sys

import pytest

from tests.rig.driver import CARD
from tests.rig.waiting import PATIENCE_S

HEALTHY = (
    f"{CARD} util=97 mem_used=6000 power_limit=220 sm_clock=1500 max_sm_clock=2100 reasons=0x4",
    "proc pid=11 mem=5000 sm=90",
)
ERRORS = (1, 2, 3, 4, 6, 7, 10, 13, 15, 17, 18, 20, 999, 12345)
TRACE = """
import pynvml
from gpumon.agent.gpu.reader import Reader, Wanted
find = pynvml._nvmlGetFunctionPointer
pynvml._nvmlGetFunctionPointer = lambda name: (find(name), print(name))[0]
Reader().read(Wanted())
"""


@pytest.fixture
def calls(driver, standin_library):
    """Found by tracing, so that a call added later is tried too."""
    driver.set(*HEALTHY)
    traced = dict.fromkeys(
        subprocess.check_output([sys.executable, "-c", TRACE], text=True).split()
    )
    assert len(traced) > 15
    return list(traced)


def restart(supervisor, clock):
    """So that the calls that are made only once are made again."""
    supervisor.close()
    clock.now += 10


@pytest.mark.slow
def test_an_error_gives_a_cause_or_a_missing_reading_and_never_a_wrong_one(
    calls, supervisor, driver, clock
):
    (healthy,) = supervisor.read(PATIENCE_S).gpus
    placeholders = {"uuid": "GPU-0", "name": "NVIDIA GPU"}
    for number, call in enumerate(calls):
        for error in (3, *ERRORS[number % 5 :: 5]):
            restart(supervisor, clock)
            driver.set(*HEALTHY, f"fault fn={call} error={error}")
            readings = supervisor.read(PATIENCE_S)
            assert "crashed" not in readings.driver.reason, (call, error)
            assert readings.driver.state.value == ("ok" if readings.gpus else "failing")
            for gpu in readings.gpus:
                for name, value in dataclasses.asdict(replace_processes(gpu)).items():
                    right = getattr(replace_processes(healthy), name)
                    assert value in (right, None, placeholders.get(name)), (call, error, name)


def replace_processes(gpu):
    """By their pids, as their own readings may be missing too."""
    return dataclasses.replace(gpu, processes=gpu.processes and tuple(p.pid for p in gpu.processes))


@pytest.mark.parametrize(("fault", "cause"), [("crash=1", "crashed"), ("hang=999000", "hangs")])
def test_a_crash_or_a_hang_is_named_and_passes(calls, supervisor, driver, clock, fault, cause):
    for call in calls:
        restart(supervisor, clock)
        driver.set(*HEALTHY, f"fault fn={call} {fault}")
        supervisor.read(PATIENCE_S if "crash" in fault else 0.3)
        clock.now += 6
        readings = supervisor.read(0)
        assert (cause in readings.driver.reason, readings.gpus) == (True, ()), call
        driver.set(*HEALTHY)
        clock.now += 9
        supervisor.read(0)
        assert supervisor.read(PATIENCE_S).gpus, call
