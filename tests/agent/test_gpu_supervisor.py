"""The real reader process and the real nvidia-ml-py, over the stand-in library."""

import ctypes.util
import os

import psutil
import pytest

from gpumon.agent.gpu.supervisor import GpuSupervisor
from gpumon.model.readings.gpus import GpuProcess, Throttle
from tests.rig.driver import CARD
from tests.rig.processes import is_gone
from tests.rig.waiting import PATIENCE_S


@pytest.fixture
def supervisor(bus, clock):
    running = GpuSupervisor(bus.system, clock)
    yield running
    running.close()


@pytest.fixture
def read(supervisor, driver):
    def read(*lines):
        driver.set(*lines)
        return supervisor.read(PATIENCE_S)

    return read


def readers():
    return [c for c in psutil.Process().children() if "gpumon.agent" in str(c.cmdline())]


def tick_until(supervisor, clock, state, wait_s):
    """Gives the readings, and the seconds that it took on the injected clock."""
    for seconds in range(60):
        readings = supervisor.read(wait_s)
        if readings.driver and readings.driver.state.value == state:
            return readings, seconds
        assert all(gpu.load_percent is None for gpu in readings.gpus)
        clock.now += 1
    pytest.fail(f"never {state}")


def test_all_readings_of_a_card(read):
    readings = read(
        f"{CARD} util=97 mem_used=6000 mem_reserved=205 power_limit=220 sm_clock=1500 "
        "max_sm_clock=2100 mem_clock=7000 reasons=0x1025",
        "proc pid=11 mem=5000 sm=90",
        "proc pid=12 mem=300 type=G",
        "proc pid=13 mem=20 type=M sm=250",
    )
    (gpu,) = readings.gpus
    assert (readings.driver.state.value, readings.driver.version) == ("ok", "570.86.15")
    assert (gpu.short_name, gpu.capability, gpu.load_percent) == ("RTX 3070", 86, 97)
    assert (gpu.memory_used_mib, gpu.memory_total_mib, gpu.temperature_c) == (6000, 8192, 64)
    assert (gpu.power_w, gpu.power_limit_w) == (92, 220)
    assert (gpu.clock_mhz, gpu.max_clock_mhz, gpu.memory_clock_mhz) == (1500, 2100, 7000)
    assert set(gpu.throttles) == {Throttle.POWER_CAP, Throttle.HEAT}
    assert set(gpu.processes) == {
        GpuProcess(11, True, False, 5000, 90),
        GpuProcess(12, False, True, 300, None),
        GpuProcess(13, True, False, 20, None),
    }


def test_what_a_card_does_not_support_is_unknown(read):
    readings = read(
        "gpu model=wddm util=na mem_total=0 temp=na reasons=na",
        "proc pid=11 mem=na type=CG",
        "fault fn=nvmlDeviceGetPowerUsage error=999",
    )
    (gpu,) = readings.gpus
    assert readings.driver.state.value == "ok"
    missing = (gpu.load_percent, gpu.memory_used_mib, gpu.temperature_c, gpu.power_w, gpu.throttles)
    assert missing == (None,) * 5
    assert (gpu.wddm, gpu.processes) == (True, (GpuProcess(11, True, True),))


def test_an_old_driver_is_asked_by_the_old_names(read):
    newer = ("TemperatureV", "CurrentClocksEventReasons", "ComputeRunningProcesses_v3", "Samples")
    faults = [f"fault fn=nvmlDeviceGet{name} error=13" for name in (*newer, "MemoryInfo_v2")]
    (gpu,) = read(f"{CARD} util=40 mem_used=9 reasons=0x40", "proc pid=11", *faults).gpus
    assert (gpu.temperature_c, gpu.load_percent, gpu.memory_used_mib) == (64, 40, 9)
    assert (gpu.throttles, gpu.processes[0].pid) == ((Throttle.HEAT,), 11)


def test_one_lost_card_leaves_the_other(read):
    readings = read(CARD, CARD, "fault gpu=0 error=15")
    assert [gpu.index for gpu in readings.gpus] == [1]
    assert readings.driver.reason.startswith("GPU 0: The GPU is lost")
    assert len(read(CARD, CARD).gpus) == 2


@pytest.mark.parametrize("from_the_start", [True, False])
@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("error=18", "version mismatch"),
        ("error=15", "is lost"),
        ("error=9", "not loaded"),
        ("fn=nvmlDeviceGetUtilizationRates error=999", "unknown error"),
        ("crash=1", "crashed (Segmentation fault)"),
        ("hang=999000", "not responding"),
    ],
)
def test_a_fault_is_named_within_10_s_and_over_within_20_s(
    supervisor, driver, bus, clock, fault, cause, from_the_start
):
    bus.plug_in()
    if not from_the_start:
        tick_until(supervisor, clock, "ok", PATIENCE_S)
    # The buffer could still give a true load while the plain read fails.
    no_buffer = ["fault fn=nvmlDeviceGetSamples error=3"] if "fn=" in fault else []
    driver.set(CARD, f"fault {fault}", *no_buffer)
    wait_s = 0.3 if "hang" in fault else PATIENCE_S
    readings, seconds = tick_until(supervisor, clock, "failing", wait_s)
    assert seconds <= 10
    assert cause in readings.driver.reason
    assert readings.gpus == ()
    from_before = readers()
    driver.set(f"{CARD} util=55")
    for _second in range(20):
        clock.now += 1
        # A new reader gets all the real time that it needs to start.
        may_be_hung = not all(map(is_gone, from_before))
        if (readings := supervisor.read(wait_s if may_be_hung else PATIENCE_S)).gpus:
            break
    assert (readings.driver.state.value, readings.gpus[0].load_percent) == ("ok", 55)
    assert len(readers()) == 1


def test_a_late_answer_is_not_shown_as_current(supervisor, driver, clock):
    driver.set(CARD, "fault fn=nvmlInit* hang=1000")
    assert supervisor.read(0).driver is None
    clock.now += 4
    assert supervisor.read(PATIENCE_S).gpus == ()
    assert supervisor.read(PATIENCE_S).gpus


def test_a_driver_that_is_always_late_is_failing(supervisor, driver, clock):
    driver.set(CARD, "fault fn=nvmlDeviceGetCount* hang=500")
    for _ in range(2):
        supervisor.read(0)
        clock.now += 4
        readings = supervisor.read(PATIENCE_S)
    assert (readings.driver.state.value, readings.gpus) == ("failing", ())
    assert "takes seconds" in readings.driver.reason


@pytest.mark.skipif(bool(ctypes.util.find_library("nvidia-ml")), reason="a real driver is here")
@pytest.mark.parametrize(("has_card", "state"), [(False, "absent"), (True, "failing")])
def test_no_library_is_a_fault_only_with_a_card(supervisor, bus, has_card, state):
    if has_card:
        bus.plug_in()
    driver = supervisor.read(PATIENCE_S).driver
    assert (driver.state.value, driver.blocks_new_jobs) == (state, has_card)


def test_a_library_left_on_a_machine_with_no_card_is_absent(supervisor, driver):
    os.remove(driver.state)
    assert supervisor.read(PATIENCE_S).driver.state.value == "absent"


def test_the_mps_server_is_no_rival_of_its_clients(read, processes, tmp_path):
    (tmp_path / "nvidia-cuda-mps-server").symlink_to("/bin/sleep")
    server = processes.start([tmp_path / "nvidia-cuda-mps-server", "600"])
    (gpu,) = read(f"{CARD} util=95", f"proc pid={server.pid} sm=95", "proc pid=13 type=M").gpus
    assert [process.pid for process in gpu.processes] == [13]
