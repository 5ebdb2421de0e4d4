"""What the reader asks of the stand-in driver, and how often."""

import subprocess
import sys

import pytest

from gpumon.agent.gpu.report import Wanted
from gpumon.agent.gpu.supervisor import GpuSupervisor
from gpumon.model.wire.protocol import Configure
from tests.rig.driver import CARD
from tests.rig.waiting import PATIENCE_S

FIRST = "proc pid=11 mem=5000 sm=90"
COUNT_LISTS = """
import pynvml
from gpumon.agent.gpu.reader import Reader, Wanted
for kind in ("Compute", "MPSCompute", "Graphics"):
    name = f"nvmlDeviceGet{kind}RunningProcesses_v3"
    setattr(pynvml, name, lambda card, ask=getattr(pynvml, name): (print("list"), ask(card))[1])
reader = Reader()
for _ in range(60):
    reader.read(Wanted(fresh_list=False))
"""
THROTTLE_BETWEEN_READS = """
import queue, sys
from pathlib import Path
from gpumon.agent.gpu.reader import Reader, Wanted
from gpumon.model.wire import codec
state = Path(sys.argv[1])
calm = state.read_text()

class SlowAgent:
    texts = [calm, calm.replace("reasons=0", "reasons=32"), calm, None]
    def get(self, timeout):
        text = self.texts.pop(0)
        if text is None or timeout is None:
            return codec.encode_row(Wanted())
        draft = state.with_suffix(".new")
        draft.write_text(text)
        draft.replace(state)
        raise queue.Empty

reader = Reader()
reader.read(Wanted())
for wanted in (reader.next_question(SlowAgent()), Wanted()):
    print([each.value for each in reader.read(wanted).gpus[0].throttles])
"""


@pytest.fixture
def read(bus, clock, driver):
    bus.plug_in()
    supervisor = GpuSupervisor(bus.system, clock)

    def read_with(*lines, **wanted):
        driver.set(*lines)
        (gpu,) = supervisor.read(PATIENCE_S, Wanted(**{"fresh_list": False, **wanted})).gpus
        return gpu

    yield read_with
    supervisor.close()


def pids(gpu):
    return sorted(process.pid for process in gpu.processes)


def test_an_unchanged_card_is_listed_once_in_six_reads(driver):
    driver.set(f"{CARD} util=90 mem_used=5000", FIRST)
    assert len(subprocess.check_output([sys.executable, "-c", COUNT_LISTS]).split()) == 3 * 10


@pytest.mark.parametrize(
    ("used", "second", "wanted"),
    [
        (5300, "mem=300", {}),
        (5300, "mem=300 type=M", {"fresh_list": True}),
        (5000, "mem=0 sm=5", {}),
        (5000, "mem=0 sm=5 type=G", {}),
        (5000, "mem=0", {"fresh_list": True}),
        ("na", "mem=300", {}),
    ],
)
def test_a_new_process_is_listed_at_once_on_any_sign_of_it(read, used, second, wanted):
    assert pids(read(f"{CARD} mem_used=5000", FIRST)) == [11]
    # The first client of MPS brings the server with it.
    server = ["proc pid=13 mem=30"] if "type=M" in second else []
    gpu = read(f"{CARD} mem_used={used}", FIRST, f"proc pid=12 {second}", *server, **wanted)
    assert pids(gpu)[:2] == [11, 12]


def test_one_that_takes_over_the_same_memory_is_listed_within_six_reads(read):
    read(f"{CARD} mem_used=5000", FIRST)
    seen = [pids(read(f"{CARD} mem_used=5000", "proc pid=12 mem=5000")) for _ in range(6)]
    assert seen[-1] == [12]


def test_a_process_s_load_is_fresh_while_its_listing_is_kept(read):
    read(f"{CARD} mem_used=5000", FIRST)
    (process,) = read(f"{CARD} mem_used=5000", "proc pid=11 mem=5000 sm=7").processes
    assert (process.memory_mib, process.load_percent) == (5000, 7)


@pytest.mark.parametrize(("span_s", "mean"), [(1, 100), (5, 50)])
def test_a_slow_read_gives_the_mean_of_the_driver_s_buffer(read, span_s, mean):
    # The card has worked for the last 3 s. A read reaches back one second more than its span.
    past = ",".join(["100"] * 15 + ["0"] * 85)
    gpu = read(f"{CARD} util=100 sample_ms=200 past_util={past}", span_s=span_s)
    assert gpu.load_percent == pytest.approx(mean, abs=3)


@pytest.mark.parametrize(("load", "seen"), [(90, "['heat']"), (0, "[]")])
def test_a_loaded_card_s_throttling_between_slow_reads_is_reported_once(driver, load, seen):
    driver.set(f"{CARD} util={load} reasons=0")
    command = [sys.executable, "-c", THROTTLE_BETWEEN_READS, driver.state]
    assert subprocess.check_output(command, text=True).split() == [seen, "[]"]


def test_a_driver_with_no_buffer_gives_its_plain_reading(read):
    gpu = read(f"{CARD} util=77", "fault fn=nvmlDeviceGetSamples error=3", span_s=5)
    assert gpu.load_percent == 77


@pytest.mark.parametrize("has_buffer", [True, False])
def test_a_busy_job_is_sampled_slowly_only_if_the_driver_has_a_buffer(
    observer, driver, processes, has_buffer
):
    job = processes.job("obey.py")
    fault = [] if has_buffer else ["fault fn=nvmlDeviceGetSamples error=3"]
    driver.set(f"{CARD} util=90", f"proc pid={job.pid} mem=500 sm=90", *fault)
    observer.configuration = Configure(underfed_below_percent=30)
    assert job.pid in observer.with_gpus()
    assert observer.sampler.can_slow_down is has_buffer
