"""Cards and drivers that answer unlike a desktop card, through the stand-in and the real reader."""

import re
import time

import pytest

from gpumon.agent.gpu.report import Wanted
from gpumon.agent.gpu.supervisor import GpuSupervisor
from gpumon.agent.system.linux import Linux
from gpumon.model.readings.gpus import DriverState, LostCard
from tests.rig.driver import CARD
from tests.rig.waiting import PATIENCE_S, wait_for

GB10 = 'gpu name="NVIDIA GB10" cc=12.1 mem_total=na power_limit=na util=90'
ORIN = 'gpu name="Orin (nvgpu)" cc=8.7 mem_total=na util=na temp=na power=na reasons=na'


@pytest.fixture
def read(supervisor, driver, clock):
    def read_with(*lines, span_s=1):
        driver.set(*lines)
        clock.now += 10  # A reader that has failed is started again by then.
        return supervisor.read(PATIENCE_S, Wanted(span_s))

    return read_with


@pytest.mark.parametrize("counts_from_boot", [False, True])
def test_the_buffers_are_read_whichever_clock_they_use(read, supervisor, driver, counts_from_boot):
    driver.system += f" booted={time.time() - 5000:.0f}" * counts_from_boot
    # The card has worked for the last 3 s. A read reaches back one second more than its span.
    past = ",".join(["100"] * 15 + ["0"] * 85)
    (gpu,) = read(f"{CARD} util=100 past_util={past}", "proc pid=11 sm=80", span_s=5).gpus
    assert (gpu.load_percent, gpu.processes[0].load_percent) == (pytest.approx(50, abs=3), 80)
    assert supervisor.latest_report.has_buffers

    def buffered():
        # Each sample is taken once, so none that came before the last read can count again.
        past = ",".join(["40"] * 100)
        (gpu,) = read(f"{CARD} util=7 past_util={past}", "proc pid=11 sm=30").gpus
        return gpu.load_percent != 7 and gpu

    gpu = wait_for(buffered)
    assert (gpu.load_percent, gpu.processes[0].load_percent) == (40, 30)


@pytest.mark.parametrize(
    ("card", "watts"),
    [
        ("power=588 power_limit=35", None),
        ("power=588 power_limit=na default_power_limit=35", None),
        ('power=588 power_limit=na name="NVIDIA GeForce RTX 4050 Laptop GPU"', None),
        ("power=588 power_limit=450", 588),
        ("power=588 power_limit=na", 588),
        ("power=80 power_limit=30 default_power_limit=80", 80),
    ],
)
def test_an_impossible_power_is_unknown(read, card, watts):
    assert read(f"gpu {card}").gpus[0].power_w == watts


@pytest.mark.parametrize(
    ("card", "on_battery", "is_too_hot"),
    [
        ("temp=38 reasons=0x20 battery=1", True, False),
        ("temp=56 reasons=0x20 battery=0", False, False),
        ("temp=56 reasons=0x20", None, False),
        ("temp=87 reasons=0x20 battery=1", True, True),
        ("temp=96 reasons=0x48", None, True),
        ("temp=87 reasons=0x4 battery=1", None, False),
    ],
)
def test_heat_needs_more_evidence_than_the_driver_s_flag(read, card, on_battery, is_too_hot):
    (gpu,) = read(f"gpu {card}").gpus
    assert (gpu.on_battery, gpu.is_too_hot) == (on_battery, is_too_hot)


def test_a_gpu_that_shares_the_ram_shows_what_its_processes_hold(read):
    (gpu,) = read(GB10, "proc pid=11 mem=20000", "proc pid=12 mem=300 type=G").gpus
    assert (gpu.shares_ram, gpu.memory_used_mib, gpu.memory_total_mib) == (True, 20300, None)
    (gpu,) = read(GB10, "proc pid=11 mem=21000", "proc pid=12 mem=300 type=G").gpus
    assert gpu.memory_used_mib == 21300


def test_a_query_for_memory_that_is_refused_does_not_mean_shared_ram(read):
    (gpu,) = read(CARD, "proc pid=11 mem=500", "fault fn=nvmlDeviceGetMemoryInfo error=4").gpus
    assert (gpu.shares_ram, gpu.memory_used_mib) == (False, None)


def test_a_jetson_s_empty_list_does_not_mean_that_no_job_uses_it(observer, driver):
    driver.set(ORIN)
    observer.with_gpus()
    (gpu,) = observer.latest.gpus
    assert (gpu.processes, gpu.load_percent, gpu.shares_ram) == (None, None, True)
    assert not observer.latest.gpu_pids_complete


@pytest.mark.parametrize("load_file", ["gpu.0/load", "platform/gpu.0/load"])
def test_a_jetson_without_nvml_is_not_said_to_lack_a_gpu(driver, bus, clock, tmp_path, load_file):
    (tmp_path / load_file).parent.mkdir(parents=True)
    (tmp_path / load_file).write_text("0\n")
    driver.set("fault fn=nvmlInit* error=12")
    supervisor = GpuSupervisor(Linux(tmp_path / "pci", devices=tmp_path), clock)
    found = supervisor.read(PATIENCE_S).driver
    supervisor.close()
    assert (found.state, found.blocks_new_jobs) == (DriverState.FAILING, False)
    assert re.search("Jetson.*cannot read", found.reason)


@pytest.mark.parametrize(
    ("fault", "xids"),
    [("gpu=0", (79,)), ("fn=nvmlDevice*", (79,)), ("fn=*", ())],
    ids=["the card", "every card", "its events too"],
)
def test_a_lost_card_is_remembered_with_its_last_xid_until_it_answers(read, fault, xids):
    assert read(CARD).driver.lost_cards == ()
    lost = (LostCard(None, xids),)
    assert read(f"{CARD} xid=79", f"fault {fault} error=15").driver.lost_cards == lost
    assert read(CARD, "fault error=15").driver.lost_cards == lost
    assert read(CARD, "fault error=999").driver.lost_cards == lost
    assert read(CARD).driver.lost_cards == ()


def test_of_two_cards_only_the_lost_one_is_named(read):
    read(CARD, CARD)
    for _ in range(2):
        readings = read(CARD, f"{CARD} xid=79", "fault gpu=1 error=15")
        assert (len(readings.gpus), readings.driver.lost_cards) == (1, (LostCard(1, (79,)),))
